"""Finds out whether a stream from a server on this machine is MCP's, without asking twice."""

import asyncio
from collections.abc import Awaitable, Callable

from ...wire.framing.sse import EventBuffer
from ...wire.http.exchange import Ending, Headers, Response
from ..pipeline import Sink
from .event_stream import ENDPOINT

# An MCP server sends `endpoint` with its headers. Another may be silent for long.
_PATIENCE_SECONDS = 0.5
_CHUNKS_HELD = 64


class Lookahead:
    """The sink that holds a response back until its first event, and then hands all of it on."""

    def __init__(self) -> None:
        self._steps: asyncio.Queue[Callable[[Sink], Awaitable[None]] | None] = asyncio.Queue(
            _CHUNKS_HELD
        )
        self._events = EventBuffer()
        self._known = asyncio.Event()
        self._is_mcp = False

    async def is_mcp(self) -> bool:
        await self._known.wait()
        return self._is_mcp

    async def hand_on(self, sink: Sink) -> None:
        self._known.set()
        while step := await self._steps.get():
            await step(sink)

    async def send(self, response: Response) -> None:
        await self._finish(lambda sink: sink.send(response))

    async def start(self, status: int, headers: Headers) -> None:
        asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._known.set)
        await self._steps.put(lambda sink: sink.start(status, headers))

    async def write(self, chunk: bytes) -> None:
        for raw, _ in () if self._known.is_set() else self._events.feed(chunk):
            if raw.data is not None and not self._known.is_set():
                self._is_mcp = raw.name == ENDPOINT
                self._known.set()
        await self._steps.put(lambda sink: sink.write(chunk))

    async def end(self, ending: Ending) -> None:
        await self._finish(lambda sink: sink.end(ending))

    async def _finish(self, last: Callable[[Sink], Awaitable[None]]) -> None:
        self._known.set()
        await self._steps.put(last)
        await self._steps.put(None)
