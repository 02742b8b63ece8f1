"""Splits a response body into raw events. Every byte belongs to exactly one, counted from 1."""

from ..http.exchange import Request, Response, header
from .aws import AwsFramer
from .framer import Framer, Framing, RawEvent
from .json_bodies import ArrayFramer, LineFramer, WholeFramer
from .sse import SseFramer, block_ends

FRAMERS: dict[Framing, Framer] = {
    Framing.SSE: SseFramer(),
    Framing.NDJSON: LineFramer(),
    Framing.JSON_ARRAY: ArrayFramer(),
    Framing.EVENT_STREAM: AwsFramer(),
    Framing.WHOLE: WholeFramer(),
}
_BY_MEDIA_TYPE = {
    "text/event-stream": Framing.SSE,
    LineFramer.media_type: Framing.NDJSON,
    "application/ndjson": Framing.NDJSON,
    "application/jsonl": Framing.NDJSON,
    "application/x-jsonl": Framing.NDJSON,
    AwsFramer.media_type: Framing.EVENT_STREAM,
}


def media_type_of(response: Response) -> str:
    return (header(response.headers, "content-type") or "").partition(";")[0].strip().lower()


def framing_of(request: Request, response: Response) -> Framing:
    if known := _BY_MEDIA_TYPE.get(media_type_of(response)):
        return known
    # SDKs parse what they asked for, whatever the content type says.
    adapter = request.endpoint.adapter
    for framing in adapter.envelope.framings if adapter else ():
        if (opening := FRAMERS[framing].opening) and opening.match(response.body):
            return framing
    return Framing.WHOLE


def split(body: bytes, framing: Framing) -> list[RawEvent]:
    events = FRAMERS[framing].split(body)
    if events:
        events[-1].end = len(body)
    return events


def event_ends(body: bytes, framing: Framing) -> list[int]:
    """The `end` of each event that `split` gives, without the cost of reading the events."""
    if framing is Framing.SSE and (ends := block_ends(body)) and ends[-1] == len(body):
        return ends
    return [event.end for event in split(body, framing)]
