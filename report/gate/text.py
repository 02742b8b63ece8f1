"""The gate's result for a terminal, and as JUnit."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...analyzers.findings import Finding, Severity
from ...harness.gate.result import CandidateResult, GateResult, StageResult, Status
from ..findings import findings_text
from ..table import table_lines
from ..terminal import count, one_line


def stage_cell(stage: StageResult, *, rates: bool) -> str:
    """Such as `failed (stream) 2/3`."""
    layer = f" ({stage.layer})" if stage.layer else ""
    return f"{stage.status}{layer}" + (
        f" {stage.passes}/{stage.runs}" if rates and stage.runs else ""
    )


def measures(candidate: CandidateResult) -> dict[str, str]:
    wait, usage = candidate.first_token_ms, candidate.usage
    return {
        "first token": "not streamed" if wait is None else f"{wait:,.0f} ms",
        "tokens": f"{usage.input:,} in, {usage.output:,} out" if usage else "not given",
        "requests": f"{candidate.requests:,}",
    }


def shown_findings(candidate: CandidateResult) -> list[tuple[StageResult, list[Finding]]]:
    """Each rule once in a failed stage; in the others, the lesser findings not yet shown."""
    shown: list[tuple[StageResult, list[Finding]]] = []
    lesser: set[str] = set()
    for stage in sorted(candidate.stages, key=lambda stage: stage.status is not Status.FAILED):
        firsts: dict[tuple[str, str], Finding] = {}
        for finding in stage.findings:
            severe = finding.severity is Severity.ERROR
            fresh = finding.rule.id not in lesser
            if severe or fresh or (stage.layer and not firsts):
                # Each fault that an agent fails under is a failure of its own.
                firsts.setdefault((finding.rule.id, finding.fault), finding)
        lesser.update(rule for rule, _ in firsts)
        if firsts:
            shown.append((stage, list(firsts.values())))
    return shown


def conclusion(candidate: CandidateResult) -> str:
    tally = Counter(stage.status for stage in candidate.stages)
    counts = ", ".join(f"{tally[status]} {status}" for status in Status if tally[status])
    if candidate.trial.error:
        return f"No verdict ({counts}): {candidate.trial.error}"
    if failed := next((stage for stage in candidate.stages if stage.layer), None):
        return f"Failed at {failed.id}, in the {failed.layer} layer ({counts})."
    if candidate.regressions:
        return f"Failed: {count(len(candidate.regressions), 'regression')} ({counts})."
    return f"Passed ({counts})." if candidate.passed else f"Failed: nothing was shown ({counts})."


def gate_text(result: GateResult, *, colour: bool = False) -> str:
    candidates = result.candidates
    several, rates = len(candidates) > 1, any(len(c.trial.rounds) > 1 for c in candidates)
    blocks = ["\n".join(one_line(_heading(c, several), 300) for c in candidates)]
    blocks.append(_table(_matrix(candidates, rates) if several else _list(candidates[0], rates)))
    for candidate in candidates:
        blocks += _details(candidate, f"{candidate.trial.name}: " if several else "", colour)
    closing = [f"{c.trial.name}: " * several + conclusion(c) for c in candidates]
    lines = [f"Evidence: {result.cassette}", *closing]
    return "\n\n".join([*blocks, "\n".join(one_line(line, 600) for line in lines)])


def _heading(candidate: CandidateResult, named: bool) -> str:
    trial = candidate.trial
    text = f"{trial.model} at {trial.base_url}" + (f", {trial.protocol}" if trial.protocol else "")
    return f"{trial.name}: {text}" if named else text


def _list(candidate: CandidateResult, rates: bool) -> list[list[str]]:
    rows = [[s.id, stage_cell(s, rates=rates), "; ".join(s.notes)] for s in candidate.stages]
    return [*rows, [], *([name, value] for name, value in measures(candidate).items())]


def _matrix(candidates: Sequence[CandidateResult], rates: bool) -> list[list[str]]:
    rows = [["", *(candidate.trial.name for candidate in candidates)]]
    for stages in zip(*(candidate.stages for candidate in candidates), strict=True):
        rows.append([stages[0].id, *(stage_cell(stage, rates=rates) for stage in stages)])
    measured = [measures(candidate) for candidate in candidates]
    return [*rows, [], *([name, *(each[name] for each in measured)] for name in measured[0])]


def _table(rows: list[list[str]]) -> str:
    return "\n".join(table_lines([[one_line(cell, 200) for cell in row] for row in rows]))


def _details(candidate: CandidateResult, prefix: str, colour: bool) -> Iterator[str]:
    for stage, findings in shown_findings(candidate):
        what = f"failed in the {stage.layer} layer" if stage.layer else "has lesser findings"
        title = one_line(f"{prefix}{stage.id} {what}:", 300)
        yield "\n".join([title, *findings_text(findings, colour=colour)])
    if candidate.regressions:
        yield "\n".join(one_line(f"{prefix}regression: {r}", 300) for r in candidate.regressions)


def gate_junit(result: GateResult) -> str:
    """A suite for each candidate, and a case for each stage."""
    from ..junit import JunitCase, JunitSuite, junit_xml

    suites: list[JunitSuite] = []
    for candidate in result.candidates:
        cases: list[JunitCase] = []
        for stage in candidate.stages:
            notes = "; ".join(stage.notes)
            failure = f"{stage.layer}: {stage.findings[0].message}" if stage.layer else None
            skipped = None if stage.status is Status.PASSED else f"{stage.status}: {notes}"
            details = "\n".join([*stage.notes, *findings_text(stage.findings)])
            cases.append(JunitCase(stage.id, failure, skipped, details, stage.seconds))
        cases += [JunitCase("baseline", regression) for regression in candidate.regressions]
        if not (candidate.passed or any(case.failure for case in cases)):
            cases.append(JunitCase("run", conclusion(candidate)))
        suites.append(JunitSuite(candidate.trial.name, cases))
    return junit_xml("retape gate", suites)
