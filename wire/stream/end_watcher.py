"""Finds the end of a response while its bytes are still arriving.

The recorder runs this on all that it relays, so it parses only the events that hold the cue.
"""

import re

from ..adapters.registry import COMMON
from ..framing.framer import RawEvent
from ..framing.frames import framing_of
from ..http.exchange import Headers, Request, Response
from ..json.shapes import json_object
from .events import EventFormat
from .grammar import DONE

# No cue is longer than this.
_CUE_BYTES = 64


class EndWatcher:
    """Follows one response, and gives the same answer however its bytes are split."""

    def __init__(self, request: Request) -> None:
        self._request = request
        adapter = request.endpoint.adapter or COMMON
        self._envelope, self._end = adapter.envelope, adapter.dialect.grammar.end
        # A wrapper hides the cue, so then every event is parsed.
        self._cue = re.compile(b"(?s)." if adapter.envelope.wrapper else self._end.cue)
        self._format: EventFormat | None = None
        # How many bytes have been seen, and where the events that are not yet judged begin.
        self._seen = self._judged = 0
        # Where the unfinished event that holds the cue begins.
        self._suspect: int | None = None
        self._ended: float = 0
        self._closed = False
        # Whether all the data of the terminal event has come.
        self.reached = False

    def advance(self, headers: Headers, body: bytearray) -> bool:
        """Whether the newest bytes may be the last that the client reads.

        That holds from the end of the terminal event's data, where some SDKs stop, to the end of
        its framing.
        """
        seen, self._seen = self._seen, len(body)
        if self._closed:
            return False
        if self._suspect is None:
            cue = self._cue.search(body, max(self._judged, seen - _CUE_BYTES))
            if cue is None:
                return False
            framer = self._format_of(headers, body).framer
            self._suspect = framer.event_start(body, cue.start(), self._judged)
        events = self._format_of(headers, body)
        if events.framer.may_close(body, seen):
            self._judge(events, self._suspect, bytes(body[self._suspect :]))
        return self.reached

    def _format_of(self, headers: Headers, body: bytearray) -> EventFormat:
        if self._format is None:
            opening = Response(200, headers, bytes(body[:1024]))
            self._format = EventFormat(framing_of(self._request, opening), self._envelope)
        return self._format

    def _judge(self, events: EventFormat, start: int, rest: bytes) -> None:
        for raw in map(events.unwrapped, events.framer.split(rest)):
            has_data, closed = events.framer.progress(rest, raw)
            ends = self._count(raw) if has_data else 0
            if ends and self._ended + ends >= self._end.parts(self._request.body):
                self.reached, self._closed = True, closed
                return
            if not closed:
                self._suspect = start + raw.start
                return
            self._ended += ends
            self._judged, self._suspect = start + raw.end, None

    def _count(self, raw: RawEvent) -> float:
        if self._end.count_in is None:
            return bool(raw.data and raw.data.startswith(DONE))
        payload = json_object(raw.data)
        return 0 if payload is None else self._end.count_in(payload, raw.name)
