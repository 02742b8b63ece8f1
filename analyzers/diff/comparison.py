"""Compares two cassettes by structure, and tells a regression from a mere difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import median

from ...store.cassette import Cassette
from ...transcript.model import Attempt
from ...transcript.questions import NOT_SENT, questions_in, why_unanswered
from ...transcript.run import Transcript
from ...wire.edit.requests import question_digest
from ...wire.json.shapes import as_object
from ..check.checker import Checker, OnProgress, Options
from ..findings import Finding, Severity, Side
from .answers import Change, answer_changes, calls_in
from .counterparts import counterparts

# A median counts as changed when it differs by both this factor and this many milliseconds.
_TIMING_FACTOR, _TIMING_MS = 2, 250


@dataclass(slots=True)
class Row:
    """Two exchanges that correspond, or one that has no counterpart."""

    old: int | None
    new: int | None
    changes: list[Change] = field(default_factory=list[Change])
    # Why the two answers were not compared. Empty if they were.
    not_compared: str = ""


@dataclass(frozen=True, slots=True)
class Totals:
    """One side's figures, over the answers that were compared. Times are medians."""

    cassette: str
    models: list[str]
    tool_calls: int
    input_tokens: int | None
    output_tokens: int | None
    first_token_ms: float | None
    total_ms: float | None


@dataclass(slots=True)
class Comparison:
    """Everything that differs between two cassettes."""

    old: Totals
    new: Totals
    rows: list[Row]
    # Those that are about the cassettes as wholes.
    changes: list[Change]

    @property
    def compared(self) -> int:
        return sum(not row.not_compared for row in self.rows)

    @property
    def all_changes(self) -> list[Change]:
        return [*(change for row in self.rows for change in row.changes), *self.changes]

    @property
    def regressions(self) -> int:
        return sum(change.regression for change in self.all_changes)

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.regressions


class _ComparedRun:
    """One of the two cassettes, read and checked."""

    def __init__(
        self, cassette: Cassette, options: Options, on_progress: OnProgress | None
    ) -> None:
        transcript = Transcript(cassette, question_digest)
        checked = Checker(transcript, options).run(on_progress)
        # Each question's last attempt, with those before it.
        self.steps = questions_in(transcript)
        self.is_rerun = NOT_SENT in cassette.meta
        self.not_sent = as_object(cassette.meta.get(NOT_SENT))
        self.last_of_thread = {step.thread: step for step in self.steps}
        self.calls = Counter(
            (step.thread, call.name)
            for step in self.steps
            if not why_unanswered(step)
            for call in calls_in(step)
        )
        self._findings: defaultdict[int | None, list[Finding]] = defaultdict(list)
        for finding in checked.findings:
            # No agent saw a rerun's answers, so none can be blamed for what followed them.
            no_agent = self.is_rerun and finding.rule.side is Side.CLIENT
            if finding.severity is not Severity.INFO and not no_agent:
                self._findings[finding.exchange].append(finding)

    def findings(self, step: Attempt | None) -> list[Finding]:
        numbers = [each.number for each in (*self.steps[step], step)] if step else []
        return [finding for number in numbers for finding in self._findings.get(number, ())]


def compare(
    old: Cassette,
    new: Cassette,
    *,
    ignore: frozenset[str] = frozenset(),
    fail_on: Severity = Severity.ERROR,
    on_progress: OnProgress | None = None,
) -> Comparison:
    """A finding that only `new` has is a regression if it reaches `fail_on`."""
    before, after = (
        _ComparedRun(cassette, Options(ignore), on_progress) for cassette in (old, new)
    )
    pairs = counterparts(list(before.steps), list(after.steps))
    judge = _Comparer(before, after, pairs, fail_on)
    paired = set(pairs.values())
    rows = [judge.row(step, pairs.get(step)) for step in before.steps]
    rows += [judge.row(None, step) for step in after.steps if step not in paired]
    compared = [pair for pair in pairs.items() if not _why_not_compared(*pair)]
    first = _totals(old.name, before.steps, [step for step, _ in compared])
    second = _totals(new.name, after.steps, [step for _, step in compared])
    return Comparison(first, second, rows, list(_timing(first, second)))


