"""Whether each call has an id of its own, and gets one result under it."""

from collections.abc import Iterator
from itertools import chain

from ...transcript.history import Pair
from ...transcript.outline import closing_event
from ...transcript.parsed import ParsedExchange
from ...wire.json.exact import format_path
from ...wire.json.shapes import excerpt
from ...wire.neutral.model import ToolCall, ToolResult
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading
from ..check.reporter import Reporter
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
    "Use the role `tool` in Chat and Ollama, an output item in Responses, and else `user`.",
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

# A rule, the part of the request that breaks it, and the message. A result is named before it.
_Mistake = tuple[Rule, ToolCall | ToolResult, str]


def check_call_ids(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    """Where the provider's ids are at fault, the client is excused, having no right answer."""
    in_turn: set[str] = set()
    for progress in reading.calls:
        call_id, name = progress.call.id, excerpt(progress.call.name)
        if not call_id:
            if progress.needs_id and progress.done:
                message = f"the call to {name} has the id {excerpt(call_id)}"
                report(CALL_ID_MISSING, message, progress.opened)
                report.is_new("excused", call_id)
            continue
        if call_id in in_turn:
            report(CALL_ID_DUPLICATE, f"two calls have the id {excerpt(call_id)}", progress.opened)
            report.is_new("excused", call_id)
        elif call_id in parsed.history.by_id and report.is_new(
            CALL_ID_REUSED, parsed.attempt.thread
        ):
            message = f"the call to {name} has the id {excerpt(call_id)} of an earlier call"
            report(CALL_ID_REUSED, message, progress.opened)
        in_turn.add(call_id)


def check_results(parsed: ParsedExchange, report: Reporter) -> None:
    for rule, part, problem in chain(_unpaired(parsed), _badly_paired(parsed)):
        call_id = part.id if isinstance(part, ToolCall) else part.call_id
        text = (part.arguments if isinstance(part, ToolCall) else part.content) or ""
        excused = ("excused", call_id) in report.reported and rule is not RESULT_PREMATURE
        if not excused and report.is_new(rule, call_id, part.name, hash(text)):
            subject = "" if isinstance(part, ToolCall) else _result(part)
            report(rule, subject + problem, None, text)


def _unpaired(parsed: ParsedExchange) -> Iterator[_Mistake]:
    history = parsed.history
    if not (history.waiting or history.orphans or history.repeats):
        return
    # Of a response that broke off, the provider may have kept other calls than the client saw.
    all_seen = parsed.continues and parsed.continues.whole
    unanswered = [pair for pair in history.waiting if pair.message or all_seen]
    orphans = history.orphans if all_seen or not parsed.asked.hidden_history else []
    # A result that went astray leaves one of each, and is one mistake.
    strays = [*orphans, *history.repeats]
    for pair, result in zip(unanswered, strays, strict=False):
        yield RESULT_WRONG_CALL, result, f", but {_call(pair)} is waiting"
    for pair in unanswered[len(strays) :]:
        yield CALL_UNANSWERED, pair.call, f"{_call(pair)} has no result"
    for position, result in enumerate(strays[len(unanswered) :], len(unanswered)):
        if position < len(orphans):
            yield RESULT_ORPHANED, result, ", but there is no such call"
        else:
            yield RESULT_REPEATED, result, " a second time"


def _badly_paired(parsed: ParsedExchange) -> Iterator[_Mistake]:
    for result, pair in parsed.new_results:
        if not pair or pair.result is not result:
            continue
        call, issued = pair.call, pair.issued
        by_name = result.name and (parsed.contract.ids_optional or not call.id)
        by_id = call.id is not None and result.call_id == call.id
        if not (by_name or by_id or parsed.contract.order_suffices):
            yield RESULT_WRONG_CALL, result, f", but {_call(pair)} is waiting"
        elif result.name and result.name != call.name:
            message = f" as {excerpt(result.name)}, but that is {_call(pair)}"
            yield RESULT_WRONG_CALL, result, message
        elif pair.overdue and parsed.contract.results_adjacent:
            yield RESULT_MISPLACED, result, ", but another turn came between"
        # An error result is how a careful client closes a call that was never finished.
        if issued and not (closing_event(issued.progress) or result.is_error):
            message = f", which exchange {issued.attempt.number} never finished"
            yield RESULT_PREMATURE, result, message


def _call(pair: Pair) -> str:
    call = pair.call
    where = f"at {format_path(call.path)}" if pair.message else "of the previous response"
    return f"the call {f'{excerpt(call.id)} ' if call.id else ''}to {excerpt(call.name)} {where}"


def _result(result: ToolResult) -> str:
    return f"{format_path(result.path)} answers {excerpt(result.call_id or result.name)}"
