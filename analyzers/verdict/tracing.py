"""Reads a run's exchanges into a Trace, in one pass."""

import re
from collections import Counter, defaultdict

from ...store.cassette import Cassette
from ...wire.http.exchange import Ending, Exchange, Response
from ...wire.http.retries import is_sdk_retry
from ...wire.json.exact import dumps
from ...wire.json.shapes import parse
from ...wire.neutral.model import Conversation, Stop, Text
from ...wire.reader import Reading, read_request, read_response, turn_protocol
from ..check.history import Action, Context, History, Issued, action_of
from ..check.subject import Subject
from ..rules import correlation
from ..rules.retries import RetryCheck
from ..schema.arguments import Flaw, validate_arguments
from .trace import Attempt, Failure, Offer, Trace

_BREAKING_FAULTS = {"disconnect", "truncate", "stall", "stream-error", "malformed-json"}
# These take a response's end away, and none of its content.
_ENDLESS_FAULTS = {"no-done", "no-finish"}
_SPOILING = (Flaw.NOT_JSON, Flaw.INVALID)


def trace_of(cassette: Cassette) -> Trace:
    reader = _Reader(Trace(cassette.name, sorted(cassette.executions, key=lambda e: e.started)))
    for number, exchange in enumerate(cassette.exchanges, 1):
        reader.read(number, exchange)
    return reader.trace


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._history = History()
        self._retries = RetryCheck(self._history, None)
        self._offers: dict[Issued, Offer] = {}
        self._alike: defaultdict[tuple[int, Action], list[Issued]] = defaultdict(list)
        self._last_fault: dict[int, int] = {}
        self._renamed: set[object] = set()

    def read(self, number: int, exchange: Exchange) -> None:
        request, response = exchange.request, exchange.response
        attempt = _attempt(number, exchange)
        self.trace.attempts.append(attempt)
        if not (protocol := turn_protocol(request)):
            attempt.opaque = bool(response.body) and not request.endpoint.protocol
            attempt.failure = _opaque_failure(attempt)
            return
        conversation = read_request(request) or Conversation(hidden_history=True)
        reading = read_response(request, response, skim=True)
        subject = Subject(self.trace.name, number, exchange, protocol, conversation, reading)
        context = self._history.place(subject, conversation)
        _describe(attempt, context, reading)
        self.trace.tools.update((tool.name, tool) for tool in conversation.tools)
        if attempt.faults or attempt.failure:
            self._last_fault[attempt.thread] = number
        correlation.check_results(subject, context, self._history)
        self._take_results(attempt, context)
        if reading:
            correlation.check_call_ids(subject, reading, context, self._history)
            self._history.record(subject, context, reading)
            for issued in context.issued:
                self._offer(issued, attempt, context, _done_at(issued, attempt, response, reading))
        self._retries.check(subject, context)
        self.trace.findings += subject.findings

    def _take_results(self, attempt: Attempt, context: Context) -> None:
        known = dict(context.known)
        seen: Counter[object] = Counter()
        unnamed = (result for result in context.pairing.orphans if not result.call_id)
        for pair in context.pairing.pairs:
            # Where the provider gave no ids, order is all that ties a result to its call.
            result = pair.result or (None if pair.call.id else next(unnamed, None))
            issued = known.get(pair)
            if result and not issued:
                action = action_of(pair.call.name, pair.call.arguments)
                key = (attempt.thread, pair.call.id, action)
                seen[key] += 1
                issued = self._under_own_id((key, seen[key]), attempt.thread, action)
            if issued and result and not (offer := self._offers[issued]).result:
                offer.result, offer.answered_in = result, attempt

    def _under_own_id(self, key: object, thread: int, action: Action) -> Issued | None:
        """The call that the agent has given an id of its own making."""
        if key in self._renamed:
            return None
        self._renamed.add(key)
        alike = reversed(self._alike[thread, action])
        return next((issued for issued in alike if not self._offers[issued].result), None)

    def _offer(
        self, issued: Issued, attempt: Attempt, context: Context, done_at: float | None
    ) -> None:
        call, tools = issued.call, self.trace.tools
        unknown = call.name not in tools and bool(tools or not context.conversation.hidden_tools)
        problem = validate_arguments(call, tools.get(call.name))
        spoiled = problem.message if problem and problem.flaw in _SPOILING else None
        again = self._is_again(issued, attempt, context)
        event = issued.progress.done or issued.progress.opened
        offer = Offer(call, issued.action, attempt, event, done_at, unknown, spoiled, again)
        self._offers[issued] = offer
        self._alike[attempt.thread, issued.action].append(issued)
        self.trace.offers.append(offer)
        attempt.offers.append(offer)

    def _is_again(self, issued: Issued, attempt: Attempt, context: Context) -> bool:
        """A model that has seen a call's result, and calls again, means it."""
        if not (alike := self._alike[attempt.thread, issued.action]):
            return False
        earlier, offer = alike[-1], self._offers[alike[-1]]
        if earlier.exchange == attempt.number:
            return "duplicate-call" in attempt.faults or offer.again
        if earlier in context.answered_calls():
            return bool(offer.attempt.failure) and offer.got_error
        return self._last_fault.get(attempt.thread, 0) >= earlier.exchange


