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
from ...wire.http.exchange import Ending, Response, end_to_end, without
from ..aiohttp_hooks import closing_of, raise_on_broken_framing, unread_bytes
from ..network import Network
from ..pipeline import Call, Sink, own_error

# Below the five seconds after which Node, uvicorn and llama.cpp close an idle connection.
_IDLE_SECONDS = 4
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class Upstream:
    """Sends each call to its route's origin, over one pool of connections."""

    def __init__(self, environ: Mapping[str, str], redact: Callable[[str], str]) -> None:
        self._network = Network(environ)
        self._redact = redact
        self._client: aiohttp.ClientSession | None = None
        self._options: dict[str, dict[str, Any]] = {}

    async def __call__(self, call: Call, sink: Sink) -> None:
        call.origin = "upstream"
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
        if self._client:
            await self._client.close()

    async def _ask(self, call: Call) -> aiohttp.ClientResponse:
        self._client = self._client or _new_client()
        request, route = call.sent, call.route
        headers = request.headers
        if route.userinfo:
            basic = b64encode(unquote_to_bytes(route.userinfo)).decode()
            headers = [*without(headers, "authorization"), ("authorization", f"Basic {basic}")]
        if route.origin not in self._options:
            self._options[route.origin] = self._options_for(URL(route.origin))
        return await self._client.request(
            request.method,
            URL(request.url, encoded=True),
            headers=headers,
            # aiohttp warns of large bytes, and a test suite may make every warning an error.
            data=io.BytesIO(request.body) if len(request.body) > MIB else request.body or None,
            allow_redirects=False,
            **self._options[route.origin],
        )

    def _options_for(self, origin: URL) -> dict[str, Any]:
        tls = self._network.tls if origin.scheme == "https" else True
        return {"ssl": tls, "proxy": self._network.proxy_for(origin)}

    def _unreachable(self, call: Call, error: BaseException) -> Response:
        call.origin = "unreachable"
        status, remedy = 502, "Check that it is up, and the --upstream URL."
        if isinstance(error, TimeoutError):
            status = 504
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            remedy = "If its CA is your own, name that CA's file in SSL_CERT_FILE."
        cause = self._redact(str(error) or repr(error))
        call.no_answer = f"no answer from {call.route.origin}: {cause}. {remedy}"
        return own_error(call.request, status, call.no_answer, retry=True)


def _new_client() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
    raise_on_broken_framing(connector)
    return aiohttp.ClientSession(
        connector=connector,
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
