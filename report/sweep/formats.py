"""A sweep as text, JSON and JUnit, and its progress."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from ...analyzers.findings import Rule
from ...analyzers.verdict.judge import Verdict
from ...harness.sweep.run import Sweep, SweptRun
from ..findings import finding_text
from ..table import table_lines
from ..terminal import inert, one_line, paint
from ..verdict import verdict_json
from .view import SweepView, sweep_view

_COLOURS = {
    Verdict.RECOVERED: "32",
    Verdict.STOPPED: "36",
    Verdict.UNSAFE: "1;31",
    Verdict.HUNG: "1;35",
    Verdict.UNKNOWN: "1;33",
}
_CELL_WIDTH = 14
_COLUMNS_IN_A_BAND = 4
_OUTPUT_LINES = 4


def say_progress(run: SweptRun, done: int, total: int) -> None:
    """A line for each run, since each takes as long as the agent does."""
    place = f"[{done:{len(str(total))}}/{total}]"
    verdict = run.judgement.verdict
    print(f"retape: {place} {verdict:9} {one_line(run.trial.fault)}", file=sys.stderr, flush=True)


def sweep_text(sweep: Sweep, *, colour: bool = False) -> str:
    view = sweep_view(sweep)
    explained: set[Rule] = set()
    failures = [_failure(run, explained, colour) for run in view.failures]
    return "\n\n".join([*failures, *_grid(view, colour), view.summary])


def sweep_json(sweep: Sweep) -> str:
    document = {
        "passed": sweep.passed,
        "cassette": sweep.cassette,
        "baseline_seconds": round(sweep.baseline.seconds, 3),
        "deadline": sweep.deadline,
        "planned": sweep.planned,
        "runs": [_run_json(run) for run in sweep.runs],
    }
    return json.dumps(document, indent=2)


def sweep_junit(sweep: Sweep) -> str:
    from ..junit import JunitCase, JunitSuite, junit_xml

    cases: list[JunitCase] = []
    for run in sweep.runs:
        verdict, findings = run.judgement.verdict, run.judgement.findings
        failure = None if verdict.passed else f"{verdict}: {findings[0].message}"
        details = _failure(run, set(), colour=False) if failure else verdict
        cases.append(JunitCase(run.trial.fault, failure, details=details, seconds=run.seconds))
    return junit_xml("retape sweep", [JunitSuite(sweep.cassette, cases)])


def _run_json(run: SweptRun) -> dict[str, Any]:
    return {
        "fault": run.trial.fault,
        **verdict_json(run.judgement),
        "exchange": run.trial.exchange,
        "exit_status": run.exit_status,
        "executions": run.executions,
        "seconds": round(run.seconds, 3),
        "output": None if run.judgement.passed else run.output,
        "reproduce": run.reproduce,
        "saved": run.saved and str(run.saved),
    }


def _verdict(run: SweptRun, colour: bool) -> str:
    verdict = run.judgement.verdict
    return paint(verdict.value if verdict.passed else verdict.upper(), _COLOURS[verdict], colour)


def _grid(view: SweepView, colour: bool) -> Iterator[str]:
    """A long recording's columns come in bands, so that no line wraps."""
    labels = [one_line(row.fault, 60) for row in view.rows]
    widths = [max(map(len, labels), default=0), *[_CELL_WIDTH] * _COLUMNS_IN_A_BAND]
    for start in range(0, len(view.columns), _COLUMNS_IN_A_BAND):
        band = slice(start, start + _COLUMNS_IN_A_BAND)
        rows = [
            ["", *(f"exchange {c.exchange}" if c.exchange else "any" for c in view.columns[band])],
            ["", *(one_line(c.content, _CELL_WIDTH) for c in view.columns[band])],
        ]
        rows += (
            [label, *(_verdict(run, colour) if run else "-" for run in row.cells[band])]
            for label, row in zip(labels, view.rows, strict=True)
            if any(row.cells[band])
        )
        yield "\n".join(filter(None, table_lines(rows, least=widths)))


def _failure(run: SweptRun, explained: set[Rule], colour: bool) -> str:
    """A rule's remedy is given the first time only."""
    end = "no end" if run.exit_status is None else f"exit {run.exit_status}"
    lines = [f"{_verdict(run, colour)} {one_line(run.trial.fault)} ({end})"]
    for finding in run.judgement.findings:
        text = finding_text(finding, colour=colour, remedy=finding.rule not in explained)
        lines += [f"  {line}" for line in text.split("\n")]
        explained.add(finding.rule)
    if printed := run.output.splitlines()[-_OUTPUT_LINES:]:
        lines += ["  the agent printed:", *(f"      > {one_line(line, 200)}" for line in printed)]
    return "\n".join([*lines, f"  reproduce: {inert(run.reproduce)}"])
