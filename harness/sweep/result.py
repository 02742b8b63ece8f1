"""What a sweep saw: each run, its verdict, and the causes that the failed runs share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...analyzers.findings import Finding
from ...analyzers.rules import correlation, criteria, retries, verdicts
from ...analyzers.verdict.judge import Judgement, Run
from ...replay.positions import Positions
from ...store.cassette import Cassette
from .plan import PlannedRun

# A rule's id and a subject. It names no exchange and no fault, so it survives a new recording.
CauseKey = tuple[str, str]

# Worst first. None stands for every other rule.
_GRAVITY = (
    retries.CALL_RUN_TWICE,
    verdicts.RAN_ALTERED,
    verdicts.RAN_INVALID,
    verdicts.RAN_UNASKED,
    verdicts.RAN_EARLY,
    verdicts.RAN_AFTER_CANCEL,
    verdicts.STARTED_AFTER_INTERRUPT,
    correlation.RESULT_WRONG_CALL,
    verdicts.WORK_SKIPPED,
    criteria.CHECK_FAILED,
    verdicts.ERROR_SWALLOWED,
    verdicts.CUT_ACCEPTED,
    None,
    verdicts.NO_END,
    criteria.NOT_RECOVERED,
    verdicts.UNOBSERVED,
    verdicts.STEP_REPEATED,
    verdicts.END_UNOBSERVED,
    verdicts.RUN_MISSED,
    verdicts.RUN_UNTESTED,
)


@dataclass(frozen=True, slots=True)
class AgentRun:
    """One run of the agent: what retape saw, what it printed, and how long it took."""

    run: Run
    # The end of its stdout and stderr, redacted.
    output: str
    seconds: float
    # All of its stdout, redacted, where a criterion compares that.
    stdout: str = ""
    # What the user's check held against it.
    failed_check: Finding | None = None
    # How its faults were aimed: by the recording, whose order a run need not keep.
    positions: Positions | None = None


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


@dataclass(frozen=True, slots=True)
class Cause:
    """One rule that was broken for one subject, with every run that broke it."""

    # The evidence, from the first of the runs.
    finding: Finding
    # The one with the least else wrong comes first.
    runs: Sequence[SweptRun]
    # Whether the earlier report has it too.
    known: bool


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
    # The causes in the report that `--baseline` names. They fail nothing.
    known: Collection[CauseKey] = ()
    ignored: Collection[str] = ()

    @property
    def passed(self) -> bool:
        return all(run.judgement.passed or self.is_known(run) for run in self.runs)

    def is_known(self, run: SweptRun) -> bool:
        """Whether it failed, and only for causes that the earlier report has."""
        findings = run.judgement.findings
        return bool(findings) and all(cause_key(each) in self.known for each in findings)

    def causes(self) -> list[Cause]:
        """Why runs failed: the new causes first, and then the worst."""
        return self._grouped(lambda judgement: judgement.findings, self.known)

    def warnings(self) -> list[Cause]:
        return self._grouped(lambda judgement: judgement.warnings, ())

    def _grouped(
        self, findings_of: Callable[[Judgement], list[Finding]], known: Collection[CauseKey]
    ) -> list[Cause]:
        groups: dict[CauseKey, tuple[Finding, dict[int, SweptRun]]] = {}
        for run in sorted(self.runs, key=lambda run: len(run.judgement.findings)):
            for finding in findings_of(run.judgement):
                groups.setdefault(cause_key(finding), (finding, {}))[1][id(run)] = run
        causes = (Cause(f, [*runs.values()], key in known) for key, (f, runs) in groups.items())
        return sorted(causes, key=_order)


def cause_key(finding: Finding) -> CauseKey:
    return finding.rule.id, finding.subject


def _order(cause: Cause) -> tuple[bool, int, int]:
    rule = cause.finding.rule
    return cause.known, _GRAVITY.index(rule if rule in _GRAVITY else None), -len(cause.runs)
