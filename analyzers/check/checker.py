"""Runs every rule over cassettes, one exchange at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...store.cassette import Cassette
from ...wire.http.exchange import Exchange
from ...wire.neutral.model import Conversation
from ...wire.neutral.observations import Observation
from ...wire.reader import Reading, read_request, read_response, turn_protocol
from ..findings import Finding, Severity, Side
from ..rules import calls, correlation, ending, http, retries, text, usage
from ..rules.catalogue import CHECK_RULES
from ..rules.state import StateCheck, check_signed
from .history import History, Issued
from .subject import Subject

# Is told the cassette's name, how many of its exchanges are checked, and how many it has.
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True, slots=True)
class Options:
    # Rule ids.
    ignore: frozenset[str] = frozenset()
    # The tool calls that one user message may lead to. With None, only a loop has a budget.
    max_calls: int | None = None
    # Seconds. The least patient clients and gateways give up here.
    max_silence: float = 60.0


DEFAULTS = Options()


@dataclass(slots=True)
class Checked:
    """One cassette's outcome."""

    cassette: str
    findings: list[Finding] = field(default_factory=list[Finding])
    exchanges: int = 0
    # The exchanges that were model calls, and their raw events.
    understood: int = 0
    events: int = 0
    # Every call that a response made, in its last state.
    calls: list[Issued] = field(default_factory=list[Issued])


def check_cassette(cassette: Cassette, options: Options = DEFAULTS) -> list[Finding]:
    return check_run([cassette], options)[0].findings


def check_run(
    cassettes: Iterable[Cassette],
    options: Options = DEFAULTS,
    on_progress: OnProgress | None = None,
) -> list[Checked]:
    """A run in which nothing was understood gets an error, so that it cannot pass."""
    results = [_Checker(cassette, options).run(on_progress) for cassette in cassettes]
    anything = any(result.understood for result in results)
    rule = http.CASSETTE_SKIPPED if anything else http.NOTHING_UNDERSTOOD
    for result in results:
        result.findings = [f for f in result.findings if f.rule.id not in options.ignore]
        explained = any(finding.severity is Severity.ERROR for finding in result.findings)
        if not (result.understood or explained or rule.id in options.ignore):
            message = "none of its exchanges is a model call that can be read"
            result.findings.append(Finding(rule, message, result.cassette))
    return results


class _Checker:
    def __init__(self, cassette: Cassette, options: Options) -> None:
        self._cassette = cassette
        self._options = options
        self._result = Checked(cassette.name, exchanges=len(cassette.exchanges))
        self._history = History()
        self._state = StateCheck(self._history)
        self._retries = retries.RetryCheck(self._history, options.max_calls)

    def run(self, on_progress: OnProgress | None) -> Checked:
        result = self._result
        for number, exchange in enumerate(self._cassette.exchanges, 1):
            self._check_exchange(number, exchange)
            if on_progress:
                on_progress(result.cassette, number, result.exchanges)
        result.calls = self._history.calls
        reruns = retries.check_executions(result.cassette, result.calls, self._cassette.executions)
        self._report_dead_ends()
        result.findings += reruns
        result.findings.sort(key=lambda finding: (finding.exchange or 0, finding.event or 0))
        return result

    def _report_dead_ends(self) -> None:
        """A failure that nothing in its conversation follows was not retried after all."""
        result, last = self._result, set(self._retries.last_failures.values())
        result.findings = [
            finding
            for finding in result.findings
            if not (finding.rule is http.REQUEST_RETRIED and finding.exchange in last)
        ]
        for number in last:
            response = self._cassette.exchanges[number - 1].response
            if not response.faults:
                message = http.describe_status(response, http.REQUEST_FAILED)
                result.findings.append(
                    Finding(http.REQUEST_FAILED, message, result.cassette, number)
                )

    def _check_exchange(self, number: int, exchange: Exchange) -> None:
        request, response = exchange.request, exchange.response
        if not (protocol := turn_protocol(request)):
            return
        conversation = read_request(request)
        subject = Subject(self._cassette.name, number, exchange, protocol, conversation, None)
        _check_response(subject, skim=True)
        # Only a full reading can quote the very event that is at fault.
        if any(finding.severity is not Severity.INFO for finding in subject.findings):
            subject.findings.clear()
            _check_response(subject, skim=False)
        reading = subject.reading
        self._result.events += len(reading.raw) if reading else 0
        self._check_conversation(subject, conversation or Conversation(hidden_history=True))
        http.check_status(subject)
        http.check_silence(subject, self._options.max_silence)
        self._result.understood += bool(reading or (conversation and response.status >= 400))
        findings = _causes(subject.findings)
        if response.faults:
            findings = [finding for finding in findings if finding.rule.side is Side.CLIENT]
        self._result.findings += findings

    def _check_conversation(self, subject: Subject, conversation: Conversation) -> None:
        history = self._history
        for seen in conversation.observations:
            rule = CHECK_RULES[seen.deviation]
            if history.is_new(rule, seen.subject) and not subject.has(rule):
                subject.report(rule, seen.message)
        calls.check_schemas(subject, conversation, history.reported)
        context = history.place(subject, conversation)
        correlation.check_results(subject, context, history)
        self._state.check(subject, context)
        if reading := subject.reading:
            correlation.check_call_ids(subject, reading, context, history)
            history.record(subject, context, reading)
            self._state.remember(subject, reading)
            check_signed(subject, reading)
        self._retries.check(subject, context)


def _check_response(subject: Subject, *, skim: bool) -> None:
    exchange = subject.exchange
    reading = subject.reading = read_response(exchange.request, exchange.response, skim=skim)
    if not reading:
        ending.check_unread(subject)
        return
    ending.check_end(subject, reading)
    ending.check_stop(subject, reading)
    for seen in _worst_of_each_event(reading):
        subject.report(CHECK_RULES[seen.deviation], seen.message, seen.event)
    text.check_text(subject, reading)
    calls.check_calls(subject, reading)
    if subject.conversation:
        calls.check_tool_choice(subject, subject.conversation, reading)
    usage.check_usage(subject, reading)


def _worst_of_each_event(reading: Reading) -> Iterable[Observation]:
    """One odd event is often odd in several ways. A whole body may well have several faults."""
    if not reading.streamed:
        return reading.observations
    worst: dict[int | None, Observation] = {}
    for seen in reading.observations:
        rival = worst.setdefault(seen.event, seen)
        if not _severity(rival).reaches(_severity(seen)):
            worst[seen.event] = seen
    return worst.values()


def _severity(seen: Observation) -> Severity:
    return CHECK_RULES[seen.deviation].severity


def _causes(findings: list[Finding]) -> list[Finding]:
    """Drops what only follows from the response's first breakage."""
    breakages = [finding for finding in findings if finding.rule.explains_rest and finding.event]
    if not breakages:
        return findings
    cause = min(breakages, key=lambda finding: finding.event or 0)
    return [
        finding
        for finding in findings
        if finding is cause
        or finding.rule.side is Side.CLIENT
        or finding.rule is http.LONG_SILENCE
        or (finding.event or 0) < (cause.event or 0)
    ]
