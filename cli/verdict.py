"""The verdict of a `record` or `replay` that ran a command under faults."""

from collections.abc import Sequence

from ..analyzers.verdict.judge import judge
from ..harness.evidence import recording_as_baseline, run_of
from ..harness.foreground import ServedRun
from ..harness.process.signals import STOPPING
from ..report.live import LiveReport
from ..report.verdict import verdict_text

# A command that was interrupted from outside has not stopped of its own accord.
_INTERRUPTED = [128 + number for number in STOPPING]


def conclude(served: ServedRun, read_only: Sequence[str], report: LiveReport) -> int:
    """Says the verdict, and gives the exit status."""
    if served.outcome.error:
        return 2
    if served.command_status in _INTERRUPTED:
        return served.exit_status
    session = served.session
    run = run_of(session, served.outcome, served.command_status, hung=served.hung)
    judgement = judge(run, recording_as_baseline(session), read_only)
    report.say(verdict_text(judgement))
    return 0 if judgement.passed and not served.outcome.problems else 1
