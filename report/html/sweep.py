"""A sweep as a page: the grid, and each run's evidence."""

from dataclasses import dataclass

from ...harness.sweep.run import Sweep, SweptRun
from ..sweep.view import sweep_view
from .pages import render
from .recording import RecordingView, recording_of


@dataclass(frozen=True, slots=True)
class _RunPanel:
    id: str
    run: SweptRun
    recording: RecordingView | None


def sweep_html(sweep: Sweep) -> str:
    """The runs' conversations are shown if the sweep kept their cassettes."""
    view = sweep_view(sweep)
    panels = {id(run): _panel(f"run{number}", run) for number, run in enumerate(sweep.runs, 1)}
    worst_first = [*view.failures, *(run for run in sweep.runs if run.judgement.passed)]
    return render(
        "sweep",
        sweep=sweep,
        passed=sweep.passed,
        columns=view.columns,
        rows=[(row.fault, [panels.get(id(run)) for run in row.cells]) for row in view.rows],
        panels=[panels[id(run)] for run in worst_first],
    )


def _panel(name: str, run: SweptRun) -> _RunPanel:
    findings = run.judgement.findings
    recording = run.cassette and recording_of(f"{name}c", run.cassette, findings, excerpt=True)
    return _RunPanel(name, run, recording)
