"""Where the rules put what they find."""

from ...transcript.parsed import ParsedExchange
from ..findings import Finding, Rule

_EVIDENCE_BYTES = 600


class Reporter:
    """Collects the findings about one exchange. A rule calls it to add one."""

    def __init__(self, cassette: str, parsed: ParsedExchange, reported: set[object]) -> None:
        self._cassette, self._parsed = cassette, parsed
        # What the cassette's earlier exchanges have reported, and a resent history would again.
        self.reported = reported
        self.findings: list[Finding] = []

    def __call__(
        self, rule: Rule, message: str, event: int | None = None, evidence: str | None = None
    ) -> None:
        """The evidence is the event's own text, unless another is given."""
        if evidence is None:
            evidence = self._event_text(event) if event else ""
        place = self._cassette, self._parsed.attempt.number, event
        self.findings.append(Finding(rule, message, *place, evidence[:_EVIDENCE_BYTES]))

    def has(self, *rules: Rule) -> bool:
        return any(finding.rule in rules for finding in self.findings)

    def is_new(self, *key: object) -> bool:
        """Whether this is the first time in the cassette that it is asked about this key."""
        new = key not in self.reported
        self.reported.add(key)
        return new

    def _event_text(self, number: int) -> str:
        if not self._parsed.reading:
            return ""
        raw = self._parsed.reading.raw[number - 1]
        text = raw.data or self._parsed.exchange.response.body[raw.start : raw.end]
        return text[:_EVIDENCE_BYTES].decode(errors="replace").strip()
