"""Faults that change when the bytes come, and none of the bytes."""

import re
from dataclasses import replace

from ..wire.edit.draft import NotApplicable, View
from ..wire.framing.framer import Framing
from ..wire.framing.frames import event_ends
from ..wire.http.exchange import Response
from .fault import FaultSpec
from .transport import timed_chunks

_SLOW_SECONDS = 1
_PIECES_OF_A_WHOLE_BODY = 10
# Writes need a pause between them to arrive apart. A long response shares out one second.
_PAUSE_MS = 2
_ALL_PAUSES_MS = 1000
_MULTI_BYTE_START = re.compile(rb"[\xc2-\xf4]")


def slow(spec: FaultSpec, view: View) -> Response:
    size = len(view.response.body)
    ends = event_ends(view.response.body, view.framing)
    if view.framing is Framing.WHOLE:
        ends = _every(-(-size // _PIECES_OF_A_WHOLE_BODY), size)
    total_ms = spec.options.get("seconds", _SLOW_SECONDS) * 1000
    return _paced(view.response, ends, spec.options.get("ms", total_ms / (len(ends) or 1)))


def rechunk(spec: FaultSpec, view: View) -> Response:
    body = view.response.body
    ends = _every(spec.options["bytes"], len(body)) if "bytes" in spec.options else _awkward(view)
    return _paced(view.response, ends, min(_PAUSE_MS, _ALL_PAUSES_MS / (len(ends) or 1)))


def _every(step: int, size: int) -> list[int]:
    return [*range(step, size, step), size] if size else []


def _awkward(view: View) -> list[int]:
    """In each event: halfway, inside its first multi-byte character, and before its last byte."""
    body = view.response.body
    ends, start = {len(body)}, 0
    for end in event_ends(body, view.framing):
        wide = _MULTI_BYTE_START.search(body, start, end)
        ends |= {(start + end) // 2, end - 1, wide.end() if wide else 0}
        start = end
    return sorted(ends - {0})


def _paced(response: Response, ends: list[int], pause_ms: float) -> Response:
    """Each chunk comes when it did, plus all the pauses so far."""
    if not ends:
        raise NotApplicable
    timed = replace(response, chunks=timed_chunks(response))
    chunks = [(end, (timed.arrival_ms(end) or 0) + n * pause_ms) for n, end in enumerate(ends, 1)]
    end_ms = max(response.end_ms + len(ends) * pause_ms, chunks[-1][1])
    return replace(response, chunks=chunks, end_ms=end_ms)
