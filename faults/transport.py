"""Faults that break a response at a point."""

import math
from dataclasses import replace

from ..wire.edit import points
from ..wire.edit.draft import View
from ..wire.edit.interruptions import error_bytes, malformed_bytes
from ..wire.edit.points import Point
from ..wire.framing.framer import Framing
from ..wire.http.exchange import Ending, Response, without
from .fault import EVENT_POINT, TOOL, FaultSpec
from .statuses import error_message

# Time for a client that gives up at a broken event to be seen hanging up.
_REACTION_MS = 100
# Time for an agent to act on Ctrl-C before it is given anything more.
INTERRUPT_SECONDS = 1


def locate(spec: FaultSpec, view: View) -> Point:
    point, call = spec.point or "", spec.options.get("call")
    if point in ("start", TOOL):
        return points.after_event(view, 0)
    if point.startswith(EVENT_POINT):
        return points.after_event(view, int(point.removeprefix(EVENT_POINT)))
    if point == "first-text":
        return points.first_text(view)
    if point == "first-arg":
        return points.first_argument(view, (call or 1) - 1)
    if point == "call-done":
        return points.call_done(view, (call or len(view.reading.calls)) - 1)
    return points.early(view)


def disconnect(spec: FaultSpec, view: View) -> Response:
    if spec.point == TOOL:
        return Response(0, ending=Ending.CUT)
    return replace(_unfinished(locate(spec, view)), ending=Ending.CUT)


def truncate(spec: FaultSpec, view: View) -> Response:
    point = locate(spec, view)
    return _ending_with(point.view.response, point.offset)


def stall(spec: FaultSpec, view: View) -> Response:
    if spec.point == TOOL:
        return _late(view.response, spec.options.get("seconds", math.inf) * 1000)
    point = locate(spec, view)
    if "seconds" not in spec.options:
        return replace(_unfinished(point), end_ms=math.inf, ending=Ending.CUT)
    return _pausing(point.view.response, point.offset, spec.options["seconds"] * 1000)


def interrupt(spec: FaultSpec, view: View) -> Response:
    """The rest follows, so that an agent which takes no notice is seen to go on."""
    point = locate(spec, view)
    return _pausing(point.view.response, point.offset, INTERRUPT_SECONDS * 1000)


def stream_error(spec: FaultSpec, view: View) -> Response:
    point, status = locate(spec, view), spec.options.get("status", 500)
    error = error_bytes(point, status, error_message(status))
    return _ending_with(point.view.response, point.view.end_of(point.events), error)


def malformed_json(spec: FaultSpec, view: View) -> Response:
    """Adds a broken event and loses none, so a client that skips it still gets whole arguments."""
    point = locate(spec, view)
    if view.framing is Framing.WHOLE:
        return _ending_with(view.response, point.offset or 1)
    response, at = point.view.response, point.view.end_of(point.events)
    junk, skipped = malformed_bytes(point)
    head = _ending_with(response, at, junk)
    grown = len(junk) - skipped
    later = [(end + grown, ms) for end, ms in timed_chunks(response) if end > at + skipped]
    body = head.body + response.body[at + skipped :]
    broken = replace(response, headers=head.headers, body=body, chunks=head.chunks + later)
    return _pausing(broken, len(head.body), _REACTION_MS)


def timed_chunks(response: Response) -> list[tuple[int, float]]:
    """The chunks, covering the whole body even where none were recorded."""
    covered, ms = response.chunks[-1] if response.chunks else (0, response.head_ms)
    size = len(response.body)
    return response.chunks + ([(size, ms)] if covered < size else [])


def _times(chunks: list[tuple[int, float]]) -> list[float]:
    return [0, *(ms for _, ms in chunks)]


def _chunks_up_to(response: Response, size: int) -> list[tuple[int, float]]:
    chunks = [chunk for chunk in response.chunks if chunk[0] < size]
    return [*chunks, (size, response.arrival_ms(size) or response.head_ms)] if size else []


def _pausing(response: Response, offset: int, wait_ms: float) -> Response:
    later = [(end, ms + wait_ms) for end, ms in timed_chunks(response) if end > offset]
    chunks = _chunks_up_to(response, offset) + later
    return replace(response, chunks=chunks, end_ms=max(response.end_ms + wait_ms, *_times(chunks)))


def _late(response: Response, wait_ms: float) -> Response:
    """Even its status waits, since that alone would tell a tool that its request was done."""
    if wait_ms == math.inf:
        return Response(0, end_ms=wait_ms, ending=Ending.CUT)
    return replace(_pausing(response, 0, wait_ms), head_ms=response.head_ms + wait_ms)


def _ending_with(response: Response, size: int, last: bytes = b"") -> Response:
    """The first `size` bytes, then `last`, then a clean end."""
    chunks = _chunks_up_to(response, size)
    ms = max(response.head_ms, *_times(chunks))
    return replace(
        response,
        headers=without(response.headers, "content-length"),
        body=response.body[:size] + last,
        chunks=[*chunks, (size + len(last), ms)] if last else chunks,
        end_ms=ms,
    )


def _unfinished(point: Point) -> Response:
    """A body that is not streamed falls short of the length that it announced."""
    whole = point.view.response
    response = _ending_with(whole, point.offset)
    if point.view.framing is Framing.WHOLE and whole.body:
        response.headers.append(("content-length", str(len(whole.body))))
    return response
