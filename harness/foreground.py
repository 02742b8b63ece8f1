"""Serves one session: for as long as a command runs, or until a signal comes."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from ..proxy.routes import refuse_shared_upstream
from ..proxy.session import Observer, Outcome, Session
from ..proxy.setup import RunEnding, Setup
from ..proxy.transports.server import Server
from .process.environment import agent_settings, pointing_at
from .process.signals import STOPPING, caught

_PASSED_ON = (*STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_WENT_AROUND = (
    "the command sent no request through retape, so it went around the proxy or asked for nothing. "
)
_USE_BASE_URL = (
    "It must take its base URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL; "
    "if it cannot, try --https."
)
_USE_PROXY = (
    "It must follow HTTPS_PROXY and trust the CA in SSL_CERT_FILE, and its provider's host may "
    "need --intercept HOST."
)
_READS_KEYS = (
    "the run was shorter, and its command reads Ctrl-C itself, so it may have been interrupted"
)


@dataclass
class Served:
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
    intercept: Sequence[str] | None = None,
) -> Served:
    """Without `argv`, `announce` gets the settings that point a client here.

    `intercept` turns `--https` on, and lists the hosts to intercept besides the providers'.
    """
    if argv and setup.upstreams:
        refuse_shared_upstream(setup.upstreams, setup.environ)
    signals = caught(_PASSED_ON if argv else STOPPING)
    status, succeeded, ending = None, False, None
    async with server, _https(server, setup, intercept, observer) as proxy_settings:
        extra = proxy_settings | server.control.settings()
        session = Session(setup, observer)
        try:
            server.attach(session)
            if argv:
                status, ending = await _run_command(
                    argv, session, server.url(), extra, signals, deadline
                )
            else:
                announce(pointing_at(session.routes, server.url()) | extra)
                await _until_stopped(session, signals)
            succeeded = not status
        finally:
            server.sessions.clear()
            outcome = await session.close(succeeded=succeeded, ending=ending)
    if status == 0 and not outcome.origins:
        advice = _WENT_AROUND + (_USE_PROXY if proxy_settings else _USE_BASE_URL)
        outcome.problems.insert(0, only_refusals(outcome) or advice)
    return Served(session, outcome, status, hung=bool(argv) and status is None)


def only_refusals(outcome: Outcome) -> str:
    """For a run with no exchanges: why that is, if its requests were all turned away."""
    return f"no request got through: {outcome.turned_away[0]}" if outcome.turned_away else ""


def _https(
    server: Server, setup: Setup, intercept: Sequence[str] | None, observer: Observer
) -> AbstractAsyncContextManager[dict[str, str]]:
    if intercept is None:
        return nullcontext(dict[str, str]())
    from .process.interception import intercepting

    return intercepting(server, setup, intercept, observer.warn)


async def _until_stopped(session: Session, signals: asyncio.Queue[int]) -> None:
    waits = [asyncio.create_task(signals.get()), asyncio.create_task(session.failed.wait())]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


async def _run_command(
    argv: Sequence[str],
    session: Session,
    url: str,
    extra: dict[str, str],
    signals: asyncio.Queue[int],
    deadline: float | None,
) -> tuple[int | None, RunEnding]:
    """A command that is told to stop may exit with 0 all the same."""
    from .process.command import Command, GroupWitness, took_the_keyboard

    environ = session.setup.environ
    settings = agent_settings(session.routes, url, environ) | extra
    command = Command(argv, {**environ, **settings})
    witness = GroupWitness()
    received: set[int] = set()

    async def pass_signals_on() -> None:
        while True:
            received.add(number := await signals.get())
            if number in STOPPING:
                session.expect_stop()
            if not await witness.saw_signal():
                command.signal(number)

    passing = asyncio.create_task(pass_signals_on())
    keyboard = asyncio.create_task(took_the_keyboard())
    try:
        status = await asyncio.wait_for(command.wait(), deadline)
    except TimeoutError:
        session.object_to(f"the command had not ended after {deadline:g} s")
        status = None
    finally:
        passing.cancel()
        unseen = keyboard.done() and keyboard.result()
        keyboard.cancel()
        witness.close()
        await command.end()
    while not signals.empty():
        received.add(signals.get_nowait())
    flaw = "" if received.isdisjoint(STOPPING) else "the run was interrupted"
    return status, RunEnding(flaw, _READS_KEYS if unseen else "")
