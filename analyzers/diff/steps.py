"""A cassette as a list of steps: each question that was asked, and the outline of its answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from ...store.cassette import Cassette
from ...wire.edit.requests import question_digest
from ...wire.http.exchange import Ending, Exchange
from ...wire.json.shapes import parse
from ...wire.neutral.events import Kind
from ...wire.neutral.model import Conversation, Stop, ToolCall, ToolKind, ToolResult, Usage
from ...wire.reader import Reading, read_error, read_request, read_response, turn_protocol
from ..check.history import thread_of as thread_of

# In the `meta` of a cassette that `rerun` made: why each question, by digest, was not sent.
NOT_SENT = "rerun:not-sent"
_SHAPE_DEPTH = 4
_TYPES: dict[type, str] = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
_OUTPUT = (Kind.TEXT, Kind.REASONING, Kind.CALL)


@dataclass(slots=True)
class Answer:
    """All that is compared of a response. None of it is wording."""

    stop: Stop
    # Each call's tool, and the shape of its arguments.
    calls: list[tuple[str, str]]
    has_text: bool
    content_shape: str | None
    usage: Usage | None
    streamed: bool
    has_end_marker: bool
    first_token_ms: float | None
    total_ms: float | None


@dataclass(slots=True, eq=False)
class Step:
    exchange: int
    question: str
    model: str
    tools: frozenset[str]
    # Its conversation, and how often the model had spoken in that.
    thread: int
    depth: int
    # Whether the user spoke last, and not a tool.
    follows_user: bool
    faults: tuple[str, ...]
    answer: Answer | None = None
    # Why there is no answer.
    failure: str = ""
    # The exchanges that asked the same before it, and failed or were given a fault.
    attempts: list[int] = field(default_factory=list[int])


def steps_of(
    cassette: Cassette, on_progress: Callable[[str, int, int], None] | None = None
) -> list[Step]:
    """A request and its retries are one step."""
    steps: dict[int, Step] = {}
    unsettled: dict[str, Step] = {}
    by_response_id: dict[str, Step] = {}
    for number, exchange in enumerate(cassette.exchanges, 1):
        if on_progress:
            on_progress(cassette.name, number, len(cassette.exchanges))
        if not turn_protocol(exchange.request):
            continue
        step = steps[number] = _step(number, exchange, by_response_id)
        if earlier := unsettled.pop(step.question, None):
            step.attempts = steps.pop(earlier.exchange).attempts
            step.attempts.append(earlier.exchange)
        # A rerun keeps one exchange for each step of its source.
        if (step.failure or step.faults) and NOT_SENT not in cassette.meta:
            unsettled[step.question] = step
    return list(steps.values())


def _step(number: int, exchange: Exchange, by_response_id: dict[str, Step]) -> Step:
    request, response = exchange.request, exchange.response
    conversation = read_request(request) or Conversation()
    reading = read_response(request, response)
    before = by_response_id.get(conversation.previous_id or "")
    step = Step(
        number,
        question_digest(request),
        conversation.model,
        frozenset(tool.name for tool in conversation.tools),
        before.thread if before else thread_of(conversation),
        _model_turns(conversation) + (before.depth + 1 if before else 0),
        not any(isinstance(p, ToolResult) for m in conversation.messages[-1:] for p in m.parts),
        response.faults,
        failure=_failure(exchange, reading),
    )
    if reading and reading.turn.id:
        by_response_id[reading.turn.id] = step
    if reading and not step.failure:
        step.answer = _answer(exchange, reading)
    return step


def _model_turns(conversation: Conversation) -> int:
    roles = [message.role for message in conversation.messages]
    pairs = zip(["", *roles], roles, strict=False)
    return sum(role == "assistant" and before != role for before, role in pairs)


def _failure(exchange: Exchange, reading: Reading | None) -> str:
    response = exchange.response
    if not response.status:
        return "no response came"
    if not 200 <= response.status < 300:
        return f"status {response.status}: {read_error(response)}"
    if not reading:
        return "the response cannot be read"
    if reading.turn.error is not None:
        return f"the response holds an error: {reading.turn.error}"
    if reading.pending:
        return "the answer was not ready"
    if reading.terminal or (reading.stopped and response.ending is not Ending.CUT):
        return ""
    if response.ending is Ending.CANCELLED:
        return "the client hung up"
    return "the response stops short" if reading.streamed else ""


def _answer(exchange: Exchange, reading: Reading) -> Answer:
    response, turn = exchange.response, reading.turn
    first = next((event.number for event in reading.events if event.kind in _OUTPUT), None)
    return Answer(
        turn.stop,
        [(call.name, _arguments_shape(call)) for call in turn.tool_calls],
        bool(turn.text.strip()),
        reading.content_shape,
        turn.usage,
        reading.streamed,
        reading.terminal is not None,
        response.arrival_ms(reading.raw[first - 1].end) if first else None,
        response.end_ms or None,
    )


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


def pair_steps(old: list[Step], new: list[Step]) -> dict[Step, Step]:
    """Each old step's counterpart: the same question, or else the same place in a conversation."""
    pairs: dict[Step, Step] = {}
    _pair_by(pairs, old, new, lambda step: step.question, lambda step: step.question)
    threads = _pair_threads(old, new)
    _pair_by(pairs, old, new, lambda s: (threads.get(s.thread), s.depth), _place)
    return pairs


def _place(step: Step) -> object:
    return step.thread, step.depth


def _pair_threads(old: list[Step], new: list[Step]) -> dict[int, int]:
    """Openings may hold a date or a folder, so those left over pair in order, by their tools."""
    before = {step.thread: step for step in reversed(old)}
    after = {step.thread: step for step in reversed(new)}
    openers: dict[Step, Step] = {}
    lone_old = [step for step in old if before[step.thread] is step and step.thread not in after]
    lone_new = [step for step in new if after[step.thread] is step and step.thread not in before]
    _pair_by(openers, lone_old, lone_new, lambda step: step.tools, lambda step: step.tools)
    shared = {thread: thread for thread in before if thread in after}
    return shared | {first.thread: second.thread for first, second in openers.items()}


def _pair_by(
    pairs: dict[Step, Step],
    old: list[Step],
    new: list[Step],
    old_key: Callable[[Step], object],
    new_key: Callable[[Step], object],
) -> None:
    """Adds, in order, those that are not yet paired and have equal keys."""
    taken = set(pairs.values())
    waiting: dict[object, list[Step]] = {}
    for step in reversed(new):
        if step not in taken:
            waiting.setdefault(new_key(step), []).append(step)
    for step in old:
        if step not in pairs and (candidates := waiting.get(old_key(step))):
            pairs[step] = candidates.pop()
