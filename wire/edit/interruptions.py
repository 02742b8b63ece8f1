"""Events that do not belong in a stream, framed as the stream's own are."""

from ..failures import error_event, error_object
from ..framing import sse
from ..framing.frames import Framing
from ..json.exact import dumps
from ..writer import frame
from .changes import editor_for
from .draft import Unfit
from .points import Point

# Not JSON, and with no value for a lenient parser to salvage.
_BROKEN = b'{"id":'
# SDKs do not insist that events with these names are JSON, where events have names at all.
_NOT_CONTENT = ("", "ping", "error")


def error_bytes(point: Point, status: int, message: str) -> bytes:
    """What follows the events before the point when the provider fails there."""
    view, protocol = point.view, point.view.reading.protocol
    if view.framing is Framing.WHOLE:
        return dumps(error_object(protocol, status, message))
    event = error_event(protocol, status, message)
    if key := editor_for(view).sequence_key:
        counts = [payload.get(key) for n, payload in view.payloads() if n <= point.events]
        event[key] = max([count + 1 for count in counts if type(count) is int], default=0)
    closing = b"\n]" if view.framing is Framing.JSON_ARRAY else b""
    return frame(protocol, view.framing, event, first=not point.events) + closing


def malformed_bytes(point: Point) -> tuple[bytes, int]:
    """An event that is not JSON, and how many of the next event's bytes it takes the place of."""
    view = point.view
    if view.framing is Framing.SSE:
        names = (raw.name for raw in view.raw[point.events :] if raw.name not in _NOT_CONTENT)
        return sse.encode(_BROKEN, next(names, "")), 0
    if view.framing is Framing.NDJSON:
        return _BROKEN + b"\n", 0
    if view.framing is not Framing.JSON_ARRAY:
        raise Unfit
    if point.events:
        return b"," + _BROKEN + b"}", 0
    return b"[" + _BROKEN + b"},", view.response.body.index(b"[") + 1
