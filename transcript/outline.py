"""What a transcript keeps of an exchange once its bodies are gone."""

from collections.abc import Callable
from itertools import takewhile

from ..wire.http.exchange import Exchange, Request, Response
from ..wire.http.retries import forbids_retry, is_sdk_retry
from ..wire.http.traffic import is_tool_traffic
from ..wire.neutral.call_states import CallProgress
from ..wire.neutral.events import Kind
from ..wire.neutral.model import Conversation, Text
from ..wire.reader import Reading, read_error, turn_protocol
from .finish import Finish, finish_of
from .model import Attempt

_CONTENT = (Kind.TEXT, Kind.REASONING, Kind.CALL)


def attempt_of(number: int, exchange: Exchange, reading: Reading | None) -> Attempt:
    """As much of it as needs no other exchange."""
    request, response = exchange.request, exchange.response
    attempt = Attempt(
        number,
        turn_protocol(request),
        finish_of(response, reading),
        response.status,
        response.ending,
        response.faults,
        exchange.started or 0.0,
        response.end_ms,
        is_sdk_retry(request),
        forbids_retry(response),
        is_aside(request),
    )
    if reading:
        attempt.turn, attempt.error = reading.turn, reading.turn.error
        attempt.events, attempt.streamed = len(reading.raw), reading.streamed
        attempt.terminated, attempt.content_shape = bool(reading.terminal), reading.content_shape
        first = next((e for e in reading.events if e.kind in _CONTENT and e.value != ""), None)
        attempt.first_token_ms = first and response.arrival_ms(reading.raw[first.number - 1].end)
    elif attempt.finish is Finish.REFUSED:
        attempt.error = read_error(response)
    return attempt


def is_aside(request: Request) -> bool:
    return request.opens_channel or is_tool_traffic(request)


def thread_of(conversation: Conversation, masked: Callable[[str], str] = str) -> int:
    """Agents put their own context first, so all that comes before the model speaks counts."""
    opening: list[str] = []
    for message in conversation.messages:
        if message.role == "assistant":
            break
        if message.role == "user":
            opening += (part.text for part in message.parts if isinstance(part, Text))
    return hash((conversation.previous_id, *map(masked, opening)))


def instructions_of(conversation: Conversation) -> str:
    """With the system messages that open its history."""
    messages = conversation.messages
    if not messages or messages[0].role != "system":
        return conversation.instructions
    leading = takewhile(lambda message: message.role == "system", messages)
    parts = (part for message in leading for part in message.parts)
    return "".join([conversation.instructions, *(p.text for p in parts if isinstance(p, Text))])


def step_of(conversation: Conversation) -> int:
    """Equal for a request and its retries, whose ids and key order a client may change."""
    messages = conversation.messages
    return hash(
        (thread_of(conversation), instructions_of(conversation), len(messages), repr(messages[-1:]))
    )


def event_time(attempt: Attempt, response: Response, reading: Reading, event: int) -> float:
    """The earliest that a client can have acted on a raw event, on the ledger's clock."""
    raw = reading.raw[event - 1]
    # A client may act on an event's last line without waiting for the blank one after it.
    end = raw.start + len(response.body[raw.start : raw.end].rstrip())
    return attempt.started + (response.arrival_ms(end) or 0) / 1000


def closing_event(progress: CallProgress) -> int | None:
    """The raw event from which the call may run."""
    return progress.arguments_done or progress.done
