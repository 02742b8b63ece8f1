"""The last sink: the client's own connection."""

import asyncio
import re
import socket
import struct
from collections.abc import Callable

from aiohttp import HttpVersion11, web

from ...limits import BODY_BYTES
from ...wire.http.exchange import (
    SWITCHED,
    ChannelMessage,
    Ending,
    Headers,
    Response,
    header,
    without,
)
from ..aiohttp_hooks import UntypedResponse, UntypedStream
from ..pipeline import ClientGone
from ..websocket import PROTOCOL_HEADER, SocketPeer

# Some clients drop what they have not yet handed on when the connection breaks.
_READ_BEFORE_CUT_SECONDS = 0.02
# What an imported cassette may hold in a header and HTTP may not.
_UNSENDABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


class Connection:
    """The `Client` that writes to an aiohttp request's socket."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        # For aiohttp's handler to return. `send` leaves the writing to aiohttp.
        self.response: web.StreamResponse | None = None
        self.status = 0
        self.size = 0
        self.ending: Ending | None = None
        self._ends_by_closing = False
        # What changes a response's headers for this client alone, and not for the cassette.
        self.header_changes: list[Callable[[Headers], Headers]] = []

    @property
    def host_header(self) -> Headers:
        return [("host", host) for host in self._request.headers.getall("Host", ())[:1]]

    async def send(self, response: Response) -> None:
        sized = () if self._request.method == "HEAD" else ("content-length",)
        headers = self._sendable(without(response.headers, *sized))
        kind = UntypedResponse if header(headers, "content-type") is None else web.Response
        self.response = kind(status=response.status, headers=headers, body=response.body)
        self.status, self.size, self.ending = response.status, len(response.body), Ending.FINISHED

    async def start(self, status: int, headers: Headers) -> None:
        kind = UntypedStream if header(headers, "content-type") is None else web.StreamResponse
        self.response = kind(status=status, headers=self._sendable(headers))
        self.status = status
        if self._request.version < HttpVersion11 and self.response.content_length is None:
            self._ends_by_closing = True
            self.response.force_close()
        try:
            await self.response.prepare(self._request)
        except ConnectionError:
            raise ClientGone from None

    async def write(self, chunk: bytes) -> None:
        assert self.response is not None, "start comes first"
        self.size += len(chunk)
        try:
            await self.response.write(chunk)
        except ConnectionError:
            raise ClientGone from None

    async def end(self, ending: Ending) -> None:
        self.ending = ending
        if ending is not Ending.FINISHED:
            if self.size:
                await asyncio.sleep(_READ_BEFORE_CUT_SECONDS)
            self.cut()

    def cut(self) -> None:
        """Sends what was written, then closes with the body unfinished.

        A TCP reset would let either side's kernel throw those bytes away. But to an HTTP/1.0
        client, only a reset tells a cut from the end.
        """
        if transport := self._request.transport:
            if self._ends_by_closing and not transport.is_closing():
                transport.get_extra_info("socket").setsockopt(*_RESET_ON_CLOSE)
            transport.close()

    def _sendable(self, headers: Headers) -> Headers:
        for change in self.header_changes:
            headers = change(headers)
        return _sendable(headers)


class SocketConnection(Connection):
    """A client that asks for a WebSocket. Once `start` has accepted, it is a `Peer` too."""

    def __init__(self, request: web.BaseRequest) -> None:
        super().__init__(request)
        self.accepted = asyncio.Event()
        self._socket = web.WebSocketResponse()
        self._peer = SocketPeer(self._socket)

    async def start(self, status: int, headers: Headers) -> None:
        if status != SWITCHED:
            await super().start(status, headers)
            return
        chosen = header(headers, PROTOCOL_HEADER)
        socket = self._socket = web.WebSocketResponse(
            protocols=[chosen] if chosen else [],
            # The closing message is recorded before it is answered.
            autoclose=False,
            compress=False,
            max_msg_size=BODY_BYTES,
        )
        socket.headers.extend(_sendable(without(headers, PROTOCOL_HEADER, "content-length")))
        self.response, self.status, self._peer = socket, status, SocketPeer(socket)
        try:
            await socket.prepare(self._request)
        except (ConnectionError, web.HTTPException):
            self.cut()
            raise ClientGone from None
        self.accepted.set()

    async def receive(self) -> ChannelMessage | None:
        return await self._peer.receive()

    async def post(self, message: ChannelMessage) -> None:
        self.size += len(message.data)
        await self._peer.post(message)

    async def end(self, ending: Ending) -> None:
        await super().end(ending)
        if ending is Ending.FINISHED and self.accepted.is_set():
            await self._socket.close()


def _sendable(headers: Headers) -> Headers:
    if not _UNSENDABLE.search("".join(map("".join, headers))):
        return headers
    return [(_UNSENDABLE.sub("-", name), _UNSENDABLE.sub(" ", value)) for name, value in headers]
