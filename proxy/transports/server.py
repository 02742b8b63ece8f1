"""The HTTP server. It reads each request and hands it to the session that it is for."""

import asyncio
import logging
import os
import re
import resource
import socket
import ssl
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import uvloop
from aiohttp import web

from ...errors import LimitExceeded, RetapeError
from ...limits import HEADER_BYTES, HEADER_COUNT
from ...wire.http.content_coding import check_size
from ...wire.http.exchange import Request, end_to_end, without
from ..aiohttp_hooks import bytes_after_connect
from ..channels.switch import deliver
from ..control.cors import for_page, is_preflight, preflight_answer
from ..control.guard import Guard
from ..control.router import CONTROL_PREFIX, NONE_SELECTED, Control
from ..hosts import address_of
from ..outcome import turned_away_text
from ..pipeline import own_error
from ..routes import is_loopback, refuse_loop
from ..session import Session
from ..websocket import HANDSHAKE_HEADERS
from .connection import Connection, SocketConnection
from .doorway import Doorway
from .forward.credentials import Caller
from .uploads import UPLOAD_PATH, led_back

if TYPE_CHECKING:
    from .forward.front import Front

T = TypeVar("T")

# Under `/_s/NAME` is the same server again, for the session of that scope.
SCOPE_PREFIX = "/_s/"
_OPEN_FILES_WANTED = 10_240
_IDLE_SERVERS_KEPT = 256
_WHOLE_URL = re.compile(r"(?is)(?:http|ws)(s?)://(?:[^/?@]*@)?([^/?]*)/?(.*)")

# aiohttp would print the bytes of a request that it cannot parse, key and all.
_SILENT = logging.Logger("retape.http", logging.CRITICAL + 1)


def run(main: Coroutine[Any, Any, T]) -> T:
    return uvloop.run(main)


class Tunnelled(NamedTuple):
    """A connection that came by CONNECT. Every request on it is for this origin."""

    origin: str
    caller: Caller


