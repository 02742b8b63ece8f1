"""What is wrong with the text itself."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ...transcript.parsed import ParsedExchange
from ...wire.json.shapes import excerpt
from ...wire.neutral.events import Event, Kind
from ...wire.neutral.model import Stop, ToolKind
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading
from ..check.reporter import Reporter
from ..findings import Area, Rule, Severity

CALL_LEAKED = Rule(
    "call-leaked",
    Severity.ERROR,
    Area.TEXT,
    "The model's markup for a call to an offered tool came out as text, so the tool never runs.",
    "Give the server the chat template and tool-call parser that belong to this model.",
    explains_rest=True,
)
TOKEN_LEAKED = Rule(
    "token-leaked",
    Severity.WARNING,
    Area.TEXT,
    "The text has a token of the chat template, or the markup of a call that was also made.",
    "Give the server the chat template, stop tokens and parsers that belong to this model.",
)
TEXT_REPEATED = Rule(
    "text-repeated",
    Severity.WARNING,
    Area.TEXT,
    "Text deltas restate what was already sent, so the joined text says it more than once.",
    "Have the server send only what is new in each delta.",
)
TEXT_GARBLED = Rule(
    "text-garbled",
    Severity.WARNING,
    Area.TEXT,
    "Streamed text has the replacement character U+FFFD, which the request does not.",
    "Look for a server or gateway that decodes UTF-8 a token or a chunk at a time.",
)
TEXT_MISMATCH = Rule(
    Deviation.TEXT_MISMATCH.value,
    Severity.WARNING,
    Area.TEXT,
    "The text deltas do not add up to the final text.",
    "Look for a gateway that drops deltas, or decodes UTF-8 a chunk at a time.",
)
TEXT_LOST = Rule(
    Deviation.TEXT_LOST.value,
    Severity.ERROR,
    Area.TEXT,
    "A message was streamed, but the final response lacks it. SDKs return the final one.",
    "Have the server list every item in the terminal event.",
)

# How the chat templates of model families open a call. The tool's name follows closely.
_MARKUP = re.compile(
    r"""
    <(?:\w+:)?(?:tool_?calls?|tool_use|tool_code|function_?calls?|start_function_call)>
    | <(?:\w+:)?(?:function|invoke)(?:=|\ name=)
    | <[|\uff5c](?:tool[_\u2581]?call|python_tag|python_start|START_ACTION|DSML|action_start)
    | <\|channel\|>\w+\ to=
    | \[TOOL_(?:CALLS?|REQUEST)\]
    | to=functions\.
    | default_api[.:]
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Each form above has one of these, and a search for them is much quicker.
_HINTS = ("<", "[TOOL_", "to=functions.", "default_api")
_BARE_CALL = re.compile(
    r'\s*+(?:```(?:json)?\s*+)?\[?\s*+\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?'
    r'"name"\s*:\s*"[^"]+"\s*,\s*"(?:arguments|parameters|args|input)"\s*:'
    r"|\s*+\[[\w.-]++\((?:\w++=|\)\])"
)
_TEMPLATE_TOKEN = re.compile(
    r"<\|(?:im_end|im_start|eot_id|eom_id|endoftext|end|channel|return)\|>|<end_of_turn>"
    r"|<\uff5cend\u2581of\u2581sentence\uff5c>"
)
# Shorter text may say a thing twice by chance.
_SHORTEST_REPEAT = 12
# Markup in a code span is being talked about. Gemini's own fence is the exception.
_QUOTED = re.compile(r"```tool_code.*?```(?P<kept>)|```.*?```|`[^`\n]+`", re.DOTALL)
_NAME = re.compile(r"[\w-]+")
_NAME_WITHIN = 200


def check_text(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    text = reading.turn.text
    if text and reading.streamed and not report.has(TEXT_MISMATCH):
        _check_encoding(parsed, report, reading, text)
        _check_repeats(report, reading, text)
    # A call that the server took for reasoning leaves the turn with no answer.
    unanswered = not text and reading.turn.stop is Stop.COMPLETE
    _check_markup(parsed, report, reading, reading.turn.reasoning if unanswered else text)
    if "<" in text and not report.has(CALL_LEAKED, TOKEN_LEAKED):
        token = _TEMPLATE_TOKEN.search(_prose(text))
        if token and token[0].encode() not in parsed.exchange.request.body:
            message = f"the text holds {excerpt(token[0])}"
            report(TOKEN_LEAKED, message, _event_with(reading, "<"))


def _check_encoding(parsed: ParsedExchange, report: Reporter, reading: Reading, text: str) -> None:
    body, at = parsed.exchange.request.body, text.find("\ufffd")
    if at >= 0 and "\ufffd".encode() not in body and b"\\ufffd" not in body.lower():
        message = f"the text reads {excerpt(text[max(at - 20, 0) : at + 20])}"
        report(TEXT_GARBLED, message, _event_with(reading, "\ufffd"))


def _check_repeats(report: Reporter, reading: Reading, text: str) -> None:
    first, half = next(_deltas(reading), None), text[: len(text) // 2]
    if not first or len(half) < _SHORTEST_REPEAT:
        return
    if not (text.startswith(first.value * 2) or text.endswith(half)):
        return
    deltas = [
        (piece, delta.number)
        for delta in _deltas(reading)
        for piece in filter(None, reading.joined.get(delta.number, [delta.value]))
    ]
    pieces: list[str] = [piece for piece, _ in deltas]
    growing = all(len(b) > len(a) and b.startswith(a) for a, b in pairwise(pieces))
    if len(pieces) > 2 and (growing or pieces[-1] == "".join(pieces[:-1])):
        message = "this delta says again all that came before it"
        report(TEXT_REPEATED, message, deltas[1 if growing else -1][1])


def _check_markup(parsed: ParsedExchange, report: Reporter, reading: Reading, text: str) -> None:
    tools = parsed.conversation.tools if parsed.conversation else []
    for markup in _markup_in(text) if tools else ():
        offered = {tool.name for tool in tools if tool.kind is not ToolKind.SERVER}
        if not (name := next((word for word in _NAME.findall(markup) if word in offered), None)):
            continue
        message = f"the text holds a call to {excerpt(name)}"
        event = _event_with(reading, markup[0]) or reading.stopped
        if all(progress.call.name != name for progress in reading.calls):
            report(CALL_LEAKED, f"{message}, but no such call was made", event, markup)
            return
        if not report.has(TOKEN_LEAKED):
            report(TOKEN_LEAKED, f"{message}, which was also made", event, markup)


def _markup_in(text: str) -> Iterator[str]:
    if bare := _BARE_CALL.match(text):
        yield bare[0]
    if any(hint in text for hint in _HINTS):
        prose = _prose(text)
        for found in _MARKUP.finditer(prose):
            yield prose[found.start() : found.end() + _NAME_WITHIN]


def _prose(text: str) -> str:
    return _QUOTED.sub(lambda span: span[0] if span["kept"] is not None else " ", text)


def _deltas(reading: Reading) -> Iterator[Event]:
    return (event for event in reading.events if event.kind is Kind.TEXT and not event.restated)


def _event_with(reading: Reading, character: str) -> int | None:
    return next((event.number for event in _deltas(reading) if character in event.value), None)
