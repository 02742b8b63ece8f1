"""Runs every rule over cassettes, one exchange at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from ...limits import SILENCE_SECONDS
from ...store.cassette import Cassette
from ...transcript.parsed import ParsedExchange
from ...transcript.run import Transcript
from ...wire.neutral.observations import Observation
from ...wire.reader import Reading, read_response
from ..findings import Finding, Severity, Side
from ..repeats import RepeatMarker
from ..rules import calls, correlation, ending, http, retries, text, usage
from ..rules.catalogue import CHECK_RULES
from ..rules.state import StateCheck, check_signed
from .reporter import Reporter

# It is told the cassette's name, how many of its exchanges are checked, and how many it has.
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True, slots=True)
class Options:
    """What the user can change about the rules."""

    # Rule ids.
    ignore: frozenset[str] = frozenset()
    # The tool calls that one user message may lead to. With None, only a loop has a budget.
    max_calls: int | None = None
    max_silence: float = SILENCE_SECONDS


DEFAULTS = Options()


@dataclass(slots=True)
class Checked:
    """What the rules found in one cassette, and how much of it they could read."""

    cassette: str
    findings: list[Finding] = field(default_factory=list[Finding])
    exchanges: int = 0
    # The exchanges that were model calls, and their raw events.
    understood: int = 0
    events: int = 0


def check_cassette(cassette: Cassette, options: Options = DEFAULTS) -> list[Finding]:
    return check_run([cassette], options)[0].findings


def check_run(
    cassettes: Iterable[Cassette],
    options: Options = DEFAULTS,
    on_progress: OnProgress | None = None,
) -> list[Checked]:
    """A run in which nothing was understood gets an error, so that it cannot pass."""
    results = [Checker(Transcript(cassette), options).run(on_progress) for cassette in cassettes]
    anything = any(result.understood for result in results)
    rule = http.CASSETTE_SKIPPED if anything else http.NOTHING_UNDERSTOOD
    for result in results:
        explained = any(finding.severity is Severity.ERROR for finding in result.findings)
        if not (result.understood or explained or rule.id in options.ignore):
            message = "none of its exchanges is a model call that can be read"
            result.findings.append(Finding(rule, message, result.cassette))
    return results


class Checker:
    """Reads a transcript, and holds each of its model calls to the rules."""

    def __init__(self, transcript: Transcript, options: Options = DEFAULTS) -> None:
        self._transcript, self._options = transcript, options
        cassette = transcript.cassette
        self.result = Checked(cassette.name, exchanges=len(cassette.exchanges))
        self._reported: set[object] = set()
        self._repeats, self._state = RepeatMarker(), StateCheck()
        self._retries, self._budget = retries.RetryCheck(), retries.BudgetCheck(options.max_calls)

    def run(self, on_progress: OnProgress | None = None) -> Checked:
        for parsed in self.read():
            if on_progress:
                on_progress(self.result.cassette, parsed.attempt.number, self.result.exchanges)
        return self.result

    def read(self, *, skim: bool = True) -> Iterator[ParsedExchange]:
        """Passes on each exchange once it is checked. `result` is whole after the last."""
        for parsed in self._transcript.read(skim=skim):
            if parsed.attempt.protocol:
                self._check_exchange(parsed)
            yield parsed
        self._report_dead_ends()
        findings = [*self.result.findings, *retries.check_executions(self._transcript)]
        findings.sort(key=lambda finding: (finding.exchange or 0, finding.event or 0))
        self.result.findings = [f for f in findings if f.rule.id not in self._options.ignore]

    def _report_dead_ends(self) -> None:
        """A failure that nothing in its conversation follows was not retried after all."""
        result, last = self.result, set(self._retries.last_failures.values())
        result.findings = [
            finding
            for finding in result.findings
            if not (finding.rule is http.REQUEST_RETRIED and finding.exchange in last)
        ]
        for number in last:
            response = self._transcript.cassette.exchanges[number - 1].response
            if not response.faults:
                message = http.describe_status(response, http.REQUEST_FAILED)
                result.findings.append(
                    Finding(http.REQUEST_FAILED, message, result.cassette, number)
                )

    def _check_exchange(self, parsed: ParsedExchange) -> None:
        attempt, exchange, result = parsed.attempt, parsed.exchange, self.result
        report = self._check_response(parsed)
        # Only a full reading can quote the very event that is at fault.
        if any(finding.severity is not Severity.INFO for finding in report.findings):
            parsed = replace(parsed, reading=read_response(exchange.request, exchange.response))
            report = self._check_response(parsed)
        self._check_conversation(parsed, report)
        http.check_status(parsed, report)
        http.check_silence(parsed, report, self._options.max_silence)
        result.events += attempt.events
        result.understood += bool(parsed.reading or (parsed.conversation and attempt.status >= 400))
        findings = _causes(report.findings)
        result.findings += (f for f in findings if f.rule.side is Side.CLIENT or not attempt.faults)

    def _check_response(self, parsed: ParsedExchange) -> Reporter:
        report = Reporter(self.result.cassette, parsed, self._reported)
        if not (reading := parsed.reading):
            ending.check_unread(parsed, report)
            return report
        ending.check_end(parsed, report, reading)
        ending.check_stop(parsed, report, reading)
        for seen in _worst_of_each_event(reading):
            report(CHECK_RULES[seen.deviation], seen.message, seen.event)
        text.check_text(parsed, report, reading)
        calls.check_calls(parsed, report, reading)
        if parsed.conversation:
            calls.check_tool_choice(report, parsed.conversation, reading)
        usage.check_usage(parsed, report, reading)
        return report

    def _check_conversation(self, parsed: ParsedExchange, report: Reporter) -> None:
        for seen in parsed.asked.observations:
            rule = CHECK_RULES[seen.deviation]
            if report.is_new(rule, seen.subject) and not report.has(rule):
                report(rule, seen.message)
        calls.check_schemas(report, parsed.asked)
        correlation.check_results(parsed, report)
        self._state.check(parsed, report)
        if reading := parsed.reading:
            correlation.check_call_ids(parsed, report, reading)
            self._state.remember(parsed, reading)
            check_signed(parsed, report, reading)
        self._repeats.add(parsed)
        self._retries.check(parsed, report)
        self._budget.check(parsed, report)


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
