"""The server's side of the calls inside a channel: one live connection that they all share."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace

from ...errors import RetapeError
from ...wire.framing.framer import Framing
from ...wire.framing.frames import FRAMERS
from ...wire.http.exchange import Ending, Response
from ...wire.json.shapes import Json, json_object
from ..pipeline import Call, ClientGone, Discard, Sink, Source, own_error
from .inner import EVENTS, InnerTasks


class OpenCall:
    """A call that has gone to the server, and the sink that its messages are written to."""

    def __init__(self, message: Json, sink: Sink) -> None:
        self.message, self._sink = message, sink
        self.has_begun = False
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            await self._sink.start(200, EVENTS)

    async def write(self, data: bytes, name: str = "") -> None:
        await self.begin()
        await self._sink.write(FRAMERS[Framing.SSE].encode(data, name))

    async def end(self, how: Ending | Response) -> None:
        """A response takes the place of the whole stream."""
        await (self._sink.send(how) if isinstance(how, Response) else self._sink.end(how))
        if not self.done.done():
            self.done.set_result(None)


class ServerLink(ABC):
    """`carry` is the way upstream for the call that opens a channel, and `ask` for those in it."""

    def __init__(self) -> None:
        self.tasks = InnerTasks()
        self._waiting: list[OpenCall] = []
        self._opening: Call | None = None
        self._has_begun = self._has_ended = False
        self._ready = asyncio.Event()
        self._connecting = asyncio.Lock()

    def adapt_opening(self, call: Call) -> None:
        self._opening, call.via = call, self.carry

    async def carry(self, upstream: Source, call: Call, sink: Sink) -> None:
        call.origin, self._has_begun = "upstream", True
        try:
            await self._connect(upstream, call, sink)
        finally:
            self._has_ended = True
            self._ready.set()
        await self._cut_calls()

    async def ask(self, data: bytes, upstream: Source, call: Call, sink: Sink) -> None:
        """`data` is the message as the client sent it."""
        call.origin = "upstream"
        async with self._connecting:
            if self._has_begun:
                await self._ready.wait()
            else:
                await self._connect_late(upstream)
        await self._exchange(data, upstream, call, sink)

    async def deliver(self, data: bytes) -> bool:
        """Writes a server's message to the call that it belongs to. False if there is none."""
        message = json_object(data) or {}
        waiting = self._claim(message, [each for each in self._waiting if not each.done.done()])
        if waiting is None:
            return False
        try:
            await self._hand_over(waiting, message, data)
        except (ClientGone, RetapeError) as error:
            if not waiting.done.done():
                waiting.done.set_exception(error)
        return True

    async def _cut_calls(self) -> None:
        for waiting in [each for each in self._waiting if not each.done.done()]:
            await waiting.end(Ending.CUT)

    async def _exchange(self, data: bytes, upstream: Source, call: Call, sink: Sink) -> None:
        if self._has_ended:
            call.origin = "unreachable"
            await sink.send(own_error(call.request, 502, "the server's connection is closed."))
            return
        waiting = OpenCall(json_object(data) or {}, sink)
        self._waiting.append(waiting)
        try:
            await self._transmit(data, upstream, call, waiting)
            await waiting.done
        finally:
            self._waiting.remove(waiting)

    async def _connect_late(self, upstream: Source) -> None:
        """Under `--append` the opening may have been replayed, with no server behind it."""
        assert self._opening, "a call inside a channel comes after its opening"
        self.tasks.start(self.carry(upstream, replace(self._opening, peer=None), Discard()))
        await self._ready.wait()

    @abstractmethod
    async def _connect(self, upstream: Source, call: Call, sink: Sink) -> None:
        """Sets `_ready`, offers each message to `deliver`, and lasts as long as the connection."""

    @abstractmethod
    async def _transmit(
        self, data: bytes, upstream: Source, call: Call, waiting: OpenCall
    ) -> None: ...

    @abstractmethod
    def _claim(self, message: Json, waiting: list[OpenCall]) -> OpenCall | None: ...

    @abstractmethod
    async def _hand_over(self, waiting: OpenCall, message: Json, data: bytes) -> None: ...
