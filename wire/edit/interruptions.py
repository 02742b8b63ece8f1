"""Events that do not belong in a stream, framed as the stream's own are."""

from ..adapters.base.envelope import Failure
from ..framing.framer import Framing
from ..json.exact import dumps
from .draft import NotApplicable
from .points import Point

# Not JSON, and with no value for a lenient parser to salvage.
_BROKEN = b'{"id":'
# SDKs do not insist that events with these names are JSON, where events have names at all.
_NOT_CONTENT = ("", "ping", "error")


def error_bytes(point: Point, status: int, message: str) -> bytes:
    """What follows the events before the point when the provider fails there."""
    view, adapter, failure = point.view, point.view.reading.adapter, Failure(status, message)
    if view.framing is Framing.WHOLE:
        return dumps(adapter.envelope.error_body(failure))
    numbering: dict[str, int] = {}
    if key := adapter.dialect.grammar.sequence_key:
        counts = [payload.get(key) for n, payload in view.payloads() if n <= point.events]
        numbering[key] = max([count + 1 for count in counts if type(count) is int], default=0)
    events = [view.format.encode_error(failure, **numbering)]
    return view.format.framer.punctuate(events, opens=not point.events, closes=True)[0]


def malformed_bytes(point: Point) -> tuple[bytes, int]:
    """An event that is not JSON, and how many of the next event's bytes it takes the place of."""
    view = point.view
    if view.framing is Framing.WHOLE:
        raise NotApplicable
    if view.framing is not Framing.JSON_ARRAY:
        names = (raw.name for raw in view.raw[point.events :] if raw.name not in _NOT_CONTENT)
        return view.format.encode_data(_BROKEN, next(names, "")), 0
    # An element must balance its braces, or it would swallow those after it.
    if point.events:
        return b"," + _BROKEN + b"}", 0
    return b"[" + _BROKEN + b"},", view.response.body.index(b"[") + 1
