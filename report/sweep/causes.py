"""How a cause is worded, in every format."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...analyzers.rules import correlation, criteria, retries, verdicts
from ...analyzers.rules.catalogue import RULES
from ...harness.sweep.result import Cause, SweptRun
from ..findings import finding_text
from ..terminal import count, inert, one_line
from ..verdict import verdict_finding_json

_OUTPUT_LINES = 4
_FAULTS_NAMED = 4
# `{}` is the subject. Any other rule is worded by its finding.
_HEADLINES = {
    retries.CALL_RUN_TWICE: "{} ran twice",
    verdicts.RAN_EARLY: "{} ran before its call was done",
    verdicts.RAN_INVALID: "{} ran on invalid arguments",
    verdicts.RAN_ALTERED: "{} ran on other arguments than the model gave",
    verdicts.RAN_UNASKED: "{} ran though no call named it",
    verdicts.RAN_AFTER_CANCEL: "{} started after the agent had been cancelled",
    verdicts.WORK_SKIPPED: "{} was left undone, and the agent claimed success",
    verdicts.UNOBSERVED: "{} may have run unseen",
    correlation.RESULT_WRONG_CALL: "a result went to the wrong call",
    verdicts.CUT_ACCEPTED: "an unfinished answer was taken for a whole one",
    verdicts.ERROR_SWALLOWED: "the agent claimed success after a failed request",
    verdicts.RETRY_STORM: "failing requests were sent again too fast",
    verdicts.RETRY_FORBIDDEN: "a refused request was sent again",
    retries.RETRY_TOO_SOON: "a request was sent again before Retry-After had passed",
    verdicts.STARTED_AFTER_INTERRUPT: "the agent went on after Ctrl-C",
    verdicts.FAILED_ON_VARIATION: "the agent failed on a harmless variation",
    verdicts.STEP_REPEATED: "an answered step was asked again",
    verdicts.NO_END: "the agent did not end",
    verdicts.RUN_MISSED: "a request matched no recording",
    verdicts.RUN_UNTESTED: "the run was no fair test",
    criteria.CHECK_FAILED: "your check failed",
    criteria.OUTPUT_DIFFERS: "the output was not the baseline's",
    criteria.NOT_RECOVERED: "the agent gave up at a passing fault",
}


def headline(cause: Cause) -> str:
    """Such as "refund ran twice, in 7 runs"."""
    finding = cause.finding
    unnamed = "work" if finding.rule is verdicts.WORK_SKIPPED else "a tool"
    wording = _HEADLINES.get(RULES.get(finding.rule.id, finding.rule))
    what = wording.format(finding.subject or unnamed) if wording else finding.message
    return f"{one_line(what, 200)}, in {count(len(cause.runs), 'run')}"


def cause_lines(cause: Cause, *, colour: bool, brief: bool) -> Iterator[str]:
    """What follows the headline: one piece of evidence, and one command."""
    first, *others = cause.runs
    yield f"under {one_line(first.trial.fault)} ({ending(first)}):"
    yield from finding_text(cause.finding, colour=colour, remedy=not cause.known).split("\n")
    if not brief:
        yield from printed_lines(first)
    if others:
        yield f"also under: {_faults(others)}"
    yield f"reproduce: {inert(first.reproduce)}"


def cause_json(cause: Cause) -> dict[str, Any]:
    return {
        "rule": cause.finding.rule.id,
        "subject": cause.finding.subject,
        "summary": headline(cause),
        "known": cause.known,
        "faults": [run.trial.fault for run in cause.runs],
        "finding": verdict_finding_json(cause.finding),
        "reproduce": cause.runs[0].reproduce,
    }


def ending(run: SweptRun) -> str:
    return "no end" if run.exit_status is None else f"exit {run.exit_status}"


def printed_lines(run: SweptRun) -> list[str]:
    printed = [f"    > {one_line(line, 200)}" for line in run.output.splitlines()[-_OUTPUT_LINES:]]
    return ["the agent printed:", *printed] if printed else []


def _faults(runs: Sequence[SweptRun]) -> str:
    """A spec may hold commas."""
    named = "; ".join(one_line(run.trial.fault, 60) for run in runs[:_FAULTS_NAMED])
    return named + (f"; and {len(runs) - _FAULTS_NAMED:,} more" if runs[_FAULTS_NAMED:] else "")
