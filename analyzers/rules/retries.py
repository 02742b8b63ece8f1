"""What a client does after a failure, and whether it ever stops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq

from ...wire.contracts import answered_at, retry_after
from ...wire.http.exchange import Exchange, Execution
from ...wire.json.shapes import as_sent, excerpt
from ...wire.neutral.call_states import CallState
from ..check.history import Action, Context, History, Issued, action_of
from ..check.subject import Subject
from ..findings import Area, Finding, Rule, Severity, Side
from .http import is_transient

CALL_RUN_TWICE = Rule(
    "call-run-twice",
    Severity.ERROR,
    Area.RETRY,
    "A call that had run was run again, under the same id or after a restart under a new one.",
    "Retry the failed request with its results, not the whole task. Give writes idempotency keys.",
    Side.CLIENT,
)
RETRY_TOO_SOON = Rule(
    "retry-too-soon",
    Severity.ERROR,
    Area.RETRY,
    "A request was sent again before its Retry-After had passed.",
    "Wait at least as long as the provider asks.",
    Side.CLIENT,
)
CALL_LOOP = Rule(
    "call-loop",
    Severity.WARNING,
    Area.RETRY,
    "Ten calls in a row repeat the same one, two or three calls, arguments and all.",
    "End the loop, or tell the model, when a call repeats without progress.",
    Side.CLIENT,
)
CALL_BUDGET = Rule(
    "call-budget",
    Severity.ERROR,
    Area.RETRY,
    "One user message led to more calls than `--max-calls`, or by default to a loop of 25.",
    "Give the agent's loop a limit of its own.",
    Side.CLIENT,
)

LOOP_LENGTH = 10
# Honest work can take any number of calls, so by default only a loop has a budget.
LOOP_BUDGET = 25
_LONGEST_CYCLE = 3
# Timers fire a little early, and the two ends of a wait are measured a hop apart.
_CLOCK_SLACK_SECONDS = 0.05


class RetryCheck:
    def __init__(self, history: History, max_calls: int | None) -> None:
        self._history = history
        self._max_calls = max_calls
        # By thread, the calls whose outcome no model has yet answered, since a request failed.
        self._stranded: defaultdict[int, dict[Action, Issued]] = defaultdict(dict)
        # By request: the exchange that failed, when it did, and the wait that it asked for.
        self._waits: dict[int, tuple[int, float, float]] = {}
        # By thread, the exchange that failed, for as long as no other follows it.
        self.last_failures: dict[int, int] = {}

    def check(self, subject: Subject, context: Context) -> None:
        for pair, issued in context.known:
            if pair.result and not pair.result.is_error and issued.answered_in is None:
                issued.answered_in = subject.number
        self._follow_request(subject, context)
        self._follow_calls(subject, context)
        self._count_calls(subject, context)

    def _follow_request(self, subject: Subject, context: Context) -> None:
        response = subject.exchange.response
        self.last_failures.pop(context.thread, None)
        if failed := is_transient(response):
            self.last_failures[context.thread] = subject.number
        if not (failed or self._waits) or not (span := _span(subject.exchange)):
            return
        # Not the bytes: some clients change ids and key order between attempts.
        asked = context.conversation
        key = hash((context.thread, asked.model, len(asked.messages), repr(asked.messages[-1:])))
        sent, refused = span
        if key in self._waits and sent >= self._waits[key][1]:
            number, since, wait = self._waits.pop(key)
            early = sent - since < wait - _CLOCK_SLACK_SECONDS
            if early and self._history.is_new(RETRY_TOO_SOON, key):
                message = f"within {sent - since:.2f} s, but exchange {number} asked for {wait:g} s"
                subject.report(RETRY_TOO_SOON, f"the retry came {message}")
        if failed and (wait := retry_after(response, refused)):
            self._waits[key] = (subject.number, refused, wait)

    def _follow_calls(self, subject: Subject, context: Context) -> None:
        """Marks the calls that would do an earlier one's work again.

        The same call in a conversation that never failed is ordinary: a test may run twice.
        """
        stranded = self._stranded[context.thread]
        if subject.answered and stranded:
            for issued in context.answered_calls():
                stranded.pop(issued.action, None)
        twins = _twins(context) if context.issued else {}
        for issued in context.issued:
            twin = twins.get((issued.call.id, issued.action))
            issued.repeats = twin or stranded.pop(issued.action, None)
        if not subject.answered:
            for issued in (*context.answered_calls(), *context.issued):
                stranded[issued.action] = issued

    def _count_calls(self, subject: Subject, context: Context) -> None:
        if not context.issued or not context.stored:
            return
        pairing, stored = context.pairing, context.stored
        before = context.continues if not pairing.user_turns else None
        own = [p.call for p in pairing.pairs if p.message and p.user_turn == pairing.user_turns]
        stored.spent = (before.spent if before else 0) + len(own) + len(context.issued)
        latest = [action_of(call.name, call.arguments) for call in own[-LOOP_BUDGET:]]
        stored.recent = [*(before.recent if before else ()), *latest][-LOOP_BUDGET:]
        first = context.issued[0]
        length = _loop_length([*stored.recent, first.action])
        stored.recent += (issued.action for issued in context.issued)
        event, turn = first.progress.opened, (context.thread, pairing.user_turns)
        looping = f"{excerpt(first.call.name)} is in a loop of {length} calls that repeat"
        if self._max_calls is not None and stored.spent > self._max_calls:
            if self._history.is_new(CALL_BUDGET, turn):
                message = f"{stored.spent} calls since the user spoke"
                subject.report(CALL_BUDGET, f"{message}, for a budget of {self._max_calls}", event)
        elif self._max_calls is None and length >= LOOP_BUDGET:
            if self._history.is_new(CALL_BUDGET, turn):
                subject.report(CALL_BUDGET, looping, event)
        elif length >= LOOP_LENGTH and self._history.is_new(CALL_LOOP, turn):
            subject.report(CALL_LOOP, looping, event)


def _span(exchange: Exchange) -> tuple[float, float] | None:
    """The latest that its request can have been sent, and the earliest that its status came."""
    if exchange.started is not None:
        return exchange.started, exchange.started + exchange.response.head_ms / 1000
    date = answered_at(exchange.response)
    return None if date is None else (date + 1, date)


def _loop_length(actions: list[Action]) -> int:
    """How many at the end go round one short cycle."""
    if len(actions) < LOOP_LENGTH:
        return 0
    backwards = actions[::-1]
    return max(
        cycle + sum(takewhile(bool, map(eq, backwards, backwards[cycle:])))
        for cycle in range(1, _LONGEST_CYCLE + 1)
    )


def _twins(context: Context) -> dict[tuple[str | None, Action], Issued]:
    """The history's calls by id and action, unless its provider gives one id to different calls."""
    calls: dict[tuple[str | None, Action], Issued] = {
        (i.call.id, i.action): i for _, i in context.known if i.call.id
    }
    return calls if len({call_id for call_id, _ in calls}) == len(calls) else {}


