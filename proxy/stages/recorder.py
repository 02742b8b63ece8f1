"""Wraps a source, and commits each exchange before the client can see its end."""

from ...wire.http.exchange import Ending, Exchange, Headers, Response
from ..journal import Journal
from ..pipeline import Call, Sink, Source
from .capture import Capture


class Recorder:
    """The stage that writes each exchange to the journal."""

    def __init__(self, source: Source, journal: Journal) -> None:
        self._source = source
        self._journal = journal

    async def __call__(self, call: Call, sink: Sink) -> None:
        tap = _Tap(call, sink, self._journal)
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
        self._capture = Capture(call)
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
        await self._client.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await self._capture.write(chunk)
        self._unsaved = True
        if self._capture.may_be_last:
            await self._commit()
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
            exchange = Exchange(call.request, self._capture.response(), call.started)
            self._journal.add_exchange(call, exchange)

    async def _commit(self) -> None:
        self._unsaved = True
        self.save()
        await self._journal.committed()
