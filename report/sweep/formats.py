"""A sweep as text, JSON and JUnit, and its progress."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from ...analyzers.verdict.judge import Verdict
from ...harness.sweep.result import Cause, Sweep, SweptRun
from ..findings import findings_text
from ..table import table_lines
from ..terminal import Colour, inert, one_line, paint
from ..verdict import verdict_json
from .causes import cause_json, cause_lines, ending, headline, printed_lines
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


def say_progress(run: SweptRun, done: int, total: int) -> None:
    """A line for each run, since each takes as long as the agent does."""
    place = f"[{done:{len(str(total))}}/{total}]"
    verdict = run.judgement.verdict
    print(f"retape: {place} {verdict:9} {one_line(run.trial.fault)}", file=sys.stderr, flush=True)


def sweep_text(sweep: Sweep, *, colour: bool = False, grid: bool = True) -> str:
    view = sweep_view(sweep)
    blocks = [_cause(cause, _label(cause, colour), colour, cause.known) for cause in view.causes]
    warning = paint("warning", Colour.YELLOW, colour)
    blocks += [_cause(cause, warning, colour, brief=True) for cause in view.warnings]
    return "\n\n".join([*blocks, *(_grid(view, colour) if grid else ()), view.summary])


def sweep_json(sweep: Sweep) -> str:
    return json.dumps(sweep_document(sweep), indent=2)


def sweep_document(sweep: Sweep) -> dict[str, Any]:
    view = sweep_view(sweep)
    return {
        "passed": sweep.passed,
        "cassette": sweep.cassette,
        "baseline_seconds": round(sweep.baseline.seconds, 3),
        "deadline": sweep.deadline,
        "planned": sweep.planned,
        "ignored": list(sweep.ignored),
        "causes": list(map(cause_json, view.causes)),
        "warnings": list(map(cause_json, view.warnings)),
        "runs": [_run_json(run, sweep.is_known(run)) for run in sweep.runs],
    }


def sweep_junit(sweep: Sweep) -> str:
    """A case for each run. Runs with one cause have one message, by which CI systems group them."""
    from ..junit import JunitCase, JunitSuite, junit_xml

    worst: dict[int, Cause] = {}
    for cause in reversed(sweep.causes()):
        worst |= dict.fromkeys(map(id, cause.runs), cause)
    cases: list[JunitCase] = []
    for run in sweep.runs:
        failure, skipped, cause = None, None, worst.get(id(run))
        if cause and cause.known:
            skipped = f"known: {headline(cause)}"
        elif cause:
            failure = f"{run.judgement.verdict}: {headline(cause)}"
        cases.append(JunitCase(run.trial.fault, failure, skipped, _details(run), run.seconds))
    suite = JunitSuite(sweep.cassette, cases, sweep_text(sweep, grid=False))
    return junit_xml("retape sweep", [suite])


def _run_json(run: SweptRun, known: bool) -> dict[str, Any]:
    return {
        "fault": run.trial.fault,
        **verdict_json(run.judgement),
        "known": known,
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
    word = verdict.value if run.judgement.passed else verdict.upper()
    return paint(word, _COLOURS[verdict], colour)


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


def _label(cause: Cause, colour: bool) -> str:
    return paint("known", Colour.DIM, colour) if cause.known else _verdict(cause.runs[0], colour)


def _cause(cause: Cause, label: str, colour: bool, brief: bool) -> str:
    lines = cause_lines(cause, colour=colour, brief=brief)
    return "\n  ".join([f"{label}: {headline(cause)}", *lines])


def _details(run: SweptRun) -> str:
    judgement = run.judgement
    found = findings_text([*judgement.findings, *judgement.warnings])
    if judgement.passed:
        return "\n".join([judgement.verdict, *found])
    heading = f"{_verdict(run, colour=False)} {one_line(run.trial.fault)} ({ending(run)})"
    return "\n".join([heading, *found, *printed_lines(run), f"reproduce: {inert(run.reproduce)}"])
