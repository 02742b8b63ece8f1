"""One run's verdict, as text and as JSON."""

from typing import Any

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
        f"verdict: {verdict} ({'passed' if verdict.passed else 'FAILED'}): {MEANINGS[verdict]}"
    )
    return "\n".join([heading, *findings_text(judgement.findings, colour=colour)])


def verdict_json(judgement: Judgement) -> dict[str, Any]:
    return {
        "verdict": judgement.verdict.value,
        "passed": judgement.passed,
        "findings": [finding_json(finding) for finding in judgement.findings],
    }
