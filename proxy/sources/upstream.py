"""The source that asks the real provider, and relays its bytes as they come."""

import io
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from ...limits import BODY_BYTES, CONNECT_SECONDS, HEADER_BYTES, HEADER_COUNT, MIB
from ...wire.http.exchange import SWITCHED, Ending, Headers, Response, end_to_end, header, without
from ..aiohttp_hooks import closing_of, handshake_of, raise_on_broken_framing, unread_bytes
from ..network import Network
from ..pipeline import Call, Peer, Sink, own_error
from ..routes import Route
from ..websocket import HANDSHAKE_HEADERS, PROTOCOL_HEADER, SocketPeer, relay

# Below the five seconds after which Node, uvicorn and llama.cpp close an idle connection.
_IDLE_SECONDS = 4
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class Upstream:
    """Sends each call to its route's origin, over one pool of connections."""

    def __init__(self, environ: Mapping[str, str], redact: Callable[[str], str]) -> None:
        self._network = Network(environ)
        self._redact = redact
        self._client: aiohttp.ClientSession | None = None
        self._socket_client: aiohttp.ClientSession | None = None
        self._options: dict[tuple[str, bool], dict[str, Any]] = {}

    async def __call__(self, call: Call, sink: Sink) -> None:
        call.origin = "upstream"
        if call.peer:
            await self._open_channel(call, call.peer, sink)
            return
        try:
            answer = await self._ask(call)
        except _BROKEN as error:
            await sink.send(self._unreachable(call, error))
            return
        try:
            await _relay(answer, sink)
        finally:
            # Closes the connection unless the body was read to its end, so a cancel gets through.
            answer.release()

    async def close(self) -> None:
        for client in filter(None, (self._client, self._socket_client)):
            await client.close()

    async def _ask(self, call: Call) -> aiohttp.ClientResponse:
        self._client = self._client or _new_client()
        request = call.sent
        return await self._client.request(
            request.method,
            URL(request.url, encoded=True),
            headers=_headers_of(call),
            # aiohttp warns of large bytes, and a test suite may make every warning an error.
            data=io.BytesIO(request.body) if len(request.body) > MIB else request.body or None,
            allow_redirects=False,
            **self._options_for(call.route),
        )

    async def _open_channel(self, call: Call, client: Peer, sink: Sink) -> None:
        self._socket_client = self._socket_client or _new_client(_only_switches)
        offered = (header(call.sent.headers, PROTOCOL_HEADER) or "").replace(",", " ").split()
        options = self._options_for(call.route)
        try:
            socket = await self._socket_client.ws_connect(
                URL(call.sent.url, encoded=True),
                headers=without(_headers_of(call), "upgrade", PROTOCOL_HEADER),
                protocols=offered,
                max_msg_size=BODY_BYTES,
                ssl=options["ssl"],
                proxy=options["proxy"],
            )
        except _NotSwitched as refusal:
            await sink.send(refusal.response)
            return
        except _BROKEN as error:
            await sink.send(self._unreachable(call, error))
            return
        handshake = handshake_of(socket)
        try:
            headers = without(end_to_end(handshake.headers.items()), *HANDSHAKE_HEADERS)
            await sink.start(SWITCHED, headers)
            await sink.end(await relay(client, SocketPeer(socket)))
        finally:
            handshake.close()

    def _options_for(self, route: Route) -> dict[str, Any]:
        if (route.origin, route.verbatim) not in self._options:
            origin = URL(route.origin)
            tls = self._network.tls if origin.scheme == "https" else True
            proxy = self._network.proxy_for(origin, forwarded=route.verbatim)
            self._options[route.origin, route.verbatim] = {"ssl": tls, "proxy": proxy}
        return self._options[route.origin, route.verbatim]

    def _unreachable(self, call: Call, error: BaseException) -> Response:
        call.origin = "unreachable"
        status, remedy = 502, "Check that it is up, and the --upstream URL."
        if call.route.verbatim:
            remedy = "Check that it is up. If only its own client can reach it, pass --live HOST."
        if isinstance(error, TimeoutError):
            status = 504
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            remedy = "If its CA is your own, name that CA's file in SSL_CERT_FILE."
        cause = self._redact(str(error) or repr(error))
        call.no_answer = f"no answer from {call.route.origin}: {cause}. {remedy}"
        return own_error(call.request, status, call.no_answer, retry=True)


class _NotSwitched(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


async def _only_switches(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would follow a redirect with the client's key, and drop the body of a refusal."""
    answer = await send(request)
    if answer.status == SWITCHED:
        return answer
    raise _NotSwitched(
        Response(answer.status, end_to_end(answer.headers.items()), await answer.read())
    )


def _headers_of(call: Call) -> Headers:
    if not call.route.userinfo:
        return call.sent.headers
    basic = b64encode(unquote_to_bytes(call.route.userinfo)).decode()
    return [*without(call.sent.headers, "authorization"), ("authorization", f"Basic {basic}")]


def _new_client(*middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
    raise_on_broken_framing(connector)
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=middlewares,
        # How long to wait for an answer is the client's choice.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        # Never pause reading: what TLS holds back is lost if the provider then closes abruptly.
        read_bufsize=BODY_BYTES,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_line_size=HEADER_BYTES,
        max_field_size=HEADER_BYTES,
        max_headers=HEADER_COUNT,
    )


async def _relay(answer: aiohttp.ClientResponse, sink: Sink) -> None:
    headers, body = end_to_end(answer.headers.items()), answer.content
    if body.is_eof() and answer.method != "HEAD" and not body.exception():
        await sink.send(Response(answer.status, headers, unread_bytes(body)))
        return
    if length := answer.headers.get("content-length"):
        headers.append(("content-length", length))
    closed = closing_of(answer)
    await sink.start(answer.status, headers)
    while True:
        try:
            chunk = await body.readany()
        except _BROKEN:
            if chunk := unread_bytes(body):
                await sink.write(chunk)
            await sink.end(Ending.CUT)
            return
        if not chunk:
            reset = closed and closed.done() and closed.exception()
            await sink.end(Ending.CUT if reset else Ending.FINISHED)
            return
        await sink.write(chunk)
