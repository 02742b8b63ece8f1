"""A WebSocket that carries model calls, such as Responses'.

Each call is stored as the exchange that HTTP would have made of it. The channel itself keeps only
the messages that belong to no call.
"""

import asyncio
from collections import defaultdict
from functools import partial

from ...wire.adapters.base.socket_calls import SocketCalls
from ...wire.http.exchange import (
    CHANNEL_HEADER,
    ChannelMessage,
    Ending,
    MessageKind,
    Request,
    without,
)
from ...wire.json.exact import dumps
from ...wire.json.shapes import Json, json_object, text_at
from ..pipeline import Call, Peer, Sink, Source
from ..session import Session
from ..transports.connection import SocketConnection
from ..websocket import PROTOCOL_HEADER, closing
from .inner import JSON, InnerClient
from .link import OpenCall, ServerLink

_NORMAL_CLOSURE = 1000


class CallSocket(ServerLink):
    """To the upstream's relay it is the client, a `Peer` that sorts the server's messages."""

    def __init__(
        self, session: Session, request: Request, client: SocketConnection, calls: SocketCalls
    ) -> None:
        super().__init__()
        self._session, self._request, self._client, self._calls = session, request, client, calls
        self._asides = _Asides(client)
        self._outgoing: asyncio.Queue[ChannelMessage | None] = asyncio.Queue()
        self._lanes: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The client as the recorder presents it. None where the opening was replayed.
        self._recorded: Peer | None = None

    async def run(self) -> None:
        self.tasks.start(self._read_client())
        try:
            await self._session.handle(self._request, self._client, self.adapt_opening)
        finally:
            await self.tasks.close()

    def adapt_opening(self, call: Call) -> None:
        super().adapt_opening(call)
        call.peer = self._asides

    async def receive(self) -> ChannelMessage | None:
        self._ready.set()
        return await self._outgoing.get()

    async def post(self, message: ChannelMessage) -> None:
        if message.kind is MessageKind.CLOSE:
            # Closing the client would end these calls as if it had been the one to leave.
            await self._cut_calls()
        elif message.kind is MessageKind.TEXT and await self.deliver(message.data):
            return
        if self._recorded:
            await self._recorded.post(message)

    async def _read_client(self) -> None:
        await self._client.accepted.wait()
        while (message := await self._client.receive()) and message.kind is not MessageKind.CLOSE:
            said = (message.kind is MessageKind.TEXT and json_object(message.data)) or {}
            if body := self._calls.request_in(said):
                self.tasks.start(self._answer(self._calls.lane(said), body, message.data))
            else:
                self._asides.queue.put_nowait(message)
            # Each message is on its way before the next is read, so they keep their order.
            await asyncio.sleep(0)
        self._asides.queue.put_nowait(message)

    async def _answer(self, lane: str, body: Json, data: bytes) -> None:
        def adapt(call: Call) -> None:
            call.by_message, call.via = True, partial(self.ask, data)

        opening = self._request
        headers = without(opening.headers, "upgrade", PROTOCOL_HEADER, "content-type")
        request = Request(
            "POST", opening.url, [*headers, *JSON, (CHANNEL_HEADER, "websocket")], dumps(body)
        )
        client = InnerClient(partial(self._emit, lane), self._client.cut)
        async with self._lanes[lane]:
            await self._session.handle(request, client, adapt)
            if refusal := client.refusal:
                await self._emit(lane, dumps(self._calls.refusal_event(refusal)))
            elif client.ending is Ending.FINISHED and not self._is_last(client.latest):
                # A socket has no end of a body, so a stream that stops short ends with its close.
                await self._client.post(closing(_NORMAL_CLOSURE))

    def _is_last(self, data: bytes) -> bool:
        return self._calls.is_last(json_object(data) or {})

    async def _emit(self, lane: str, data: bytes) -> None:
        if lane and (event := json_object(data)) and self._calls.lane(event) != lane:
            data = dumps(self._calls.in_lane(event, lane))
        await self._client.post(ChannelMessage(False, MessageKind.TEXT, data))

    async def _connect(self, upstream: Source, call: Call, sink: Sink) -> None:
        self._recorded, call.peer = call.peer, self
        if self._recorded:
            self.tasks.start(self._pass_asides_on(self._recorded))
        await upstream(call, sink)

    async def _pass_asides_on(self, client: Peer) -> None:
        while message := await client.receive():
            self._outgoing.put_nowait(message)
        self._outgoing.put_nowait(None)

    async def _transmit(self, data: bytes, upstream: Source, call: Call, waiting: OpenCall) -> None:
        self._outgoing.put_nowait(ChannelMessage(True, MessageKind.TEXT, data))

    def _claim(self, message: Json, waiting: list[OpenCall]) -> OpenCall | None:
        lane, calls = self._calls.lane(message), self._calls
        own = (each for each in waiting if calls.lane(each.message) == lane)
        return None if calls.is_aside(message) else next(own, None)

    async def _hand_over(self, waiting: OpenCall, message: Json, data: bytes) -> None:
        if not waiting.has_begun and (refusal := self._calls.refusal_in(message, data)):
            await waiting.end(refusal)
            return
        await waiting.write(data, "".join(text_at(message, "type").split()))
        if self._calls.is_last(message):
            await waiting.end(Ending.FINISHED)


class _Asides:
    """The client, less its calls."""

    def __init__(self, client: Peer) -> None:
        self.queue: asyncio.Queue[ChannelMessage | None] = asyncio.Queue()
        self.receive, self.post = self.queue.get, client.post
