"""Runs the agent's command once, unattended, under a scope of its own on the sweep's server."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path

from ...analyzers.verdict.judge import Run
from ...errors import RetapeError
from ...limits import MIB
from ...proxy.outcome import Handled, Observer
from ...proxy.pipeline import now
from ...proxy.session import Session
from ...proxy.setup import Setup
from ...proxy.transports.server import Server
from ...replay.positions import Positions
from ...wire.text.user_patterns import UserPattern, deadline_for
from ..evidence import run_of
from ..process.launch import launched
from ..process.output import OUTPUT_BYTES, Output
from ..settings.model import Settings
from . import scripts
from .moved import Mover
from .patience import waited_until
from .result import AgentRun

OUTPUT_CHARACTERS = 4000


class _RequestLimit(Observer):
    """An agent that retries without a pause would fill the memory long before its deadline."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self.passed = asyncio.Event()

    def handled(self, exchange: Handled) -> None:
        if self._limit and exchange.number > self._limit:
            self.passed.set()


class Runner:
    """Runs the command against a new session each time, and with a `mover`, in a new copy."""

    def __init__(
        self, server: Server, argv: Sequence[str], settings: Settings, mover: Mover | None
    ) -> None:
        self._server, self._argv, self._settings, self._mover = server, argv, settings, mover
        self._scopes = count(1)
        self._failed_when = None
        # An unset shell variable must not turn a criterion off.
        if settings.check is not None and not settings.check.strip():
            raise RetapeError("--check is empty. Give a command, or leave the flag out.")
        if (pattern := settings.failed_when) is not None:
            # An error must quote the expression as it was typed.
            UserPattern("--failed-when", pattern)
            self._failed_when = UserPattern("--failed-when", f"(?m){pattern}")

    async def run(
        self, setup: Setup, deadline: float, max_requests: int | None = None, *, twice: bool = False
    ) -> AgentRun:
        """With `twice`, the command does its work two times between the reset and the check."""
        settings, argv, folder, moved = self._settings, self._argv, None, str
        async with self._mover.original.copy() if self._mover else nullcontext() as copy:
            if self._mover and copy:
                setup, argv = self._mover.setup_in(copy, setup), copy.command(argv)
                folder, moved = copy.folder, copy.moved
            root = copy and copy.root
            if settings.reset:
                await scripts.reset(moved(settings.reset), setup, folder)
            if twice:
                await self._start(setup, argv, folder, root, deadline, max_requests)
            seen, output = await self._start(setup, argv, folder, root, deadline, max_requests)
            if not settings.check:
                return seen
            objection = await scripts.check(moved(settings.check), setup, folder, seen.run, output)
            return replace(seen, failed_check=objection)

    async def _start(
        self,
        setup: Setup,
        argv: Sequence[str],
        folder: Path | None,
        root: Path | None,
        deadline: float,
        max_requests: int | None,
    ) -> tuple[AgentRun, Output]:
        limit, scope = _RequestLimit(max_requests), str(next(self._scopes))
        session = Session(setup, limit)
        started = time.perf_counter()
        try:
            self._server.attach(session, scope)
            launch = launched(argv, session, self._server, scope, detached=True, folder=folder)
            async with launch as command:
                faults = session.stack.injector.fired_at
                status = await command.wait(deadline, limit.passed)
                while status is None and not (self._settings.deadline or limit.passed.is_set()):
                    if (left := waited_until(faults, deadline) - now()) <= 0:
                        break
                    status = await command.wait(left, limit.passed)
            seconds = time.perf_counter() - started
        finally:
            self._server.sessions.pop(scope, None)
            outcome = await session.close(succeeded=True)
        if outcome.error:
            raise RetapeError(outcome.error)
        if not outcome.origins and outcome.turned_away:
            outcome.problems.append(outcome.no_traffic(""))
        # The exchanges first: the agent may have printed a secret that only they show as one.
        run = run_of(session, outcome, status, hung=status is None, folder=root)
        if outcome.saved:
            run = replace(run, cassette=replace(run.cassette, name=str(outcome.saved)))
        output, redact = command.output, session.redactor.text
        assert output
        stdout = (
            redact(output.stdout.decode(errors="replace")) if self._settings.same_output else ""
        )
        printed = command.printed(redact, OUTPUT_CHARACTERS)
        run, positions = (
            self._by_output(run, output),
            Positions(setup.replay.cassettes, setup.matcher),
        )
        return AgentRun(run, printed, seconds, stdout, positions=positions), output

    def _by_output(self, run: Run, output: Output) -> Run:
        settings = self._settings
        if output.overflowed and (settings.failed_when or settings.same_output or settings.check):
            problem = (
                f"the command printed over {OUTPUT_BYTES // MIB} MiB, which is too much to judge."
            )
            run = replace(run, problems=[*run.problems, problem])
        if not self._failed_when:
            return run
        text = output.both.decode(errors="replace").replace("\r\n", "\n")
        found = self._failed_when.spans(text, deadline_for(len(text)))
        return replace(run, reported_failure=bool(found))