class Server:
    """Listens on one port for any number of sessions, each under a scope of its own."""

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 0,
        allowed_hosts: Sequence[str] = (),
        token: str | None = None,
    ) -> None:
        self.host = host
        self.port = port
        # Each scope's session. The scope "" is served at the root.
        self.sessions: dict[str, Session] = {}
        self.control = Control()
        # How many requests came while their scope had no session, and what they are told.
        self.strays = 0
        self.when_no_session = NONE_SELECTED
        # Is called for a request that was turned away while its scope had no session.
        self.on_turned_away: Callable[[str], None] = lambda _: None
        if not is_loopback(host):
            self.control.token = token or os.urandom(24).hex()
        self._guard = Guard(host, allowed_hosts)
        # Set when this port is a forward proxy too.
        self.front: Front | None = None
        # One HTTP server for each kind of tunnel, and under None the one for the listening port.
        self._http: dict[Tunnelled | None, web.Server] = {}

    def url(self, scope: str = "") -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        origin = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        return _scope_url(origin, scope)

    def attach(self, session: Session, scope: str = "") -> None:
        if session.setup.upstreams:
            refuse_loop(session.routes, self.host, self.port)
        self.sessions[scope] = session

    def is_at(self, host: str, port: int | None) -> bool:
        return port == self.port and (host == self.host or is_loopback(host))

    async def adopt(
        self, connected: socket.socket, inside: Tunnelled | None, tls: ssl.SSLContext | None = None
    ) -> None:
        """Serves a connection, once any handshake is over. Raises OSError if that fails."""
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(self._http_for(inside), connected, ssl=tls)

    async def __aenter__(self) -> "Server":
        _allow_many_connections()
        loop = asyncio.get_running_loop()
        try:
            self._listener = await loop.create_server(
                partial(Doorway, self._http_for(None), self._take_tls),
                self.host,
                self.port,
                backlog=4096,
            )
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no address has that name"
            raise RetapeError(
                f"cannot listen on {self.host}:{self.port}: {cause}. Try another --host or --port."
            ) from error
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        for http in self._http.values():
            http.pre_shutdown()
        await asyncio.gather(*(http.shutdown(0.5) for http in self._http.values()))

    def _take_tls(self, transport: asyncio.Transport, hello: bytes) -> None:
        if self.front:
            self.front.accept_tls(_copy_of(transport), hello)
        transport.abort()

    def _http_for(self, inside: Tunnelled | None) -> web.Server:
        if inside not in self._http:
            if len(self._http) > _IDLE_SERVERS_KEPT:
                self._http = {k: v for k, v in self._http.items() if not k or v.connections}
            self._http[inside] = web.Server(
                partial(self._handle, inside),
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                logger=_SILENT,
                max_line_size=HEADER_BYTES,
                max_field_size=HEADER_BYTES,
                max_headers=HEADER_COUNT,
            )
        return self._http[inside]

    async def _handle(self, inside: Tunnelled | None, http: web.BaseRequest) -> web.StreamResponse:
        request = Request(http.method, http.raw_path, end_to_end(http.headers.items()))
        if http.headers.get("Upgrade", "").lower() == "websocket" and http.method == "GET":
            client = SocketConnection(http)
            kept = without(request.headers, *HANDSHAKE_HEADERS)
            request.headers = [*kept, ("upgrade", "websocket")]
        else:
            client = Connection(http)
        if inside:
            await self._dispatch_tunnelled(http, client, request, inside)
        elif self.front and not request.url.startswith("/"):
            await self._dispatch_forwarded(http, client, request, self.front)
        else:
            await self._dispatch(http, client, request)
        return web.Response() if client.response is None else client.response

    async def _dispatch(self, http: web.BaseRequest, client: Connection, request: Request) -> None:
        scope = ""
        if request.url.startswith(SCOPE_PREFIX):
            scope, _, rest = request.url.removeprefix(SCOPE_PREFIX).partition("/")
            request.url = "/" + rest
        if refusal := self._refusal(http, request.url):
            await self._turn_away(request, scope, *refusal, client)
            return
        page = http.headers.get("Origin")
        if page:
            client.header_changes.append(partial(for_page, page, preflight=is_preflight(request)))
        if UPLOAD_PATH in request.url:
            base = f"http://{http.host}{http.rel_url.raw_path.partition(UPLOAD_PATH)[0]}"
            client.header_changes.append(partial(led_back, base))
        if page and is_preflight(request):
            await client.send(preflight_answer(request))
        elif await self._read_into(request, http, scope, client):
            await self._answer(http, client, request, scope)

    async def _dispatch_tunnelled(
        self, http: web.BaseRequest, client: Connection, request: Request, inside: Tunnelled
    ) -> None:
        """Its URL is made from the CONNECT's host, so it can reach no other, nor retape's API."""
        origin, caller = inside
        named = address_of(f"https://{http.headers.get('Host')}")
        is_misnamed = origin.startswith("https:") and "Host" in http.headers
        if (is_misnamed and named != address_of(origin)) or not request.url.startswith("/"):
            why = RetapeError(f"this connection is for {origin} alone. Open one for each host.")
            await self._refuse(request, caller.scope, 421, why, client)
        else:
            request.url = origin + request.url
            await self._forward(http, client, request, caller)

    async def _dispatch_forwarded(
        self, http: web.BaseRequest, client: Connection, request: Request, front: "Front"
    ) -> None:
        """A request in the form that a client sends to its proxy."""
        caller = front.credentials.caller(http.headers.get("Proxy-Authorization", ""))
        url = _WHOLE_URL.fullmatch(request.url)
        scheme = "https" if url and url[1] else "http"
        target = url and address_of(f"{scheme}://{url[2]}")
        if http.method == "CONNECT":
            _give_away(http, front, caller)
        elif not (url and target) or "*" in target.host:
            await self._turn_away(request, caller.scope, 400, "that is no HTTP URL.", client)
        elif self.is_at(target.host, target.port):
            request.url = "/" + url[3]
            await self._dispatch(http, client, request)
        else:
            request.url = f"{target.origin(scheme)}/{url[3]}"
            await self._forward(http, client, request, caller)

    async def _forward(
        self, http: web.BaseRequest, client: Connection, request: Request, caller: Caller
    ) -> None:
        front, target = self.front, address_of(request.origin)
        if front and target and await self._read_into(request, http, caller.scope, client):
            session = self.sessions.get(caller.scope)
            await front.passage.answer(request, target, client, caller, session)

    async def _read_into(
        self, request: Request, http: web.BaseRequest, scope: str, client: Connection
    ) -> bool:
        """False if its body has been refused."""
        try:
            request.body = b"" if request.opens_channel else await _read_body(http)
        except LimitExceeded as error:
            await self._refuse(request, scope, 413, error, client)
            return False
        return True

    async def _answer(
        self, http: web.BaseRequest, client: Connection, request: Request, scope: str
    ) -> None:
        session = self.sessions.get(scope)
        if request.url.startswith(CONTROL_PREFIX):
            url = _scope_url(f"http://{http.host}", scope)
            await client.send(await self.control.answer(request, scope, url, session))
        elif session:
            await deliver(session, request, client)
        else:
            self.strays += 1
            await client.send(own_error(request, 400, self.when_no_session))

    async def _refuse(
        self, request: Request, scope: str, status: int, why: RetapeError, client: Connection
    ) -> None:
        if session := self.sessions.get(scope):
            await session.refuse(request, status, why, client)
        else:
            await client.send(own_error(request, status, str(why)))

    async def _turn_away(
        self, request: Request, scope: str, status: int, why: str, client: Connection
    ) -> None:
        """Refuses without failing the run: a client may fall back, and any web page can call."""
        if session := self.sessions.get(scope):
            session.tally.add_turned_away(request, status, why)
        else:
            self.on_turned_away(turned_away_text(request, status, why))
        await client.send(own_error(request, status, why))

    def _refusal(self, http: web.BaseRequest, target: str) -> tuple[int, str] | None:
        if objection := self._guard.objection(http.headers):
            return 403, objection
        if not target.startswith("/"):
            return 400, "this port takes the place of a base URL, and is no forward proxy."
        return None


def _scope_url(origin: str, scope: str) -> str:
    return f"{origin}{SCOPE_PREFIX}{scope}" if scope else origin


def _give_away(http: web.BaseRequest, front: "Front", caller: Caller) -> None:
    """aiohttp cannot let go of a socket, so the front gets a copy and aiohttp's is closed."""
    if transport := http.transport:
        front.accept(_copy_of(transport), http.raw_path, caller, bytes_after_connect(http))
        transport.abort()


def _copy_of(transport: asyncio.Transport) -> socket.socket:
    return socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno()))


async def _read_body(http: web.BaseRequest) -> bytes:
    body = http.content
    if body.is_eof():
        return body.read_nowait()
    check_size(http.content_length or 0)
    if http.headers.get("Expect", "").lower() == "100-continue" and http.transport:
        http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks: list[bytes] = []
    while chunk := await body.readany():
        chunks.append(chunk)
        check_size(body.total_bytes)
    return b"".join(chunks)


def _allow_many_connections() -> None:
    """Each stream takes two files, and the usual soft limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES_WANTED if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES_WANTED)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