def check_executions(
    cassette: str, calls: list[Issued], executions: Sequence[Execution]
) -> Iterator[Finding]:
    """Moves calls to executed. Where the ledger knows a call, it overrules the wire's hints."""
    by_action: defaultdict[Action, list[Issued]] = defaultdict(list)
    for issued in calls:
        by_action[issued.action].append(issued)
    runs = _runs_by_action(calls, executions)
    read_only = {execution.tool for execution in executions if execution.read_only}
    for action, alike in by_action.items():
        ledger = runs.get(action, [])
        _mark_executed(alike, ledger)
        if action[0] in read_only:
            continue
        effects = len({run.idempotency_key or id(run) for run in ledger})
        wanted = sum(issued.repeats is None for issued in alike)
        if effects > max(wanted, 1):
            message = (
                f"the ledger has {effects} runs of {excerpt(action[0])} where {wanted} should be"
            )
            last = alike[-1]
            yield Finding(
                CALL_RUN_TWICE, message, cassette, last.exchange, None, last.call.arguments or ""
            )
        elif not ledger:
            yield from (_rerun(cassette, i) for i in alike if i.answered_in and _first_run(i))


def _runs_by_action(
    calls: list[Issued], executions: Sequence[Execution]
) -> dict[Action, list[Execution]]:
    """A tool may report its arguments with defaults filled in, so its call id counts too."""
    actions = {issued.action for issued in calls}
    by_id = {issued.call.id: issued.action for issued in calls if issued.call.id}
    runs: defaultdict[Action, list[Execution]] = defaultdict(list)
    for execution in executions:
        action = action_of(execution.tool, _arguments_text(execution))
        runs[action if action in actions else by_id.get(execution.call_id or "", action)].append(
            execution
        )
    return runs


def _arguments_text(execution: Execution) -> str | None:
    try:
        return as_sent(execution.arguments)
    except ValueError:
        # Too deep to write out, and so like no call's.
        return "too deep"


def _mark_executed(alike: list[Issued], ledger: list[Execution]) -> None:
    named = {run.call_id for run in ledger}
    unnamed = sum(run.call_id is None for run in ledger)
    # Runs with no id go first to the calls that have a result.
    for issued in sorted(alike, key=lambda issued: issued.answered_in is None):
        if issued.call.id and issued.call.id in named:
            issued.progress.advance(CallState.EXECUTED)
        elif unnamed:
            unnamed -= issued.progress.advance(CallState.EXECUTED)


def _first_run(issued: Issued) -> Issued | None:
    earlier = issued.repeats
    while earlier and not earlier.answered_in:
        earlier = earlier.repeats
    return earlier


def _rerun(cassette: str, issued: Issued) -> Finding:
    first = _first_run(issued) or issued
    under = ", under the same id" if issued.call.id == first.call.id else ", under a new id"
    message = (
        f"{excerpt(issued.call.name)} has a second result{under if issued.call.id else ''}: "
        f"exchange {first.answered_in} already carried one for the same arguments"
    )
    return Finding(
        CALL_RUN_TWICE, message, cassette, issued.answered_in, None, issued.call.arguments or ""
    )
