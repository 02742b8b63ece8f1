"""The verdict of a `record` or `replay` that ran a command under faults."""

from ..analyzers.rules.catalogue import known_rule_ids
from ..analyzers.verdict.judge import judge
from ..harness.evidence import recording_as_baseline, run_of
from ..harness.foreground import ServedRun
from ..harness.process.signals import STOPPING
from ..harness.settings.model import Settings
from ..report.live import LiveReport
from ..report.verdict import verdict_text

# A command that was interrupted from outside has not stopped of its own accord.
_INTERRUPTED = [128 + number for number in STOPPING]


def conclude(served: ServedRun, settings: Settings, report: LiveReport) -> int:
    """Says the verdict, and gives the exit status."""
    if served.outcome.error:
        return 2
    session = served.session
    if served.command_status in _INTERRUPTED and not session.stack.injector.interrupted_at:
        return served.exit_status
    run = run_of(session, served.outcome, served.command_status, hung=served.hung)
    judgement = judge(
        run, recording_as_baseline(session), settings.read_only, known_rule_ids(settings.ignore)
    )
    report.say(verdict_text(judgement))
    return 0 if judgement.passed and not served.outcome.problems else 1