class _Comparer:
    def __init__(
        self, old: _ComparedRun, new: _ComparedRun, pairs: dict[Attempt, Attempt], fail_on: Severity
    ) -> None:
        self._old, self._new, self._fail_on = old, new, fail_on
        self._threads = {first.thread: second.thread for first, second in pairs.items()}

    def row(self, old: Attempt | None, new: Attempt | None) -> Row:
        row = Row(old and old.number, new and new.number)
        if old and new:
            row.not_compared = _why_not_compared(old, new)
            row.changes += self._changes(old, new)
        elif old:
            self._explain_absence(old, row)
        elif new:
            row.not_compared = str(self._old.not_sent.get(new.question, "it has no counterpart"))
            failure = "" if new.faults else why_unanswered(new)
            failing = f", which failed: {failure}" if failure else ""
            row.changes.append(Change("request", f"a step that is new{failing}", bool(failure)))
        row.changes += self._new_findings(old, new)
        return row

    def _explain_absence(self, old: Attempt, row: Row) -> None:
        if reason := self._new.not_sent.get(old.question):
            row.not_compared = f"it was not sent again, since {reason}"
            return
        row.not_compared = "it has no counterpart"
        last = self._new.last_of_thread.get(self._threads.get(old.thread, 0))
        concluded = last and not (why_unanswered(last) or calls_in(last) or self._new.is_rerun)
        if concluded and last and last.depth < old.depth and old.ends_with_result:
            row.changes.append(Change("request", "the conversation ended in fewer steps"))
        else:
            row.changes.append(
                Change("request", "this step was never reached", not why_unanswered(old))
            )

    def _changes(self, old: Attempt, new: Attempt) -> Iterator[Change]:
        if old.thread != new.thread and not old.depth:
            yield Change("request", "the conversation opens with other words")
        if (retries := len(self._new.steps[new])) > len(self._old.steps[old]):
            yield Change("request", f"it took {retries + 1} attempts")
        if new.faults:
            return
        old_failure, new_failure = why_unanswered(old), why_unanswered(new)
        if new_failure:
            if old.faults or not old_failure:
                yield Change("answer", f"no longer answered: {new_failure}", True)
        elif old_failure and not old.faults:
            yield Change("answer", f"now answered; before, {old_failure}")
        elif not old.faults:
            yield from self._tools(old, new)
            yield from answer_changes(old, new)

    def _tools(self, old: Attempt, new: Attempt) -> Iterator[Change]:
        was, now = (Counter(call.name for call in calls_in(step)) for step in (old, new))
        if was == now:
            return
        # A call that only moved to another step of its conversation is not lost.
        old_calls, new_calls = self._old.calls, self._new.calls
        lost = any(new_calls[new.thread, n] < old_calls[old.thread, n] for n in was if n not in now)
        unheard_of = any(not old_calls[old.thread, name] for name in now)
        message = f"calls {_listed(now)}; before, {_listed(was)}"
        yield Change("tools", message, lost or unheard_of)

    def _new_findings(self, old: Attempt | None, new: Attempt | None) -> Iterator[Change]:
        known = Counter(finding.rule.id for finding in self._old.findings(old))
        for finding in self._new.findings(new):
            known[finding.rule.id] -= 1
            if known[finding.rule.id] < 0:
                severe = finding.severity.reaches(self._fail_on)
                yield Change("finding", finding.message, severe, finding)


def _why_not_compared(old: Attempt, new: Attempt) -> str:
    if faults := old.faults or new.faults:
        return f"the fault {faults[0]} was injected into it"
    if why_unanswered(old):
        return "the baseline has no answer"
    return ""


def _listed(names: Counter[str]) -> str:
    shown = [name if times == 1 else f"{name} {times} times" for name, times in names.items()]
    return ", ".join(shown) or "no tool"


def _totals(name: str, steps: Iterable[Attempt], compared: list[Attempt]) -> Totals:
    answers = [step for step in compared if not why_unanswered(step)]
    usages = [answer.turn.usage for answer in answers if answer.turn and answer.turn.usage]
    inputs = [usage.input for usage in usages if usage.input is not None]
    outputs = [usage.output for usage in usages if usage.output is not None]
    firsts = [answer.first_token_ms for answer in answers if answer.first_token_ms]
    wholes = [answer.end_ms for answer in answers if answer.end_ms]
    return Totals(
        name,
        list(dict.fromkeys(step.model for step in steps if step.model)),
        sum(len(calls_in(answer)) for answer in answers),
        sum(inputs) if inputs else None,
        sum(outputs) if outputs else None,
        median(firsts) if firsts else None,
        median(wholes) if wholes else None,
    )


def _timing(old: Totals, new: Totals) -> Iterator[Change]:
    for what, was, now in (
        ("the first token", old.first_token_ms, new.first_token_ms),
        ("a whole answer", old.total_ms, new.total_ms),
    ):
        if (
            was
            and now
            and abs(now - was) > _TIMING_MS
            and not (1 / _TIMING_FACTOR < now / was < _TIMING_FACTOR)
        ):
            yield Change("timing", f"{what} takes {now:,.0f} ms; before, {was:,.0f} ms")
