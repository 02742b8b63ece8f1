"""Runs the agent once, unattended, under a scope of its own on the sweep's server."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from ...analyzers.verdict.judge import Run
from ...errors import RetapeError
from ...proxy.outcome import Handled, Observer
from ...proxy.session import Session
from ...proxy.setup import Setup
from ...proxy.transports.server import Server
from ...store.redact.redactor import Redactor
from ..evidence import run_of
from ..process.command import Command
from ..process.launch import launched

OUTPUT_CHARACTERS = 4000
RESET_SECONDS = 600


@dataclass(frozen=True, slots=True)
class AgentRun:
    """One run of the agent: what retape saw, what it printed, and how long it took."""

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
    """Runs the agent's command against a new session each time."""

    def __init__(self, server: Server, argv: Sequence[str], reset: str | None) -> None:
        self._server = server
        self._argv = argv
        self._reset = reset
        self._scopes = count(1)

    async def run(self, setup: Setup, deadline: float, max_requests: int | None = None) -> AgentRun:
        if self._reset:
            await _reset(self._reset, setup)
        limit, scope = _RequestLimit(max_requests), str(next(self._scopes))
        session = Session(setup, limit)
        started = time.perf_counter()
        try:
            self._server.attach(session, scope)
            async with launched(self._argv, session, self._server, scope, detached=True) as command:
                status = await command.wait(deadline, limit.passed)
            seconds = time.perf_counter() - started
        finally:
            self._server.sessions.pop(scope, None)
            outcome = await session.close(succeeded=True)
        if outcome.error:
            raise RetapeError(outcome.error)
        if not outcome.origins and outcome.turned_away:
            outcome.problems.append(outcome.no_traffic(""))
        # The exchanges first: the agent may have printed a secret that only they show as one.
        run = run_of(session, outcome, status, hung=status is None)
        printed = command.printed(session.redactor.text, OUTPUT_CHARACTERS)
        if outcome.saved:
            run = replace(run, cassette=replace(run.cassette, name=str(outcome.saved)))
        return AgentRun(run, printed, seconds)


def with_output(message: str, output: str) -> str:
    """An error's message, followed by the last of what a command printed."""
    lines = [f"    > {line}" for line in output.splitlines()[-15:]]
    return "\n".join([message, "It printed:", *lines]) if lines else message


async def _reset(script: str, setup: Setup) -> None:
    async with Command(["/bin/sh", "-c", script], setup.environ, detached=True) as command:
        status = await command.wait(RESET_SECONDS)
        # What a successful reset leaves running, such as a database, is meant to run.
        command.keeps_children = status == 0
    if status != 0:
        how = f"exited with {status}" if status else f"had not ended after {RESET_SECONDS} s"
        message = f"the --reset command {how}. It must succeed before each run."
        redactor = Redactor(setup.environ, setup.secret_rules)
        raise RetapeError(with_output(message, command.printed(redactor.text, OUTPUT_CHARACTERS)))
