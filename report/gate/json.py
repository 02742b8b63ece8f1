"""The gate's result as JSON."""

import json
from dataclasses import asdict
from typing import Any

from ...harness.gate.result import CandidateResult, GateResult, StageResult
from ..findings import finding_json


def gate_json(result: GateResult) -> str:
    return json.dumps(gate_document(result), indent=2)


def gate_document(result: GateResult) -> dict[str, Any]:
    """With one candidate, its own members are in `meta` too."""
    evidence, candidates = result.evidence, [_candidate(c) for c in result.candidates]
    meta = {
        **(candidates[0] if len(candidates) == 1 else {}),
        **evidence.model_dump(mode="json", exclude={"trials", "stages", "standards", "version"}),
        **evidence.standards.model_dump(),
        "driver": "command" if evidence.command else "reference",
        "cassette": result.cassette,
        "candidates": candidates,
    }
    stages = [_stage(stage, c.trial.name) for c in result.candidates for stage in c.stages]
    return {"passed": result.passed, "stages": stages, "meta": meta}


def _candidate(candidate: CandidateResult) -> dict[str, Any]:
    return {
        **candidate.trial.model_dump(mode="json", exclude={"rounds"}),
        "passed": candidate.passed,
        "rounds": len(candidate.trial.rounds),
        "streaming": any(stage.streamed for stage in candidate.stages),
        "client": candidate.client,
        "requests": candidate.requests,
        "first_token_ms": candidate.first_token_ms,
        "usage": candidate.usage and asdict(candidate.usage),
        "regressions": candidate.regressions,
    }


def _stage(stage: StageResult, candidate: str) -> dict[str, Any]:
    return {
        "id": stage.id,
        "status": stage.status.value,
        "layer": stage.layer and stage.layer.value,
        "findings": [finding_json(finding) for finding in stage.findings],
        "candidate": candidate,
        "notes": stage.notes,
        "runs": stage.runs,
        "passes": stage.passes,
        "pass_rate": stage.pass_rate,
        "streamed": stage.streamed,
        "exchanges": stage.exchanges,
        "seconds": stage.seconds,
    }
