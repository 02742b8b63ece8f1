"""All that a model would know of a request, in a form that is the same in every protocol."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import takewhile
from typing import Any, Protocol

from ...wire.adapters.base.adapter import Adapter
from ...wire.http.exchange import Request
from ...wire.json.exact import dumps
from ...wire.json.shapes import Json, as_list, as_object, text_at, value_at
from ...wire.neutral.model import Conversation, Message, Other, Part, Reasoning, Text, Turn
from ...wire.provider.signatures import plain_signature
from ...wire.reader import read_preferences, read_request
from ..match.keys import Normal
from .units import Unit, units_of

_SCHEMA_DEPTH = 3
# References let a short schema describe millions of paths.
_SCHEMAS_READ = 2000


@dataclass(frozen=True, slots=True)
class Question:
    """What one request holds, without any history that the provider has stored for it."""

    adapter: Adapter
    conversation: Conversation
    output_schema: Any
    # A digest of all of the request but its messages and its link.
    frame: bytes
    # A digest of what names a stored prompt. Empty if there is none.
    stored_prompt: bytes
    # Equal where one's answer can be sent to the other as it is.
    form: tuple[object, ...]

    @property
    def continues(self) -> bool:
        """Whether its messages come after those of an earlier request."""
        asked = self.conversation
        if asked.previous_id or not asked.hidden_history:
            return bool(asked.previous_id)
        return all(message.role != "assistant" for message in asked.messages)


class Answered(Protocol):
    """An earlier request, and the turn that the provider would have stored for it."""

    @cached_property
    def question(self) -> Question | None: ...
    @property
    def turn(self) -> Turn: ...


@dataclass(frozen=True, slots=True)
class ModelContext:
    """A request's own history, after any that it continues."""

    # Without its messages and tools.
    question: Question
    instructions: str
    units: list[Unit]
    has_tools: bool
    # Digests of the tools and the answer's schema: as they were sent, and in outline.
    setup: bytes
    outline: bytes

    def is_like(self, other: "ModelContext") -> bool:
        """Frameworks rewrite a schema to suit each model, so for another its outline counts."""
        ours, theirs = self.question, other.question
        if (ours.adapter, ours.conversation.model) == (theirs.adapter, theirs.conversation.model):
            return self.setup == other.setup
        return self.outline == other.outline


def question_of(request: Request, normal: Normal) -> Question | None:
    body, adapter = as_object(normal.body), request.endpoint.adapter
    if not (body and adapter):
        return None
    request = replace(request, body=dumps(body))
    if not (asked := read_request(request)):
        return None
    holders = {message.path[0] for message in asked.messages if message.path}
    link = asked.previous_id and dumps(asked.previous_id)
    rest = {k: v for k, v in body.items() if k not in holders and not (link and link in dumps(v))}
    is_stored = asked.hidden_tools and not (asked.tools or asked.previous_id)
    stored = [v for v in rest.values() if v != asked.model and not isinstance(v, int | float)]
    for message in asked.messages:
        message.parts = [_comparable(message.role, part, body) for part in message.parts]
    return Question(
        adapter,
        asked,
        read_preferences(request).output_schema,
        _digest(normal.method, normal.operation, normal.query, rest),
        _digest(stored) if is_stored else b"",
        (adapter, asked.stream, asked.wants_usage, adapter.envelope.stream_framing(request)),
    )


