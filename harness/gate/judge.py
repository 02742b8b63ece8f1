"""Judges the gate's evidence. The result depends on the cassette and on nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import median

from ...analyzers.findings import Finding, Severity
from ...store.cassette import Cassette
from ...transcript.parsed import ParsedExchange
from ...wire.http.exchange import header
from ...wire.neutral.model import Usage
from .contract import check_contract, check_listing, check_reach, is_about_admission
from .evidence import Evidence, Goal, ProbeRun, Round, Trial, evidence_in
from .goals import check_goal
from .layers import layer_of
from .observed import Note, Observed, Remark
from .result import CandidateResult, GateResult, Layer, StageResult, Status


def judge_evidence(cassette: Cassette) -> GateResult:
    evidence = evidence_in(cassette)
    candidates = [Judge(cassette, evidence, trial).candidate() for trial in evidence.trials]
    return GateResult(cassette.name, evidence, candidates)


@dataclass(slots=True)
class _Judged:
    """What was found in one run of a probe."""

    seen: Observed
    # Those that fail it, each with its layer; and the rest.
    failures: list[tuple[Finding, Layer]] = field(default_factory=list[tuple[Finding, Layer]])
    lesser: list[Finding] = field(default_factory=list[Finding])
    notes: list[Note] = field(default_factory=list[Note])


class Judge:
    """Judges one candidate's stages. The driver asks it too, to know when to stop."""

    def __init__(self, cassette: Cassette, evidence: Evidence, trial: Trial) -> None:
        self._cassette, self._evidence, self._trial = cassette, evidence, trial
        self._standards = evidence.standards
        self._judged: dict[tuple[int, str | None], _Judged] = {}

    def candidate(self) -> CandidateResult:
        rounds = self._trial.rounds or [Round()]
        stages = [_merged([self.stage(r, name) for r in rounds]) for name in self._evidence.stages]
        seen = [self._attempt(attempt).seen for played in rounds for attempt in played.attempts]
        steps = [step for one in seen for step in one.steps]
        driven = [s for one in seen if one.attempt.by_command for s in one.steps] or steps
        timed = (
            step.attempt for step in steps if step.attempt.streamed and not step.attempt.faults
        )
        waits = [a.first_token_ms for a in timed if a.first_token_ms is not None]
        return CandidateResult(
            self._trial,
            stages,
            sum(len(one.exchanges) for one in seen),
            _total_usage(steps),
            round(median(waits), 1) if waits else None,
            header(driven[0].exchange.request.headers, "user-agent") if driven else None,
        )

    def has_failed(self, played: Round, stage: str) -> bool:
        return any(self._attempt(a).failures for a in played.attempts if a.stage == stage)

    def stage(self, played: Round, name: str) -> StageResult:
        judged = [self._attempt(attempt) for attempt in played.attempts if attempt.stage == name]
        if name in played.unsupported:
            return StageResult(name, Status.UNSUPPORTED, notes=[played.unsupported[name]])
        if name in played.skipped or not judged:
            return StageResult(name, Status.SKIPPED, notes=[played.skipped.get(name, "not run")])
        failures = [failure for one in judged for failure in one.failures]
        if name == "text" and not failures:
            failures = list(self._first_answers(played))
        notes = [note for one in judged for note in one.notes]
        result = StageResult(
            name,
            Status.FAILED if failures else Status.PASSED,
            failures[0][1] if failures else None,
            [*(finding for finding, _ in failures), *(f for one in judged for f in one.lesser)],
            [note.text for note in notes],
            runs=1,
            passes=int(not failures),
            exchanges=[n + 1 for one in judged for n in range(*one.seen.attempt.exchanges)],
            streamed=any(step.asked.stream for one in judged for step in one.seen.steps),
            seconds=sum(one.seen.attempt.seconds for one in judged),
        )
        if not failures and any(note.unsupported for note in notes):
            return replace(result, status=Status.UNSUPPORTED, runs=0, passes=0)
        return result

    def _attempt(self, attempt: ProbeRun) -> _Judged:
        # A command shows its protocol only after the model list was fetched.
        key = id(attempt), self._trial.protocol
        if key not in self._judged:
            self._judged[key] = self._judge(attempt)
        return self._judged[key]

    def _judge(self, attempt: ProbeRun) -> _Judged:
        seen = Observed(self._cassette, attempt, self._standards.max_calls)
        judged = _Judged(seen)
        if seen.probe.goal is Goal.LISTING:
            self._take(judged, check_listing(seen, self._trial))
            return judged
        for finding in check_contract(seen):
            if seen.probe.goal is not Goal.ADMISSION or is_about_admission(finding, seen):
                self._add(judged, finding)
        if not judged.failures:
            goal = check_goal(seen) if seen.steps else ()
            self._take(judged, chain(check_reach(seen, self._trial), goal))
        return judged

    def _first_answers(self, played: Round) -> Iterator[tuple[Finding, Layer]]:
        """`auth` judges only the status of its answer. The rest of it is for `text` to judge."""
        for attempt in played.attempts:
            if attempt.probe.goal is Goal.ADMISSION and not self._attempt(attempt).failures:
                probe = attempt.probe.model_copy(update={"goal": Goal.ANSWER})
                yield from self._judge(attempt.model_copy(update={"probe": probe})).failures

    def _take(self, judged: _Judged, remarks: Iterator[Remark]) -> None:
        for remark in remarks:
            if isinstance(remark, Note):
                judged.notes.append(remark)
            else:
                self._add(judged, remark)
            if judged.failures:
                return

    def _add(self, judged: _Judged, finding: Finding) -> None:
        if finding.rule.id in self._standards.ignore and judged.seen.was_answered:
            judged.notes.append(Note(f"ignored: {finding.rule.id}"))
            return
        number = finding.exchange and finding.exchange + judged.seen.attempt.exchanges[0]
        placed = replace(finding, cassette=self._cassette.name, exchange=number)
        if finding.severity.reaches(Severity(self._standards.fail_on)):
            judged.failures.append((placed, layer_of(finding, judged.seen)))
        else:
            judged.lesser.append(placed)


def _merged(rounds: list[StageResult]) -> StageResult:
    """A stage passes only if it did so in every round that tried it."""
    order = [Status.FAILED, Status.UNSUPPORTED, Status.PASSED, Status.SKIPPED]
    rounds = sorted(rounds, key=lambda result: order.index(result.status))
    return replace(
        rounds[0],
        findings=[finding for result in rounds for finding in result.findings],
        notes=list(dict.fromkeys(rounds[0].notes)),
        runs=sum(result.runs for result in rounds),
        passes=sum(result.passes for result in rounds),
        exchanges=sorted(number for result in rounds for number in result.exchanges),
        seconds=round(sum(result.seconds for result in rounds), 3),
    )


def _total_usage(steps: list[ParsedExchange]) -> Usage | None:
    given = [step.turn.usage for step in steps if step.turn.usage]
    if not given:
        return None
    return Usage(
        sum(usage.input or 0 for usage in given), sum(usage.output or 0 for usage in given)
    )
