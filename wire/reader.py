"""Reads requests and responses of any protocol into the neutral model. Nothing here raises."""

import re
from collections.abc import Callable
from typing import Any

from .adapters.anthropic import request as anthropic_request
from .adapters.anthropic.response import MessageAssembler
from .adapters.assembly import Assembler, Reading, error_message
from .adapters.gemini import request as gemini_request
from .adapters.gemini.response import CandidateAssembler
from .adapters.openai_chat import request as chat_request
from .adapters.openai_chat.response import ChatAssembler
from .adapters.openai_responses import request as responses_request
from .adapters.openai_responses.response import ResponseAssembler
from .endpoints import Protocol
from .framing.frames import Framing, framing_of, split
from .framing.sse import RawEvent, event_at
from .http.exchange import Request, Response
from .json.shapes import Json, as_list, as_object, excerpt, parse, parser_for
from .neutral.events import Label
from .neutral.model import Conversation
from .neutral.observations import Deviation
from .runs import lone_fragment, take_run

__all__ = [
    "Reading",
    "event_labels",
    "read_error",
    "read_request",
    "read_response",
    "turn_protocol",
]

_REQUEST_READERS: dict[Protocol, Callable[[Json, Request], Conversation | None]] = {
    Protocol.OPENAI_CHAT: chat_request.read,
    Protocol.OPENAI_RESPONSES: responses_request.read,
    Protocol.ANTHROPIC: anthropic_request.read,
    Protocol.GEMINI: gemini_request.read,
}
_ASSEMBLERS: dict[Protocol, type[Assembler]] = {
    Protocol.OPENAI_CHAT: ChatAssembler,
    Protocol.OPENAI_RESPONSES: ResponseAssembler,
    Protocol.ANTHROPIC: MessageAssembler,
    Protocol.GEMINI: CandidateAssembler,
}

# Gemini writes an error into a stream as bare JSON, and llama.cpp as a field of its own.
_UNFRAMED_ERROR = re.compile(rb'\s*+(?:error:|(?=\{\s*+"error"))(.+)', re.DOTALL)


def turn_protocol(request: Request) -> Protocol | None:
    """The request's protocol, if it asks for a model's turn."""
    endpoint = request.endpoint
    fetches = request.method == "GET" and endpoint.protocol is Protocol.OPENAI_RESPONSES
    if fetches and endpoint.operation.endswith("/responses"):
        return None
    return (
        endpoint.protocol if endpoint.gives_turn and (fetches or request.method == "POST") else None
    )


def read_request(request: Request) -> Conversation | None:
    """None if it asks for no turn, or cannot be understood."""
    if not (protocol := turn_protocol(request)):
        return None
    try:
        body = as_object(None if request.method == "GET" else parse(request.body))
        return _REQUEST_READERS[protocol](body, request)
    except (ValueError, RecursionError):
        return None


def read_response(request: Request, response: Response, *, skim: bool = False) -> Reading | None:
    """None if no turn was asked for, the status is not 2xx, or it cannot be understood.

    `skim` is several times quicker, and gives the same turn, numbers and observations. But it
    takes a run of like deltas for one, whose raw events and payloads are not the recorded ones.
    """
    if not (protocol := turn_protocol(request)) or not 200 <= response.status < 300:
        return None
    reading = Reading(protocol, framing_of(request, response))
    assembler = _ASSEMBLERS[protocol](reading, request)
    skim = skim and reading.framing is Framing.SSE and b"\r" not in response.body
    try:
        (_skim if skim else _read_each)(assembler, response.body)
        assembler.close()
    except (ValueError, RecursionError):
        # Values nested too deeply to write out again.
        return None
    if assembler.recognised:
        return reading
    # A stream that broke before its first event is understood: it is an empty one.
    empty = reading.streamed and not any(raw.whole and raw.data for raw in reading.raw)
    return reading if empty else None


def _read_each(assembler: Assembler, body: bytes) -> None:
    load = parser_for(body)
    for raw in split(body, assembler.reading.framing):
        _take(assembler, body, raw, load)


def _skim(assembler: Assembler, body: bytes) -> None:
    reading = assembler.reading
    start = misses = next_try = 0
    while raw := event_at(body, start):
        before = len(reading.events)
        _take(assembler, body, raw, parse)
        worth_trying = len(reading.events) > before and assembler.number >= next_try
        fragment = worth_trying and lone_fragment(reading.events[before:])
        if fragment and assembler.takes_runs:
            # Where deltas differ in other ways, ever fewer tries are wasted.
            misses = 0 if take_run(assembler, body, raw, fragment) else misses + 1
            next_try = assembler.number + misses * misses // 4
        start = reading.raw[-1].end


def _take(assembler: Assembler, body: bytes, raw: RawEvent, load: Callable[[bytes], Any]) -> None:
    reading, data = assembler.reading, raw.data
    reading.raw.append(raw)
    reading.payloads.append(None)
    assembler.number += 1
    if data is None and (error := _UNFRAMED_ERROR.match(body, raw.start, raw.end)):
        assembler.fail(_error_in(error[1]), ())
    if data is None or not raw.whole:
        return
    if data.startswith(b"[DONE]"):
        assembler.take_done_marker()
        return
    try:
        reading.payloads[-1] = payload = load(data)
    except ValueError:
        if raw.name == "error":
            assembler.fail(data.decode(errors="replace"), ())
        else:
            assembler.take_unreadable(data)
        return
    if as_object(payload) is payload:
        assembler.take(payload, raw.name)
    else:
        assembler.observe(Deviation.EVENT_MALFORMED, f"{excerpt(data)} is not an object")


def read_error(response: Response) -> str:
    """The provider's message in an error response; failing that, the start of the body."""
    return _error_in(response.body)


def _error_in(text: bytes) -> str:
    try:
        body = parse(text)
        # Gemini's array stream wraps its errors too.
        holder = as_object(next(iter(as_list(body)), body))
        return error_message(holder.get("error") or holder.get("detail") or body)
    except ValueError:
        return " ".join(text[:1000].decode(errors="replace").split())


def event_labels(reading: Reading) -> list[Label]:
    """One for each raw event."""
    describe = _ASSEMBLERS[reading.protocol].label
    labels: list[Label] = []
    for raw, payload in zip(reading.raw, reading.payloads, strict=True):
        if not raw.whole:
            labels.append(Label("(unfinished)"))
        elif not raw.data:
            labels.append(Label(raw.name or "(comment)"))
        elif payload is None:
            labels.append(Label("[DONE]" if raw.data.startswith(b"[DONE]") else "(not JSON)"))
        else:
            label = describe(as_object(payload))
            label.type = label.type or raw.name or "response"
            label.response_id = label.response_id or reading.turn.id
            labels.append(label)
    for event in reading.events:
        if event.call is not None and labels[event.number - 1].call_id is None:
            labels[event.number - 1].call_id = reading.calls[event.call].call.id
    return labels
