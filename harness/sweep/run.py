"""Runs an agent's command against its recording once for each fault, and judges every run."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...analyzers.verdict.judge import Judgement, Run
from ...errors import RetapeError
from ...proxy.setup import Faults, IfExists, Replay, Saving, Setup
from ...proxy.transports.server import Server
from ...store.cassette import Cassette
from ...store.redact.redactor import Redactor
from ..agents.programs import is_coding_agent
from ..evidence import run_in
from ..process.interception import forwarding
from ..process.observation import never_seen
from ..remedy import recording_command
from ..seal.policy import NO_SECCOMP, UNSEALED
from ..seal.seccomp import obstacle
from ..tasks import for_each
from .copies import WorkingFolder
from .moved import Mover
from .plan import PlannedRun
from .result import AgentRun, Sweep, SweptRun, cause_key
from .runner import Runner
from .sweeper import BASELINES_PER_DEADLINE, Sweeper, SweepOptions

# A run is ended as hung once it sends five times the baseline's requests, plus this many.
SPARE_REQUESTS = 200

# Is called for each run as it ends, with how many have ended and how many there are.
OnRun = Callable[[SweptRun, int, int], None]


async def sweep(
    cassette: Cassette,
    argv: Sequence[str],
    options: SweepOptions,
    on_run: OnRun | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Sweep:
    """Raises RetapeError if the baseline fails. Cancelling it ends every process."""
    hosts = options.settings.host_rules()
    if not hosts.others_are_live and (error := obstacle()):
        warn(UNSEALED.format(NO_SECCOMP.format(error.strerror)))
    async with Server() as server, forwarding(server, hosts, os.environ, warn):
        return await _CommandSweep(cassette, argv, options, server, warn).run(on_run)


class _CommandSweep:
    def __init__(
        self,
        cassette: Cassette,
        argv: Sequence[str],
        options: SweepOptions,
        server: Server,
        warn: Callable[[str], None],
    ) -> None:
        self._cassette, self._argv, self._save, self._warn = cassette, argv, options.save, warn
        self._sweeper = Sweeper(cassette.name, options, is_command=True)
        settings = self._settings = self._sweeper.settings
        copies = is_coding_agent(argv) if settings.copy is None else settings.copy
        self._original = WorkingFolder(Path.cwd(), warn) if copies else None
        rules, hosts = settings.secret_rules(), settings.host_rules()
        remedy = partial(recording_command, [cassette], argv, rules, hosts)
        self._setup = Setup(
            Replay([cassette], remedy=remedy),
            hosts=hosts,
            matcher=settings.matcher(),
            secret_rules=rules,
            track=settings.track,
            keep=True,
        )
        self._recording = run_in(cassette, self._setup)
        mover = self._original and Mover(self._setup, self._original)
        self._runner = Runner(server, argv, settings, mover)
        self._redactor = Redactor(self._setup.environ, rules)
        if settings.reset and settings.jobs > 1 and not copies:
            warn(
                "with --jobs, --reset runs while other runs are under way. --copy keeps them apart."
            )

    async def run(self, on_run: OnRun | None) -> Sweep:
        sweeper = self._sweeper
        first = await self._runner.run(self._setup, sweeper.deadline)
        if self._original and (changed := await asyncio.to_thread(self._original.changed)):
            self._warn(
                f"{changed} changed while the agent ran in a copy. If the agent did that, by a "
                "path that it keeps or a link, every run will: press Ctrl-C."
            )
        sweeper.admit(first)
        result, trials = sweeper.plan(first, await self._runner.run(self._setup, sweeper.deadline))
        for warning in never_seen(self._settings.track, first.run.cassette.executions):
            self._warn(warning)
        if self._settings.same_output and not first.stdout.strip():
            self._warn(
                "the baseline prints nothing to stdout, so --same-output has little to compare."
            )
        if self._settings.check:
            sweeper.criteria.check_counts_runs = await self._check_counts_runs(first)
        ended: dict[int, SweptRun] = {}

        async def work(numbered: tuple[int, PlannedRun]) -> None:
            number, trial = numbered
            ended[number] = await self._try(number, trial, result.baseline)
            if on_run:
                on_run(ended[number], len(ended), len(trials))

        await for_each(trials, work, self._settings.jobs)
        result.runs = [run for _, run in sorted(ended.items())]
        return result

    async def _check_counts_runs(self, baseline: AgentRun) -> bool:
        """Whether the check can stand in for the ledger: it must fail when the work is done twice.

        With several unseen tools, that would not show which of them it counts.
        """
        if len(self._sweeper.criteria.unseen_tools(baseline.run)) != 1:
            return False
        doubled = await self._runner.run(self._setup, self._sweeper.deadline, twice=True)
        is_sound = not self._sweeper.failure(replace(doubled, failed_check=None))
        return is_sound and doubled.failed_check is not None

    async def _try(self, number: int, trial: PlannedRun, baseline: AgentRun) -> SweptRun:
        sweeper = self._sweeper
        path, faults = self._path(number, trial), Faults([trial.fault], self._settings.seed)
        setup = replace(
            self._setup, faults=faults, saving=path and Saving(path, IfExists.OVERWRITE)
        )
        limit = BASELINES_PER_DEADLINE * len(baseline.run.cassette.exchanges) + SPARE_REQUESTS
        seen = await self._runner.run(setup, sweeper.deadline, limit)
        judgement = sweeper.criteria.judge(seen, baseline, trial.fault)
        verb = "replay" if self._replay_agrees(seen.run, judgement) else "sweep"
        reproduce = self._reproducing(verb, trial, sweeper.deadline if seen.run.hung else None)
        return sweeper.swept(trial, seen, judgement, reproduce, path)

    def _path(self, number: int, trial: PlannedRun) -> Path | None:
        if self._save is None:
            return None
        words = re.sub(r"[^A-Za-z0-9]+", "-", trial.fault)[:100]
        path = self._save / f"{number:03}-{words}.tape"
        if path.resolve() == Path(self._cassette.name).resolve():
            raise RetapeError(f"--save would replace {path}, which is being swept. Name another.")
        return path

    def _sweep_flags(self) -> list[str]:
        """Those that `replay` lacks."""
        settings = self._settings
        valued = {
            "--failed-when": settings.failed_when,
            "--check": settings.check,
            "--require": settings.require,
        }
        words = [word for flag, value in valued.items() if value for word in (flag, value)]
        words += ["--same-output"] if settings.same_output else []
        return [*words, "--copy"] if self._original else words

    def _replay_agrees(self, run: Run, judgement: Judgement) -> bool:
        """`replay` has only the recording for a baseline, and may come to another verdict."""
        if self._sweep_flags():
            return False
        again = self._sweeper.criteria.plain(run, self._recording)
        causes = [set(map(cause_key, each.findings)) for each in (judgement, again)]
        return again.verdict is judgement.verdict and causes[0] <= causes[1]

    def _reproducing(self, verb: str, trial: PlannedRun, deadline: float | None) -> str:
        settings = self._settings
        flags = {
            "--fault": [trial.fault],
            "--seed": [] if settings.seed is None else [str(settings.seed)],
            "--deadline": [f"{deadline:g}"] if deadline else [],
            "--read-only": settings.read_only,
            "--track": settings.track,
            "--ignore": settings.ignore,
            "--ignore-path": settings.ignore_path,
            "--mask": settings.mask,
            "--reset": [settings.reset] if settings.reset and verb == "sweep" else [],
            "--redact": settings.redact,
            "--keep": settings.keep,
        }
        words = [word for flag, values in flags.items() for v in values for word in (flag, v)]
        words += [*self._setup.hosts.flags(), *self._sweep_flags()]
        words += ["--no-copy"] if settings.copy is False and verb == "sweep" else []
        command = shlex.join(["retape", verb, self._cassette.name, *words, "--", *self._argv])
        if settings.reset and verb == "replay":
            command = f"sh -c {shlex.quote(settings.reset)} && {command}"
        return self._redactor.text(command)
