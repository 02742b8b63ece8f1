"""Server-sent events, by the WHATWG rules, with no I/O.

Unlike a browser, the parser also reports the blocks that dispatch nothing (comments, and an
unfinished block at the end), so that a recording can be shown and edited event by event.
"""

import re
from codecs import BOM_UTF8
from itertools import pairwise
from operator import itemgetter

from ..text.scanner import scanner
from .framer import Framer, RawEvent

# Two line ends after a line that has something on it. The look-behind stands second so that the
# search can skip from one line end to the next.
_BLOCK_END = re.compile(rb"[\r\n](?<=[^\r\n][\r\n])(?:(?<=\r)\n)?+(?:\r\n?|\n)")
_LONGEST_BLOCK_END = len(b"\r\n\r\n")
# The first is how nearly every stream ends its blocks. Only the others need the pattern.
_find_marks = scanner([b"\n\n", b"\n\n\n", b"\r"])
# A search for one byte is quicker with a number than with a string.
_CR, _LF = b"\r\n"
_USUAL_HEAD = re.compile(rb"(?:event: ([\w.]+)\r?\n)?data: ").match


def block_ends(body: bytes) -> list[int]:
    """The offset after each finished block."""
    marks = _find_marks(body)
    if not body.startswith(b"\n") and not any(map(itemgetter(0), marks)):
        return list(map(itemgetter(2), marks))
    return [found.end() for found in _BLOCK_END.finditer(body)]


def _read_block(block: bytes, start: int, whole: bool = True) -> RawEvent:
    event = RawEvent(start, start + len(block), None, "", whole)
    data: list[bytes] = []
    for line in (block if start else block.removeprefix(BOM_UTF8)).splitlines():
        if not line:
            continue
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            event.name = value.decode(errors="replace")
    if data:
        event.data = b"\n".join(data)
    return event


def _event_between(body: bytes, start: int, end: int) -> RawEvent:
    """With a short cut for the usual block, which has one data line."""
    if head := _USUAL_HEAD(body, start, end):
        data = body[head.end() : end].rstrip(b"\r\n")
        if _LF not in data and _CR not in data:
            return RawEvent(start, end, data, head[1].decode() if head[1] else "")
    return _read_block(body[start:end], start)


def _unfinished(body: bytes, start: int) -> RawEvent | None:
    return _read_block(body[start:], start, whole=False) if body[start:].strip(b"\r\n") else None


def event_at(body: bytes, start: int) -> RawEvent | None:
    """The event that begins there, in a body with no CR. None at the end."""
    if head := _USUAL_HEAD(body, start):
        end = body.find(_LF, head.end())
        if body[end + 1 : end + 2] == b"\n" and end >= 0:
            name = head[1].decode() if head[1] else ""
            return RawEvent(start, end + 2, body[head.end() : end], name)
    text = start
    while body[text : text + 1] == b"\n":
        text += 1
    end = body.find(b"\n\n", text)
    return _read_block(body[start : end + 2], start) if end >= 0 else _unfinished(body, start)


class EventBuffer:
    """Takes a stream chunk by chunk, and gives back each event once it is whole."""

    def __init__(self) -> None:
        # The bytes of the event that is still arriving.
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[tuple[RawEvent, bytes]]:
        """Each event that the chunk completes, with its bytes."""
        # A long event is searched once, and not again for each of its chunks.
        seen = max(len(self.rest) - _LONGEST_BLOCK_END, 0)
        self.rest += chunk
        if not _BLOCK_END.search(self.rest, seen):
            return []
        body = bytes(self.rest)
        bounds = [0, *block_ends(body)]
        del self.rest[: bounds[-1]]
        return [(_event_between(body, *span), body[slice(*span)]) for span in pairwise(bounds)]


class SseFramer(Framer):
    """Blocks of lines, each ended by a blank line."""

    media_type = "text/event-stream; charset=utf-8"
    opening = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry|):")

    def split(self, body: bytes) -> list[RawEvent]:
        bounds = [0, *block_ends(body)]
        events = [_event_between(body, start, end) for start, end in pairwise(bounds)]
        last = _unfinished(body, bounds[-1])
        return [*events, last] if last else events

    def encode(self, data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
        head = f"event: {name}\n".encode() if name else b""
        return (b"%sdata: %s\n\n" % (head, data.replace(b"\n", b"\ndata: "))).replace(
            b"\n", newline
        )

    def event_start(self, body: bytearray, place: int, earliest: int) -> int:
        for blank_line in (b"\n\n", b"\n\r\n", b"\r\r"):
            earliest = max(earliest, body.rfind(blank_line, earliest, place))
        return earliest

    def may_close(self, body: bytearray, start: int) -> bool:
        return body.find(b"\n", start) >= 0 or body.find(b"\r", start) >= 0

    def progress(self, body: bytes, raw: RawEvent) -> tuple[bool, bool]:
        # Some SDKs stop at the end of the data line. A final CR may be the first half of a CRLF.
        closed = raw.whole and not (raw.end == len(body) and body.endswith(b"\r\n\r"))
        last_line = body[max(body.rfind(b"\n"), body.rfind(b"\r")) + 1 :]
        return raw.whole or not last_line.removeprefix(BOM_UTF8).startswith(b"data"), closed