def context_of(question: Question, earlier: Callable[[], Iterable[Answered]]) -> ModelContext:
    """`earlier` gives the run's earlier requests, the latest first."""
    asked, history = question.conversation, question.adapter.dialect.history
    instructions, tools, pieces = asked.instructions, asked.tools, [asked.messages]
    for before, turn in _continued(question, earlier()):
        pieces += ([Message("assistant", turn.parts)], before.messages)
        if history and history.inherits_setup:
            instructions, tools = instructions or before.instructions, tools or before.tools
    messages = _with_items([each for piece in reversed(pieces) for each in piece], earlier)
    leading = list(takewhile(lambda message: message.role == "system", messages))
    words = [instructions, *(Turn(message.parts).text for message in leading)]
    tools, schema = sorted(tools, key=lambda tool: tool.name), question.output_schema
    exact = [[tool.name, tool.description, tool.schema] for tool in tools]
    outlines = [[tool.name, tool.description.split(), _outline(tool.schema)] for tool in tools]
    shared = [asked.choices, question.stored_prompt.hex()]
    return ModelContext(
        replace(question, conversation=replace(asked, messages=[], tools=[], observations=[])),
        "\n".join(words).strip(),
        units_of(messages[len(leading) :]),
        bool(tools) or asked.hidden_tools,
        _digest(shared, exact, schema),
        _digest(shared, outlines, schema is None, _outline(schema)),
    )


def _continued(
    question: Question, earlier: Iterable[Answered]
) -> Iterator[tuple[Conversation, Turn]]:
    """The requests that it goes on from, the latest first."""
    for each in earlier if question.continues else ():
        asked = question.conversation
        if asked.previous_id and each.turn.id != asked.previous_id:
            continue
        # With no id, the link is to a stored conversation, and so to its latest response.
        if not (before := each.question) or not (asked.previous_id or _follows(question, before)):
            continue
        yield before.conversation, each.turn
        if not before.continues:
            return
        question = before


def _follows(question: Question, before: Question) -> bool:
    is_retry = question.conversation.messages == before.conversation.messages
    return question.frame == before.frame and not is_retry


def _with_items(
    messages: list[Message], earlier: Callable[[], Iterable[Answered]]
) -> list[Message]:
    """With what the provider has stored in place of each item that is only named."""
    references = [message for message in messages if message.hidden_history]
    wanted = {_item_id(part) for message in references for part in message.parts} - {None}
    items: dict[str | None, list[Part]] = {}
    for each in earlier() if wanted else ():
        for name in wanted.intersection(map(_item_id, each.turn.parts)).difference(items):
            items[name] = [part for part in each.turn.parts if _item_id(part) == name]
        if len(items) == len(wanted):
            break
    return [
        Message(each.role, [p for named in each.parts for p in items.get(_item_id(named), ())])
        if each.hidden_history
        else each
        for each in messages
    ]


def _item_id(part: Part) -> str | None:
    return part.id if isinstance(part, Reasoning) else getattr(part, "item_id", None)


def _comparable(role: str, part: Part, body: Json) -> Part:
    """An image has no neutral form, so its longest string stands for it: its data, or its URL."""
    if not isinstance(part, Other) or role == "assistant":
        return part
    longest = max(_strings(value_at(body, part.path)), key=len, default="")
    return Text(_digest(plain_signature(longest.rpartition("base64,")[2])).hex())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for member in [*as_list(value), *as_object(value).values()]:
        yield from _strings(member)


def _outline(root: Any) -> list[str]:
    """The path and type of each value that a JSON schema describes."""
    lines: set[str] = set()
    seen: set[tuple[str, int]] = set()
    due = deque([("", as_object(root))])
    while due and len(seen) < _SCHEMAS_READ:
        path, schema = due.popleft()
        if not schema or (path, id(schema)) in seen:
            continue
        seen.add((path, id(schema)))
        kinds = as_list(schema.get("type")) or [schema.get("type")]
        lines |= {f"{path} {kind}".lower() for kind in kinds if path and kind not in (None, "null")}
        forms = [each for key in ("anyOf", "oneOf", "allOf") for each in as_list(schema.get(key))]
        if reference := text_at(schema, "$ref"):
            forms.append(value_at(root, tuple(reference.split("/")[1:])))
        due += ((path, as_object(form)) for form in forms)
        members = {"": schema["items"]} if "items" in schema else schema.get("properties")
        for name, member in as_object(members).items() if path.count("/") < _SCHEMA_DEPTH else ():
            lines.add(f"{path}/{name}")
            due.append((f"{path}/{name}", as_object(member)))
    return sorted(lines)


def _digest(*values: Any) -> bytes:
    return sha256(dumps(list(values), sort_keys=True)).digest()
