"""A sweep as a page: its causes, the grid, and each run's evidence."""

from dataclasses import dataclass

from ...analyzers.findings import Finding
from ...harness.sweep.result import Cause, Sweep, SweptRun
from ..sweep.causes import headline
from ..sweep.view import allowances, sweep_view
from ..verdict import MEANINGS
from .pages import render
from .recording import RecordingView, recording_of


@dataclass(frozen=True, slots=True)
class _RunPanel:
    id: str
    run: SweptRun
    findings: list[Finding]
    recording: RecordingView | None


def sweep_html(sweep: Sweep) -> str:
    """The runs' conversations are shown if the sweep kept their cassettes."""
    view = sweep_view(sweep)
    panels = {id(run): _panel(f"run{number}", run) for number, run in enumerate(sweep.runs, 1)}
    worst_first = [*(run for cause in view.causes for run in cause.runs), *sweep.runs]

    def cards(causes: list[Cause]) -> list[tuple[Cause, str, list[_RunPanel]]]:
        return [(c, headline(c), [panels[id(run)] for run in c.runs]) for c in causes]

    return render(
        "sweep",
        sweep=sweep,
        passed=sweep.passed,
        allowances=list(allowances(sweep, view.causes)),
        causes=cards(view.causes),
        warnings=cards(view.warnings),
        meanings=MEANINGS,
        columns=view.columns,
        rows=[(row.fault, [panels.get(id(run)) for run in row.cells]) for row in view.rows],
        panels=[panels[key] for key in dict.fromkeys(map(id, worst_first))],
    )


def _panel(name: str, run: SweptRun) -> _RunPanel:
    findings = [*run.judgement.findings, *run.judgement.warnings]
    recording = run.cassette and recording_of(f"{name}c", run.cassette, findings, excerpt=True)
    return _RunPanel(name, run, findings, recording)
