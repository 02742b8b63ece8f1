"""Every use of a part of aiohttp that is private or undocumented.

Each has a test in tests/proxy/test_aiohttp_hooks.py. Run those before raising aiohttp's upper
bound in pyproject.toml.
"""

import asyncio
from functools import partial
from typing import Any, cast

import aiohttp
from aiohttp import hdrs, web
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError


class UntypedStream(web.StreamResponse):
    """A response with no Content-Type. aiohttp would add one, and SDKs parse by it."""

    async def _write_headers(self) -> None:
        self.headers.popall(hdrs.CONTENT_TYPE, None)
        await super()._write_headers()


class UntypedResponse(UntypedStream, web.Response):
    """The same, for a body that is sent whole."""


class _StrictHandler(ResponseHandler):
    def set_exception(self, exc: Any, *cause: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().set_exception(exc, *cause)
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)


def raise_on_broken_framing(connector: aiohttp.TCPConnector) -> None:
    """When a body's framing is broken, aiohttp hangs up and leaves its reader waiting for ever."""
    cast(Any, connector)._factory = partial(_StrictHandler, loop=asyncio.get_running_loop())


def unread_bytes(ended: aiohttp.StreamReader) -> bytes:
    """The public reads refuse these bytes after a break, and cost a call for each HTTP chunk."""
    return b"" if ended.at_eof() else b"".join(ended._buffer)  # pyright: ignore[reportPrivateUsage]


def closing_of(answer: aiohttp.ClientResponse) -> asyncio.Future[None] | None:
    """A future that holds an error if the connection is reset, which aiohttp takes for the end.

    It is None unless the body ends with its connection.
    """
    framed = "content-length" in answer.headers or "transfer-encoding" in answer.headers
    protocol = answer.connection.protocol if answer.connection else None
    return None if framed or protocol is None else protocol.closed


def handshake_of(socket: aiohttp.ClientWebSocketResponse) -> aiohttp.ClientResponse:
    """It has the server's headers, and closing it drops the connection with no closing message."""
    return cast(Any, socket)._response


def bytes_after_connect(request: web.BaseRequest) -> bytes:
    """aiohttp's C parser keeps them in one place, and its Python parser in another."""
    return request.content.read_nowait() + cast(Any, request.protocol)._message_tail
