"""Both ends of a WebSocket as peers, and the relay between two peers."""

import asyncio
from contextlib import suppress

from aiohttp import ClientWebSocketResponse, WSCloseCode, WSMsgType, web

from ..wire.http.exchange import ChannelMessage, Ending, MessageKind
from .pipeline import ClientGone, Peer

PROTOCOL_HEADER = "sec-websocket-protocol"
# Each hop has its own. The subprotocol is agreed from end to end.
HANDSHAKE_HEADERS = tuple(
    f"sec-websocket-{name}" for name in ("accept", "extensions", "key", "version")
)
# A control frame holds 125 bytes, of which the code takes two.
_REASON_BYTES = 123


def closing(code: int, reason: str = "", *, from_client: bool = False) -> ChannelMessage:
    words = reason.encode()[:_REASON_BYTES].decode(errors="ignore")
    return ChannelMessage(from_client, MessageKind.CLOSE, f"{code} {words}".rstrip().encode())


class SocketPeer:
    """A `Peer` on one of aiohttp's WebSockets, which answers pings by itself."""

    def __init__(self, socket: web.WebSocketResponse | ClientWebSocketResponse) -> None:
        self._socket = socket
        self._is_client = isinstance(socket, web.WebSocketResponse)

    async def receive(self) -> ChannelMessage | None:
        frame, from_client = await self._socket.receive(), self._is_client
        if frame.type is WSMsgType.TEXT:
            return ChannelMessage(from_client, MessageKind.TEXT, frame.data.encode())
        if frame.type is WSMsgType.BINARY:
            return ChannelMessage(from_client, MessageKind.BINARY, bytes(frame.data))
        if frame.type is WSMsgType.CLOSE:
            return closing(frame.data or WSCloseCode.OK, frame.extra or "", from_client=from_client)
        return None

    async def post(self, message: ChannelMessage) -> None:
        """A server that has gone shows in `receive`, and a client that has raises ClientGone."""
        try:
            if message.kind is MessageKind.CLOSE:
                code, _, reason = message.data.partition(b" ")
                number = int(code) if len(code) == 4 and code.isdigit() else WSCloseCode.OK
                await self._socket.close(code=number, message=reason[:_REASON_BYTES])
            else:
                is_text = message.kind is MessageKind.TEXT
                kind = WSMsgType.TEXT if is_text else WSMsgType.BINARY
                await self._socket.send_frame(message.data, kind)
        except ConnectionError:
            if self._is_client:
                raise ClientGone from None


async def relay(client: Peer, server: Peer) -> Ending:
    """Passes messages both ways, until one side closes or breaks."""
    closers: list[asyncio.Task[Ending]] = []

    async def copy(sender: Peer, receiver: Peer, if_broken: Ending) -> Ending:
        while message := await sender.receive():
            if message.kind is MessageKind.CLOSE:
                closers.append(copies[sender is server])
                await receiver.post(message)
                return Ending.FINISHED
            await receiver.post(message)
        return if_broken

    copies = [
        asyncio.create_task(copy(client, server, Ending.CANCELLED)),
        asyncio.create_task(copy(server, client, Ending.CUT)),
    ]
    try:
        done, _ = await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        # Closing a socket ends its reading, which is then no break.
        return await (closers or list(done))[0]
    finally:
        for task in copies:
            task.cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.gather(*copies, return_exceptions=True)
