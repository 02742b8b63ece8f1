"""The sources that give new answers, and the choice between them."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property

from ...wire.http.exchange import SWITCHED, Ending, MessageKind
from ...wire.http.traffic import socket_calls_at
from ..pipeline import Call, Sink, Source, play
from ..routes import MOCK_ORIGIN
from .upstream import Upstream


class Mock:
    """The source that makes answers up, with no network."""

    async def __call__(self, call: Call, sink: Sink) -> None:
        call.origin = "mock"
        if call.peer and socket_calls_at(call.request):
            # Each call in it comes as a request of its own.
            await sink.start(SWITCHED, [])
            while (message := await call.peer.receive()) and message.kind is not MessageKind.CLOSE:
                pass
            await sink.end(Ending.FINISHED if message else Ending.CANCELLED)
        else:
            await play(self._provider.answer(call.request), call, sink)

    @cached_property
    def _provider(self):
        from ...replay.mock.provider import MockProvider

        return MockProvider()


class Providers:
    """Hands each call to the source for its route's origin, which by default is the network."""

    def __init__(self, environ: Mapping[str, str], redact: Callable[[str], str]) -> None:
        self._upstream = Upstream(environ, redact)
        self._by_origin: dict[str, Source] = {MOCK_ORIGIN: Mock()}

    def __call__(self, call: Call, sink: Sink) -> Awaitable[None]:
        if mock := self._by_origin.get(call.route.origin):
            return mock(call, sink)
        return call.via(self._upstream, call, sink) if call.via else self._upstream(call, sink)

    async def close(self) -> None:
        await self._upstream.close()
