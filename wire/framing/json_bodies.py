"""The framings that are nothing but JSON: one document, one a line, or the elements of an array."""

import re

from ..json.spans import value_end
from .framer import Framer, RawEvent

_ARRAY_GAP = re.compile(r"[ \t\r\n]*[\[,]?[ \t\r\n]*")


class WholeFramer(Framer):
    """A body that is not a stream."""

    def split(self, body: bytes) -> list[RawEvent]:
        return [RawEvent(0, len(body), body)] if body else []

    def encode(self, data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
        return data

    def may_close(self, body: bytearray, start: int) -> bool:
        # Only HTTP says where such a body ends.
        return False


class LineFramer(Framer):
    """Newline-delimited JSON."""

    media_type = "application/x-ndjson"
    opening = re.compile(rb"\s*+\{.*\}\s*?\n\s*+\{")

    def split(self, body: bytes) -> list[RawEvent]:
        events: list[RawEvent] = []
        start = end = 0
        for line in body.split(b"\n"):
            end = min(end + len(line) + 1, len(body))
            if data := line.strip():
                events.append(RawEvent(start, end, data))
                start = end
        # Clients read a last line that has no newline, if it is all there.
        if events and b"\n" not in body[events[-1].start :].lstrip():
            events[-1].whole = value_end((events[-1].data or b"").decode("latin-1"), 0) is not None
        return events

    def encode(self, data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
        return data + b"\n"

    def event_start(self, body: bytearray, place: int, earliest: int) -> int:
        return max(earliest, body.rfind(b"\n", earliest, place) + 1)

    def may_close(self, body: bytearray, start: int) -> bool:
        return body.find(b"\n", start) >= 0 or super().may_close(body, start)

    def progress(self, body: bytes, raw: RawEvent) -> tuple[bool, bool]:
        return raw.whole, body.endswith(b"\n", 0, raw.end)


class ArrayFramer(Framer):
    """One JSON array. Each event holds the bracket or comma before its element."""

    opening = re.compile(rb"\s*\[")

    def split(self, body: bytes) -> list[RawEvent]:
        # Latin-1 keeps character offsets equal to byte offsets.
        text = body.decode("latin-1")
        events: list[RawEvent] = []
        start = 0
        while (gap := _ARRAY_GAP.match(text, start)) and text[gap.end() : gap.end() + 1] not in "]":
            end = value_end(text, gap.end())
            if end is None:
                closed = body.rstrip().endswith((b"}]", b"\n]"))
                return [*events, RawEvent(start, len(body), body[gap.end() :], whole=closed)]
            events.append(RawEvent(start, end, body[gap.end() : end]))
            start = end
        return events

    def encode(self, data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
        return b"\n,\r\n" + data

    def punctuate(self, events: list[bytes], *, opens: bool, closes: bool) -> list[bytes]:
        marked: list[bytes] = []
        for event in events:
            mark = b"[" if opens and not marked else b","
            has_mark = event.lstrip().startswith(mark)
            marked.append(event if has_mark else mark + event.lstrip(b" \t\r\n[,"))
        if closes and marked and not marked[-1].rstrip().endswith(b"]"):
            marked[-1] += b"\n]"
        return marked

    def progress(self, body: bytes, raw: RawEvent) -> tuple[bool, bool]:
        # An element that is cut just after a list of its own can look like a closed array.
        whole = value_end((raw.data or b"").decode("latin-1"), 0) is not None
        return whole, whole
