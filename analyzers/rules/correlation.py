"""Whether each call has an id of its own, and gets one result under it."""

from ...wire.json.exact import format_path
from ...wire.json.shapes import excerpt
from ...wire.neutral.model import ToolCall, ToolResult
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading
from ..check.history import Context, History
from ..check.pairing import Pair
from ..check.subject import Subject
from ..findings import Area, Rule, Severity, Side

CALL_ID_MISSING = Rule(
    "call-id-missing",
    Severity.ERROR,
    Area.CORRELATION,
    "A call has no id, or an empty one, so no result can be tied to it.",
    "Have the server give ids, or make one up and use it for both the call and its result.",
)
CALL_ID_DUPLICATE = Rule(
    "call-id-duplicate",
    Severity.ERROR,
    Area.CORRELATION,
    "Two calls in one turn have the same id.",
    "Have the server give each call its own id, and run each id at most once.",
)
CALL_ID_REUSED = Rule(
    "call-id-reused",
    Severity.WARNING,
    Area.CORRELATION,
    "A call has the id of an earlier call in the same conversation.",
    "Do not key results or caches by this provider's ids. Others may refuse such a history.",
)
CALL_UNANSWERED = Rule(
    "call-unanswered",
    Severity.ERROR,
    Area.CORRELATION,
    "The conversation goes on, but one of its calls has no result.",
    "Send a result for every call, and an error result for one that failed or was cancelled.",
    Side.CLIENT,
)
RESULT_ORPHANED = Rule(
    "result-orphaned",
    Severity.ERROR,
    Area.CORRELATION,
    "A result answers no call in the conversation.",
    "When you trim a history, drop a call and its result together.",
    Side.CLIENT,
)
RESULT_WRONG_CALL = Rule(
    "result-wrong-call",
    Severity.ERROR,
    Area.CORRELATION,
    "A result carries another id, or another tool's name, than the call that it answers.",
    "Copy both from the call, unchanged. In Responses the id is `call_id`, not `id`.",
    Side.CLIENT,
)
RESULT_REPEATED = Rule(
    "result-repeated",
    Severity.ERROR,
    Area.CORRELATION,
    "One call has two results.",
    "Add a result to the history once, outside the loop that retries the request.",
    Side.CLIENT,
)
RESULT_PREMATURE = Rule(
    "result-premature",
    Severity.ERROR,
    Area.CORRELATION,
    "A result answers a call whose closing event never came.",
    "Run a call only after its closing event, never because its arguments happen to parse.",
    Side.CLIENT,
)
RESULT_WRONG_ROLE = Rule(
    Deviation.RESULT_WRONG_ROLE.value,
    Severity.ERROR,
    Area.CORRELATION,
    "A tool's result is sent under a role that the protocol does not use for results.",
    "Use the role `tool` in Chat, `user` in Messages and Gemini, and an output item in Responses.",
    Side.CLIENT,
)
RESULT_MISPLACED = Rule(
    Deviation.RESULT_MISPLACED.value,
    Severity.ERROR,
    Area.CORRELATION,
    "A result does not come straight after its call, together with the turn's other results.",
    "Send all of a turn's results first, in one turn, and other content after them.",
    Side.CLIENT,
)


def check_call_ids(subject: Subject, reading: Reading, context: Context, history: History) -> None:
    if not reading.calls:
        return
    earlier = {pair.call.id for pair in context.pairing.pairs}
    in_turn: set[str] = set()
    for progress in reading.calls:
        call_id, name = progress.call.id, excerpt(progress.call.name)
        if not call_id:
            if progress.needs_id and progress.done:
                message = f"the call to {name} has the id {excerpt(call_id)}"
                subject.report(CALL_ID_MISSING, message, progress.opened)
                history.is_new("excused", call_id)
            continue
        if call_id in in_turn:
            subject.report(
                CALL_ID_DUPLICATE, f"two calls have the id {excerpt(call_id)}", progress.opened
            )
            history.is_new("excused", call_id)
        elif call_id in earlier and history.is_new(CALL_ID_REUSED, context.thread):
            message = f"the call to {name} has the id {excerpt(call_id)} of an earlier call"
            subject.report(CALL_ID_REUSED, message, progress.opened)
        in_turn.add(call_id)


def check_results(subject: Subject, context: Context, history: History) -> None:
    def report(rule: Rule, part: ToolCall | ToolResult, message: str) -> None:
        call_id = part.id if isinstance(part, ToolCall) else part.call_id
        text = (part.arguments if isinstance(part, ToolCall) else part.content) or ""
        # Where the provider's ids were at fault, the client had no right answer to give.
        excused = ("excused", call_id) in history.reported and rule is not RESULT_PREMATURE
        if not excused and history.is_new(rule, call_id, part.name, hash(text)):
            subject.report(rule, message, None, text)

    pairing = context.pairing
    # Of a response that broke off, the provider may not have kept the calls.
    kept = context.continues and context.continues.whole
    unanswered = [pair for pair in pairing.pairs if not pair.result and (pair.message or kept)]
    orphans = _true_orphans(context)
    # A result that went astray leaves one of each, and is one mistake.
    strays = [*orphans, *pairing.repeats]
    for pair, result in zip(unanswered, strays, strict=False):
        report(RESULT_WRONG_CALL, result, f"{_result(result)}, but {_call(pair)} is waiting")
    for pair in unanswered[len(strays) :]:
        report(CALL_UNANSWERED, pair.call, f"{_call(pair)} has no result")
    for position, result in enumerate(strays[len(unanswered) :], len(unanswered)):
        if position < len(orphans):
            report(RESULT_ORPHANED, result, f"{_result(result)}, but there is no such call")
        else:
            report(RESULT_REPEATED, result, f"{_result(result)} a second time")
    for pair in pairing.pairs:
        if (result := pair.result) and result.name and result.name != pair.call.name:
            report(
                RESULT_WRONG_CALL,
                result,
                f"{_result(result)} as {excerpt(result.name)}, but that is {_call(pair)}",
            )
        elif result and pair.overdue:
            report(RESULT_MISPLACED, result, f"{_result(result)}, but another turn came between")
    for result, exchange in _premature(context):
        report(
            RESULT_PREMATURE, result, f"{_result(result)}, which exchange {exchange} never finished"
        )


def _true_orphans(context: Context) -> list[ToolResult]:
    """None can be told where the provider holds calls that the cassette does not show."""
    all_seen = context.continues and context.continues.whole
    return context.pairing.orphans if all_seen or not context.conversation.hidden_history else []


def _premature(context: Context) -> list[tuple[ToolResult, int]]:
    """An error result is how a careful client closes such a call."""
    return [
        (pair.result, issued.exchange)
        for pair, issued in context.known
        if pair.result
        and not (issued.progress.done or issued.progress.arguments_done or pair.result.is_error)
    ]


def _call(pair: Pair) -> str:
    call = pair.call
    where = f"at {format_path(call.path)}" if pair.message else "of the previous response"
    return f"the call {f'{excerpt(call.id)} ' if call.id else ''}to {excerpt(call.name)} {where}"


def _result(result: ToolResult) -> str:
    return f"{format_path(result.path)} answers {excerpt(result.call_id or result.name)}"
