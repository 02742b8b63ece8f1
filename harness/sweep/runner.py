"""Runs the agent once, unattended, under a scope of its own on the sweep's server."""

import asyncio
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from tempfile import TemporaryFile
from typing import IO

from ...analyzers.verdict.judge import Run
from ...errors import RetapeError
from ...proxy.session import Handled, Observer, Session
from ...proxy.setup import Setup
from ...proxy.transports.server import Server
from ...store.redact.redactor import Redactor
from ..evidence import run_of
from ..foreground import only_refusals
from ..process.command import Command
from ..process.environment import agent_settings

OUTPUT_CHARACTERS = 4000
RESET_SECONDS = 600
# More than is kept, so that redaction sees the whole of a secret that the kept part begins in.
_READ_BYTES = 65_536


@dataclass(frozen=True, slots=True)
class Observed:
    run: Run
    # The end of its stdout and stderr, redacted.
    output: str
    seconds: float


class _RequestLimit(Observer):
    """An agent that retries without a pause would fill the memory long before its deadline."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self.passed = asyncio.Event()

    def handled(self, exchange: Handled) -> None:
        if self._limit and exchange.number > self._limit:
            self.passed.set()


class Runner:
    def __init__(self, server: Server, argv: Sequence[str], reset: str | None) -> None:
        self._server = server
        self._argv = argv
        self._reset = reset
        self._scopes = count(1)

    async def run(self, setup: Setup, deadline: float, max_requests: int | None = None) -> Observed:
        if self._reset:
            await _reset(self._reset, setup)
        limit, scope = _RequestLimit(max_requests), str(next(self._scopes))
        session = Session(setup, limit)
        started = time.perf_counter()
        with TemporaryFile() as output:
            try:
                self._server.attach(session, scope)
                settings = agent_settings(session.routes, self._server.url(scope), setup.environ)
                # Python holds back what it prints to a file, and a hung agent's would be lost.
                environ = {"PYTHONUNBUFFERED": "1", **setup.environ, **settings}
                status = await _finish(Command(self._argv, environ, output), deadline, limit.passed)
                seconds = time.perf_counter() - started
            finally:
                self._server.sessions.pop(scope, None)
                outcome = await session.close(succeeded=True)
            if outcome.error:
                raise RetapeError(outcome.error)
            if not outcome.origins and outcome.turned_away:
                outcome.problems.append(only_refusals(outcome))
            # The exchanges first: the agent may have printed a secret that only they show as one.
            run = run_of(session, outcome, status, hung=status is None)
            printed = _tail(output, session.redactor)
        if outcome.saved:
            run = replace(run, cassette=replace(run.cassette, name=str(outcome.saved)))
        return Observed(run, printed, seconds)


def with_output(message: str, output: str) -> str:
    """An error's message, followed by the last of what a command printed."""
    lines = [f"    > {line}" for line in output.splitlines()[-15:]]
    return "\n".join([message, "It printed:", *lines]) if lines else message


async def _finish(command: Command, deadline: float, give_up: asyncio.Event) -> int | None:
    """Its exit status, or None if it had to be ended. Nothing of it is left either way."""
    waits = asyncio.create_task(command.wait()), asyncio.create_task(give_up.wait())
    try:
        await asyncio.wait(waits, timeout=deadline, return_when=asyncio.FIRST_COMPLETED)
        status = waits[0].result() if waits[0].done() else None
        await command.end()
    except asyncio.CancelledError:
        await command.end()
        raise
    finally:
        for wait in waits:
            wait.cancel()
    return status


async def _reset(script: str, setup: Setup) -> None:
    """What a successful reset leaves running, such as a database, is meant to run."""
    with TemporaryFile() as output:
        command, status = Command(["/bin/sh", "-c", script], setup.environ, output), None
        try:
            status = await asyncio.wait_for(command.wait(), RESET_SECONDS)
        except TimeoutError:
            pass
        finally:
            if status != 0:
                await command.end()
        if status != 0:
            how = f"exited with {status}" if status else f"had not ended after {RESET_SECONDS} s"
            message = f"the --reset command {how}. It must succeed before each run."
            raise RetapeError(
                with_output(message, _tail(output, Redactor(setup.environ, setup.secret_rules)))
            )


def _tail(output: IO[bytes], redactor: Redactor) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _READ_BYTES))
    text = redactor.text(output.read(_READ_BYTES).decode(errors="replace"))
    return text[-OUTPUT_CHARACTERS:].strip()
