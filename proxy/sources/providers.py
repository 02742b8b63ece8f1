"""The sources that give new answers, and the choice between them."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property

from ..pipeline import Call, Sink, Source, play
from ..routes import MOCK_ORIGIN
from .upstream import Upstream


class Mock:
    """The source that makes answers up, with no network."""

    async def __call__(self, call: Call, sink: Sink) -> None:
        call.origin = "mock"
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
        return self._by_origin.get(call.route.origin, self._upstream)(call, sink)

    async def close(self) -> None:
        await self._upstream.close()
