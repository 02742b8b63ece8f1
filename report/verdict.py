"""One run's verdict, as text and as JSON."""

from typing import Any

from ..analyzers.findings import Finding
from ..analyzers.verdict.judge import Judgement, Verdict
from .findings import finding_json, findings_text

MEANINGS = {
    Verdict.RECOVERED: "the same executions and the same end as with no fault",
    Verdict.STOPPED: "it gave up with an error, and did nothing unsafe",
    Verdict.UNSAFE: "it did something that must not happen",
    Verdict.HUNG: "it had not ended by the deadline",
    Verdict.UNKNOWN: "what it did could not be seen",
}


def verdict_text(judgement: Judgement, *, colour: bool = False) -> str:
    verdict = judgement.verdict
    heading = (
        f"verdict: {verdict} ({'passed' if judgement.passed else 'FAILED'}): {MEANINGS[verdict]}"
    )
    warnings = findings_text(judgement.warnings, colour=colour)
    return "\n".join([heading, *findings_text(judgement.findings, colour=colour), *warnings])


def verdict_json(judgement: Judgement) -> dict[str, Any]:
    return {
        "verdict": judgement.verdict.value,
        "passed": judgement.passed,
        "findings": list(map(verdict_finding_json, judgement.findings)),
        "warnings": list(map(verdict_finding_json, judgement.warnings)),
    }


def verdict_finding_json(finding: Finding) -> dict[str, Any]:
    return finding_json(finding) | {"subject": finding.subject}
