"""Serves one session: for as long as a command runs, or until a signal comes."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..errors import one_of
from ..proxy.outcome import Observer, Outcome, ProblemKind
from ..proxy.routes import refuse_shared_upstream
from ..proxy.session import Session
from ..proxy.setup import RunEnding, Setup
from ..proxy.transports.server import Server
from ..wire.hosts import VENDORS
from .process.environment import redirection
from .process.interception import forwarding
from .process.signals import STOPPING, caught
from .tasks import first_of

_PASSED_ON = (*STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_WENT_AROUND = (
    "the command sent no request through retape, so it went around the proxy or asked for nothing. "
)
_BASE_URL_VARIABLES = [vendor.base_url_variables[0] for vendor in VENDORS.values()]
USE_THE_PROXY = (
    f"It must take its base URL from {one_of(_BASE_URL_VARIABLES)}, or follow HTTPS_PROXY."
)
_READS_KEYS = (
    "the run was shorter, and its command reads Ctrl-C itself, so it may have been interrupted"
)


@dataclass
class ServedRun:
    """A session that is over, and how its command ended."""

    session: Session
    outcome: Outcome
    # None when there was no command, or it hung.
    command_status: int | None
    hung: bool = False

    @property
    def exit_status(self) -> int:
        return self.command_status or (
            2 if self.outcome.error else 1 if self.outcome.problems else 0
        )


async def serve(
    setup: Setup,
    server: Server,
    argv: Sequence[str],
    observer: Observer,
    announce: Callable[[dict[str, str]], None],
    deadline: float | None = None,
) -> ServedRun:
    """Without `argv`, `announce` gets the settings that point a client here."""
    if argv and setup.upstreams:
        refuse_shared_upstream(setup.upstreams, setup.environ)
    signals = caught(_PASSED_ON if argv else STOPPING)
    status, succeeded, ending = None, False, None
    async with server, forwarding(server, setup.hosts, setup.environ, observer.warn):
        session = Session(setup, observer)
        try:
            server.attach(session)
            if argv:
                status, ending = await _run_command(argv, session, server, signals, deadline)
            else:
                announce(redirection(setup, session.routes, server) | server.control.settings())
                await first_of(signals.get(), session.tally.failed.wait())
            succeeded = not status
        finally:
            server.sessions.clear()
            outcome = await session.close(succeeded=succeeded, ending=ending)
    if status == 0 and not outcome.origins:
        outcome.problems.insert(0, outcome.no_traffic(_WENT_AROUND + USE_THE_PROXY))
    return ServedRun(session, outcome, status, hung=bool(argv) and status is None)


async def _run_command(
    argv: Sequence[str],
    session: Session,
    server: Server,
    signals: asyncio.Queue[int],
    deadline: float | None,
) -> tuple[int | None, RunEnding]:
    """Gives its status and how it ended, since one that was told to stop may still exit with 0."""
    from .process.command import Command, GroupWitness, ctrl_c_is_disabled
    from .process.launch import launched

    received: set[int] = set()

    async def pass_signals_on(command: Command, witness: GroupWitness) -> None:
        while True:
            received.add(number := await signals.get())
            if number in STOPPING:
                session.expect_stop()
            if not await witness.saw_signal():
                command.signal(number)

    async with launched(argv, session, server) as command:
        witness = GroupWitness()
        passing = asyncio.create_task(pass_signals_on(command, witness))
        keyboard = asyncio.create_task(ctrl_c_is_disabled())
        try:
            status = await command.wait(deadline)
        finally:
            passing.cancel()
            unseen = keyboard.done() and keyboard.result()
            keyboard.cancel()
            witness.close()
        if status is None:
            late = f"the command had not ended after {deadline:g} s"
            session.tally.add_problem(ProblemKind.DEADLINE, late)
    while not signals.empty():
        received.add(signals.get_nowait())
    flaw = "" if received.isdisjoint(STOPPING) else "the run was interrupted"
    return status, RunEnding(flaw, _READS_KEYS if unseen else "")
