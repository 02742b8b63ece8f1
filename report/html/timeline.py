"""Where things stand on the page's timelines, in percent of their width."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ...analyzers.findings import Finding
from ...faults.fault import Trait
from ...faults.kinds import traits_of
from ...wire.http.exchange import Ending, Execution
from ..show.view import ExchangeView
from .events import Events

# The events' share of an exchange's timeline. The rest is for what came after them.
_EVENTS_WIDTH = 90
# With more events than this, like ones are drawn as one bar.
_DRAWN_SINGLY = 48
_LEAST_WIDTH = 0.6


@dataclass(frozen=True, slots=True)
class Mark:
    """A bar or a point on a timeline."""

    # Its class in the style sheet.
    kind: str
    x: float
    # 0 for a point.
    width: float
    title: str
    # The event that it leads to or, on a recording's timeline, the exchange.
    target: int | None = None


@dataclass(frozen=True, slots=True)
class Lane:
    """One row of a timeline."""

    kind: str
    label: str
    marks: list[Mark]


def exchange_lanes(view: ExchangeView, events: Events, findings: Sequence[Finding]) -> list[Lane]:
    """Events are spaced evenly, since a replay or a buffer can give many of them the same time."""
    if len(events.meanings) < 2 and not (events.calls or view.runs):
        return []
    step = _EVENTS_WIDTH / max(len(events.meanings), 1)
    cited = [
        Mark(f.severity, _round((f.event - 0.5) * step), 0, f.rule.id, f.event)
        for f in findings
        if f.event and f.event <= len(events.meanings)
    ]
    lanes = [Lane("events", "events", [*_event_marks(events, step), *cited])]
    lanes += _call_lanes(view, events, step)
    lanes += [
        Lane("fault", "fault", [_fault_mark(f, view, events, step)]) for f in view.attempt.faults
    ]
    return lanes


def _call_lanes(view: ExchangeView, events: Events, step: float) -> list[Lane]:
    lanes: dict[int, Lane] = {}
    for call, opened, done in events.calls:
        title = f"opened at event {opened}, " + (f"done at {done}" if done else "never done")
        last = done or len(events.meanings)
        bar = _bar("call" if done else "unfinished", opened, last, step, title)
        lanes[id(call)] = Lane("call", call.name, [bar])
    for run in view.runs:
        own = Lane("ran", run.execution.tool, [])
        home = lanes.setdefault(id(run.issued.call if run.issued else run), own)
        home.marks.append(_run_mark(run.execution, view, events, step))
    return list(lanes.values())


def _event_marks(events: Events, step: float) -> Iterator[Mark]:
    sizes = [(meaning, 1) for meaning in events.meanings]
    if len(sizes) > _DRAWN_SINGLY:
        sizes = [(meaning, len(list(alike))) for meaning, alike in groupby(events.meanings)]
    last = 0
    for meaning, size in sizes:
        first, last = last + 1, last + size
        which = f"event {first}" if first == last else f"events {first} to {last}"
        ms = events.times[first - 1]
        title = f"{which}: {meaning}" + ("" if ms is None else f", at {ms:,.1f} ms")
        yield _bar(meaning, first, last, step, title)


def _bar(kind: str, first: int, last: int, step: float, title: str) -> Mark:
    width = max((last - first + 1) * step, _LEAST_WIDTH)
    return Mark(kind, _round((first - 1) * step), _round(width), title, first)


def _run_mark(run: Execution, view: ExchangeView, events: Events, step: float) -> Mark:
    x, title = (100 + _EVENTS_WIDTH) / 2, f"{run.tool} ran"
    if view.started is not None:
        ms = (run.started - view.started) * 1000
        title += f" at {ms:,.1f} ms"
        seen = bisect_right(events.times, ms, key=lambda time: time or 0)
        if seen < len(events.times):
            x, title = seen * step, f"{title}, before event {seen + 1}"
    return Mark("ran", _round(x), 0, title)


def _fault_mark(spec: str, view: ExchangeView, events: Events, step: float) -> Mark:
    """A fault that has no one place covers the whole response."""
    total = len(events.meanings)
    cuts = Trait.CUTS in traits_of([spec]) or view.attempt.ending is not Ending.FINISHED
    if view.attempt.status < 400 and "error" in events.meanings:
        number = events.meanings.index("error") + 1
        return Mark("fault", _round((number - 0.5) * step), 0, spec, number)
    if cuts or not total:
        return Mark("fault", _round(total * step), 0, spec, total or None)
    return _bar("fault", 1, total, step, spec)


def recording_lanes(views: Sequence[ExchangeView]) -> tuple[list[Lane], float]:
    """The exchanges and executions on one clock, and its length in milliseconds."""
    timed = [(view, view.started) for view in views if view.started is not None]
    if len(timed) < 2:
        return [], 0
    runs = [(run.execution, view.attempt.number) for view, _ in timed for run in view.runs]
    ends = [started + view.attempt.end_ms / 1000 for view, started in timed]
    start = min(started for _, started in timed)
    length = max(ends + [run.ended or run.started for run, _ in runs]) - start
    if length <= 0:
        return [], 0

    def x(moment: float) -> float:
        return _round(1 + 97 * max(moment - start, 0) / length)

    lanes = [
        Lane("events", "exchanges", []),
        Lane("ran", "tools ran", []),
        Lane("fault", "faults", []),
    ]
    for (view, started), end in zip(timed, ends, strict=True):
        width = _round(max(x(end) - x(started), _LEAST_WIDTH))
        number = view.attempt.number
        lanes[0].marks.append(Mark(_outcome(view), x(started), width, f"exchange {number}", number))
        lanes[2].marks.extend(
            Mark("fault", x(end), 0, spec, number) for spec in view.attempt.faults
        )
    # Where bars overlap, the failed ones are to be on top.
    lanes[0].marks.sort(key=lambda mark: mark.kind == "error")
    lanes[1].marks.extend(Mark("ran", x(run.started), 0, run.tool, at) for run, at in runs)
    return [lane for lane in lanes if lane.marks], length * 1000


def _outcome(view: ExchangeView) -> str:
    if view.error is not None or view.attempt.ending is not Ending.FINISHED:
        return "error"
    return "other" if not (turn := view.attempt.turn) else "call" if turn.tool_calls else "text"


def _round(percent: float) -> float:
    return round(percent, 2)
