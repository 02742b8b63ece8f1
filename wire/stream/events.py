"""A dialect's events in one response's framing and envelope, both ways."""

from dataclasses import replace
from typing import NamedTuple

from ..adapters.base.envelope import Envelope, EventWrapper, Failure
from ..framing.framer import Framer, Framing, RawEvent
from ..framing.frames import FRAMERS, split
from ..json.exact import dumps
from ..json.shapes import Json


class EventFormat(NamedTuple):
    """Events go in and come out as the dialect has them, whatever wraps them in the body."""

    framing: Framing
    envelope: Envelope

    @property
    def framer(self) -> Framer:
        return FRAMERS[self.framing]

    @property
    def wrapper(self) -> EventWrapper | None:
        return None if self.framing is Framing.WHOLE else self.envelope.wrapper

    def split(self, body: bytes) -> list[RawEvent]:
        events = split(body, self.framing)
        return list(map(self.unwrapped, events)) if self.wrapper else events

    def unwrapped(self, raw: RawEvent) -> RawEvent:
        if not self.wrapper or raw.data is None or raw.is_error:
            return raw
        name, data = self.wrapper.unwrap(raw.name, raw.data)
        return replace(raw, name=name, data=data)

    def encode(self, event: Json) -> bytes:
        return self.encode_data(dumps(event), self.envelope.event_name(event))

    def encode_error(self, failure: Failure, **members: int) -> bytes:
        event = self.envelope.error_event(failure) | members
        return self.encode_data(dumps(event), self.envelope.error_event_name(failure))

    def encode_data(self, data: bytes, name: str = "") -> bytes:
        name, data = self._wrapped(name, data)
        return self.framer.encode(data, name, self.envelope.newline)

    def replace(self, body: bytes, raw: RawEvent, data: bytes) -> bytes:
        """The bytes of an event of this body, with other data."""
        return self.framer.replace(body, raw, self._wrapped(raw.name, data)[1])

    def _wrapped(self, name: str, data: bytes) -> tuple[str, bytes]:
        return self.wrapper.wrap(name, data) if self.wrapper else (name, data)
