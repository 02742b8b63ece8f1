"""How two answers to one question differ in structure. Their wording is never compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from ...transcript.model import Attempt
from ...wire.json.shapes import parse
from ...wire.neutral.model import Stop, ToolCall, ToolKind, Turn
from ..findings import Finding

_GOOD_STOPS = (Stop.COMPLETE, Stop.TOOL_CALL)
_SHAPE_DEPTH = 4
_TYPES: dict[type, str] = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
}


@dataclass(frozen=True, slots=True)
class Change:
    """One difference, and whether it is for the worse."""

    # "answer", "tools", "arguments", "content", "stop", "usage", "end-marker", "finding",
    # "request" or "timing".
    aspect: str
    message: str
    regression: bool = False
    finding: Finding | None = None


def calls_in(attempt: Attempt) -> list[ToolCall]:
    return attempt.turn.tool_calls if attempt.turn else []


def answer_changes(old: Attempt, new: Attempt) -> Iterator[Change]:
    before, after = old.turn or Turn(), new.turn or Turn()
    yield from _arguments(before, after)
    yield from _content(before, after, old.content_shape, new.content_shape)
    yield from _stop_and_usage(before, after)
    if old.streamed != new.streamed:
        yield Change("content", f"the answer is {_now(new.streamed)} streamed")
    elif old.streamed and old.terminated != new.terminated:
        message = f"the stream {_now(new.terminated)} has its end marker"
        yield Change("end-marker", message, old.terminated)


def _arguments(before: Turn, after: Turn) -> Iterator[Change]:
    """Whether they are valid is for the rules to say, in a finding."""
    was, now = ([(c.name, _arguments_shape(c)) for c in t.tool_calls] for t in (before, after))
    known, last_shape = set(was), dict(was)
    for name, shape in dict.fromkeys(now):
        if name in last_shape and (name, shape) not in known:
            yield Change("arguments", f"{name} gets {shape}; before, {last_shape[name]}")


def _content(before: Turn, after: Turn, was: str | None, now: str | None) -> Iterator[Change]:
    """`was` and `now` are the shapes of the two answers' content."""
    had_text, has_text = bool(before.text.strip()), bool(after.text.strip())
    if had_text and not (has_text or after.tool_calls):
        yield Change("content", "the answer is empty; before, it had text", True)
    elif bool(before.tool_calls) != bool(after.tool_calls):
        return
    elif had_text != has_text:
        yield Change("content", f"the answer {_now(has_text)} has text")
    elif was and now not in (None, was):
        yield Change("content", f"content is {now}; before, {was}")


def _stop_and_usage(before: Turn, after: Turn) -> Iterator[Change]:
    worse = before.stop in _GOOD_STOPS and after.stop not in _GOOD_STOPS
    follows_from_calls = bool(before.tool_calls) != bool(after.tool_calls) and not worse
    if before.stop != after.stop and not follows_from_calls:
        yield Change("stop", f"stops as {after.stop}; before, as {before.stop}", worse)
    if bool(before.usage) != bool(after.usage):
        yield Change("usage", f"token counts are {_now(bool(after.usage))} given", not after.usage)


def _now(holds: bool) -> str:
    return "now" if holds else "no longer"


def _arguments_shape(call: ToolCall) -> str:
    if call.kind is ToolKind.CUSTOM:
        return "free text"
    try:
        return _shape(parse(call.arguments or "{}"), _SHAPE_DEPTH)
    except ValueError:
        return "not JSON"


def _shape(value: Any, depth: int) -> str:
    """As in `{city: string, days: [number]}`."""
    if isinstance(value, dict):
        pairs = sorted(cast(dict[str, Any], value).items()) if depth else ()
        return "{" + ", ".join(f"{key}: {_shape(item, depth - 1)}" for key, item in pairs) + "}"
    if isinstance(value, list):
        items = cast(list[Any], value) if depth else ()
        return "[" + " | ".join(sorted({_shape(item, depth - 1) for item in items})) + "]"
    return _TYPES.get(type(cast(object, value)), "number")
