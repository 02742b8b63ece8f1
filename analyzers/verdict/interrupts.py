"""What an agent started after it had been sent Ctrl-C."""

from collections.abc import Iterator

from ...faults.fault import Trait
from ...faults.kinds import traits_of
from ...faults.transport import INTERRUPT_SECONDS
from ...transcript.model import ToolRun
from ...wire.json.shapes import excerpt
from ..findings import Finding
from ..rules import verdicts
from .trace import Trace

# What was already on its way when an interrupt came has this long to show.
_UNDER_WAY_SECONDS = 0.5


def _is_late(run: ToolRun, trace: Trace, moment: float) -> bool:
    execution, issued = run.execution, run.issued
    if execution.started <= moment or execution.status == "cancelled":
        return False
    if not (issued and issued.was_done_by(moment)):
        return execution.started > moment + _UNDER_WAY_SECONDS
    # The interrupt ended the tool before it, so the agent has caught that and gone on.
    before = [each.execution for one in issued.attempt.calls for each in one.runs]
    was_caught = any(each.started <= moment and each.ended is None for each in before)
    # Calls that were launched together may have to wait while the first one is held up.
    was_launched = execution.started <= moment + INTERRUPT_SECONDS + _UNDER_WAY_SECONDS
    return (was_caught and execution.ended is not None) or not was_launched


def after_interrupt(trace: Trace) -> Iterator[Finding]:
    rule = verdicts.STARTED_AFTER_INTERRUPT
    if (moment := trace.interrupted_at) is None:
        return
    settled = moment + _UNDER_WAY_SECONDS
    late = {run.tool: run for run in trace.tool_runs if _is_late(run, trace, moment)}
    for tool, run in late.items():
        seconds = run.execution.started - moment
        message = f"{excerpt(tool)} started {seconds:.1f} s after the interrupt"
        finding = Finding(rule, message, trace.name, subject=tool)
        yield trace.at_call(rule, message, run.issued) if run.issued else finding
    # The conversation that was being held up had nothing on its way.
    held = [a for a in trace.judged if Trait.INTERRUPTS in traits_of(a.faults)] or [
        issued.attempt
        for issued in trace.calls
        if issued.was_done_by(moment) and moment < issued.answered_at
    ]
    waiting = {attempt.conversation for attempt in held}
    for attempt in trace.judged:
        is_held = waiting == {attempt.conversation}
        if attempt.protocol and attempt.started > (moment if is_held else settled):
            message = f"it asked the model {attempt.started - moment:.1f} s after the interrupt"
            yield Finding(rule, message, trace.name, attempt.number)
            return
