"""What every framing can do: split a body into events, encode an event, and replace its data."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum


class Framing(StrEnum):
    """The ways in which a body is divided into events."""

    SSE = "sse"
    NDJSON = "ndjson"
    # An event is an element of the array.
    JSON_ARRAY = "json-array"
    # AWS's length-prefixed binary messages.
    EVENT_STREAM = "event-stream"
    # Not a stream: the body is the one event.
    WHOLE = "whole"


@dataclass(slots=True)
class RawEvent:
    """One event as it was framed: the bytes from `start` to `end` of the body."""

    start: int
    end: int
    # None for an event that has no data, and so dispatches nothing.
    data: bytes | None
    # The name that the framing gives it, or "" where there is none.
    name: str = ""
    # False when the body ended inside it. Clients drop such an event.
    whole: bool = True
    # Whether the framing itself marks it as an error, as AWS does with an exception.
    is_error: bool = False


class Framer(ABC):
    """One framing. The methods that are not abstract suit events whose data is plain JSON text."""

    media_type = "application/json"
    # How such a body begins, for when its content type does not tell.
    opening: re.Pattern[bytes] | None = None

    @abstractmethod
    def split(self, body: bytes) -> list[RawEvent]: ...

    @abstractmethod
    def encode(self, data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
        """One event's bytes. A framing uses the name and the newline if it has a choice of them."""

    def replace(self, body: bytes, raw: RawEvent, data: bytes) -> bytes:
        """The bytes of an event of this body, with other data and all else as it was."""
        at = data_start(body, raw)
        if at is None:
            return self.encode(data, raw.name)
        return body[raw.start : at] + data + body[at + len(raw.data or b"") : raw.end]

    def is_intact(self, body: bytes, raw: RawEvent) -> bool:
        """Whether a whole event agrees with its checksums, if the framing has any."""
        return True

    def punctuate(self, events: list[bytes], *, opens: bool, closes: bool) -> list[bytes]:
        """Adds to encoded events whatever opens a body before them, or closes it after them."""
        return events

    def event_start(self, body: bytearray, place: int, earliest: int) -> int:
        """Where to begin splitting to find the event at `place`. An event begins at `earliest`."""
        return earliest

    def may_close(self, body: bytearray, start: int) -> bool:
        """A quick test of whether the bytes from `start` on could complete an event."""
        return body.find(b"}", start) >= 0

    def progress(self, body: bytes, raw: RawEvent) -> tuple[bool, bool]:
        """In a body that is still arriving: whether an event's data is complete, and it is too."""
        return raw.whole, raw.whole


def data_start(body: bytes, raw: RawEvent) -> int | None:
    """Where an event's data is in the body. None if it is wrapped, or spread over several lines."""
    at = body.find(raw.data or b"", raw.start, raw.end)
    return None if at < 0 else at
