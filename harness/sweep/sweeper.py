"""What every sweep does between its runs, whether they are commands or tests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...analyzers.verdict.judge import Judgement, Run
from ...errors import RetapeError
from ...faults.plan import random_seed
from ...faults.spec import parse_fault
from ..foreground import USE_THE_PROXY
from ..settings.model import Settings
from .criteria import Criteria
from .plan import PlannedRun, plan_sweep
from .result import AgentRun, CauseKey, Sweep, SweptRun
from .scripts import with_output

BASELINE_SECONDS = 300
LEAST_DEADLINE_SECONDS = 10
BASELINES_PER_DEADLINE = 5


@dataclass(frozen=True)
class SweepOptions:
    """Which faults to try, and where to keep the runs."""

    settings: Settings
    faults: Sequence[str] = ()
    exhaustive: bool = False
    # Which of how many shares to run, from 1.
    shard: tuple[int, int] = (1, 1)
    # A folder for the runs' cassettes, and whether they are also to stay in memory.
    save: Path | None = None
    keep: bool = False
    known: Collection[CauseKey] = ()


class NothingToSweep(RetapeError):
    """The agent works, and sends nothing that a fault applies to."""


class Sweeper:
    """Takes two runs with no fault, gives the plan, and then takes a run for each fault."""

    def __init__(self, name: str, options: SweepOptions, *, is_command: bool) -> None:
        settings, self._options = options.settings, options
        specs = [parse_fault(fault) for fault in options.faults]
        if settings.seed is None and any("rate" in spec.options for spec in specs):
            settings = replace(settings, seed=random_seed())
        self.settings, self.criteria = settings, Criteria(settings)
        self.deadline = settings.deadline or BASELINE_SECONDS
        self._name, self._is_command = name, is_command

    def admit(self, first: AgentRun) -> None:
        """Raises RetapeError unless this first run with no fault can be a baseline."""
        if reason := self.failure(first):
            message = f"the baseline failed, so no fault was tried. With no fault, {reason}"
            raise RetapeError(with_output(message, first.output))

    def plan(self, first: AgentRun, second: AgentRun) -> tuple[Sweep, list[tuple[int, PlannedRun]]]:
        """Gives the result to fill, and this shard's trials with their numbers."""
        options = self._options
        if reason := self.failure(second) or self._difference(first, second):
            remedy = (
                "pass --copy, or --reset COMMAND to put it back before each run"
                if self._is_command
                else "put it back in a function-scoped fixture"
            )
            message = (
                f"two runs with no fault differ. If the agent's tools keep state, {remedy}. "
                f"In the second, {reason}"
            )
            raise RetapeError(with_output(message, second.output))
        baseline = first if first.seconds > second.seconds else second
        trials = plan_sweep(
            baseline.run.cassette,
            options.faults,
            exhaustive=options.exhaustive,
            can_interrupt=self._is_command,
            positions=baseline.positions,
        )
        if not trials:
            raise NothingToSweep(
                "no fault applies to what the agent sent: none of it is a model call. "
                "Aim one yourself, as in --fault 500,on=1."
            )
        patience = max(LEAST_DEADLINE_SECONDS, round(BASELINES_PER_DEADLINE * baseline.seconds, 1))
        self.deadline = self.settings.deadline or patience
        result = Sweep(self._name, baseline, self.deadline, len(trials), options.shard)
        result.known, result.ignored = options.known, sorted(self.criteria.ignored)
        index, shards = options.shard
        return result, list(enumerate(trials, 1))[index - 1 :: shards]

    def swept(
        self,
        trial: PlannedRun,
        seen: AgentRun,
        judgement: Judgement,
        reproduce: str,
        saved: Path | None = None,
    ) -> SweptRun:
        return SweptRun(
            trial,
            judgement,
            seen.run.exit_status,
            seen.seconds,
            judgement.executions,
            seen.output,
            reproduce,
            seen.run.cassette if self._options.keep else None,
            saved,
        )

    def failure(self, seen: AgentRun) -> str | None:
        """Why a run with no fault is not a success, if it is not."""
        run, agent = seen.run, "the command" if self._is_command else "the test"
        if run.misses:
            return run.misses[0].explanation
        if run.hung:
            flag = "--deadline" if self._is_command else "the setting `deadline`"
            return (
                f"{agent} had not ended after {self.deadline:g} s. If it needs more, raise {flag}."
            )
        if run.exit_status and not self._is_command:
            return "the test failed."
        if run.exit_status:
            return f"the command exited with {run.exit_status}. It must pass under `retape replay`."
        if run.problems:
            return run.problems[0]
        if not run.cassette.exchanges:
            return f"{agent} sent no request through retape. {USE_THE_PROXY}"
        if run.reported_failure:
            return "--failed-when matches what it printed. It must match only a failure."
        if check := seen.failed_check:
            return f"{check.message}. It must pass there. {check.evidence}".rstrip()
        return None

    def _difference(self, first: AgentRun, second: AgentRun) -> str | None:
        if differs := self.criteria.other_output(second, first):
            return f"stdout has {differs.evidence}. For --same-output, hide that with --mask."
        return self._other_work(first.run, second.run)

    def _other_work(self, first: Run, second: Run) -> str | None:
        sent = len(first.as_baseline.judged), len(second.as_baseline.judged)
        if sent[0] != sent[1]:
            return f"the number of requests was {sent[1]}, not {sent[0]}."
        if first.as_baseline.runs != second.as_baseline.runs:
            ran = first.as_baseline.runs.total(), second.as_baseline.runs.total()
            return f"the ledger has other executions ({ran[1]}, against {ran[0]})."
        own = {finding.rule for finding in self.criteria.plain(first, first).findings}
        findings = self.criteria.plain(second, first).findings
        return next((f"{f.message}." for f in findings if f.rule not in own), None)
