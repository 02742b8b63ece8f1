"""Compares two cassettes by structure, and tells a regression from a mere difference."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from ...store.cassette import Cassette
from ...wire.json.shapes import as_object
from ...wire.neutral.model import Stop
from ..check.checker import OnProgress, Options, check_run
from ..findings import Finding, Severity, Side
from .steps import NOT_SENT, Answer, Step, pair_steps, steps_of

_GOOD_STOPS = (Stop.COMPLETE, Stop.TOOL_CALL)
# A median counts as changed when it differs by both this factor and this many milliseconds.
_TIMING_FACTOR, _TIMING_MS = 2, 250


@dataclass(frozen=True, slots=True)
class Change:
    # "answer", "tools", "arguments", "content", "stop", "usage", "end-marker", "finding",
    # "request" or "timing".
    aspect: str
    message: str
    regression: bool = False
    finding: Finding | None = None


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


class _Run:
    def __init__(
        self, cassette: Cassette, options: Options, on_progress: OnProgress | None
    ) -> None:
        self.steps = steps_of(cassette, on_progress)
        self.is_rerun = NOT_SENT in cassette.meta
        self.not_sent = as_object(cassette.meta.get(NOT_SENT))
        self.last_of_thread = {step.thread: step for step in self.steps}
        self.calls = Counter(
            (step.thread, name)
            for step in self.steps
            if step.answer
            for name, _ in step.answer.calls
        )
        self._findings: defaultdict[int | None, list[Finding]] = defaultdict(list)
        for finding in check_run([cassette], options, on_progress)[0].findings:
            # No agent saw a rerun's answers, so none can be blamed for what followed them.
            no_agent = self.is_rerun and finding.rule.side is Side.CLIENT
            if finding.severity is not Severity.INFO and not no_agent:
                self._findings[finding.exchange].append(finding)

    def findings(self, step: Step | None) -> list[Finding]:
        numbers = [*step.attempts, step.exchange] if step else []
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
    before, after = (_Run(cassette, Options(ignore), on_progress) for cassette in (old, new))
    pairs = pair_steps(before.steps, after.steps)
    judge = _Judge(before, after, pairs, fail_on)
    paired = set(pairs.values())
    rows = [judge.row(step, pairs.get(step)) for step in before.steps]
    rows += [judge.row(None, step) for step in after.steps if step not in paired]
    compared = [pair for pair in pairs.items() if not _why_not_compared(*pair)]
    first = _totals(old.name, before.steps, [step for step, _ in compared])
    second = _totals(new.name, after.steps, [step for _, step in compared])
    return Comparison(first, second, rows, list(_timing(first, second)))


class _Judge:
    def __init__(self, old: _Run, new: _Run, pairs: dict[Step, Step], fail_on: Severity) -> None:
        self._old, self._new, self._fail_on = old, new, fail_on
        self._threads = {first.thread: second.thread for first, second in pairs.items()}

    def row(self, old: Step | None, new: Step | None) -> Row:
        row = Row(old and old.exchange, new and new.exchange)
        if old and new:
            row.not_compared = _why_not_compared(old, new)
            row.changes += self._changes(old, new)
        elif old:
            self._explain_absence(old, row)
        elif new:
            row.not_compared = str(self._old.not_sent.get(new.question, "it has no counterpart"))
            broken = bool(new.failure and not new.faults)
            failing = f", which failed: {new.failure}" if broken else ""
            row.changes.append(Change("request", f"a step that is new{failing}", broken))
        row.changes += self._new_findings(old, new)
        return row

    def _explain_absence(self, old: Step, row: Row) -> None:
        if reason := self._new.not_sent.get(old.question):
            row.not_compared = f"it was not sent again, since {reason}"
            return
        row.not_compared = "it has no counterpart"
        last = self._new.last_of_thread.get(self._threads.get(old.thread, 0))
        concluded = last and last.answer and not last.answer.calls and not self._new.is_rerun
        if concluded and last and last.depth < old.depth and not old.follows_user:
            row.changes.append(Change("request", "the conversation ended in fewer steps"))
        else:
            row.changes.append(Change("request", "this step was never reached", not old.failure))

    def _changes(self, old: Step, new: Step) -> Iterator[Change]:
        if old.thread != new.thread and not old.depth:
            yield Change("request", "the conversation opens with other words")
        if len(new.attempts) > len(old.attempts):
            yield Change("request", f"it took {len(new.attempts) + 1} attempts")
        if new.faults:
            return
        if new.failure:
            if old.faults or not old.failure:
                yield Change("answer", f"no longer answered: {new.failure}", True)
        elif old.failure and not old.faults:
            yield Change("answer", f"now answered; before, {old.failure}")
        elif old.answer and new.answer and not old.faults:
            yield from self._tools(old, new, old.answer, new.answer)
            yield from _arguments(old.answer, new.answer)
            yield from _content(old.answer, new.answer)
            yield from _ending(old.answer, new.answer)

    def _tools(self, old: Step, new: Step, before: Answer, after: Answer) -> Iterator[Change]:
        was, now = (Counter(name for name, _ in answer.calls) for answer in (before, after))
        if was == now:
            return
        # A call that only moved to another step of its conversation is not lost.
        old_calls, new_calls = self._old.calls, self._new.calls
        lost = any(new_calls[new.thread, n] < old_calls[old.thread, n] for n in was if n not in now)
        unheard_of = any(not old_calls[old.thread, name] for name in now)
        message = f"calls {_listed(now)}; before, {_listed(was)}"
        yield Change("tools", message, lost or unheard_of)

    def _new_findings(self, old: Step | None, new: Step | None) -> Iterator[Change]:
        known = Counter(finding.rule.id for finding in self._old.findings(old))
        for finding in self._new.findings(new):
            known[finding.rule.id] -= 1
            if known[finding.rule.id] < 0:
                severe = finding.severity.reaches(self._fail_on)
                yield Change("finding", finding.message, severe, finding)


def _why_not_compared(old: Step, new: Step) -> str:
    if faults := old.faults or new.faults:
        return f"the fault {faults[0]} was injected into it"
    if old.failure:
        return "the baseline has no answer"
    return ""


def _listed(names: Counter[str]) -> str:
    shown = [name if times == 1 else f"{name} {times} times" for name, times in names.items()]
    return ", ".join(shown) or "no tool"


def _arguments(before: Answer, after: Answer) -> Iterator[Change]:
    """Whether they are valid is for the rules to say, in a finding."""
    known, last_shape = set(before.calls), dict(before.calls)
    for name, shape in dict.fromkeys(after.calls):
        if name in last_shape and (name, shape) not in known:
            yield Change("arguments", f"{name} gets {shape}; before, {last_shape[name]}")


def _content(before: Answer, after: Answer) -> Iterator[Change]:
    if before.has_text and not (after.has_text or after.calls):
        yield Change("content", "the answer is empty; before, it had text", True)
    elif bool(before.calls) != bool(after.calls):
        return
    elif before.has_text != after.has_text:
        yield Change("content", f"the answer {'now' if after.has_text else 'no longer'} has text")
    elif before.content_shape and after.content_shape not in (None, before.content_shape):
        yield Change("content", f"content is {after.content_shape}; before, {before.content_shape}")


def _ending(before: Answer, after: Answer) -> Iterator[Change]:
    worse = before.stop in _GOOD_STOPS and after.stop not in _GOOD_STOPS
    follows_from_calls = bool(before.calls) != bool(after.calls) and not worse
    if before.stop != after.stop and not follows_from_calls:
        yield Change("stop", f"stops as {after.stop}; before, as {before.stop}", worse)
    if bool(before.usage) != bool(after.usage):
        lost = after.usage is None
        yield Change("usage", f"token counts are {'no longer' if lost else 'now'} given", lost)
    if before.streamed != after.streamed:
        yield Change(
            "content", f"the answer is {'now' if after.streamed else 'no longer'} streamed"
        )
    elif before.streamed and before.has_end_marker != after.has_end_marker:
        lost = before.has_end_marker
        message = f"the stream {'no longer' if lost else 'now'} has its end marker"
        yield Change("end-marker", message, lost)


def _totals(name: str, steps: list[Step], compared: list[Step]) -> Totals:
    answers = [step.answer for step in compared if step.answer]
    usages = [answer.usage for answer in answers if answer.usage]
    inputs = [usage.input for usage in usages if usage.input is not None]
    outputs = [usage.output for usage in usages if usage.output is not None]
    firsts = [answer.first_token_ms for answer in answers if answer.first_token_ms]
    wholes = [answer.total_ms for answer in answers if answer.total_ms]
    return Totals(
        name,
        list(dict.fromkeys(step.model for step in steps if step.model)),
        sum(len(answer.calls) for answer in answers),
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
