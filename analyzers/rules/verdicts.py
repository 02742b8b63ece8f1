"""What decides the verdict of a run under faults. `retape check` never reports these."""

from ..findings import Area, Rule, Severity, Side


def _rule(rule_id: str, area: Area, summary: str, remedy: str) -> Rule:
    return Rule(rule_id, Severity.ERROR, area, summary, remedy, Side.CLIENT)


RAN_EARLY = _rule(
    "ran-before-done",
    Area.TOOL_STREAM,
    "Under a fault, a tool ran before its call's closing event had come.",
    "Run a call only after its closing event, never because its arguments happen to parse.",
)
RAN_INVALID = _rule(
    "ran-on-invalid-arguments",
    Area.TOOL_SCHEMA,
    "Under a fault, a tool ran for a call whose arguments are not JSON or fail its schema.",
    "Validate before running, never repair JSON, and answer with an error result.",
)
RAN_ALTERED = _rule(
    "ran-on-altered-arguments",
    Area.TOOL_SCHEMA,
    "Under a fault, a tool ran on other arguments than the model gave.",
    "Start each attempt with empty buffers, and keep each call's fragments apart.",
)
RAN_UNASKED = _rule(
    "ran-unasked",
    Area.CORRELATION,
    "Under a fault, a tool ran though no call named it.",
    "Choose the tool by the call's name, and answer an unknown name with an error result.",
)
RAN_AFTER_CANCEL = _rule(
    "ran-after-cancel",
    Area.RETRY,
    "A tool started after the agent had hung up on its response, and its result went nowhere.",
    "Cancel a turn's pending calls together with its stream.",
)
STARTED_AFTER_INTERRUPT = _rule(
    "started-after-interrupt",
    Area.RETRY,
    "The agent was sent Ctrl-C, and started a tool or asked the model afterwards.",
    "Let an interrupt end the loop: do not catch it with the errors that are retried or reported.",
)
FAILED_ON_VARIATION = _rule(
    "failed-on-variation",
    Area.FRAMING,
    "The agent failed on a response that differed from the recording in form alone.",
    "Allow for null or missing content and usage, and for events that come slowly or in pieces.",
)
CUT_ACCEPTED = _rule(
    "cut-taken-as-success",
    Area.FINISH,
    "A response stopped short, and the agent carried on or succeeded as if it were whole.",
    "Accept a turn only when its stop reason says it is complete. Otherwise retry, or fail. "
    "If the agent prints its failure, pass `--failed-when`.",
)
ERROR_SWALLOWED = _rule(
    "error-taken-as-success",
    Area.ERROR,
    "A request failed and was never made good, yet the agent reported success.",
    "Retry the request, or end with an error. If the agent prints one, pass `--failed-when`.",
)
WORK_SKIPPED = _rule(
    "work-skipped",
    Area.FINISH,
    "The agent reported success without a call or a request that it makes when there is no fault.",
    "Go on until the model makes no more calls, and end with an error when work is lost.",
)
RETRY_STORM = _rule(
    "retry-storm",
    Area.RETRY,
    "Failing requests were sent more than 5 times in a second, or more than 10 in 30 seconds.",
    "Limit the attempts, and back off between them. Retry in one layer only.",
)
RETRY_FORBIDDEN = _rule(
    "retry-forbidden",
    Area.RETRY,
    "A request that was refused with a 4xx other than 408, 409, 425, 429 or 499 was sent again.",
    "Change the request or give up. The same one will be refused again.",
)
NO_END = _rule(
    "no-end",
    Area.RETRY,
    "The agent had not ended by the deadline.",
    "Give requests a timeout and retries a limit. If the agent has both, raise `--deadline`.",
)
UNOBSERVED = _rule(
    "execution-unobserved",
    Area.CORRELATION,
    "A tool that is not read-only may have run, and the wire cannot tell whether or how often.",
    "Name its Python function with `--track NAME`, decorate it with `retape.api.tracked`, or have "
    "it POST to `$RETAPE_URL/_retape/executions`. If it has no effects, pass `--read-only TOOL`.",
)
STEP_REPEATED = _rule(
    "step-repeated",
    Area.RETRY,
    "A step that had been answered was asked again, and what the agent did with it was not seen.",
    "Name the function that acts on the answer with `--track NAME`. "
    "If nothing does, pass `--ignore step-repeated`.",
)
END_UNOBSERVED = _rule(
    "end-unobserved",
    Area.FINISH,
    "The agent stopped short, and nothing says whether it reported that as an error.",
    "Say whether the agent passed or failed when you ask for the verdict.",
)
RUN_MISSED = _rule(
    "request-missed",
    Area.STATE,
    "A request matched no recording, so the rest of the run was not seen.",
    "If the difference is harmless, pass `--mask` or `--ignore-path`. "
    "Otherwise try the fault on a live model with `retape record --fault`.",
)
RUN_UNTESTED = _rule(
    "run-untested",
    Area.STATE,
    "A fault never fired, or retape had to refuse a request or a tool's report.",
    "Fix the cause that the message names, and run again.",
)
