"""Takes each candidate through the stages, and gives the cassette that is the evidence."""

import asyncio
import os
import random
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ...faults.plan import random_seed
from ...proxy.pipeline import now
from ...proxy.routes import BARE, Routes
from ...proxy.session import Session
from ...proxy.setup import Faults, Live, Setup
from ...proxy.transports.server import Server
from ...store.cassette import Cassette
from ...store.redact.redactor import Redactor
from ...wire.adapters.registry import ADAPTERS
from ...wire.http.exchange import Exchange
from ...wire.reader import turn_protocol
from ..fixtures.sandbox import Sandbox, ToolError
from ..fixtures.tools import schema_hash
from ..process.signals import Interrupted, interruptible
from .drivers import CommandDriver, ReferenceDriver
from .evidence import META_KEY, Evidence, Goal, ProbeRun, Round, Trial
from .judge import Judge
from .plan import Candidate, Plan, names_of
from .relay import Relay
from .result import Status
from .scripts import Script, Setting
from .stages import STAGES, Stage

INTERRUPTED = "the run was interrupted."
_LISTING_SECONDS = 20

# Is called with what is being tried, how many stages are done, and how many there are.
OnProgress = Callable[[str, int, int], None]


async def drive(plan: Plan, environ: Mapping[str, str], on_progress: OnProgress) -> Cassette:
    """A signal ends the run, and what was recorded until then is kept."""
    run = _GateRun(plan, environ, on_progress)
    async with run.server:
        with suppress(Interrupted):
            await interruptible(run.try_all())
    for trial in run.evidence.trials:
        if trial not in run.finished:
            trial.error = INTERRUPTED
    run.cassette.meta[META_KEY] = run.evidence.model_dump(mode="json", exclude_defaults=True)
    keys = [secret for candidate in plan.candidates for secret in candidate.provider.secrets]
    return Redactor(environ, plan.secret_rules, keys=keys).cassette(run.cassette)


class _GateRun:
    def __init__(self, plan: Plan, environ: Mapping[str, str], on_progress: OnProgress) -> None:
        self.plan, self.environ, self._on_progress = plan, environ, on_progress
        self.server = Server()
        self.exchanges: list[Exchange] = []
        self.cassette = Cassette("this run", self.exchanges)
        self.evidence = _new_evidence(plan)
        self.random = random.Random(self.evidence.seed)
        self.finished: list[Trial] = []
        self._begun = 0

    async def try_all(self) -> None:
        for candidate, trial in zip(self.plan.candidates, self.evidence.trials, strict=True):
            while len(trial.rounds) < self.plan.repeat and not trial.error:
                await _RoundPlayer(self, candidate, trial).play()
            self.finished.append(trial)

    def announce(self, label: str) -> None:
        plan = self.plan
        self._on_progress(label, self._begun, len(plan.candidates) * plan.repeat * len(plan.stages))
        self._begun += 1


