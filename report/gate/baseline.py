"""Holds the gate's result against an earlier one, as its JSON report gave it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ...analyzers.findings import Area, Severity
from ...errors import RetapeError
from ...harness.gate.judge import judge_evidence
from ...harness.gate.result import GateResult, StageResult, Status
from ...store.files import open_cassette
from .json import gate_document


class _SavedFinding(BaseModel):
    rule: str


class _SavedStage(BaseModel):
    id: str
    status: Status
    findings: list[_SavedFinding] = []
    candidate: str = ""
    pass_rate: float | None = None


class Baseline(BaseModel):
    """The parts of an earlier JSON report that a new result is compared with."""

    stages: list[_SavedStage]

    def stages_for(self, name: str) -> dict[str, _SavedStage]:
        """One earlier candidate is the baseline of all. Several are matched by name."""
        names = dict.fromkeys(stage.candidate for stage in self.stages)
        if len(names) != 1 and name not in names:
            raise RetapeError(
                f"the baseline has no candidate `{name}`, only: {', '.join(names) or 'none'}. "
                "Give a result that has it, or one with a single candidate."
            )
        return {s.id: s for s in self.stages if len(names) == 1 or s.candidate == name}


def load_baseline(path: Path) -> Baseline:
    """From a JSON report, or from an evidence cassette."""
    try:
        document: Any = json.loads(path.read_bytes())
    except OSError as error:
        raise RetapeError(f"cannot read the baseline {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        document = gate_document(judge_evidence(open_cassette(str(path))))
    try:
        return Baseline.model_validate(document)
    except ValueError:
        raise RetapeError(
            f"{path} is no result of the gate. Make one with `retape gate --format json -o FILE`."
        ) from None


def mark_regressions(result: GateResult, baseline: Baseline) -> None:
    for candidate in result.candidates:
        earlier = baseline.stages_for(candidate.trial.name)
        stopped = candidate.trial.error or any(s.layer for s in candidate.stages)
        for stage in candidate.stages:
            # A stage that an earlier failure kept from running says nothing more.
            if stage.id in earlier and not (stopped and stage.status is Status.SKIPPED):
                candidate.regressions += _regressions(stage, earlier[stage.id])


def _regressions(stage: StageResult, before: _SavedStage) -> Iterator[str]:
    if before.status is Status.PASSED and stage.status is not Status.PASSED:
        yield f"{stage.id} passed, and is now {stage.status}"
    elif stage.pass_rate is not None and stage.pass_rate < (before.pass_rate or 0):
        yield f"{stage.id} passed {before.pass_rate:.0%} of runs, and now {stage.pass_rate:.0%}"
    elif before.status is Status.PASSED:
        known = {finding.rule for finding in before.findings}
        for rule in dict.fromkeys(finding.rule for finding in stage.findings):
            # Rate limits and slow moments come and go.
            lasting = rule.severity is Severity.WARNING and rule.area is not Area.ERROR
            if lasting and rule.id not in known:
                yield f"{stage.id} has the new warning {rule.id}"
