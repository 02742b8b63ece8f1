"""The last sink: the client's own connection."""

import asyncio
import re
import socket
import struct

from aiohttp import HttpVersion11, web

from ...wire.http.exchange import Ending, Headers, Response, header, without
from ..aiohttp_hooks import UntypedResponse, UntypedStream
from ..pipeline import ClientGone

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

    async def send(self, response: Response) -> None:
        headers = _sendable(without(response.headers, "content-length"))
        kind = UntypedResponse if header(headers, "content-type") is None else web.Response
        self.response = kind(status=response.status, headers=headers, body=response.body)
        self.status, self.size, self.ending = response.status, len(response.body), Ending.FINISHED

    async def start(self, status: int, headers: Headers) -> None:
        kind = UntypedStream if header(headers, "content-type") is None else web.StreamResponse
        self.response = kind(status=status, headers=_sendable(headers))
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


def _sendable(headers: Headers) -> Headers:
    if not _UNSENDABLE.search("".join(map("".join, headers))):
        return headers
    return [(_UNSENDABLE.sub("-", name), _UNSENDABLE.sub(" ", value)) for name, value in headers]
