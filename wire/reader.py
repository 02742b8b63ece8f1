"""Reads requests and responses of any protocol into the neutral model. Nothing here raises."""

import re
from collections.abc import Callable
from typing import Any

from .adapters.base.adapter import Adapter
from .adapters.base.assembler import Assembler, Reading, error_message
from .adapters.base.codec import ReadMessage, ReadMessages
from .framing.framer import Framing, RawEvent
from .framing.frames import framing_of
from .framing.sse import event_at
from .http.exchange import Request, Response
from .json.shapes import as_list, as_object, excerpt, json_object, objects, parse, parser_for
from .neutral.events import EventLabel
from .neutral.model import Conversation, Message, Preferences
from .neutral.observations import Deviation
from .stream.events import EventFormat
from .stream.grammar import DONE
from .stream.runs import lone_fragment, take_run

__all__ = ["ReadMessage", "ReadMessages", "Reading"]

# Gemini writes an error into a stream as bare JSON, and llama.cpp as a field of its own.
_UNFRAMED_ERROR = re.compile(rb'\s*+(?:error:|(?=\{\s*+"error"))(.+)', re.DOTALL)


def turn_adapter(request: Request) -> Adapter | None:
    """The request's adapter, if it asks for a model's turn."""
    endpoint = request.endpoint
    return endpoint.adapter if request.method in endpoint.turn_methods else None


def turn_protocol(request: Request) -> str | None:
    adapter = turn_adapter(request)
    return adapter.protocol if adapter else None


def read_messages(read: ReadMessage, entries: list[Any], key: str) -> list[Message]:
    return [read(entry, (key, position)) for position, entry in objects(entries)]


def read_request(
    request: Request, read_messages: ReadMessages = read_messages
) -> Conversation | None:
    """None if it asks for no turn, or cannot be understood."""
    if not (adapter := turn_adapter(request)):
        return None
    try:
        body = as_object(None if request.method == "GET" else parse(request.body))
        body = adapter.envelope.unwrap_request(body, request.endpoint)
        conversation = adapter.dialect.codec.requests.read(body, request, read_messages)
    except (ValueError, RecursionError):
        return None
    return conversation and _with_additions(conversation)


def _with_additions(conversation: Conversation) -> Conversation:
    for message in conversation.messages:
        if message.observations or message.tools or message.hidden_history or message.hidden_tools:
            conversation.observations += message.observations
            conversation.tools += message.tools
            conversation.hidden_history |= message.hidden_history
            conversation.hidden_tools |= message.hidden_tools
    return conversation


def read_preferences(request: Request) -> Preferences:
    if not (adapter := request.endpoint.adapter):
        return Preferences()
    body = adapter.envelope.unwrap_request(json_object(request.body) or {}, request.endpoint)
    return adapter.dialect.codec.requests.preferences(body)


def read_response(request: Request, response: Response, *, skim: bool = False) -> Reading | None:
    """None if no turn was asked for, the status is not 2xx, or it cannot be understood.

    `skim` is several times quicker, and gives the same turn, numbers and observations. But it
    takes a run of like deltas for one, whose raw events and payloads are not the recorded ones.
    """
    if not (adapter := turn_adapter(request)) or not 200 <= response.status < 300:
        return None
    reading = Reading(adapter, framing_of(request, response))
    assembler = adapter.dialect.codec.assembler(reading, request)
    plain_sse = reading.framing is Framing.SSE and not adapter.envelope.wrapper
    skim = skim and plain_sse and ord("\r") not in response.body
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
    envelope = assembler.reading.adapter.envelope
    # A wrapper hides the events' numbers from a look at the whole body.
    load = parse if envelope.wrapper else parser_for(body)
    events = EventFormat(assembler.reading.framing, envelope)
    is_intact = events.framer.is_intact
    for raw in events.split(body):
        _take(assembler, body, raw, load)
        if raw.whole and not is_intact(body, raw):
            assembler.observe(Deviation.EVENT_MALFORMED, "its checksum is wrong, so SDKs raise")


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
    if data.startswith(DONE):
        assembler.take_done_marker()
        return
    try:
        reading.payloads[-1] = payload = load(data)
    except ValueError:
        if raw.name == "error" or raw.is_error:
            assembler.fail(data.decode(errors="replace") or raw.name, ())
        else:
            assembler.take_unreadable(data)
        return
    if raw.is_error:
        assembler.fail(as_object(payload).get("Message") or payload or raw.name, ())
    elif as_object(payload) is payload:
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
        return error_message(
            holder.get("error") or holder.get("detail") or holder.get("Message") or body
        )
    except ValueError:
        return " ".join(text[:1000].decode(errors="replace").split())


def event_labels(reading: Reading) -> list[EventLabel]:
    """One for each raw event."""
    describe = reading.adapter.dialect.codec.assembler.label
    labels: list[EventLabel] = []
    for raw, payload in zip(reading.raw, reading.payloads, strict=True):
        if not raw.whole:
            labels.append(EventLabel("(unfinished)"))
        elif not raw.data:
            labels.append(EventLabel(raw.name or "(comment)"))
        elif payload is None:
            labels.append(EventLabel("[DONE]" if raw.data.startswith(DONE) else "(not JSON)"))
        else:
            label = describe(as_object(payload))
            label.type = label.type or raw.name or "response"
            label.response_id = label.response_id or reading.turn.id
            labels.append(label)
    for event in reading.events:
        if event.call is not None and labels[event.number - 1].call_id is None:
            labels[event.number - 1].call_id = reading.calls[event.call].call.id
    return labels