def _attempt(number: int, exchange: Exchange) -> Attempt:
    request, response, started = exchange.request, exchange.response, exchange.started or 0.0
    try:
        # Some clients change the order of keys between attempts.
        body = dumps(parse(request.body), sort_keys=True)
    except ValueError:
        body = request.body
    digest = hash((request.method, request.endpoint.path, body))
    return Attempt(
        number,
        started,
        started + response.end_ms / 1000,
        Response(response.status, response.headers, ending=response.ending),
        frozenset(re.split("[@,]", spec)[0].strip().lower() for spec in response.faults),
        digest,
        digest,
        is_sdk_retry(request),
    )


def _describe(attempt: Attempt, context: Context, reading: Reading | None) -> None:
    conversation = context.conversation
    attempt.thread = context.thread
    attempt.offers_tools = bool(conversation.tools or context.pairing.pairs)
    attempt.prompt = hash(_last_words(conversation, "user"))
    attempt.echo = hash(_last_words(conversation, "assistant"))
    attempt.failure = _failure(attempt, reading)
    if reading:
        attempt.text, attempt.events = reading.turn.text, len(reading.raw)
        # Giving up on a broken stream is no cancel, and nor is leaving after the stop reason.
        healthy = not attempt.faults & _BREAKING_FAULTS
        hung_up = attempt.response.ending is Ending.CANCELLED
        attempt.cancelled = hung_up and healthy and not reading.stopped


def _last_words(conversation: Conversation, role: str) -> str:
    for message in reversed(conversation.messages):
        if message.role == role:
            texts = [part.text for part in message.parts if isinstance(part, Text)]
            if texts:
                return "".join(texts)
    return ""


def _opaque_failure(attempt: Attempt) -> Failure | None:
    if _is_refusal(attempt):
        return Failure.REFUSED
    broken = attempt.faults & _BREAKING_FAULTS
    whole = attempt.response.ending is Ending.FINISHED and broken <= {"stall"}
    return None if whole else Failure.CUT


def _is_refusal(attempt: Attempt) -> bool:
    status = attempt.response.status
    return not 200 <= status < 400 or str(status) in attempt.faults


def _failure(attempt: Attempt, reading: Reading | None) -> Failure | None:
    if _is_refusal(attempt):
        return Failure.REFUSED
    if not reading:
        return Failure.CUT
    if reading.turn.stop is Stop.TRUNCATED:
        return Failure.TOKEN_LIMIT
    if "tool-as-text" in attempt.faults:
        return Failure.CALLS_AS_TEXT
    if reading.failed or reading.turn.stop is Stop.ERROR:
        after_the_end = reading.stopped and reading.failed and reading.stopped < reading.failed
        return None if after_the_end else Failure.CUT
    whole = reading.stopped or reading.terminal or reading.pending or _only_lacks_end(attempt)
    return None if whole else Failure.CUT


def _only_lacks_end(attempt: Attempt) -> bool:
    finished = attempt.response.ending is Ending.FINISHED
    return finished and bool(attempt.faults & _ENDLESS_FAULTS) and "truncate" not in attempt.faults


def _done_at(
    issued: Issued, attempt: Attempt, response: Response, reading: Reading
) -> float | None:
    progress = issued.progress
    closing = progress.arguments_done or progress.done
    if not closing and _only_lacks_end(attempt):
        closing = len(reading.raw)
    if not closing:
        return None
    raw = reading.raw[closing - 1]
    # A client may act on an event's last line without waiting for the blank one after it.
    end = raw.start + len(response.body[raw.start : raw.end].rstrip())
    return attempt.started + (response.arrival_ms(end) or 0) / 1000
