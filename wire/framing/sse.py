"""Server-sent events, by the WHATWG rules, with no I/O.

Unlike a browser, the parser also reports the blocks that dispatch nothing (comments, and an
unfinished block at the end), so that a recording can be shown and edited event by event.
"""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter

from ..text.scanner import scanner

# Two line ends after a line that has something on it. The look-behind stands second so that the
# search can skip from one line end to the next.
_BLOCK_END = re.compile(rb"[\r\n](?<=[^\r\n][\r\n])(?:(?<=\r)\n)?+(?:\r\n?|\n)")
# The first is how nearly every stream ends its blocks. Only the others need the pattern.
_find_marks = scanner([b"\n\n", b"\n\n\n", b"\r"])
_USUAL_BLOCK = re.compile(rb"(?s)(?:event: ([\w.]+)\r?\n)?data: (.*[^\r\n])[\r\n]+").fullmatch


@dataclass(slots=True)
class RawEvent:
    """One event as it was framed: the bytes from `start` to `end` of the body."""

    start: int
    end: int
    # None for a block that has no data field, and so dispatches nothing.
    data: bytes | None
    # The `event:` field, or "" where there is none.
    name: str = ""
    # False when the body ended inside it. Clients drop such an event.
    whole: bool = True
    id: str | None = None


def block_ends(body: bytes) -> list[int]:
    """The offset after each finished block."""
    marks = _find_marks(body)
    if not body.startswith(b"\n") and not any(map(itemgetter(0), marks)):
        return list(map(itemgetter(2), marks))
    return [found.end() for found in _BLOCK_END.finditer(body)]


def encode(data: bytes, name: str = "") -> bytes:
    """One event's bytes."""
    head = f"event: {name}\n".encode() if name else b""
    return b"%sdata: %s\n\n" % (head, data.replace(b"\n", b"\ndata: "))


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
        elif field == b"id" and b"\0" not in value:
            event.id = value.decode(errors="replace")
    if data:
        event.data = b"\n".join(data)
    return event


def _event_between(body: bytes, start: int, end: int) -> RawEvent:
    """With a short cut for the usual block, which has one data line."""
    if usual := _USUAL_BLOCK(body, start, end):
        name, data = usual.groups()
        if b"\n" not in data and b"\r" not in data:
            return RawEvent(start, end, data, name.decode() if name else "")
    return _read_block(body[start:end], start)


def _unfinished(body: bytes, start: int) -> RawEvent | None:
    return _read_block(body[start:], start, whole=False) if body[start:].strip(b"\r\n") else None


def event_at(body: bytes, start: int) -> RawEvent | None:
    """The event that begins there, in a body with no CR. None at the end."""
    text = start
    while body[text : text + 1] == b"\n":
        text += 1
    end = body.find(b"\n\n", text)
    return _event_between(body, start, end + 2) if end >= 0 else _unfinished(body, start)


def parse(body: bytes) -> list[RawEvent]:
    bounds = [0, *block_ends(body)]
    events = [_event_between(body, start, end) for start, end in pairwise(bounds)]
    last = _unfinished(body, bounds[-1])
    return [*events, last] if last else events


class SseParser:
    """What `parse` gives, for a body that is still arriving, however its bytes are split."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._offset = 0

    def feed(self, chunk: bytes) -> list[RawEvent]:
        # A block's end is at most four bytes long, and follows one other byte.
        seam = bytes(self._pending[-5:]) + chunk
        self._pending += chunk
        if not _BLOCK_END.search(seam):
            return []
        # A final CR may be the first half of a CRLF.
        return self._take(bytes(self._pending).removesuffix(b"\r"))

    def close(self) -> list[RawEvent]:
        events = self._take(bytes(self._pending))
        if self._pending.strip(b"\r\n"):
            events.append(_read_block(bytes(self._pending), self._offset, whole=False))
        return events

    def _take(self, ready: bytes) -> list[RawEvent]:
        events: list[RawEvent] = []
        start = 0
        for end in block_ends(ready):
            events.append(_read_block(ready[start:end], self._offset + start))
            start = end
        del self._pending[:start]
        self._offset += start
        return events
