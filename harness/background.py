"""One server for a whole process, on a thread of its own, for sync and async code alike."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from functools import cache
from itertools import count
from typing import Any, TypeVar

import uvloop

from ..proxy.outcome import Observer, Outcome
from ..proxy.session import Session
from ..proxy.setup import Setup
from ..proxy.transports.server import Server

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._scopes = count(1)
        # By scope, the sessions that another has taken the place of for a while.
        self._covered: dict[str, list[Session]] = {}
        self.server = Server()
        self.server.when_no_session = (
            "no cassette is in use. Send requests inside `with retape.api.cassette(...)`, or in a "
            "test that is marked with `@pytest.mark.retape`."
        )
        threading.Thread(target=self._loop.run_forever, name="retape", daemon=True).start()
        self.run(self.server.__aenter__())

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def open(
        self, setup: Setup, observer: Observer, scope: str | None
    ) -> tuple[str, Session]:
        """Gives its scope too: the one that is named, in its session's place, or else a new one."""
        session = Session(setup, observer)
        scope = str(next(self._scopes)) if scope is None else scope
        if covered := self.server.sessions.get(scope):
            self._covered.setdefault(scope, []).append(covered)
        self.server.sessions[scope] = session
        return scope, session

    async def open_at_root(self, setup: Setup, observer: Observer) -> tuple[str, Session]:
        """If the root is free. It keeps one URL, for clients that outlive a cassette."""
        return await self.open(setup, observer, None if "" in self.server.sessions else "")

    async def close(self, scope: str, *, succeeded: bool) -> Outcome:
        session = self.server.sessions.pop(scope)
        if covered := self._covered.get(scope):
            self.server.sessions[scope] = covered.pop()
        return await session.close(succeeded=succeeded)


_starting = threading.Lock()


def background() -> Background:
    with _starting:
        return _of_process(os.getpid())


@cache
def _of_process(_pid: int) -> Background:
    """A forked child has none of its parent's threads."""
    return Background()
