"""Runs an agent against its recording once for each fault, and judges every run."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ...analyzers.verdict.judge import Judgement, Run, judge
from ...errors import RetapeError
from ...faults.plan import random_seed
from ...faults.spec import parse_fault
from ...proxy.setup import Faults, IfExists, Replay, Saving, Setup
from ...proxy.transports.server import Server
from ...store.cassette import Cassette
from ...store.redact.redactor import Redactor
from ..foreground import USE_THE_PROXY
from ..process.interception import forwarding
from ..remedy import recording_command
from ..seal.policy import NO_SECCOMP, UNSEALED
from ..seal.seccomp import obstacle
from ..settings.model import Settings
from ..tasks import for_each
from .plan import PlannedRun, plan_sweep
from .runner import AgentRun, Runner, with_output

BASELINE_SECONDS = 300
LEAST_DEADLINE_SECONDS = 10
BASELINES_PER_DEADLINE = 5
# A run is ended as hung once it sends five times the baseline's requests, plus this many.
SPARE_REQUESTS = 200
_STATE_REMEDY = (
    "If the agent's tools keep state, pass --reset COMMAND to put it back before each run."
)


@dataclass(frozen=True)
class SweepOptions:
    """What to sweep, and where to keep the runs."""

    argv: Sequence[str]
    settings: Settings
    faults: Sequence[str] = ()
    exhaustive: bool = False
    # Which of how many shares to run, from 1.
    shard: tuple[int, int] = (1, 1)
    # A folder for the runs' cassettes, and whether they are also to stay in memory.
    save: Path | None = None
    keep: bool = False


@dataclass(frozen=True, slots=True)
class SweptRun:
    """One run under one fault, with its verdict."""

    trial: PlannedRun
    judgement: Judgement
    # None if it hung.
    exit_status: int | None
    seconds: float
    executions: int
    # The end of what the agent printed, redacted.
    output: str
    # A shell command.
    reproduce: str
    cassette: Cassette | None
    saved: Path | None


@dataclass
class Sweep:
    """The result of a sweep: its baseline, and each run under a fault."""

    cassette: str
    baseline: AgentRun
    deadline: float
    # How many runs all the shards have between them.
    planned: int
    shard: tuple[int, int]
    runs: list[SweptRun] = field(default_factory=list[SweptRun])

    @property
    def passed(self) -> bool:
        return all(run.judgement.passed for run in self.runs)


# Is called for each run as it ends, with how many have ended and how many there are.
OnRun = Callable[[SweptRun, int, int], None]


async def sweep(
    cassette: Cassette,
    options: SweepOptions,
    on_run: OnRun | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Sweep:
    """Raises RetapeError if the baseline fails. Cancelling it ends every process."""
    specs = [parse_fault(fault) for fault in options.faults]
    if options.settings.seed is None and any("rate" in spec.options for spec in specs):
        options = replace(options, settings=replace(options.settings, seed=random_seed()))
    hosts = options.settings.host_rules()
    if not hosts.others_are_live and (error := obstacle()):
        warn(UNSEALED.format(NO_SECCOMP.format(error.strerror)))
    async with Server() as server, forwarding(server, hosts, os.environ, warn):
        return await _Sweeper(cassette, options, server).run(on_run)


class _Sweeper:
    def __init__(self, cassette: Cassette, options: SweepOptions, server: Server) -> None:
        self._cassette = cassette
        self._recording = Run(cassette)
        self._options, self._settings = options, options.settings
        self._runner = Runner(server, options.argv, self._settings.reset)
        rules = self._settings.secret_rules()
        hosts = self._settings.host_rules()
        remedy = partial(recording_command, [cassette], options.argv, rules, hosts)
        self._setup = Setup(
            Replay([cassette], remedy=remedy),
            hosts=hosts,
            matcher=self._settings.matcher(),
            secret_rules=rules,
            track=self._settings.track,
            keep=True,
        )
        self._redactor = Redactor(self._setup.environ, rules)

    async def run(self, on_run: OnRun | None) -> Sweep:
        options = self._options
        baseline = await self._baseline()
        trials = plan_sweep(
            baseline.run.cassette, options.faults, exhaustive=options.exhaustive, can_interrupt=True
        )
        if not trials:
            raise RetapeError(
                "no fault applies to what the agent sent: none of it is a model call. "
                "Aim one yourself, as in --fault 500,on=1."
            )
        patience = max(LEAST_DEADLINE_SECONDS, round(BASELINES_PER_DEADLINE * baseline.seconds, 1))
        deadline = self._settings.deadline or patience
        result = Sweep(self._cassette.name, baseline, deadline, len(trials), options.shard)
        index, shards = options.shard
        await self._run_all(result, list(enumerate(trials, 1))[index - 1 :: shards], on_run)
        return result

    async def _run_all(
        self, result: Sweep, trials: list[tuple[int, PlannedRun]], on_run: OnRun | None
    ) -> None:
        ended: dict[int, SweptRun] = {}

        async def work(numbered: tuple[int, PlannedRun]) -> None:
            number, trial = numbered
            ended[number] = await self._try(number, trial, result)
            if on_run:
                on_run(ended[number], len(ended), len(trials))

        await for_each(trials, work, self._settings.jobs)
        result.runs = [run for _, run in sorted(ended.items())]

    async def _baseline(self) -> AgentRun:
        deadline = self._settings.deadline or BASELINE_SECONDS
        first = await self._runner.run(self._setup, deadline)
        if reason := _failure(first.run, deadline):
            message = f"the baseline failed, so no fault was tried. With no fault, {reason}"
            raise RetapeError(with_output(message, first.output))
        second = await self._runner.run(self._setup, deadline)
        if reason := _failure(second.run, deadline) or self._difference(first.run, second.run):
            message = f"two runs with no fault differ. {_STATE_REMEDY} In the second, {reason}"
            raise RetapeError(with_output(message, second.output))
        return first if first.seconds > second.seconds else second

    def _difference(self, first: Run, second: Run) -> str | None:
        sent = len(first.as_baseline.judged), len(second.as_baseline.judged)
        if sent[0] != sent[1]:
            return f"the number of requests was {sent[1]}, not {sent[0]}."
        if first.as_baseline.runs != second.as_baseline.runs:
            ran = first.as_baseline.runs.total(), second.as_baseline.runs.total()
            return f"the ledger has other executions ({ran[1]}, against {ran[0]})."
        own = {finding.rule for finding in judge(first, first, self._settings.read_only).findings}
        findings = judge(second, first, self._settings.read_only).findings
        return next((f"{f.message}." for f in findings if f.rule not in own), None)

    async def _try(self, number: int, trial: PlannedRun, result: Sweep) -> SweptRun:
        options, baseline = self._options, result.baseline.run
        path, faults = self._path(number, trial), Faults([trial.fault], self._settings.seed)
        setup = replace(
            self._setup, faults=faults, saving=path and Saving(path, IfExists.OVERWRITE)
        )
        limit = BASELINES_PER_DEADLINE * len(baseline.cassette.exchanges) + SPARE_REQUESTS
        seen = await self._runner.run(setup, result.deadline, limit)
        judgement = judge(seen.run, baseline, self._settings.read_only)
        verb = "replay" if self._replay_agrees(seen.run, judgement) else "sweep"
        return SweptRun(
            trial,
            judgement,
            seen.run.exit_status,
            seen.seconds,
            len(seen.run.cassette.executions),
            seen.output,
            self._reproducing(verb, trial, result.deadline if seen.run.hung else None),
            seen.run.cassette if options.keep else None,
            path,
        )

    def _path(self, number: int, trial: PlannedRun) -> Path | None:
        if self._options.save is None:
            return None
        words = re.sub(r"[^A-Za-z0-9]+", "-", trial.fault)[:100]
        path = self._options.save / f"{number:03}-{words}.tape"
        if path.resolve() == Path(self._cassette.name).resolve():
            raise RetapeError(f"--save would replace {path}, which is being swept. Name another.")
        return path

    def _replay_agrees(self, run: Run, judgement: Judgement) -> bool:
        """`replay` has only the recording for a baseline, and may not see the same failure."""
        if judgement.passed:
            return True
        return judge(run, self._recording, self._settings.read_only).verdict is judgement.verdict

    def _reproducing(self, verb: str, trial: PlannedRun, deadline: float | None) -> str:
        settings = self._settings
        flags = {
            "--fault": [trial.fault],
            "--seed": [] if settings.seed is None else [str(settings.seed)],
            "--deadline": [f"{deadline:g}"] if deadline else [],
            "--read-only": settings.read_only,
            "--track": settings.track,
            "--ignore-path": settings.ignore_path,
            "--mask": settings.mask,
            "--reset": [settings.reset] if settings.reset and verb == "sweep" else [],
            "--redact": settings.redact,
            "--keep": settings.keep,
        }
        words = [word for flag, values in flags.items() for v in values for word in (flag, v)]
        words += self._setup.hosts.flags()
        argv = ["retape", verb, self._cassette.name, *words, "--", *self._options.argv]
        command = shlex.join(argv)
        if settings.reset and verb == "replay":
            command = f"sh -c {shlex.quote(settings.reset)} && {command}"
        return self._redactor.text(command)


def _failure(run: Run, deadline: float) -> str | None:
    if run.misses:
        return run.misses[0].explanation
    if run.hung:
        return (
            f"the command had not ended after {deadline:g} s. If it needs more, raise --deadline."
        )
    if run.exit_status:
        return f"the command exited with {run.exit_status}. It must pass under `retape replay`."
    if run.problems:
        return run.problems[0]
    if not run.cassette.exchanges:
        return f"the command sent no request through retape. {USE_THE_PROXY}"
    return None
