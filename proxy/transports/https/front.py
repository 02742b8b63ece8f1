"""Answers CONNECT: each host is intercepted, tunnelled or refused, before any byte goes on."""

import asyncio
import os
import socket
from base64 import b64encode
from collections.abc import Callable, Sequence
from hmac import compare_digest

from ....errors import RetapeError
from ...setup import Setup
from ..server import Server
from .authority import Authority
from .hosts import HostPort, parse_address
from .mitm import Interceptor
from .tunnel import Dialer, Stream, splice

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_USER = "retape"


class Front:
    """The forward proxy that `--https` adds to a server's port."""

    def __init__(
        self,
        server: Server,
        setup: Setup,
        hosts: Sequence[HostPort],
        authority: Authority,
        warn: Callable[[str], None],
    ) -> None:
        self._server, self._hosts, self._warn = server, hosts, warn
        self._interceptor = Interceptor(authority, self._hand_over, warn)
        self._connections: set[asyncio.Task[None]] = set()
        # Replay has no dialer, and so no way to connect.
        self._dialer = Dialer(setup.environ) if setup.upstreams else None
        # Without it, any program that reaches the port could borrow the user's network and proxy.
        self._userinfo = f"{_USER}:{os.urandom(16).hex()}"
        self._refuse_loop()

    @property
    def url(self) -> str:
        """The value for HTTPS_PROXY."""
        url = self._server.url()
        return url.replace("://", f"://{self._userinfo}@") if self._dialer else url

    def accept(self, client: socket.socket, authority: str, credentials: str, early: bytes) -> None:
        """Takes over a connection whose CONNECT has been read, and `early` after it."""
        task = asyncio.create_task(self._serve(client, authority, credentials, early))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    def refusal(self, host: str) -> str:
        """Why a plain HTTP request for another host is turned away."""
        if self._dialer:
            return "this proxy carries only HTTPS. Take it out of HTTP_PROXY."
        message = f"refused http://{host}: replay uses no network. To allow it, add it to NO_PROXY."
        self._warn(message)
        return message

    async def close(self) -> None:
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(
        self, accepted: socket.socket, authority: str, credentials: str, early: bytes
    ) -> None:
        client = await _stream_of(accepted, early)
        try:
            target = parse_address(authority)
            if not (target and target.port) or "*" in target.host:
                _refuse(client, 400, "CONNECT takes HOST:PORT.")
            else:
                await self._route(client, target, credentials)
        finally:
            client[1].close()

    async def _route(self, client: Stream, target: HostPort, credentials: str) -> None:
        # Some clients send even a loopback base URL through their proxy.
        if self._server.is_at(target.host, target.port):
            client[1].write(_ESTABLISHED)
            await splice(client, await self._hand_over(None))
        elif any(pattern.covers(target) for pattern in self._hosts):
            client[1].write(_ESTABLISHED)
            await self._interceptor.serve(client, target)
        elif self._dialer is None:
            message = (
                f"refused {target}: replay uses no network. If its traffic belongs in the "
                f"cassette, record and replay with --intercept {target}"
            )
            self._warn(message)
            _refuse(client, 403, message)
        elif not self._knows_password(credentials):
            message = (
                f"a tunnel to {target} needs the password in the HTTPS_PROXY that retape gave."
            )
            _refuse(client, 407, message, 'Proxy-Authenticate: Basic realm="retape"')
        else:
            await self._tunnel(client, target, self._dialer)

    async def _tunnel(self, client: Stream, target: HostPort, dialer: Dialer) -> None:
        try:
            host = await dialer.open(target)
        except RetapeError as error:
            self._warn(str(error))
            _refuse(client, 502, str(error))
            return
        self._warn(f"{target} is tunnelled, not recorded. To record it, pass --intercept {target}")
        client[1].write(_ESTABLISHED)
        await splice(client, host)

    async def _hand_over(self, target: HostPort | None) -> Stream:
        """Connects to the server by a socket pair, which no other process can imitate."""
        ours, theirs = socket.socketpair()
        await self._server.adopt(theirs, str(target or ""))
        return await _stream_of(ours)

    def _knows_password(self, credentials: str) -> bool:
        given = credentials.partition(" ")[2].strip().encode(errors="surrogatepass")
        return compare_digest(given, b64encode(self._userinfo.encode()))

    def _refuse_loop(self) -> None:
        proxy = self._dialer and self._dialer.proxy_for(HostPort("any.invalid"))
        if proxy and self._server.is_at(proxy.raw_host or "", proxy.port):
            raise RetapeError(
                f"HTTPS_PROXY is {proxy.origin()}, which is retape itself. Start retape in a "
                "shell without the settings that it printed."
            )


async def _stream_of(connected: socket.socket, early: bytes = b"") -> Stream:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    reader.feed_data(early)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, connected)
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


def _refuse(client: Stream, status: int, message: str, *headers: str) -> None:
    """The reason phrase is all that most clients show of a refused CONNECT."""
    text = f"retape: {' '.join(message.split())}".encode("ascii", "replace").decode()
    head = [f"HTTP/1.1 {status} {text}", f"Content-Length: {len(text)}", "Connection: close"]
    client[1].write("\r\n".join([*head, *headers, "", text]).encode())
