"""The HTTP server. It reads each request and hands it to the session that it is for."""

import asyncio
import logging
import os
import resource
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import uvloop
from aiohttp import web

from ...errors import LimitExceeded, RetapeError
from ...limits import HEADER_BYTES, HEADER_COUNT
from ...wire.http.content_coding import check_size
from ...wire.http.exchange import Request, end_to_end
from ..aiohttp_hooks import bytes_after_connect
from ..control.guard import Guard
from ..control.router import CONTROL_PREFIX, NONE_SELECTED, Control
from ..pipeline import own_error
from ..routes import is_loopback, refuse_loop
from ..session import Session
from .connection import Connection
from .https.hosts import parse_address

if TYPE_CHECKING:
    from .https.front import Front

T = TypeVar("T")

# Under `/_s/NAME` is the same server again, for the session of that scope.
SCOPE_PREFIX = "/_s/"
_OPEN_FILES_WANTED = 10_240
# Codex falls back on HTTP at once after a 426, and after nothing else.
_NO_WEBSOCKETS = 426, "WebSockets are not recorded. Use HTTP streaming."

# aiohttp would print the bytes of a request that it cannot parse, key and all.
_SILENT = logging.Logger("retape.http", logging.CRITICAL + 1)


def run(main: Coroutine[Any, Any, T]) -> T:
    return uvloop.run(main)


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
        # Set under `--https`, when this port is a forward proxy too.
        self.front: Front | None = None
        # One HTTP server for each intercepted host, and under "" the one for the listening port.
        self._http: dict[str, web.Server] = {}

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

    async def adopt(self, connected: socket.socket, intercepted: str) -> None:
        """Serves a connection. If a host is `intercepted`, every request on it is for that."""
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(self._http_for(intercepted), connected)

    async def __aenter__(self) -> "Server":
        _allow_many_connections()
        loop = asyncio.get_running_loop()
        try:
            self._listener = await loop.create_server(
                self._http_for(""), self.host, self.port, backlog=4096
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

    def _http_for(self, intercepted: str) -> web.Server:
        if intercepted not in self._http:
            self._http[intercepted] = web.Server(
                partial(self._handle, intercepted),
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                logger=_SILENT,
                max_line_size=HEADER_BYTES,
                max_field_size=HEADER_BYTES,
                max_headers=HEADER_COUNT,
            )
        return self._http[intercepted]

    async def _handle(self, intercepted: str, http: web.BaseRequest) -> web.StreamResponse:
        client = Connection(http)
        if intercepted:
            await self._dispatch_intercepted(http, client, intercepted)
        elif self.front and not http.raw_path.startswith("/"):
            await self._dispatch_forwarded(http, client, self.front)
        else:
            await self._dispatch(http, client, http.raw_path)
        return web.Response() if client.response is None else client.response

    async def _dispatch(self, http: web.BaseRequest, client: Connection, target: str) -> None:
        scope = ""
        if target.startswith(SCOPE_PREFIX):
            scope, _, rest = target.removeprefix(SCOPE_PREFIX).partition("/")
            target = "/" + rest
        request = Request(http.method, target, end_to_end(http.headers.items()))
        if refusal := self._refusal(http, target):
            await self._turn_away(request, scope, *refusal, client)
        else:
            await self._answer(http, client, request, scope)

    async def _dispatch_intercepted(
        self, http: web.BaseRequest, client: Connection, host: str
    ) -> None:
        """Its URL is made from the CONNECT's host, so it can reach no other, nor retape's API."""
        request = Request(
            http.method, f"https://{host}{http.raw_path}", end_to_end(http.headers.items())
        )
        named = str(parse_address(http.headers.get("Host", host)))
        if named != host or not http.raw_path.startswith("/"):
            why = RetapeError(f"this connection is for {host} alone. Open one for each host.")
            await self._refuse(request, "", 421, why, client)
        elif _wants_websocket(http):
            await self._turn_away(request, "", *_NO_WEBSOCKETS, client)
        else:
            await self._answer(http, client, request, "")

    async def _dispatch_forwarded(
        self, http: web.BaseRequest, client: Connection, front: "Front"
    ) -> None:
        """A request in the form that a client sends to its proxy."""
        if http.method == "CONNECT":
            _give_away(http, front)
        elif self.is_at(http.url.raw_host or "", http.url.port):
            await self._dispatch(http, client, http.rel_url.raw_path_qs)
        else:
            refusal = front.refusal(http.url.host_port_subcomponent or "")
            await self._turn_away(Request(http.method, http.raw_path), "", 403, refusal, client)

    async def _answer(
        self, http: web.BaseRequest, client: Connection, request: Request, scope: str
    ) -> None:
        try:
            request.body = await _read_body(http)
        except LimitExceeded as error:
            await self._refuse(request, scope, 413, error, client)
            return
        session = self.sessions.get(scope)
        if request.url.startswith(CONTROL_PREFIX):
            url = _scope_url(f"http://{http.host}", scope)
            await client.send(await self.control.answer(request, scope, url, session))
        elif session:
            await session.handle(request, client)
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
        said = f"{request.method} {request.endpoint.path[:200]} was refused with {status}: {why}"
        session = self.sessions.get(scope)
        (session.tally.add_turned_away if session else self.on_turned_away)(said)
        await client.send(own_error(request, status, why))

    def _refusal(self, http: web.BaseRequest, target: str) -> tuple[int, str] | None:
        if objection := self._guard.objection(http.headers):
            return 403, objection
        if _wants_websocket(http):
            return _NO_WEBSOCKETS
        if not target.startswith("/"):
            return 400, "this port takes the place of a base URL. For a forward proxy, use --https."
        return None


def _scope_url(origin: str, scope: str) -> str:
    return f"{origin}{SCOPE_PREFIX}{scope}" if scope else origin


def _wants_websocket(http: web.BaseRequest) -> bool:
    return "websocket" in http.headers.get("Upgrade", "").lower()


def _give_away(http: web.BaseRequest, front: "Front") -> None:
    """aiohttp cannot let go of a socket, so the front gets a copy and aiohttp's is closed."""
    if transport := http.transport:
        copy = socket.socket(fileno=os.dup(transport.get_extra_info("socket").fileno()))
        credentials = http.headers.get("Proxy-Authorization", "")
        front.accept(copy, http.raw_path, credentials, bytes_after_connect(http))
        transport.abort()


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
