"""A GET for server-sent events, which is MCP's older transport if its first event says so.

That event, `endpoint`, says where to post. The client is given the stream's own URL with a token,
so that its posts find their stream, and are stored under a URL that has no session in it.
"""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urljoin

from ...wire.framing.framer import Framing, RawEvent
from ...wire.framing.frames import FRAMERS
from ...wire.framing.sse import EventBuffer
from ...wire.http.endpoints import locate, origin_of
from ...wire.http.exchange import CHANNEL_HEADER, Ending, Headers, Request, Response, without
from ..hosts import address_of
from ..pipeline import Call, Client, Passing, Sink, Source, own_error
from ..session import Session
from ..stages.capture import Capture
from .inner import InnerClient
from .mcp_link import McpLink

MAILBOX = "retape-mailbox="
ENDPOINT = "endpoint"
_SSE = FRAMERS[Framing.SSE]


class EventStreamLink(McpLink):
    """One such stream, and the posts that belong to it."""

    def __init__(self, session: Session, request: Request, client: Client) -> None:
        super().__init__()
        self._session, self._request, self._client = session, request, client
        self._token = os.urandom(8).hex()
        self._endpoint = ""
        self._begun: Source | None = None

    async def run(self, begun: Source | None = None) -> None:
        """`begun` gives the rest of a live response that has been opened already."""
        self._begun = begun
        client = _StreamClient(self._client, self._announce)
        try:
            await self._session.handle(self._request, client, self.adapt_opening)
        finally:
            self._session.mailboxes.pop(self._token, None)
            await self.tasks.close()

    async def _announce(self, raw: RawEvent, event: bytes) -> bytes:
        if raw.name != ENDPOINT:
            return event
        self._session.mailboxes[self._token] = self._receive_post
        query = locate((raw.data or b"").decode(errors="replace")).query
        return _SSE.encode(f"?{query}{'&' * bool(query)}{MAILBOX}{self._token}".encode(), ENDPOINT)

    async def _receive_post(self, post: Request, poster: Client) -> None:
        headers = [*post.headers, (CHANNEL_HEADER, "sse")]
        client = InnerClient(self._emit, self._client.cut)
        task = self.take(Request("POST", self._request.url, headers, post.body), client)
        task.add_done_callback(lambda _: client.accepted.set())
        await client.accepted.wait()
        await poster.send(client.refusal or Response(202, [], b"Accepted"))

    async def _answer(self, request: Request, client: InnerClient) -> None:
        await self._session.handle(request, client, self._adapt)

    async def _emit(self, data: bytes) -> None:
        await self._client.write(_SSE.encode(data, "message"))

    async def _connect(self, upstream: Source, call: Call, sink: Sink) -> None:
        async def divert(raw: RawEvent, event: bytes) -> bytes:
            if raw.name == ENDPOINT:
                self._endpoint = urljoin(call.sent.url, (raw.data or b"").decode(errors="replace"))
                self._ready.set()
            elif raw.data and raw.name in ("", "message") and await self.deliver(raw.data):
                return b""
            return event

        call.sent = uncompressed(call.sent)
        await (self._begun or upstream)(call, _EventFilter(sink, divert))

    async def _post(self, data: bytes, upstream: Source, call: Call) -> Response | None:
        # Clients make this check themselves, but can no longer see what they would be checking.
        if address_of(origin_of(self._endpoint)) != address_of(call.request.origin):
            return own_error(call.request, 502, "the server's endpoint is on another origin.")
        headers = without(call.sent.headers, CHANNEL_HEADER)
        post = replace(call, sent=replace(call.sent, url=self._endpoint, headers=headers))
        await upstream(post, answer := Capture(call))
        response = answer.response()
        return None if 200 <= response.status < 300 else response


def uncompressed(request: Request) -> Request:
    """Its events are read on their way through."""
    return replace(request, headers=without(request.headers, "accept-encoding"))


class _EventFilter(Passing):
    """Changes the events of a stream that opens with `endpoint`, and leaves any other alone."""

    def __init__(self, sink: Sink, change: Callable[[RawEvent, bytes], Awaitable[bytes]]) -> None:
        super().__init__(sink)
        self._change = change
        self._events: EventBuffer | None = EventBuffer()
        self._is_mcp = False

    async def start(self, status: int, headers: Headers) -> None:
        self._events = self._events if status == 200 else None
        await self._sink.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        if (buffer := self._events) is None:
            await self._sink.write(chunk)
            return
        for raw, event in buffer.feed(chunk):
            self._is_mcp |= bool(self._events and raw.name == ENDPOINT)
            if not self._is_mcp and raw.data is not None:
                self._events = None
            if kept := await self._change(raw, event) if self._is_mcp else event:
                await self._sink.write(kept)
        if self._events is None:
            await self._flush(buffer)

    async def end(self, ending: Ending) -> None:
        if self._events:
            await self._flush(self._events)
        await self._sink.end(ending)

    async def _flush(self, buffer: EventBuffer) -> None:
        if buffer.rest:
            await self._sink.write(bytes(buffer.rest))


class _StreamClient(_EventFilter):
    def __init__(
        self, client: Client, change: Callable[[RawEvent, bytes], Awaitable[bytes]]
    ) -> None:
        super().__init__(client, change)
        self._client, self.cut = client, client.cut

    @property
    def status(self) -> int:
        return self._client.status

    @property
    def size(self) -> int:
        return self._client.size

    @property
    def ending(self) -> Ending | None:
        return self._client.ending
