"""Starts an agent's command under a session: pointed at it, and sealed if it replays."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from ...proxy.session import Session
from ...proxy.transports.server import Server
from ..agents.equipment import equipped
from ..seal.policy import seal_of
from .command import Command
from .environment import agent_settings


@asynccontextmanager
async def launched(
    argv: Sequence[str],
    session: Session,
    server: Server,
    scope: str = "",
    *,
    detached: bool = False,
    folder: Path | None = None,
) -> AsyncGenerator[Command]:
    """`detached` and `folder` are as for `Command`."""
    setup = session.setup
    # Python holds back what it prints to a file, and a hung agent's would be lost.
    environ = {"PYTHONUNBUFFERED": "1"} if detached else {}
    environ |= setup.environ
    environ |= agent_settings(setup, session.routes, server, scope, argv)
    environ |= server.control.settings()
    seal = seal_of(session, server, asyncio.get_running_loop())
    with equipped(argv, environ, session, server, folder) as (argv, environ):
        async with Command(argv, environ, detached=detached, folder=folder, seal=seal) as command:
            session.stack.injector.interrupt = command.interrupt
            yield command
