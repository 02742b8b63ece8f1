"""What the gate found. Every report is rendered from this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from ...analyzers.findings import Finding
from ...wire.neutral.model import Usage
from .evidence import Evidence, Trial


class Status(StrEnum):
    """How a stage came out."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNSUPPORTED = "unsupported"


class Layer(StrEnum):
    """The part of the stack that a failed stage puts at fault."""

    ENDPOINT = "endpoint"
    CAPABILITY = "capability"
    SCHEMA = "schema"
    STREAM = "stream"
    LOOP = "loop"


@dataclass(slots=True)
class StageResult:
    """How one candidate did in one stage, over all rounds."""

    id: str
    status: Status
    # None unless it failed.
    layer: Layer | None = None
    # The one that failed it comes first.
    findings: list[Finding] = field(default_factory=list[Finding])
    # What was seen; or why it was skipped, or is unsupported.
    notes: list[str] = field(default_factory=list[str])
    # The rounds in which it passed or failed, and those in which it passed.
    runs: int = 0
    passes: int = 0
    # Their numbers in the cassette.
    exchanges: list[int] = field(default_factory=list[int])
    # Whether any of them asked for a stream.
    streamed: bool = False
    seconds: float = 0

    @property
    def pass_rate(self) -> float | None:
        return self.passes / self.runs if self.runs else None


@dataclass(slots=True)
class CandidateResult:
    """How one candidate did in every stage, and what that cost."""

    trial: Trial
    stages: list[StageResult]
    requests: int
    # The sum of the counters that were given.
    usage: Usage | None
    # The median over streamed turns.
    first_token_ms: float | None
    # The User-Agent of whoever drove.
    client: str | None
    # Against `--baseline`.
    regressions: list[str] = field(default_factory=list[str])

    @property
    def passed(self) -> bool:
        statuses = {stage.status for stage in self.stages}
        broken = self.trial.error or self.regressions or Status.FAILED in statuses
        return Status.PASSED in statuses and not broken


@dataclass(slots=True)
class GateResult:
    """The judged evidence of every candidate."""

    # The evidence's path.
    cassette: str
    evidence: Evidence
    candidates: Sequence[CandidateResult]

    @property
    def passed(self) -> bool:
        return bool(self.candidates) and all(candidate.passed for candidate in self.candidates)

    @property
    def exit_status(self) -> int:
        if any(candidate.trial.error for candidate in self.candidates):
            return 2
        return 0 if self.passed else 1
