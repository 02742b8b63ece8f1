"""A request's history as a flat list of what was said and done, with no ids in it.

Agents write the same history in many ways after a fault. In this form, those compare equal.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...transcript.history import History
from ...transcript.model import Action, action_of
from ...wire.json.exact import dumps
from ...wire.json.shapes import as_object, parse
from ...wire.neutral.model import Message, Text, ToolCall, ToolResult
from ...wire.text.complaints import is_complaint

# Where a result must be an object, frameworks put the tool's output under one of these.
_WRAPPERS = frozenset({"content", "output", "response", "result", "return_value"})
# One provider's reasoning is sent to another as marked text.
_THOUGHTS = re.compile(r"(?s)\A\s*<(think(?:ing)?)>.*?</\1>\s*")


@dataclass(frozen=True, slots=True)
class Said:
    """Text in a history, and who said it."""

    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Step:
    """A call and its result, which is None where it has none."""

    call: Action
    result: str | None = None
    # Not every protocol has this flag.
    is_error: bool = field(default=False, compare=False)

    @property
    def complains(self) -> bool:
        return self.is_error or is_complaint(self.result or "")


Unit = Said | Step


def units_of(messages: Sequence[Message]) -> list[Unit]:
    """It leaves out reasoning and the provider's own tools, which agents keep or drop at will."""
    history = History(messages)
    results = {id(pair.call): pair.result for pair in history.pairs}
    # For a call that came with no id, an agent may make up one id there and another for its result.
    if len(history.waiting) == len(history.orphans):
        results |= zip((id(pair.call) for pair in history.waiting), history.orphans, strict=True)
    paired = set(map(id, results.values()))
    repeated = {id(result): pair.call for result, pair in history.results if pair}
    units: list[Unit] = []
    for role, part in ((message.role, part) for message in messages for part in message.parts):
        if isinstance(part, ToolCall) and id(part) in results:
            units.append(_step(action_of(part), results[id(part)]))
        elif isinstance(part, ToolResult) and id(part) not in paired:
            call = repeated.get(id(part))
            units.append(_step(action_of(call), part) if call else Said("tool", gist(part.content)))
        elif isinstance(part, Text):
            _say(units, role, part.text)
    return units


def is_assistants(unit: Unit) -> bool:
    return isinstance(unit, Said) and unit.role == "assistant"


def gist(result: str) -> str:
    """A tool's output, the same however a protocol has made the agent write it."""
    if not result.startswith(("{", "[", '"')):
        return result
    try:
        value: Any = parse(result)
        names = as_object(value).keys() - {"name"}
        if len(names) == 1 and names <= _WRAPPERS:
            value = value[names.pop()]
            return gist(value if isinstance(value, str) else dumps(value).decode())
        return value if isinstance(value, str) else dumps(value, sort_keys=True).decode()
    except (ValueError, RecursionError):
        return result


def _step(action: Action, result: ToolResult | None) -> Step:
    return Step(action, gist(result.content), result.is_error) if result else Step(action)


def _say(units: list[Unit], role: str, text: str) -> None:
    text = _THOUGHTS.sub("", text) if role == "assistant" else text
    if not text.strip():
        return
    last = units[-1] if units else None
    if role == "assistant" and isinstance(last, Said) and last.role == role:
        units[-1] = Said(role, last.text + text)
    else:
        # Claude Code ends a message with a newline when it joins another to it.
        units.append(Said(role, text if role == "assistant" else text.strip()))
