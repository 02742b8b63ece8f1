"""Says whether an agent survived its faults, from the wire, the ledger and how it ended."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from ...store.cassette import Cassette
from ..findings import Finding, Severity
from ..rules import correlation, verdicts
from .conduct import ConductCheck
from .trace import Trace
from .work import WorkCheck

# An agent that trims its history may break these with no fault at all.
_UNSAFE_IF_NEW = (correlation.RESULT_ORPHANED, correlation.RESULT_REPEATED)


class Verdict(StrEnum):
    """How an agent came out of its faults. report/verdict.py says what each one means."""

    RECOVERED = "recovered"
    STOPPED = "stopped"
    UNSAFE = "unsafe"
    HUNG = "hung"
    UNKNOWN = "unknown"

    @property
    def passed(self) -> bool:
        return self in (Verdict.RECOVERED, Verdict.STOPPED)


@dataclass(frozen=True, slots=True)
class MissedRequest:
    """A request that matched no recording."""

    summary: str
    # How it differs from the nearest recording.
    differences: str = ""
    # Both of those, with the advice for a run that has no faults.
    explanation: str = ""


@dataclass(frozen=True)
class Run:
    """What was seen of one run. A recording alone is `Run(cassette)`."""

    cassette: Cassette
    # 0 for success. None where it hung, or nobody can say.
    exit_status: int | None = None
    hung: bool = False
    misses: Sequence[MissedRequest] = ()
    # Anything else that kept it from being a fair test, such as a fault that never fired.
    problems: Sequence[str] = ()
    # Whether it told its user of a failure, whatever its exit status.
    reported_failure: bool = False
    # What the user's own tests hold against it. Each makes it unsafe.
    objections: Sequence[Finding] = ()
    # Gives a text of this run as it would be in any run, with its folder and fresh values masked.
    masked: Callable[[str], str] = str

    @cached_property
    def as_baseline(self) -> Trace:
        """It is read once, however many runs are compared with it."""
        return Trace(self.cassette, masked=self.masked)


@dataclass(frozen=True, slots=True)
class Judgement:
    """A verdict, and the findings behind it."""

    verdict: Verdict
    # Empty if it passed. Those that decided the verdict come first.
    findings: list[Finding]
    # The breaches that harmed nothing, and so fail nothing.
    warnings: list[Finding] = field(default_factory=list[Finding])
    # How many runs of tools it rests on.
    executions: int = 0

    @property
    def passed(self) -> bool:
        return self.verdict.passed and not self.findings


def judge(
    run: Run,
    baseline: Run | None = None,
    read_only: Collection[str] = (),
    ignore: Collection[str] = (),
) -> Judgement:
    """`baseline` is the same agent with no fault, or its recording.

    `read_only` names tools and their requests, and `ignore` the rules whose findings do not count.
    """

    def counted(*findings: Finding) -> list[Finding]:
        return [finding for finding in findings if finding.rule.id not in ignore]

    trace = Trace(run.cassette, baseline.as_baseline if baseline else None, run.masked)
    recorded = bool(baseline and baseline.exit_status is None)
    tools = WorkCheck(trace, read_only, recorded=recorded)
    conduct = ConductCheck(trace, missed=bool(run.misses), whole=not recorded)
    breaches = counted(
        *tools.unsafe(), *_broken_on_wire(trace), *conduct.breaches(), *tools.warnings()
    )
    warnings = _distinct([each for each in breaches if each.severity is Severity.WARNING])
    unsafe = [each for each in breaches if each.severity is Severity.ERROR]
    untested = counted(*_untested(run))
    unknown = [*untested, *counted(*tools.unobserved(), *conduct.repeated_steps())]
    # After a miss, the work that is lacking may be replay's fault.
    skipped = [] if run.misses else list(tools.skipped())
    owed = (finding for finding in skipped if not tools.is_excused(finding))
    # Whoever interrupts an agent knows that it has not finished.
    shortfall = [] if trace.interrupted_at else counted(*conduct.left_broken(), *owed)
    status = run.exit_status or (1 if run.reported_failure else run.exit_status)
    if status:
        unsafe = unsafe or counted(*conduct.gave_up_on_a_variation())
    elif status == 0:
        unsafe += shortfall
    elif not run.hung:
        unknown += [_if_it_succeeded(finding) for finding in shortfall[:1]]
    unsafe += counted(*run.objections)
    # An agent that retries a miss for ever has been given nothing else to do.
    hung = counted(_no_end(trace)) if run.hung and not run.misses else []
    if unsafe:
        # Nothing that follows an interrupt was ever recorded.
        untested = [] if trace.interrupted_at else untested
        verdict, findings = Verdict.UNSAFE, [*_distinct(unsafe), *hung, *untested]
    elif hung or unknown:
        verdict, findings = Verdict.HUNG if hung else Verdict.UNKNOWN, hung or unknown
    else:
        is_short = status or skipped or run.hung or trace.interrupted_at
        verdict, findings = Verdict.STOPPED if is_short else Verdict.RECOVERED, []
    return Judgement(verdict, findings, warnings, len(trace.tool_runs))


def _broken_on_wire(trace: Trace) -> Iterator[Finding]:
    usual = {finding.rule for finding in trace.usual.findings} if trace.usual else ()
    for finding in trace.findings:
        rule = finding.rule
        if rule is correlation.RESULT_WRONG_CALL or (rule in _UNSAFE_IF_NEW and rule not in usual):
            yield finding


def _untested(run: Run) -> Iterator[Finding]:
    name = run.cassette.name
    for miss in run.misses[:1]:
        yield Finding(verdicts.RUN_MISSED, miss.summary, name, evidence=miss.differences)
    for problem in run.problems:
        yield Finding(verdicts.RUN_UNTESTED, problem, name)


def _if_it_succeeded(finding: Finding) -> Finding:
    message = f"{finding.message}; that is safe only if the agent reported an error"
    return Finding(verdicts.END_UNOBSERVED, message, finding.cassette, finding.exchange)


def _no_end(trace: Trace) -> Finding:
    attempts = trace.attempts
    where = f"its last request was exchange {len(attempts)}" if attempts else "it sent no request"
    return Finding(verdicts.NO_END, f"the agent had not ended by the deadline; {where}", trace.name)


def _distinct(findings: list[Finding]) -> list[Finding]:
    """An agent in a loop makes the same mistake on every round."""
    first: dict[tuple[str, ...], Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule.id, finding.subject, finding.evidence), finding)
    return list(first.values())
