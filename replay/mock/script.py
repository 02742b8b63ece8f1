"""Which calls a prompt asks the mock for, and which of them are still to be made."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...transcript.history import History, has_result
from ...wire.json.shapes import as_list, as_object, json_object
from ...wire.neutral.model import Message, Text, Tool, ToolCall, ToolKind, ToolResult

# After this many answered calls that it did not plan, the mock stops trying again.
MAX_REPAIRS = 3

_TAGGED_CONTEXT = re.compile(r"\s*<([\w-]+)[ >].*</\1>\s*", re.S)
_GO_ON = re.compile(r"(system: )?(please )?continue\b[^{]{0,80}", re.I)
_BEFORE_ARGUMENTS = re.compile(
    r"[`'\"]?(?:\s|[:(,=]|\b(?:tool|function|with|on|using|the|these|arguments?|args|input)\b)*"
)
_NAME_SEPARATOR = re.compile(r"[_.:/-]+")
# Claude Code sends a call back without a `cd` to where it is, and without spaces that end a line.
_TIDIED_AWAY = re.compile(r"\Acd [^&\n]+&& |(?<![ \t])[ \t]+$", re.M)
_LONGEST_NAME = 128
_REPLACE = re.compile(r'\breplace "([^"]+)" with "([^"]*)"', re.I)
_NO_TOOLS = re.compile(r"\b(?:with no|without(?: any)?|use no) tools\b", re.I)
_THEN = re.compile(r"\bthen\b", re.I)
_ASKS_AGAIN = re.compile(r"(?:\b(?:call|run|use|and|then)|,)\s+[`'\"]?$", re.I)
_FORBIDS = re.compile(r"(?:\bnot|n't|\bnever|\bwithout)(?: (?:call|run|us)\w*)?(?: the)? `?$", re.I)
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}|[^\W\da-zA-Z_]{2,}")
_COMMON_WORDS = (
    "the and for with that this what which you your are was from then use call tool please"
)
_COMMON = frozenset(_COMMON_WORDS.split())


@dataclass(frozen=True, slots=True)
class Wanted:
    """A call that the prompt asks for."""

    tool: Tool
    # None where the prompt leaves them to the mock.
    arguments: str | None = None

    def is_met_by(self, call: ToolCall | None) -> bool:
        """None is a call that only its result shows."""
        if call is None:
            return True
        if call.name != self.tool.name:
            return False
        if self.tool.kind is ToolKind.CUSTOM:
            return True
        # Agents add defaults to the calls that they send back.
        sent, asked = json_object(call.arguments or "{}"), json_object(self.arguments) or {}
        return sent is not None and all(
            name in sent and _tidied(sent[name]) == _tidied(value) for name, value in asked.items()
        )


def _tidied(argument: object) -> object:
    return _TIDIED_AWAY.sub("", argument) if isinstance(argument, str) else argument


def keywords(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)} - _COMMON


def split_at_prompt(messages: list[Message]) -> tuple[list[Message], str, list[Message]]:
    """What came before the user's latest words, those words, and what has happened since."""
    for at in reversed(range(len(messages))):
        prompt = _prompt_in(messages[at])
        if prompt and not (at and _GO_ON.fullmatch(prompt)):
            return messages[:at], prompt, messages[at + 1 :]
    return [], "", messages


def _prompt_in(message: Message) -> str:
    if message.role != "user" or has_result(message):
        return ""
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    # Coding agents add their context in tags, and some quote the prompt as a shell would.
    text = "\n".join([text for text in texts if not _TAGGED_CONTEXT.fullmatch(text)]).strip()
    if len(text) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1].replace('\\"', ""):
        return text[1:-1].replace('\\"', '"')
    return text


def steps_named(prompt: str, tools: list[Tool]) -> list[list[Wanted]] | None:
    """The calls that the prompt names, a list for each turn. None if it mentions no tool."""
    steps: list[list[Wanted]] = []
    named: set[str] = set()
    mentioned = new_turn = False
    for before, wanted in _mentions(prompt, tools):
        mentioned = True
        new_turn = new_turn or not steps or bool(_THEN.search(before))
        in_passing = wanted.tool.name in named and not _ASKS_AGAIN.search(before[-40:])
        if _FORBIDS.search(before[-40:]) or (in_passing and wanted.arguments is None):
            continue
        if new_turn:
            steps.append([])
        steps[-1].append(wanted)
        named.add(wanted.tool.name)
        new_turn = False
    return steps if mentioned or _NO_TOOLS.search(prompt) else None


