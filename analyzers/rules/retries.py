"""What a client does after a failure, and whether it ever stops."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from ...transcript.executions import tie_executions
from ...transcript.model import Action, IssuedCall, ToolRun, action_of
from ...transcript.outline import step_of
from ...transcript.parsed import ParsedExchange, StoredTurn
from ...transcript.run import Transcript
from ...wire.http.exchange import Exchange
from ...wire.http.retries import answered_at, retry_after
from ...wire.json.shapes import excerpt
from ..check.reporter import Reporter
from ..findings import Area, Finding, Rule, Severity, Side
from ..repeats import excess_results, excess_runs, original_of
from .http import is_transient

CALL_RUN_TWICE = Rule(
    "call-run-twice",
    Severity.ERROR,
    Area.RETRY,
    "A call that had run was run again, under the same id or after a restart under a new one.",
    "Run each call once, and retry a request, not the task. "
    "Give writes idempotency keys, or declare the tool read-only or idempotent.",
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
    """Follows a client from each failed request to its next one."""

    def __init__(self) -> None:
        # By request: the exchange that failed, when it did, and the wait that it asked for.
        self._waits: dict[int, tuple[int, float, float]] = {}
        # By thread, the exchange that failed, for as long as no other follows it.
        self.last_failures: dict[int, int] = {}

    def check(self, parsed: ParsedExchange, report: Reporter) -> None:
        attempt, asked, response = parsed.attempt, parsed.asked, parsed.exchange.response
        self.last_failures.pop(attempt.thread, None)
        if failed := is_transient(response):
            self.last_failures[attempt.thread] = attempt.number
        if not (failed or self._waits) or not (span := _span(parsed.exchange)):
            return
        key = hash((attempt.thread, asked.model, step_of(asked)))
        sent, refused = span
        if key in self._waits and sent >= self._waits[key][1]:
            number, since, wait = self._waits.pop(key)
            early = sent - since < wait - _CLOCK_SLACK_SECONDS
            if early and report.is_new(RETRY_TOO_SOON, key):
                message = f"within {sent - since:.2f} s, but exchange {number} asked for {wait:g} s"
                report(RETRY_TOO_SOON, f"the retry came {message}")
        if failed and (wait := retry_after(response, refused)):
            self._waits[key] = (attempt.number, refused, wait)


class BudgetCheck:
    """Counts the calls that each user message leads to."""

    def __init__(self, max_calls: int | None) -> None:
        self._max_calls = max_calls
        # Up to each stored response: how many calls since the user spoke, and the last of them.
        self._spent: dict[StoredTurn | None, tuple[int, list[Action]]] = {}

    def check(self, parsed: ParsedExchange, report: Reporter) -> None:
        history, calls = parsed.history, parsed.attempt.calls
        if not calls:
            return
        spent, recent = self._spent.get(None if history.user_turns else parsed.continues, (0, []))
        spent += len(history.since_user) + len(calls)
        latest = (action_of(pair.call) for pair in history.since_user[-LOOP_BUDGET:])
        recent = [*recent, *latest][-LOOP_BUDGET:]
        self._spent[parsed.stored] = spent, [*recent, *(issued.action for issued in calls)]
        length = _loop_length([*recent, calls[0].action])
        looping = f"{excerpt(calls[0].call.name)} is in a loop of {length} calls that repeat"
        if self._max_calls is not None and spent > self._max_calls:
            rule = CALL_BUDGET
            message = f"{spent} calls since the user spoke, for a budget of {self._max_calls}"
        elif length >= LOOP_LENGTH:
            endless = self._max_calls is None and length >= LOOP_BUDGET
            rule, message = CALL_BUDGET if endless else CALL_LOOP, looping
        else:
            return
        if report.is_new(rule, parsed.attempt.thread, history.user_turns):
            report(rule, message, calls[0].progress.opened)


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


def check_executions(transcript: Transcript) -> Iterator[Finding]:
    """Where the ledger knows a tool, it overrules what the wire suggests."""
    name, calls, runs = transcript.cassette.name, transcript.calls, tie_executions(transcript)
    last = {issued.action: issued for issued in calls}
    for excess in excess_runs(calls, [run for run in runs if not _may_be_its_own(run)]):
        issued, tool = last[excess.action], excerpt(excess.action[0])
        message = f"the ledger has {excess.times} runs of {tool} where {excess.allowed} should be"
        yield Finding(
            CALL_RUN_TWICE, message, name, issued.attempt.number, None, issued.call.arguments or ""
        )
    tracked = {run.tool for run in runs}
    for _, served in excess_results(one for one in calls if one.call.name not in tracked):
        firsts: dict[IssuedCall, IssuedCall] = {}
        for issued in served:
            first = firsts.setdefault(original_of(issued), issued)
            if first.attempt is not issued.attempt:
                yield _second_result(name, issued, first)


def _may_be_its_own(run: ToolRun) -> bool:
    """Whether only the tool's name ties it to a call. An agent may run a tool of its own accord."""
    if not run.issued or run.faithful or run.names_its_call:
        return False
    return run.action == run.issued.action


def _second_result(cassette: str, issued: IssuedCall, first: IssuedCall) -> Finding:
    call, (earlier, later) = issued.call, (one.results[0].attempt.number for one in (first, issued))
    under = ", under the same id" if call.id == first.call.id else ", under a new id"
    message = (
        f"{excerpt(call.name)} has a second result{under if call.id else ''}: "
        f"exchange {earlier} already carried one for the same arguments"
    )
    return Finding(CALL_RUN_TWICE, message, cassette, later, None, call.arguments or "")
