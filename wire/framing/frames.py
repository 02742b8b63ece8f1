"""Splits a response body into raw events. Every byte belongs to exactly one, counted from 1."""

import json
import re
from collections.abc import Callable
from enum import StrEnum

from ..endpoints import Protocol
from ..http.exchange import Request, Response, header
from . import sse
from .sse import RawEvent


class Framing(StrEnum):
    SSE = "sse"
    NDJSON = "ndjson"
    # Gemini's stream without `alt=sse`: an event is an element of the array.
    JSON_ARRAY = "json-array"
    # AWS's length-prefixed binary messages.
    EVENT_STREAM = "event-stream"
    # Not a stream: the body is the one event.
    WHOLE = "whole"


_BY_MEDIA_TYPE = {
    "text/event-stream": Framing.SSE,
    "application/x-ndjson": Framing.NDJSON,
    "application/ndjson": Framing.NDJSON,
    "application/jsonl": Framing.NDJSON,
    "application/x-jsonl": Framing.NDJSON,
    "application/vnd.amazon.eventstream": Framing.EVENT_STREAM,
}
_OPENS_AS_SSE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry|):")
_OPENS_AS_ARRAY = re.compile(rb"\s*\[")
_ARRAY_GAP = re.compile(r"[ \t\r\n]*[\[,]?[ \t\r\n]*")
# A length, a header length and two checksums.
_SHORTEST_AWS_MESSAGE = 16
# A header is its name's length, its name, 7 for a string, and that string's length in two bytes.
_AWS_EVENT_TYPE = re.compile(rb"(?s)(?:\x0b:event-type|\x0f:exception-type)\x07\x00(.)")


def media_type_of(response: Response) -> str:
    return (header(response.headers, "content-type") or "").partition(";")[0].strip().lower()


def framing_of(request: Request, response: Response) -> Framing:
    if known := _BY_MEDIA_TYPE.get(media_type_of(response)):
        return known
    # SDKs parse what they asked for, whatever the content type says.
    protocol = request.endpoint.protocol
    if protocol and _OPENS_AS_SSE.match(response.body):
        return Framing.SSE
    if protocol is Protocol.GEMINI and _OPENS_AS_ARRAY.match(response.body):
        return Framing.JSON_ARRAY
    return Framing.WHOLE


def split(body: bytes, framing: Framing) -> list[RawEvent]:
    events = _SPLITTERS[framing](body)
    if events:
        events[-1].end = len(body)
    return events


def event_ends(body: bytes, framing: Framing) -> list[int]:
    """The `end` of each event that `split` gives, without the cost of reading the events."""
    if framing is Framing.SSE and (ends := sse.block_ends(body)) and ends[-1] == len(body):
        return ends
    return [event.end for event in split(body, framing)]


def _whole(body: bytes) -> list[RawEvent]:
    return [RawEvent(0, len(body), body)] if body else []


def _lines(body: bytes) -> list[RawEvent]:
    events: list[RawEvent] = []
    start = end = 0
    for line in body.split(b"\n"):
        end += len(line) + 1
        if data := line.strip():
            events.append(RawEvent(start, end, data))
            start = end
    return events


def _array_elements(body: bytes) -> list[RawEvent]:
    # Latin-1 keeps character offsets equal to byte offsets.
    text = body.decode("latin-1")
    decode = json.JSONDecoder(strict=False).raw_decode
    events: list[RawEvent] = []
    start = 0
    while (gap := _ARRAY_GAP.match(text, start)) and text[gap.end() : gap.end() + 1] not in "]":
        try:
            _, end = decode(text, gap.end())
        except (ValueError, RecursionError):
            closed = body.rstrip().endswith(b"}]") or body.rstrip().endswith(b"\n]")
            return [*events, RawEvent(start, len(body), body[gap.end() :], whole=closed)]
        events.append(RawEvent(start, end, body[gap.end() : end]))
        start = end
    return events


def _aws_messages(body: bytes) -> list[RawEvent]:
    events: list[RawEvent] = []
    start = 0
    while start < len(body):
        length = int.from_bytes(body[start : start + 4])
        if not _SHORTEST_AWS_MESSAGE <= length <= len(body) - start:
            return [*events, RawEvent(start, len(body), None, whole=False)]
        payload = start + 12 + int.from_bytes(body[start + 4 : start + 8])
        named = _AWS_EVENT_TYPE.search(body, start + 12, min(payload, start + length))
        name = body[named.end() : named.end() + named[1][0]] if named else b""
        data = body[payload : start + length - 4]
        events.append(RawEvent(start, start + length, data, name.decode(errors="replace")))
        start += length
    return events


_SPLITTERS: dict[Framing, Callable[[bytes], list[RawEvent]]] = {
    Framing.SSE: sse.parse,
    Framing.NDJSON: _lines,
    Framing.JSON_ARRAY: _array_elements,
    Framing.EVENT_STREAM: _aws_messages,
    Framing.WHOLE: _whole,
}
