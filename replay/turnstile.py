"""Keeps what a server says unasked in its place among the client's requests.

A replay is instant, so without this a notification would come before the request that caused it,
and a tool's result before the client had answered the server's own question.
"""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from functools import cache, cached_property

from ..wire.mcp.json_rpc import is_answer, message_in
from ..wire.mcp.messages import stock_answer
from .library import Library, RecordedExchange


class Turnstile:
    """Holds each recorded message until the requests that came before it have come again."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._waiting: defaultdict[RecordedExchange, asyncio.Event] = defaultdict(asyncio.Event)
        self._is_open = False
        self._kind = cache(_kind_of)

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
        an answer follows only the client's replies to the server's own requests.
        """
        started = _started(recording)
        if ms is None or not started or self._is_open:
            return
        others = self._by_server[_server_of(recording)]
        first, last = (
            bisect_right(others, at, key=_started) for at in (started, started + ms / 1e3)
        )
        wanted = ("reply", "request") if standing else ("reply",)
        for place in reversed(range(first, last)):
            if self._kind(earlier := others[place]) in wanted:
                if not earlier.plays:
                    await self._waiting[earlier].wait()
                return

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


def _kind_of(recording: RecordedExchange) -> str:
    """Empty for one that nothing should wait for."""
    request = recording.request()
    if request.method != "POST" or stock_answer(request):
        return ""
    return "reply" if is_answer(message_in(request) or {}) else "request"
