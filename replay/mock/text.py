"""What the mock says, and what that costs in tokens."""

import re
from itertools import cycle, islice

from ...wire.json.exact import dumps
from ...wire.neutral.model import Conversation, Message, Other, Part, Text, ToolCall, ToolResult
from .script import keywords

CHARACTERS_A_TOKEN = 4
# Longer text is quoted in excerpts.
QUOTE_CHARACTERS = 600
MAX_WORDS = 100_000
_EXCERPT = 100
_EXCERPTS = 6
_TOKENS_A_MESSAGE = 3

_SAY = re.compile(r"\b(?:say|(?:reply|answer|respond) with)(?: exactly)?:? \"([^\"]+)\"", re.I)
_LENGTH = re.compile(r"\b(\d{1,9})[ -]words?\b", re.I)
_COUNT = re.compile(r"\bcount (?:from (\d{1,9}) )?(?:up )?to (\d{1,9})\b", re.I)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_FILLER = "The mock provider writes these plain words over and over to fill the space."


def reply(
    prompt: str, earlier: list[str], results: list[tuple[ToolCall | None, ToolResult]]
) -> str:
    """`earlier` is the text of the instructions and of the messages before the prompt."""
    if results:
        return "\n".join([_report(call, result, prompt) for call, result in results])
    if found := _SAY.search(prompt):
        return found[1]
    if numbers := counted(prompt):
        return numbers
    if found := _LENGTH.search(prompt):
        return " ".join(islice(cycle(_FILLER.split()), max(1, min(int(found[1]), MAX_WORDS))))
    answer = f"This answer comes from retape's mock provider. You said: {_abridged(prompt, '')}"
    recalled = _recall(prompt, earlier) if "?" in prompt else None
    return f"{answer}\nEarlier: {_abridged(recalled, prompt)}" if recalled else answer


def counted(prompt: str) -> str:
    """Empty unless the prompt asks for counting."""
    found = _COUNT.search(prompt)
    numbers = range(int(found[1] or 1), int(found[2]) + 1) if found else range(0)
    return " ".join(map(str, numbers[:MAX_WORDS]))


def _report(call: ToolCall | None, result: ToolResult, prompt: str) -> str:
    name = call.name if call else result.name or "The tool"
    if not result.content.strip():
        return f"{name} {'failed' if result.is_error else 'returned nothing'}."
    verb = "failed" if result.is_error else "returned"
    return f"{name} {verb}: {_abridged(result.content, prompt)}"


def _abridged(text: str, prompt: str) -> str:
    """Its start, its end, and the places between where the prompt's longest words first occur."""
    if len(text) <= QUOTE_CHARACTERS:
        return text
    edge = QUOTE_CHARACTERS // 3
    middle = text[edge:-edge]
    sought = sorted(keywords(prompt), key=lambda word: (-len(word), word))[:50]
    hits = (re.search(re.escape(word), middle, re.I) for word in sought)
    places = sorted(islice((edge + hit.start() for hit in hits if hit), _EXCERPTS))
    spans = [(max(0, at - _EXCERPT // 4), at + _EXCERPT) for at in places]
    quoted, reached = text[:edge], edge
    for start, end in [*spans, (len(text) - edge, len(text))]:
        quoted += (" [...] " if start > reached else "") + text[max(start, reached) : end]
        reached = max(reached, end)
    return quoted


def _recall(prompt: str, earlier: list[str]) -> str | None:
    """The first of the earlier sentences that share most words with the prompt."""
    asked = keywords(prompt)
    sentences = [sentence for text in earlier for sentence in _SENTENCE_END.split(text)]
    best = max(sentences, key=lambda sentence: len(asked & keywords(sentence)), default="")
    return best if asked & keywords(best) else None


def texts_in(messages: list[Message]) -> list[str]:
    parts = (part for message in messages for part in message.parts)
    return [text_of(part) for part in parts if isinstance(part, Text | ToolResult)]


def text_of(part: Part) -> str:
    if isinstance(part, ToolCall):
        return part.name + (part.arguments or "")
    if isinstance(part, ToolResult):
        return part.content
    return part.type if isinstance(part, Other) else part.text


def tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_A_TOKEN)


def input_tokens(conversation: Conversation) -> int:
    count = tokens(conversation.instructions)
    for tool in conversation.tools:
        count += tokens(tool.name + tool.description + dumps(tool.schema).decode())
    for message in conversation.messages:
        count += _TOKENS_A_MESSAGE + sum(tokens(text_of(part)) for part in message.parts)
    return count


def within(parts: list[Part], limit: int | None) -> list[Part] | None:
    """What is left of the parts under a token limit that they pass; None if they fit."""
    if limit is None:
        return None
    for at, part in enumerate(parts):
        if (cost := tokens(text_of(part))) > limit:
            # Half a call could be run by a lenient agent, so a call is whole or absent.
            cut = isinstance(part, Text) and part.text[: limit * CHARACTERS_A_TOKEN]
            return [*parts[:at], Text(cut)] if cut else parts[:at]
        limit -= cost
    return None
