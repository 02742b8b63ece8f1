"""One attempt's traffic, read once, and the remarks that checks make on it."""

from dataclasses import dataclass, replace

from ...analyzers.check.checker import Checker, Options
from ...analyzers.findings import Finding, Rule
from ...store.cassette import Cassette
from ...transcript.parsed import ParsedExchange
from ...transcript.run import Transcript
from ...wire.http.exchange import Exchange, header
from .evidence import Goal, ProbeRun

_EVIDENCE_CHARACTERS = 600


@dataclass(frozen=True, slots=True)
class Note:
    """Something that a stage reports, and that is no fault."""

    text: str
    # Whether it says that the stage cannot be shown with this candidate.
    unsupported: bool = False


Remark = Finding | Note


class Observed:
    """One probe's share of the evidence, as a transcript, and what the rules found in it."""

    def __init__(self, whole: Cassette, attempt: ProbeRun, max_calls: int) -> None:
        self.attempt, self.probe = attempt, attempt.probe
        self.executions = whole.executions[slice(*attempt.executions)]
        self.exchanges = [self._unlabelled(whole.exchanges[n]) for n in range(*attempt.exchanges)]
        self.transcript = Transcript(Cassette("", self.exchanges, self.executions))
        checker = Checker(self.transcript, Options(max_calls=max_calls))
        # Its model calls, which are numbered within the probe.
        self.steps = [step for step in checker.read(skim=False) if step.attempt.protocol]
        self.findings = checker.result.findings

    def step_of(self, finding: Finding) -> ParsedExchange | None:
        return next((step for step in self.steps if step.attempt.number == finding.exchange), None)

    @property
    def was_answered(self) -> bool:
        """Without that there is no evidence, whatever rules are ignored."""
        if self.probe.goal is Goal.LISTING:
            return True
        statuses = [step.attempt.status for step in self.steps if not step.attempt.faults]
        refused = bool(statuses) and not 200 <= statuses[-1] < 300
        return bool(self.steps) and not (refused or self.attempt.hung)

    def _unlabelled(self, exchange: Exchange) -> Exchange:
        """The rules excuse an injected fault, but only the probe's own deserve that."""
        own = tuple(fault for fault in exchange.response.faults if fault in self.probe.faults)
        return replace(exchange, response=replace(exchange.response, faults=own))


def is_refusal(step: ParsedExchange) -> bool:
    """Whether the provider said no to what the request asks, and not to the caller."""
    return step.attempt.status in (400, 404, 413, 422, 501)


def is_foreign(step: ParsedExchange) -> bool:
    """Whether something other than a model's API answered, such as a login page."""
    media_type = header(step.exchange.response.headers, "content-type") or ""
    return not (step.reading or "json" in media_type or "event-stream" in media_type)


def finding_at(
    step: ParsedExchange, rule: Rule, message: str, evidence: str | None = None
) -> Finding:
    """The evidence is what the turn said, unless another is given."""
    if evidence is None:
        calls = (f"{call.name} {call.arguments}" for call in step.turn.tool_calls)
        evidence = " ".join([step.turn.text, *calls]).strip()
    event = step.reading.stopped if step.reading else None
    return Finding(rule, message, "", step.attempt.number, event, evidence[:_EVIDENCE_CHARACTERS])
