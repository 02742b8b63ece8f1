"""Wraps a source, and commits each exchange before the client can see its end."""

from collections.abc import Callable
from dataclasses import replace

from ...wire.framing.sse import EventBuffer
from ...wire.http.exchange import (
    SWITCHED,
    ChannelMessage,
    Ending,
    Exchange,
    Headers,
    MessageKind,
    Response,
)
from ...wire.mcp.messages import is_standing
from ..journal import Journal
from ..pipeline import Call, Peer, Sink, Source
from .capture import Capture, Capturing


class Recorder:
    """The stage that writes each exchange to the journal."""

    def __init__(self, source: Source, journal: Journal) -> None:
        self._source = source
        self._journal = journal

    async def __call__(self, call: Call, sink: Sink) -> None:
        kind = _ChannelTap if call.peer else _MessageTap if call.by_message else _Tap
        tap = kind(call, sink, self._journal)
        self._journal.in_flight += 1
        try:
            await self._source(call, tap)
        finally:
            self._journal.in_flight -= 1
            tap.save()


class _Tap:
    def __init__(self, call: Call, client: Sink, journal: Journal) -> None:
        self._call = call
        self._client = client
        self._journal = journal
        self._capture = client.lend() if isinstance(client, Capturing) else Capture(call)
        self._unsaved = True

    async def send(self, response: Response) -> None:
        await self._capture.send(response)
        await self._commit()
        await self._client.send(response)

    async def start(self, status: int, headers: Headers) -> None:
        await self._capture.start(status, headers)
        # With no body to come, the head is the end.
        if self._call.request.method == "HEAD" or ("content-length", "0") in headers:
            await self._capture.end(Ending.FINISHED)
            await self._commit()
        else:
            self._began(status)
        await self._client.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await self._capture.write(chunk)
        self._unsaved = True
        if self._capture.may_be_last:
            await self._commit()
        else:
            self._grew()
        await self._client.write(chunk)

    async def end(self, ending: Ending) -> None:
        await self._capture.end(ending)
        if self._unsaved or ending is not Ending.FINISHED:
            await self._commit()
        await self._client.end(ending)

    def save(self) -> None:
        if self._unsaved:
            self._unsaved = False
            call = self._call
            self._journal.add_exchange(call, Exchange(call.request, self._response(), call.started))

    def _response(self) -> Response:
        return self._capture.response()

    def _began(self, status: int) -> None:
        pass

    def _grew(self) -> None:
        pass

    async def _commit(self) -> None:
        self._unsaved = True
        self.save()
        await self._journal.committed()

    def _begin_messages(self) -> Callable[[ChannelMessage], None]:
        """If the recorder is killed from now on, the exchange reads as cut."""
        head = replace(self._capture.response(), body=b"", chunks=[], ending=Ending.CUT)
        call = self._call
        return self._journal.begin_messages(call, Exchange(call.request, head, call.started))


class _MessageTap(_Tap):
    """Also commits each event of the body as it passes, until the whole body has been."""

    def __init__(self, call: Call, client: Sink, journal: Journal) -> None:
        super().__init__(call, client, journal)
        self._events = EventBuffer()
        self._seen = 0
        self._add: Callable[[ChannelMessage], None] | None = None
        self._is_whole = False

    def save(self) -> None:
        self._is_whole = True
        super().save()

    def _began(self, status: int) -> None:
        if is_standing(self._call.request):
            self._add = self._begin_messages()

    def _grew(self) -> None:
        new = b"" if self._is_whole else self._capture.body_from(self._seen)
        self._seen += len(new)
        for _, event in self._events.feed(new):
            self._add = self._add or self._begin_messages()
            self._add(ChannelMessage(False, MessageKind.PIECE, event, self._call.elapsed_ms()))


class _ChannelTap(_Tap):
    """Stands in for the client's end of a channel too, and commits each message as it passes."""

    def __init__(self, call: Call, client: Sink, journal: Journal) -> None:
        super().__init__(call, client, journal)
        assert call.peer
        self._peer: Peer = call.peer
        call.peer = self
        self._add: Callable[[ChannelMessage], None] = lambda _: None
        self._kept: list[ChannelMessage] = []

    async def receive(self) -> ChannelMessage | None:
        if message := await self._peer.receive():
            await self._note(message)
        return message

    async def post(self, message: ChannelMessage) -> None:
        await self._note(message)
        await self._peer.post(message)

    def _began(self, status: int) -> None:
        if status == SWITCHED:
            self._add = self._begin_messages()

    def _response(self) -> Response:
        return replace(super()._response(), messages=self._kept or ())

    async def _note(self, message: ChannelMessage) -> None:
        message = replace(message, ms=self._call.elapsed_ms())
        self._add(message)
        if self._journal.keeps:
            self._kept.append(message)
        if message.kind is MessageKind.CLOSE:
            await self._capture.end(Ending.FINISHED)
