"""One whole run of the gate: drive, save the evidence, and judge what was saved."""

import os
from datetime import datetime
from pathlib import Path

from ...errors import RetapeError
from ...proxy.transports.server import run
from ...store.files import open_cassette
from ...store.tape.log import NEW
from ...store.tape.workspace import Workspace
from ...store.tape.writer import save_cassette
from .judge import judge_evidence
from .plan import Plan
from .result import GateResult
from .trials import INTERRUPTED, OnProgress, drive

EVIDENCE_FOLDER = Path(".retape")


def run_gate(plan: Plan, save: Path | None, overwrite: bool, on_progress: OnProgress) -> GateResult:
    """Raises RetapeError if no candidate could be tried at all."""
    path = save or EVIDENCE_FOLDER / f"gate-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}.tape"
    # A path that will not do is refused before any token is spent.
    with Workspace(path) as workspace:
        workspace.check_replaceable(overwrite)
    cassette = run(drive(plan, os.environ.copy(), on_progress))
    trials = judge_evidence(cassette).candidates
    if all(one.trial.error and not any(stage.runs for stage in one.stages) for one in trials):
        raise RetapeError(trials[0].trial.error)
    if path.exists() and any(one.trial.error == INTERRUPTED for one in trials):
        # Part of a run does not take the place of a whole one.
        path = Path(f"{path}{NEW}")
    save_cassette(path, cassette, overwrite=overwrite)
    return judge_evidence(open_cassette(str(path)))
