"""The source that asks the real provider, and relays its bytes as they come."""

import asyncio
import io
import ssl
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any
from urllib import request as urllib_request
from urllib.parse import unquote_to_bytes

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from ...errors import RetapeError
from ...limits import BODY_BYTES, CONNECT_SECONDS, HEADER_BYTES, HEADER_COUNT, MIB
from ...wire.http.exchange import Ending, Response, end_to_end, without
from ..pipeline import Call, Sink, own_error, play
from ..routes import MOCK_ORIGIN

# OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR itself. These are the other clients' variables.
EXTRA_CA_VARIABLES = (
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
)
# Below the five seconds after which Node, uvicorn and llama.cpp close an idle connection.
_IDLE_SECONDS = 4
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


class Upstream:
    def __init__(self, environ: Mapping[str, str], scrub: Callable[[str], str]) -> None:
        self._environ = environ
        self._scrub = scrub
        self._client: aiohttp.ClientSession | None = None
        self._options: dict[str, dict[str, Any]] = {}

    async def __call__(self, call: Call, sink: Sink) -> None:
        if call.route.origin == MOCK_ORIGIN:
            call.origin = "mock"
            await play(self._mock.answer(call.request), call, sink)
            return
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

    @cached_property
    def _mock(self):
        from ...replay.mock.provider import MockProvider

        return MockProvider()

    async def _ask(self, call: Call) -> aiohttp.ClientResponse:
        self._client = self._client or _new_client()
        request, route = call.sent, call.route
        headers = request.headers
        if route.userinfo:
            basic = b64encode(unquote_to_bytes(route.userinfo)).decode()
            headers = [*without(headers, "authorization"), ("authorization", f"Basic {basic}")]
        if route.origin not in self._options:
            self._options[route.origin] = self.options_for(URL(route.origin))
        return await self._client.request(
            request.method,
            URL(request.url, encoded=True),
            headers=headers,
            # aiohttp warns of large bytes, and a test suite may make every warning an error.
            data=io.BytesIO(request.body) if len(request.body) > MIB else request.body or None,
            allow_redirects=False,
            **self._options[route.origin],
        )

    def options_for(self, origin: URL) -> dict[str, Any]:
        """Not aiohttp's `trust_env`, which would also send credentials from ~/.netrc."""
        options: dict[str, Any] = {"ssl": self._tls} if origin.scheme == "https" else {}
        proxies = {
            name.lower().removesuffix("_proxy"): value
            # Lower case sorts last, and so wins.
            for name, value in sorted(self._environ.items())
            if name.lower().endswith("_proxy") and value
        }
        proxy = proxies.get(origin.scheme) or proxies.get("all")
        library: Any = urllib_request
        if proxy and not library.proxy_bypass_environment(origin.host_port_subcomponent, proxies):
            options["proxy"] = proxy if "://" in proxy else f"http://{proxy}"
            if not options["proxy"].lower().startswith("http"):
                raise RetapeError(
                    f"the proxy for {origin.host} is not an HTTP proxy, and retape speaks no other "
                    "kind. Set HTTPS_PROXY to an http:// proxy, or add the host to NO_PROXY."
                )
        return options

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for path in {self._environ.get(variable) for variable in EXTRA_CA_VARIABLES}:
            if path:
                context.load_verify_locations(path)
        return context

    def _unreachable(self, call: Call, error: BaseException) -> Response:
        call.origin = "unreachable"
        status, remedy = 502, "Check that it is up, and the --upstream URL."
        if isinstance(error, TimeoutError):
            status = 504
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            remedy = "If its CA is your own, name that CA's file in SSL_CERT_FILE."
        cause = self._scrub(str(error) or repr(error))
        message = f"no answer from {call.route.origin}: {cause}. {remedy}"
        return own_error(call.request, status, message, retry=True)


class _Handler(ResponseHandler):
    """When a body's framing is broken, aiohttp hangs up and leaves its reader waiting for ever."""

    def set_exception(self, exc: Any, *cause: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().set_exception(exc, *cause)
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)


def _new_client() -> aiohttp.ClientSession:
    connector: Any = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
    connector._factory = partial(_Handler, loop=asyncio.get_running_loop())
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
        await sink.send(Response(answer.status, headers, _unread(body)))
        return
    if length := answer.headers.get("content-length"):
        headers.append(("content-length", length))
    closed = _closing_of(answer)
    await sink.start(answer.status, headers)
    while True:
        try:
            chunk = await body.readany()
        except _BROKEN:
            if chunk := _unread(body):
                await sink.write(chunk)
            await sink.end(Ending.CUT)
            return
        if not chunk:
            reset = closed and closed.done() and closed.exception()
            await sink.end(Ending.CUT if reset else Ending.FINISHED)
            return
        await sink.write(chunk)


def _unread(ended: aiohttp.StreamReader) -> bytes:
    """The public reads refuse these bytes after a break, and cost a call for each HTTP chunk."""
    return b"" if ended.at_eof() else b"".join(ended._buffer)  # pyright: ignore[reportPrivateUsage]


def _closing_of(answer: aiohttp.ClientResponse) -> asyncio.Future[None] | None:
    """For a body that ends with its connection, where aiohttp takes a reset for the end."""
    framed = "content-length" in answer.headers or "transfer-encoding" in answer.headers
    protocol = answer.connection.protocol if answer.connection else None
    return None if framed or protocol is None else protocol.closed
