"""A request's history as a flat list of what was said and done, with no ids in it.

Agents write the same history in many ways after a fault. In this form, those compare equal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from ...transcript.history import History
from ...transcript.model import Action, action_of
from ...transcript.stored import StoredResponses
from ...wire.http.exchange import Request
from ...wire.json.exact import dumps
from ...wire.json.shapes import as_object
from ...wire.neutral.model import (
    Conversation,
    Message,
    Other,
    Part,
    Text,
    ToolCall,
    ToolResult,
    Turn,
)
from ...wire.reader import read_request
from ...wire.text.complaints import is_complaint
from ..match.keys import Normal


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
    complains: bool = False


Unit = Said | Step


@dataclass(frozen=True, slots=True)
class ModelContext:
    """All that the model would know: a request's own history, after any that it continues."""

    request: Conversation
    # A digest of all of the request but its messages and its link.
    frame: bytes
    # The frame of the first request of the chain, since a linked one may leave its tools out.
    root: bytes
    messages: list[Message]

    def is_like(self, other: "ModelContext") -> bool:
        one_is_linked = self.request.hidden_history != other.request.hidden_history
        return self.root == other.root and (one_is_linked or self.frame == other.frame)


class Chains:
    """The histories that a provider would have stored, which a linked request goes on from."""

    def __init__(self, fallback: "Chains | None" = None) -> None:
        self._stored = StoredResponses[tuple[ModelContext, Turn]]()
        self._fallback = fallback

    def keep(self, context: ModelContext, turn: Turn) -> None:
        for name in (turn.id, context.frame):
            self._stored.keep(name, (context, turn))

    def whole(self, context: ModelContext) -> ModelContext:
        """The request's context, with the stored history before its own."""
        request = context.request
        if not request.hidden_history:
            return context
        # With no id, the link is to a stored conversation, and so to its latest response.
        if not (found := self._stored.get(request.previous_id or context.frame)):
            return self._fallback.whole(context) if self._fallback else context
        before, turn = found
        messages = [*before.messages, Message("assistant", turn.parts), *context.messages]
        return replace(context, root=before.root, messages=messages)


def context_of(request: Request, normal: Normal) -> ModelContext | None:
    """As much of it as the request itself holds."""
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
    messages = [
        Message(message.role, [_comparable(message.role, part, body) for part in message.parts])
        for message in conversation.messages
    ]
    return ModelContext(conversation, frame, frame, messages)


def units_of(messages: Sequence[Message]) -> list[Unit]:
    """It leaves out reasoning and the provider's own tools, which agents keep or drop at will."""
    pairs = History(messages).pairs
    results = {id(pair.call): pair.result for pair in pairs}
    paired = set(map(id, results.values()))
    units: list[Unit] = []
    for role, part in ((message.role, part) for message in messages for part in message.parts):
        if isinstance(part, ToolCall) and id(part) in results:
            units.append(_step(action_of(part), results[id(part)]))
        elif isinstance(part, ToolResult) and id(part) not in paired:
            units.append(Said("tool", part.content))
        elif isinstance(part, Text) and part.text.strip():
            _say(units, role, part.text)
    return units


def _step(action: Action, result: ToolResult | None) -> Step:
    if result is None:
        return Step(action)
    return Step(action, result.content, result.is_error or is_complaint(result.content))


def _say(units: list[Unit], role: str, text: str) -> None:
    last = units[-1] if units else None
    if role == "assistant" and isinstance(last, Said) and last.role == role:
        units[-1] = Said(role, last.text + text)
    else:
        units.append(Said(role, text))


def _comparable(role: str, part: Part, body: Any) -> Part:
    """An image has no neutral form, so its JSON stands for it."""
    if not isinstance(part, Other) or role == "assistant":
        return part
    for step in part.path:
        body = body[step]
    return Text(dumps(body, sort_keys=True).decode())
