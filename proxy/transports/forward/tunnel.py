"""Carries the bytes of a host that is not intercepted, untouched."""

import asyncio
import socket
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from yarl import URL

from ....errors import RetapeError
from ....limits import BODY_BYTES, CONNECT_SECONDS
from ...hosts import HostPort
from ...network import Network

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_PIECE_BYTES = 256 * 1024


class Dialer:
    """Reaches a host as recorded requests do: by the user's own proxy, where there is one."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._network = Network(environ)

    def proxy_for(self, target: HostPort) -> URL | None:
        proxy = self._network.proxy_for(URL(f"https://{target}"), forwarded=True)
        return URL(proxy) if proxy else None

    def http_proxy(self) -> URL | None:
        """The user's proxy for any host. None if it is of a kind that retape does not speak."""
        with suppress(RetapeError):
            return self.proxy_for(HostPort("any.invalid"))

    async def open(self, target: HostPort) -> Stream:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if proxy := self.proxy_for(target):
                    return await self._open_through(proxy, target)
                return await asyncio.open_connection(target.host, target.port)
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise RetapeError(f"cannot reach {target}: {cause}.") from error

    async def _open_through(self, proxy: URL, target: HostPort) -> Stream:
        tls = self._network.tls if proxy.scheme == "https" else None
        reader, writer = await asyncio.open_connection(proxy.host, proxy.port, ssl=tls)
        try:
            writer.write(_connect_request(proxy, target))
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
            if not status.startswith(b"2"):
                raise RetapeError(
                    f"cannot reach {target}: the proxy {proxy.host} answered {int(status)}. "
                    "Check HTTPS_PROXY, or add the host to NO_PROXY."
                )
        except BaseException:
            writer.close()
            raise
        return reader, writer


def _connect_request(proxy: URL, target: HostPort) -> bytes:
    authority = f"{HostPort(target.host)}:{target.port}"
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
    if proxy.raw_user or proxy.raw_password:
        userinfo = unquote_to_bytes(f"{proxy.raw_user or ''}:{proxy.raw_password or ''}")
        lines.append(f"Proxy-Authorization: Basic {b64encode(userinfo).decode()}")
    return "\r\n".join([*lines, "", ""]).encode()


async def stream_of(connected: socket.socket, early: bytes = b"", *, lines: bool = False) -> Stream:
    """`early` has been read from the socket already. With `lines`, each may be a whole body."""
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(BODY_BYTES if lines else _PIECE_BYTES)
    reader.feed_data(early)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, connected)
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


async def splice(one: Stream, other: Stream) -> None:
    """Until both sides have finished, or either breaks."""
    try:
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as copies:
                copies.create_task(_copy(one[0], other[1]))
                copies.create_task(_copy(other[0], one[1]))
    finally:
        one[1].close()
        other[1].close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while piece := await reader.read(_PIECE_BYTES):
        writer.write(piece)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()
