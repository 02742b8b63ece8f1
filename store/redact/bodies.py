"""Replaces bytes in a response, so that its chunks, lengths and checksums stay true."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate

from ...wire.framing.aws import blob_in, with_blob
from ...wire.framing.framer import Framing
from ...wire.framing.frames import FRAMERS, framing_of
from ...wire.http.exchange import Request, Response
from ...wire.json.spans import Span
from .placeholders import NUMBERED

# Replace the bytes from the start to the end with these.
Edit = tuple[int, int, bytes]
# Gives the edits to a body that is text, in order and without overlap.
Editor = Callable[[bytes, Framing], list[Edit]]


def edited(data: bytes, edits: Iterable[Edit]) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end, text in edits:
        pieces += (data[done:start], text)
        done = end
    return b"".join([*pieces, data[done:]]) if pieces else data


def spread(secret: Span, run: list[Span], placeholder: bytes) -> Iterable[Edit]:
    """Edits to the fragments in `run` that replace a secret found in their joined text."""
    offset = 0
    for start, end in run:
        first, last = max(secret[0] - offset, 0), min(secret[1] - offset, end - start)
        if first < last:
            yield start + first, start + last, placeholder
            placeholder = b""
        offset += end - start
        if offset >= secret[1]:
            return


def edit_response(request: Request, response: Response, editor: Editor) -> Response:
    """The same response if there is nothing to change."""
    framing = framing_of(request, response)
    if framing is Framing.EVENT_STREAM:
        return _applied(response, _message_edits(response.body, editor))
    return _applied(response, editor(response.body, framing))


def plain_body(request: Request, response: Response) -> bytes:
    """The body as an editor sees it, which is inside any messages that wrap their payloads."""
    seen: list[bytes] = []
    edit_response(request, response, lambda body, _: seen.append(body) or [])
    return seen[0]


def numbers_in(request: Request, response: Response) -> set[bytes]:
    """The numbers of the placeholders in its body."""
    return {number for number, _letter in NUMBERED.findall(plain_body(request, response))}


def by_line(edits: Iterable[Edit], starts: list[int]) -> dict[int, list[Edit]]:
    """The edits to each of the lines that begin at `starts`, counted from that line's start."""
    lines: dict[int, list[Edit]] = {}
    for start, end, text in edits:
        at = bisect_right(starts, start) - 1
        lines.setdefault(at, []).append((start - starts[at], end - starts[at], text))
    return lines


def _applied(response: Response, edits: list[Edit]) -> Response:
    if not edits:
        return response
    starts = [start for start, _, _ in edits]
    growth = [0, *accumulate(len(text) - (end - start) for start, end, text in edits)]
    chunks: list[tuple[int, float]] = []
    for offset, ms in response.chunks:
        begun = bisect_right(starts, offset - 1)
        moved = max(offset, edits[begun - 1][1] if begun else 0) + growth[begun]
        if not chunks or moved > chunks[-1][0]:
            chunks.append((moved, ms))
    return replace(response, body=edited(response.body, edits), chunks=chunks)


def _message_edits(stream: bytes, editor: Editor) -> list[Edit]:
    """The editor sees AWS event-stream messages as lines, each with its payload unwrapped."""
    framer = FRAMERS[Framing.EVENT_STREAM]
    events = framer.split(stream)
    payloads = [(e.data or b"") if e.whole else stream[e.start : e.end] for e in events]
    texts = [blob_in(payload) for payload in payloads]
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    edits: list[Edit] = []
    for at, own in by_line(editor(b"\n".join(texts), Framing.NDJSON), starts).items():
        event, payload = events[at], with_blob(payloads[at], edited(texts[at], own))
        message = framer.replace(stream, event, payload) if event.whole else payload
        edits.append((event.start, event.end, message))
    return edits