class _RoundPlayer:
    def __init__(self, run: _GateRun, candidate: Candidate, trial: Trial) -> None:
        self._run, self._plan, self._candidate, self._trial = run, run.plan, candidate, trial
        self._relay = relay = Relay(candidate, run.plan)
        setup = Setup(
            Live(Routes({BARE: candidate.provider.route})),
            faults=Faults(run.plan.faults, run.random.randrange(10**6)),
            secret_rules=run.plan.secret_rules,
            keep=True,
            environ=run.environ,
        )
        self._session = Session(setup, outer=relay.admit, inner=relay.deliver)
        self._judge = Judge(run.cassette, run.evidence, trial)
        self._round = Round()
        self._statuses: dict[str, Status] = {}
        self._before = len(run.exchanges), len(run.cassette.executions)
        trial.rounds.append(self._round)

    async def play(self) -> None:
        try:
            for name in self._plan.stages:
                self._run.announce(f"{self._trial.name}: {name}")
                await self._play_stage(STAGES[name])
                self._statuses[name] = self._judge.stage(self._round, name).status
        finally:
            outcome = await self._session.close(succeeded=True)
        if outcome.unfired and Status.FAILED not in self._statuses.values():
            never = f"the fault {outcome.unfired[0]} never fired: no response had a place for it."
            self._trial.error = self._trial.error or f"{never} Choose another fault or protocol."

    async def _play_stage(self, stage: Stage) -> None:
        plan, played = self._plan, self._round
        if plan.command and stage.controls:
            played.unsupported[stage.id] = f"the command controls {stage.controls}"
            return
        protocol = self._trial.protocol or self._candidate.likely_protocol
        if stage.forces_calls and not ADAPTERS[protocol].dialect.contract.forces_calls:
            played.unsupported[stage.id] = f"{protocol} has no tool choice"
            return
        if reason := self._reason_to_skip(stage):
            played.skipped[stage.id] = reason
            return
        played.skipped[stage.id] = "the run ended during it"
        for script in stage.scripts(Setting(self._run.random, protocol, plan.context_tokens)):
            if plan.command or script.driver != "command":
                played.attempts.append(await self._attempt(stage, script))
            if halted := self._relay.halted or self._session.tally.error:
                self._trial.error = halted
                return
            if not plan.keep_going and self._judge.has_failed(played, stage.id):
                break
        del played.skipped[stage.id]

    def _reason_to_skip(self, stage: Stage) -> str | None:
        failed = [name for name, status in self._statuses.items() if status is Status.FAILED]
        unmet = [name for name in stage.needs if self._statuses[name] is not Status.PASSED]
        if stage.needs_command and not self._plan.command:
            return "it needs an agent, after `--`"
        if self._trial.error:
            return "the run ended before it"
        if failed and not self._plan.keep_going:
            return f"{failed[0]} failed"
        return f"nothing is written until {unmet[0]} passes" if unmet else None

    async def _attempt(self, stage: Stage, script: Script) -> ProbeRun:
        by_command = bool(self._plan.command) and script.driver != "reference"
        attempt = ProbeRun(stage=stage.id, probe=script.probe, by_command=by_command)
        # No other process on this machine can guess the path that spends the key.
        server, scope, began = self._run.server, os.urandom(16).hex(), now()
        server.attach(self._session, scope)
        self._relay.begin_probe(script.probe.faults)
        with tempfile.TemporaryDirectory(prefix="retape-", ignore_cleanup_errors=True) as folder:
            sandbox = Sandbox(Path(folder))
            sandbox.fill(script.files)
            try:
                async with asyncio.timeout(self._deadline_for(script)):
                    await self._driver(by_command, server.url(scope)).drive(
                        script, sandbox, attempt
                    )
            except TimeoutError:
                attempt.hung = True
            finally:
                del server.sessions[scope]
            for name in script.probe.files:
                with suppress(ToolError):
                    attempt.files[name] = sandbox.read(name)
        await self._session.interrupt()
        attempt.seconds = round(now() - began, 3)
        self._collect(attempt)
        return attempt

    def _deadline_for(self, script: Script) -> float:
        deadline = self._plan.caps.deadline
        return min(deadline, _LISTING_SECONDS) if script.probe.goal is Goal.LISTING else deadline

    def _driver(self, by_command: bool, url: str) -> CommandDriver | ReferenceDriver:
        if by_command:
            return CommandDriver(self._plan, self._candidate, self._session, url)
        protocol = self._trial.protocol or self._candidate.likely_protocol
        return ReferenceDriver(self._plan, self._candidate, protocol, self._session, url)

    def _collect(self, attempt: ProbeRun) -> None:
        journal, exchanges = self._session.journal, self._run.exchanges
        executions = self._run.cassette.executions
        first, first_execution = len(exchanges), len(executions)
        exchanges += journal.exchanges()[first - self._before[0] :]
        executions += journal.executions[first_execution - self._before[1] :]
        self._relay.end_probe(exchanges[first:])
        attempt.exchanges = first, len(exchanges)
        attempt.executions = first_execution, len(executions)
        if attempt.by_command and not self._trial.protocol:
            spoken = (turn_protocol(exchange.request) for exchange in reversed(exchanges[first:]))
            self._trial.protocol = next(filter(None, spoken), None)


def _new_evidence(plan: Plan) -> Evidence:
    trials = [
        Trial(
            name=name,
            model=candidate.model,
            base_url=candidate.provider.base_url,
            protocol=candidate.protocol if plan.command else candidate.likely_protocol,
        )
        for candidate, name in zip(plan.candidates, names_of(plan.candidates), strict=True)
    ]
    return Evidence(
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        client_version=f"retape {version('retape')}",
        schema_hash=schema_hash(),
        suite=plan.suite,
        stages=list(plan.stages),
        command=list(plan.command),
        faults=list(plan.faults),
        seed=random_seed() if plan.seed is None else plan.seed,
        standards=plan.standards,
        trials=trials,
    )
