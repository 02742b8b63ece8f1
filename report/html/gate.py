"""The gate's result as a page: the matrix, and each stage's evidence."""

from dataclasses import dataclass, replace

from ...harness.gate.result import CandidateResult, GateResult, StageResult, Status
from ...store.cassette import Cassette
from ..gate.text import conclusion, measures, stage_cell
from .pages import render
from .recording import RecordingView, recording_of


@dataclass(frozen=True, slots=True)
class _StagePanel:
    id: str
    candidate: CandidateResult
    stage: StageResult
    label: str
    recording: RecordingView | None
    # What the agent's command printed, where it failed.
    outputs: list[str]


def gate_html(result: GateResult, cassette: Cassette) -> str:
    """`cassette` is the evidence that the result was judged from."""
    candidates = result.candidates
    columns = [
        [
            _panel(f"m{m}s{s}", candidate, stage, cassette)
            for s, stage in enumerate(candidate.stages, 1)
        ]
        for m, candidate in enumerate(candidates, 1)
    ]
    panels = [panel for column in columns for panel in column]
    # The page opens at the first.
    panels.sort(key=lambda panel: panel.stage.status is not Status.FAILED)
    return render(
        "gate",
        result=result,
        passed=result.passed,
        undecided=result.exit_status == 2,
        conclusions=[(candidate, conclusion(candidate)) for candidate in candidates],
        rows=list(zip(*columns, strict=True)),
        measures=[measures(candidate) for candidate in candidates],
        panels=panels,
    )


def _panel(
    name: str, candidate: CandidateResult, stage: StageResult, cassette: Cassette
) -> _StagePanel:
    rounds = candidate.trial.rounds
    attempts = [each for played in rounds for each in played.attempts if each.stage == stage.id]
    runs = [run for each in attempts for run in cassette.executions[slice(*each.executions)]]
    recording = None
    if stage.exchanges:
        share = replace(cassette, executions=runs)
        recording = recording_of(f"{name}c", share, stage.findings, numbers=stage.exchanges)
    label = stage_cell(stage, rates=len(rounds) > 1)
    return _StagePanel(
        name, candidate, stage, label, recording, [a.output for a in attempts if a.output]
    )
