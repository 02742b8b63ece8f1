"""A request's history as a flat list of what was said and done, with no ids in it.

Agents write the same history in many ways after a fault. In this form, those compare equal.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from ...wire.http.exchange import Request
from ...wire.json.exact import dumps
from ...wire.json.shapes import as_object, canonical_arguments
from ...wire.neutral.model import (
    Conversation,
    Other,
    Part,
    Text,
    ToolCall,
    ToolKind,
    ToolResult,
    Turn,
)
from ...wire.reader import read_request
from ...wire.text.complaints import is_complaint
from ..match.keys import Normal


@dataclass(frozen=True, slots=True)
class Said:
    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Step:
    """A call and its result, which is None where it has none."""

    call: tuple[str, str]
    result: str | None = None
    complains: bool = False


Unit = Said | Step
Parts = list[tuple[str, Part]]


@dataclass(frozen=True, slots=True)
class History:
    # A digest of all of the request but its messages and its link.
    frame: bytes
    parts: Parts = field(default_factory=Parts)
    # Whether the provider holds what came before, and under which response's id.
    linked: bool = False
    previous_id: str | None = None


def history_of(request: Request, normal: Normal) -> History | None:
    body = as_object(normal.body)
    conversation = read_request(replace(request, body=dumps(body))) if body else None
    if conversation is None:
        return None
    holders = {message.path[0] for message in conversation.messages if message.path}
    link = conversation.previous_id and dumps(conversation.previous_id)
    rest = {k: v for k, v in body.items() if k not in holders and not (link and link in dumps(v))}
    tools = [[tool.name, tool.description, tool.schema] for tool in conversation.tools]
    framed = [normal.method, normal.operation, normal.query, rest, conversation.instructions, tools]
    frame = sha256(dumps(framed, sort_keys=True)).digest()
    return History(
        frame, _parts(conversation, body), conversation.hidden_history, conversation.previous_id
    )


def parts_of(turn: Turn) -> Parts:
    return [("assistant", part) for part in turn.parts]


def signature(call: ToolCall) -> tuple[str, str]:
    return call.name, canonical_arguments(call.arguments)


def units_of(parts: Iterable[tuple[str, Part]]) -> list[Unit]:
    """Less reasoning and the provider's own tools, which agents keep or drop as they like."""
    units: list[Unit] = []
    # Where each call that has no result yet stands, by its id and by its name.
    waiting = defaultdict[str | None, list[int]](list)
    for role, part in parts:
        if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            waiting[part.id or part.name].append(len(units))
            units.append(Step(signature(part)))
        elif isinstance(part, ToolResult):
            _answer(
                units, waiting[part.call_id] or waiting[part.name] or _idless(waiting, part), part
            )
        elif isinstance(part, Text) and part.text.strip():
            _say(units, role, part.text)
    return units


def _idless(waiting: dict[str | None, list[int]], result: ToolResult) -> list[int]:
    return next(
        (places for places in waiting.values() if places and not result.call_id), list[int]()
    )


def _answer(units: list[Unit], places: list[int], result: ToolResult) -> None:
    if not places:
        units.append(Said("tool", result.content))
        return
    # An id that comes back belongs to the later call. Copies of one call are answered in order.
    latest = units[places[-1]]
    place = next(place for place in places if units[place] == latest or not result.call_id)
    places.remove(place)
    step = units[place]
    assert isinstance(step, Step)
    units[place] = Step(step.call, result.content, result.is_error or is_complaint(result.content))


def _say(units: list[Unit], role: str, text: str) -> None:
    last = units[-1] if units else None
    if role == "assistant" and isinstance(last, Said) and last.role == role:
        units[-1] = Said(role, last.text + text)
    else:
        units.append(Said(role, text))


def _parts(conversation: Conversation, body: Any) -> Parts:
    def comparable(role: str, part: Part) -> Part:
        # An image has no neutral form, so its JSON stands for it.
        if isinstance(part, Other) and role != "assistant":
            value = body
            for step in part.path:
                value = value[step]
            return Text(dumps(value, sort_keys=True).decode())
        return part

    return [
        (message.role, comparable(message.role, part))
        for message in conversation.messages
        for part in message.parts
    ]
