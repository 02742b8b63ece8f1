"""Keeps what a server says unasked in its place among the client's requests.

A replay is instant, so without this a notification would come before the request that caused it,
and a tool's result before the client had answered the server's own question.
"""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property, lru_cache

from ..wire.mcp.json_rpc import is_answer, message_in
from ..wire.mcp.messages import cancelled_id, stock_answer
from .library import Library, RecordedExchange

_REQUESTS_KEPT = 256


class Turnstile:
    """Holds each recorded message until the requests that came before it have come again."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._waiting: defaultdict[RecordedExchange, asyncio.Event] = defaultdict(asyncio.Event)
        self._is_open = False
        self._request = lru_cache(maxsize=_REQUESTS_KEPT)(RecordedExchange.request)

    def note_played(self, recording: RecordedExchange) -> None:
        if event := self._waiting.pop(recording, None):
            event.set()

    def open(self) -> None:
        """After a miss, a request that is waited for may never come."""
        self._is_open = True
        for recording in list(self._waiting):
            self.note_played(recording)

    async def wait(self, recording: RecordedExchange, ms: float | None, *, standing: bool) -> None:
        """Until a message may be sent that came `ms` into this recording.

        One on a `standing` stream follows the latest request to the same URL. One that is part of
        an answer follows only the client's replies to the server's own requests, and its cancel.
        """
        started = _started(recording)
        if ms is None or not started or self._is_open:
            return
        others = self._by_server[_server_of(recording)]
        first, last = (
            bisect_right(others, at, key=_started) for at in (started, started + ms / 1e3)
        )
        for earlier in map(others.__getitem__, reversed(range(first, last))):
            if self._is_cause(earlier, recording, standing):
                if not earlier.plays:
                    await self._waiting[earlier].wait()
                return

    def _is_cause(
        self, earlier: RecordedExchange, recording: RecordedExchange, standing: bool
    ) -> bool:
        request = self._request(earlier)
        if standing:
            return request.method == "POST" and not stock_answer(request)
        message = message_in(request) or {}
        cancelled = cancelled_id(message)
        own = message_in(self._request(recording)) or {}
        return is_answer(message) or (cancelled is not None and cancelled == own.get("id"))

    @cached_property
    def _by_server(self) -> dict[object, list[RecordedExchange]]:
        servers: dict[object, list[RecordedExchange]] = {}
        for recording in sorted(self._library.recordings, key=_started):
            servers.setdefault(_server_of(recording), []).append(recording)
        return servers


def _server_of(recording: RecordedExchange) -> object:
    return id(recording.cassette), recording.owner, recording.url


def _started(recording: RecordedExchange) -> float:
    return recording.reader.starts[recording.index] or 0
