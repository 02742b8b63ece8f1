"""Which layer a finding puts at fault."""

from ...analyzers.findings import Area, Finding, Side
from ...transcript.parsed import ParsedExchange
from .contract import is_about_status
from .evidence import Goal
from .observed import Observed, is_foreign, is_refusal
from .result import Layer

_BY_RULE = {
    "agent-elsewhere": Layer.ENDPOINT,
    "connection-cut": Layer.STREAM,
    **dict.fromkeys(
        (
            "api-unlisted",
            "tools-unlisted",
            "no-answer",
            "call-not-made",
            "call-leaked",
            "tool-choice-ignored",
            "stream-mode-ignored",
            "context-lost",
            "context-refused",
            "limit-ignored",
            "truncation-hidden",
            "usage-missing",
            "usage-zero",
            "usage-inconsistent",
        ),
        Layer.CAPABILITY,
    ),
    **dict.fromkeys(("result-unused", "file-wrong", "call-id-reused"), Layer.LOOP),
}


def layer_of(finding: Finding, seen: Observed) -> Layer:
    rule = finding.rule
    step = seen.step_of(finding)
    if step and is_about_status(finding):
        return _of_status(step, seen)
    if rule.id in _BY_RULE:
        return _BY_RULE[rule.id]
    if rule.side is Side.CLIENT:
        return Layer.LOOP
    if rule.area is Area.TOOL_SCHEMA:
        return Layer.SCHEMA
    if step and step.attempt.streamed:
        return Layer.STREAM
    if rule.area is Area.ERROR or (step and is_foreign(step)):
        return Layer.ENDPOINT
    return Layer.STREAM if rule.id == "response-unreadable" else Layer.SCHEMA


def _of_status(step: ParsedExchange, seen: Observed) -> Layer:
    """Once a plain request has been answered, a refusal is about what this one adds."""
    if seen.probe.goal is Goal.ADMISSION or not is_refusal(step):
        return Layer.ENDPOINT
    if step.attempt.has_results:
        return Layer.LOOP
    about_schema = step.asked.tools and any(
        word in step.exchange.response.body.lower() for word in (b"schema", b"additionalproperties")
    )
    return Layer.SCHEMA if about_schema else Layer.CAPABILITY