def _mentions(prompt: str, tools: list[Tool]) -> Iterator[tuple[str, Wanted]]:
    """Each mention of a tool, after the words between it and the one before."""
    by_name = {short: tool for tool in tools for short in _short_names(tool.name)}
    by_name |= {tool.name: tool for tool in tools if tool.name}
    if not by_name:
        return
    names = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
    mention = re.compile(rf"(?<![\w/-])(?:{names})(?![\w/-]|\.\w)")
    at = 0
    while found := mention.search(prompt, at):
        tool = by_name[found[0]]
        arguments, end = _arguments_at(prompt, found.end(), tool)
        yield prompt[at : found.start()], Wanted(tool, arguments)
        at = end


def _short_names(name: str) -> list[str]:
    """`read_file` for `mcp__files__read_file`. A single word would match ordinary prose."""
    endings = (name[found.end() :] for found in _NAME_SEPARATOR.finditer(name[:_LONGEST_NAME]))
    return [ending for ending in endings if "_" in ending]


def _arguments_at(prompt: str, at: int, tool: Tool) -> tuple[str | None, int]:
    """A JSON object, or a JSON string for a free-text tool, and where it ends."""
    gap = _BEFORE_ARGUMENTS.match(prompt, at)
    start = gap.end() if gap else at
    start += prompt.startswith("`{", start)
    if not prompt.startswith(("{", '"') if tool.kind is ToolKind.CUSTOM else "{", start):
        return None, at
    try:
        value, end = json.JSONDecoder().raw_decode(prompt, start)
    except (ValueError, RecursionError):
        return None, at
    return value if isinstance(value, str) else prompt[start:end], end


def best_fit(prompt: str, tools: list[Tool]) -> Tool:
    """The tool that shares most words with the prompt. The more a word says, the more it counts."""
    asked = keywords(prompt)

    def score(tool: Tool) -> float:
        required = " ".join(map(str, as_list(as_object(tool.schema).get("required"))))
        summary = re.split(r"\.\s|\n", tool.description.strip(), maxsplit=1)[0]
        weighted = ((tool.name, 4), (required, 2), (summary, 1), (tool.description, 0.01))
        return sum(weight * len(asked & keywords(text)) for text, weight in weighted)

    return max(tools, key=score)


def with_edit(wanted: Wanted, prompt: str, result: str) -> Wanted:
    """Under `replace "a" with "b"`, the one argument that the prompt lacks is the edited result."""
    edit, given = _REPLACE.search(prompt), json_object(wanted.arguments)
    if not edit or given is None:
        return wanted
    lacking = [n for n in as_list(as_object(wanted.tool.schema).get("required")) if n not in given]
    if len(lacking) != 1:
        return wanted
    # Some protocols and tools send a result as an object, with the text as its only member.
    wrapped = list((json_object(result) or {}).values())
    text = wrapped[0] if len(wrapped) == 1 and isinstance(wrapped[0], str) else result
    return Wanted(wanted.tool, json.dumps(given | {lacking[0]: text.replace(edit[1], edit[2])}))


def results_in(messages: list[Message]) -> list[tuple[ToolCall | None, ToolResult]]:
    """Each result, with the call that it answers if that is there."""
    return [(pair and pair.call, result) for result, pair in History(messages).results]


def still_due(steps: list[list[Wanted]], answered: list[ToolCall | None]) -> list[Wanted]:
    """The calls of the first step that lack a result."""
    unclaimed = list(answered)
    for step in steps:
        due: list[Wanted] = []
        for wanted in step:
            met = [at for at, call in enumerate(unclaimed) if wanted.is_met_by(call)]
            if met:
                del unclaimed[met[0]]
            else:
                due.append(wanted)
        if due:
            return due if len(unclaimed) < MAX_REPAIRS else []
    return []
