"""One exchange, read once, as every rule sees it."""

from dataclasses import dataclass, field

from ...wire.contracts import CONTRACTS, Contract
from ...wire.endpoints import Protocol
from ...wire.http.exchange import Ending, Exchange
from ...wire.neutral.model import Conversation, Stop
from ...wire.reader import Reading
from ..findings import Finding, Rule

_EVIDENCE_BYTES = 600


@dataclass(slots=True)
class Subject:
    cassette: str
    number: int
    exchange: Exchange
    protocol: Protocol
    conversation: Conversation | None
    reading: Reading | None
    findings: list[Finding] = field(default_factory=list[Finding])

    @property
    def contract(self) -> Contract:
        return CONTRACTS[self.protocol]

    @property
    def answered(self) -> bool:
        """Whether the client got a whole turn, or the promise of one."""
        reading = self.reading
        if not reading or reading.turn.stop is Stop.ERROR:
            return False
        ended_well = self.exchange.response.ending is not Ending.CUT
        return bool(reading.terminal or (reading.stopped and ended_well))

    def report(
        self, rule: Rule, message: str, event: int | None = None, evidence: str | None = None
    ) -> None:
        """The evidence is the event's own text, unless another is given."""
        if evidence is None:
            evidence = self._event_text(event) if event else ""
        finding = Finding(
            rule, message, self.cassette, self.number, event, evidence[:_EVIDENCE_BYTES]
        )
        self.findings.append(finding)

    def has(self, *rules: Rule) -> bool:
        return any(finding.rule in rules for finding in self.findings)

    def _event_text(self, number: int) -> str:
        if not self.reading:
            return ""
        raw = self.reading.raw[number - 1]
        text = raw.data or self.exchange.response.body[raw.start : raw.end]
        return text[:_EVIDENCE_BYTES].decode(errors="replace").strip()
