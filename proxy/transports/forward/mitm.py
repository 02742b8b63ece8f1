"""All that touches mitmproxy. It ends TLS, and turns HTTP/1.1 and HTTP/2 into plain HTTP/1.1.

Only its protocol layers are used, on one connection at a time. Its master and addons are not:
they keep global state, change the event loop, and go on to the real host when a hook fails. Here
its one way out, `open_connection`, leads to retape's server whatever address it is given.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, cast

from mitmproxy import connection, http, options, tcp, tls
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy import commands, events, layer, mode_specs, server
from mitmproxy.proxy.layers import ClientTLSLayer
from mitmproxy.proxy.layers.http import HttpLayer, HTTPMode
from mitmproxy.proxy.layers.http._http2 import Http2Server
from OpenSSL import SSL

from ...hosts import HostPort
from .authority import Authority, distrust
from .tunnel import Stream

# How long to wait for an answer is the client's choice.
_NEVER_SECONDS = 10**8
_POLL_SECONDS = 0.02


class Interceptor:
    """Terminates a client's TLS, and hands its requests to retape's server."""

    def __init__(self, authority: Authority) -> None:
        self.tls_for = lru_cache(maxsize=256)(self._new_tls)
        self._authority = authority
        self.options = options.Options()
        # The layers read options that this addon declares. It is never run.
        cast(Any, Proxyserver()).load(self.options)
        cast(Any, self.options).update(tcp_timeout=_NEVER_SECONDS, rawtcp=True, websocket=False)

    async def serve(
        self,
        client: Stream,
        target: HostPort,
        hand_over: Callable[[], Awaitable[Stream]],
        warn: Callable[[str], None],
    ) -> None:
        """`hand_over` opens a connection to the server."""
        handler = _ClientHandler(self, client, target, hand_over, warn)
        try:
            await handler.handle_client()
        finally:
            handler.close()

    def _new_tls(self, host: str) -> SSL.Context:
        key, certificate = self._authority.signer.issue(host)
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.set_min_proto_version(SSL.TLS1_2_VERSION)
        context.use_certificate(certificate)
        context.use_privatekey(key)
        context.set_alpn_select_callback(_choose_protocol)
        return context


def _choose_protocol(_: SSL.Connection, offered: list[bytes]) -> Any:
    spoken = (protocol for protocol in (b"h2", b"http/1.1") if protocol in offered)
    return next(spoken, SSL.NO_OVERLAPPING_PROTOCOLS)


class _ClientHandler(server.LiveConnectionHandler):
    """One client's connection. The methods named `on_HOOK` are mitmproxy's hooks."""

    def __init__(
        self,
        owner: Interceptor,
        client: Stream,
        target: HostPort,
        hand_over: Callable[[], Awaitable[Stream]],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(*client, owner.options, mode_specs.ProxyMode.parse("regular"))
        self._owner, self._target, self._hand_over, self._warn = owner, target, hand_over, warn
        context = self.layer.context
        context.server.address = (target.host, target.port or 443)
        # The TLS layer looks at its parent. With no TLS parent, requests go on as plain HTTP.
        layer.Layer(context)
        self.layer = ending = ClientTLSLayer(context)
        self._http = HttpLayer(context, HTTPMode.transparent)
        cast(Any, ending).child_layer = self._http

    def close(self) -> None:
        for transport in cast(list[Any], self.transports.values()):
            if transport.handler:
                transport.handler.cancel()
            if transport.writer:
                transport.writer.close()

    async def open_connection(self, command: commands.OpenConnection) -> None:
        """With no cap on their number: the original lets five HTTP/2 streams run at once."""
        self._forget_closed_connections()
        try:
            reader, writer = await self._hand_over()
        except OSError as error:
            await self.server_event(events.OpenConnectionCompleted(command, repr(error)))
            return
        inner = command.connection
        # Without a start, the layer that takes over after a 101 would open it again.
        inner.state, inner.timestamp_start = connection.ConnectionState.OPEN, time.time()
        self.transports[inner] = server.ConnectionIO(asyncio.current_task(), reader, writer)
        try:
            await self.server_event(events.OpenConnectionCompleted(command, None))
            await self.handle_connection(inner)
        finally:
            writer.close()

    async def handle_hook(self, hook: commands.StartHook) -> None:
        if method := getattr(self, f"on_{hook.name}", None):
            try:
                await method(*hook.args())
            except Exception as error:
                self.log(f"{hook.name}: {error!r}", logging.ERROR)

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        """Its lesser messages quote requests, keys and all."""
        if level >= logging.ERROR:
            self._warn(f"internal error on a connection to {self._target}: {message}")
            self.close()

    async def on_tls_start_client(self, start: tls.TlsData) -> None:
        start.ssl_conn = SSL.Connection(self._owner.tls_for(self._target.host))
        start.ssl_conn.set_accept_state()

    async def on_tls_failed_client(self, _: tls.TlsData) -> None:
        self._warn(distrust(self._target))

    async def on_requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        request.stream = True
        # An HTTP/2 body need not say its length, and one in HTTP/1.1 must be framed.
        if request.is_http2 and "content-length" not in request.headers:
            request.headers["transfer-encoding"] = "chunked"

    async def on_responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        flow.response.stream = True

    async def on_tcp_message(self, flow: tcp.TCPFlow) -> None:
        """After a 101 it only carries bytes, and would keep them all."""
        del flow.messages[:-1]

    async def on_error(self, flow: http.HTTPFlow) -> None:
        """A cut stays a cut: it must neither become a 502 page nor overtake the bytes before it."""
        while self._holds_back_bytes_of(flow):  # noqa: ASYNC110 (no hook tells of a window update)
            await asyncio.sleep(_POLL_SECONDS)
        if flow.killable:
            flow.kill()

    def _holds_back_bytes_of(self, flow: http.HTTPFlow) -> bool:
        client = self._http.connections[self.client]
        if not (self.client.connected and isinstance(client, Http2Server)):
            return False
        streams = self._http.streams
        return any(n in streams and streams[n].flow is flow for n in client.h2_conn.stream_buffers)

    def _forget_closed_connections(self) -> None:
        """Each HTTP/2 request leaves one behind, and each new request looks through them all."""
        layers = self._http
        if len(layers.connections) > 2 * len(layers.streams) + 16:
            needed = {*self.transports, *(each.context.server for each in layers.streams.values())}
            for spent in layers.connections.keys() - needed - {self.client}:
                if spent not in layers.waiting_for_establishment:
                    del layers.connections[spent]
