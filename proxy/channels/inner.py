"""The client's side of the calls inside a channel."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from ...errors import RetapeError
from ...wire.framing.frames import media_type_of
from ...wire.framing.sse import EventBuffer
from ...wire.http.exchange import Ending, Headers, Response
from ..pipeline import ClientGone

EVENTS: Headers = [("content-type", "text/event-stream")]
JSON: Headers = [("content-type", "application/json")]


class InnerClient:
    """The `Client` that turns the events of a response back into a channel's messages."""

    def __init__(self, emit: Callable[[bytes], Awaitable[None]], cut: Callable[[], None]) -> None:
        """`cut` breaks the whole channel, as one call cannot be broken alone."""
        self._emit, self.cut = emit, cut
        self.status = self.size = 0
        self.ending: Ending | None = None
        # Is set once its status is known to be a success.
        self.accepted = asyncio.Event()
        # The data of the latest event.
        self.latest = b""
        self._head = Response(0)
        self._events: EventBuffer | None = None
        self._body = bytearray()

    @property
    def refusal(self) -> Response | None:
        """The response, if its status is an error, which each channel has its own way to say."""
        head = self._head
        return (
            Response(head.status, head.headers, bytes(self._body)) if head.status >= 300 else None
        )

    async def send(self, response: Response) -> None:
        await self.start(response.status, response.headers)
        await self.write(response.body)
        await self.end(Ending.FINISHED)

    async def start(self, status: int, headers: Headers) -> None:
        self.status, self._head = status, Response(status, headers)
        if status < 300:
            self.accepted.set()
            is_stream = media_type_of(self._head) == EVENTS[0][1]
            self._events = EventBuffer() if is_stream else None

    async def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._events is None:
            self._body += chunk
            return
        for raw, _ in self._events.feed(chunk):
            if raw.data:
                self.latest = raw.data
                await self._emit(raw.data)

    async def end(self, ending: Ending) -> None:
        self.ending = ending
        if ending is not Ending.FINISHED:
            self.cut()
        elif self._body and self.status < 300 and media_type_of(self._head) == JSON[0][1]:
            await self._emit(bytes(self._body))


class InnerTasks:
    """The tasks of one channel, which all end with it."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self.running.discard(task)
        # The session has been told of a RetapeError.
        with suppress(ClientGone, RetapeError, asyncio.CancelledError):
            task.result()
