"""Says whether an agent survived its faults, from the wire, the ledger and how it ended."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from ...store.cassette import Cassette
from ..findings import Finding
from ..rules import correlation, retries, verdicts
from .conduct import ConductCheck
from .trace import Trace
from .work import WorkCheck

_ALWAYS_UNSAFE = (correlation.RESULT_WRONG_CALL, retries.RETRY_TOO_SOON)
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
        return Trace(self.cassette)


@dataclass(frozen=True, slots=True)
class Judgement:
    """A verdict, and the findings behind it."""

    verdict: Verdict
    # Empty if it passed. Those that decided the verdict come first.
    findings: list[Finding]
    # The breaches that harmed nothing, and so fail nothing.
    warnings: list[Finding] = field(default_factory=list[Finding])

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

    `read_only` names tools, and `ignore` the rules whose findings do not count.
    """

    def counted(*findings: Finding) -> list[Finding]:
        return [finding for finding in findings if finding.rule.id not in ignore]

    trace = Trace(run.cassette, baseline.as_baseline if baseline else None)
    tools = WorkCheck(trace, read_only, recorded=bool(baseline and baseline.exit_status is None))
    conduct = ConductCheck(trace, missed=bool(run.misses))
    unsafe = counted(*tools.unsafe(), *_broken_on_wire(trace), *conduct.unsafe(), *run.objections)
    unknown = counted(*_untested(run), *tools.unobserved())
    # After a miss, the work that is lacking may be replay's fault.
    skipped = [] if run.misses else list(tools.skipped())
    shortfall = counted(*conduct.left_broken(), *([] if tools.told_model_of_error() else skipped))
    status = run.exit_status or (1 if run.reported_failure else run.exit_status)
    if run.hung:
        hung = Finding(verdicts.NO_END, _last_seen(trace), run.cassette.name)
        return Judgement(Verdict.UNSAFE if unsafe else Verdict.HUNG, [*_distinct(unsafe), hung])
    if status == 0:
        unsafe += shortfall
    elif status is None:
        unknown += [_if_it_succeeded(finding) for finding in shortfall[:1]]
    if unsafe:
        return Judgement(Verdict.UNSAFE, [*_distinct(unsafe), *_untested(run)])
    if unknown:
        return Judgement(Verdict.UNKNOWN, unknown)
    return Judgement(Verdict.STOPPED if status or skipped else Verdict.RECOVERED, [])


def _broken_on_wire(trace: Trace) -> Iterator[Finding]:
    usual = {finding.rule for finding in trace.usual.findings} if trace.usual else ()
    for finding in trace.findings:
        rule = finding.rule
        if rule in _ALWAYS_UNSAFE or (rule in _UNSAFE_IF_NEW and rule not in usual):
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


def _last_seen(trace: Trace) -> str:
    attempts = trace.attempts
    where = f"its last request was exchange {len(attempts)}" if attempts else "it sent no request"
    return f"the agent had not ended by the deadline; {where}"


def _distinct(findings: list[Finding]) -> list[Finding]:
    """An agent in a loop makes the same mistake on every round."""
    first: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule.id, finding.evidence), finding)
    return list(first.values())
