"""One server for a whole process, on a thread of its own, for sync and async code alike."""

import asyncio
import atexit
import os
import threading
import warnings
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import cache
from itertools import count
from typing import Any, TypeVar

import uvloop

from ..proxy.hosts import HostRules
from ..proxy.outcome import Observer, Outcome
from ..proxy.session import Session
from ..proxy.setup import Setup
from ..proxy.transports.server import Server
from .process.interception import forwarding
from .process.overlay import overlay
from .seal.in_process import OWN_THREAD, hold
from .seal.policy import seal_of

T = TypeVar("T")


class Background:
    """The process's server, and the event loop and thread that it runs on."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._scopes = count(1)
        # For each scope, the sessions that are suspended while another one uses it.
        self._suspended: dict[str, list[Session]] = {}
        self.server = Server()
        self.server.when_no_session = (
            "no cassette is in use. Send requests inside `with retape.api.cassette(...)`, or in a "
            "test that is marked with `@pytest.mark.retape`."
        )
        threading.Thread(target=self._loop.run_forever, name=OWN_THREAD, daemon=True).start()
        self.run(self.server.__aenter__())
        exits, pid = AsyncExitStack(), os.getpid()
        front = forwarding(self.server, HostRules(), overlay.beneath(), warnings.warn)
        self.run(exits.enter_async_context(front))
        atexit.register(lambda: os.getpid() == pid and self.run(exits.aclose()))

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def open(
        self, setup: Setup, observer: Observer, scope: str | None
    ) -> tuple[str, Session]:
        """Opens a session in a new scope, or in the named one, whose session is suspended."""
        session = Session(setup, observer)
        scope = str(next(self._scopes)) if scope is None else scope
        if suspended := self.server.sessions.get(scope):
            self._suspended.setdefault(scope, []).append(suspended)
        self.server.sessions[scope] = session
        if self.server.front:
            self.server.front.close_tunnels(scope)
        return scope, session

    async def open_at_root(self, setup: Setup, observer: Observer) -> tuple[str, Session]:
        """Uses the root scope if it is free, so that a client can outlive its cassette."""
        return await self.open(setup, observer, None if "" in self.server.sessions else "")

    def seal(self, session: Session) -> Callable[[], None]:
        """Holds this process to the session's seal. Gives the function that lifts it."""
        seal = seal_of(session, self.server, self._loop)
        return hold(seal) if seal else lambda: None

    async def close(self, scope: str, *, succeeded: bool) -> Outcome:
        session = self.server.sessions.pop(scope)
        if suspended := self._suspended.get(scope):
            self.server.sessions[scope] = suspended.pop()
        return await session.close(succeeded=succeeded)


_starting = threading.Lock()


def background() -> Background:
    with _starting:
        return _of_process(os.getpid())


@cache
def _of_process(_pid: int) -> Background:
    """A forked child has none of its parent's threads."""
    return Background()
