"""Findings as a compiler would print them, and as JSON and JUnit."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..analyzers.check.checker import Checked
from ..analyzers.findings import Finding, Severity
from .terminal import Colour, count, one_line, paint

_COLOURS = {Severity.ERROR: Colour.RED, Severity.WARNING: Colour.YELLOW, Severity.INFO: Colour.CYAN}


def finding_json(finding: Finding) -> dict[str, Any]:
    rule = finding.rule
    return {
        "cassette": finding.cassette,
        "exchange": finding.exchange,
        "event": finding.event,
        "rule": rule.id,
        "severity": rule.severity.value,
        "area": rule.area.value,
        "side": rule.side.value,
        "message": finding.message,
        "evidence": finding.evidence,
        "remedy": rule.remedy,
    }


def finding_text(finding: Finding, *, colour: bool = False, remedy: bool = True) -> str:
    """Its first line is `CASSETTE:EXCHANGE:EVENT: severity: message [rule, side]`."""
    rule = finding.rule
    place = filter(None, (one_line(finding.cassette, 4096), finding.exchange, finding.event))
    heading = (
        paint("".join(f"{step}:" for step in place), Colour.BOLD, colour),
        paint(f"{rule.severity}:", f"{Colour.BOLD};{_COLOURS[rule.severity]}", colour),
        one_line(finding.message, 500),
        paint(f"[{rule.id}, {rule.side}]", Colour.DIM, colour),
    )
    lines = [" ".join(heading).lstrip()]
    if finding.evidence:
        lines.append(paint(f"    | {one_line(finding.evidence, 300)}", Colour.DIM, colour))
    if remedy:
        lines.append(f"    help: {rule.remedy}")
    return "\n".join(lines)


def findings_text(findings: Sequence[Finding], *, colour: bool = False) -> list[str]:
    """A rule's remedy is given with its first finding only."""
    blocks: list[str] = []
    explained: set[str] = set()
    for finding in findings:
        blocks.append(finding_text(finding, colour=colour, remedy=finding.rule.id not in explained))
        explained.add(finding.rule.id)
    return blocks


def fails(results: Sequence[Checked], fail_on: Severity) -> bool:
    return any(finding.severity.reaches(fail_on) for finding in _all(results))


def check_text(
    results: Sequence[Checked], fail_on: Severity, *, verbose: bool, colour: bool
) -> str:
    findings = _all(results)
    shown = [finding for finding in findings if verbose or finding.severity is not Severity.INFO]
    tally = Counter(finding.severity for finding in findings)
    found = f"{count(tally[Severity.ERROR], 'error')}, {count(tally[Severity.WARNING], 'warning')}"
    if notes := tally[Severity.INFO]:
        found += f", {notes:,} info{'' if verbose else ' (-v to show)'}"
    totals = _totals(results)
    scope = f"{count(totals['understood'], 'exchange')} ({count(totals['events'], 'event')})"
    scope += f" of {count(len(results), 'cassette')}"
    if others := totals["exchanges"] - totals["understood"]:
        scope += f"; {count(others, 'other exchange')} not checked"
    summary = f"{'Failed' if fails(results, fail_on) else 'Passed'}: {found} in {scope}."
    return "\n".join([*findings_text(shown, colour=colour), *([""] if shown else []), summary])


def check_json(results: Sequence[Checked], fail_on: Severity) -> str:
    findings = [finding_json(finding) for finding in _all(results)]
    document = {"passed": not fails(results, fail_on), **_totals(results), "findings": findings}
    return json.dumps(document, indent=2)


def check_junit(results: Sequence[Checked], fail_on: Severity) -> str:
    """A suite for each cassette, with a case for each finding that fails, or one that passes."""
    from .junit import JunitCase, JunitSuite, junit_xml

    suites: list[JunitSuite] = []
    for result in results:
        cases = [
            JunitCase(_case_name(finding), finding.message, details=finding_text(finding))
            for finding in result.findings
            if finding.severity.reaches(fail_on)
        ]
        lesser = [finding for finding in result.findings if not finding.severity.reaches(fail_on)]
        if not cases:
            skipped = None if result.understood else "it has no model call"
            cases = [JunitCase("contract", None, skipped, "\n".join(findings_text(lesser)))]
        suites.append(JunitSuite(result.cassette, cases))
    return junit_xml("retape check", suites)


def _case_name(finding: Finding) -> str:
    return finding.rule.id + (f" in exchange {finding.exchange}" if finding.exchange else "")


def _all(results: Sequence[Checked]) -> list[Finding]:
    return [finding for result in results for finding in result.findings]


def _totals(results: Sequence[Checked]) -> dict[str, int]:
    return {
        "exchanges": sum(result.exchanges for result in results),
        "understood": sum(result.understood for result in results),
        "events": sum(result.events for result in results),
    }
