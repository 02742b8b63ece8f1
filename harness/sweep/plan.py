"""Chooses the faults of a sweep: each one that applies, at each point of the baseline."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...errors import RetapeError
from ...faults.fault import AFTER_TOOL, EVENT_POINT, POINTS, FaultSpec, Group
from ...faults.kinds import KINDS, ORDER
from ...faults.plan import FaultPlan, fits
from ...faults.spec import parse_fault
from ...store.cassette import Cassette
from ...wire.http.exchange import Exchange
from ...wire.reader import Reading, read_response

# An agent treats these alike wherever they strike, so the quick set tries each only once.
_QUICK_ONCE = ("400", "429", "500,times=always", "slow", "rechunk")
_QUICK = (
    "500",
    "stream-error",
    "malformed-json",
    "unknown-tool",
    "malformed-args",
    "invalid-args",
    "duplicate-call",
    "length",
    "no-finish",
    "no-done",
)
_QUICK_CUTS = ("disconnect", "truncate")
_LASTING = ("500,times=always", "429,times=always", "truncate,times=always")
_BEFORE_DONE = " before call-done"


@dataclass(frozen=True, slots=True)
class PlannedRun:
    """One fault that the sweep tries, in a run of its own."""

    # As `--fault` takes it.
    fault: str
    # Its cell in the grid: the fault less its exchange, and the baseline's exchange that it fits.
    row: str
    exchange: int | None


@dataclass(frozen=True, slots=True)
class _PossibleRun:
    row: str
    spec: str


def plan_sweep(
    cassette: Cassette,
    given: Sequence[str] = (),
    *,
    exhaustive: bool = False,
    can_interrupt: bool = False,
) -> list[PlannedRun]:
    """`given` faults replace the built-in ones, and run as typed unless it is `exhaustive`."""
    baseline = cassette.exchanges
    if given:
        return [t for text in dict.fromkeys(given) for t in _given(text, baseline, exhaustive)]
    trials: list[PlannedRun] = []
    met: set[str] = set()
    for number, exchange in enumerate(baseline, 1):
        tried: set[object] = set()
        for candidate in _candidates(exchange, exhaustive):
            first = candidate.spec not in met
            if not (first or exhaustive) and candidate.spec in _QUICK_ONCE:
                continue
            if (effect := _effect(parse_fault(candidate.spec), exchange)) is None:
                continue
            met.add(candidate.spec)
            if effect not in tried:
                tried.add(effect)
                trials.append(
                    PlannedRun(_aimed(candidate.spec, number, first), candidate.row, number)
                )
    return sorted(trials, key=_grid_order)


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise RetapeError(f"--shard takes I/N with I from 1 to N, such as 2/4, not {text!r}.")
    return int(found[1]), int(found[2])


def _aimed(spec: str, number: int, first: bool) -> str:
    """A fault finds the first exchange that it fits by itself, in whatever order they come.

    An event's number may also fit an earlier exchange, where it means something else.
    """
    return spec if first and EVENT_POINT not in spec else f"{spec},on={number}"


def _given(text: str, baseline: Sequence[Exchange], exhaustive: bool) -> list[PlannedRun]:
    spec = parse_fault(text)
    if "on" in spec.options or "rate" in spec.options:
        return [PlannedRun(spec.text, spec.text, spec.options.get("on"))]
    places = (n for n, each in enumerate(baseline, 1) if fits(spec, each.request, each.response))
    first = PlannedRun(spec.text, spec.text, next(places, None))
    later = (PlannedRun(f"{spec.text},on={number}", spec.text, number) for number in places)
    return [first, *later] if exhaustive else [first]


def _candidates(exchange: Exchange, exhaustive: bool) -> Iterator[_PossibleRun]:
    reading = read_response(exchange.request, exchange.response)
    if exhaustive:
        cuts = [name for name, kind in KINDS.items() if kind.points]
        whole = [*(name for name in KINDS if name not in cuts), *_LASTING]
    else:
        cuts, whole = _QUICK_CUTS, [*_QUICK_ONCE, *_QUICK]
    yield from (_PossibleRun(spec, spec) for spec in whole)
    calls = len(reading.calls) if reading else 0
    for kind in cuts:
        for point in _points(calls, exhaustive):
            yield _PossibleRun(f"{kind}@{point}", f"{kind}@{point}")
        if reading and (event := _before_done(reading)):
            yield _PossibleRun(kind + _BEFORE_DONE, f"{kind}@{EVENT_POINT}{event}")
        if not reading:
            yield _PossibleRun(kind, kind)
    for name, kind in KINDS.items() if exhaustive else ():
        for call in range(2, calls + 1) if kind.group is Group.TOOL_CALLS else ():
            yield _PossibleRun(f"{name},call={call}", f"{name},call={call}")


def _points(calls: int, exhaustive: bool) -> Iterator[str]:
    """Where two of them are the same place, the earlier name is kept."""
    yield from dict.fromkeys(("start", AFTER_TOOL, *POINTS))
    # With one call done and the next not, an eager agent has done half of the turn's work.
    for call in range(2, calls + 1) if exhaustive else range(2, min(calls, 2) + 1):
        yield f"first-arg,call={call}"
    for call in range(1, calls) if exhaustive else ():
        yield f"call-done,call={call}"


def _before_done(reading: Reading) -> int | None:
    """The event after which the first call's arguments parse, though it is not yet done.

    None if some call's arguments are then partly sent, since a value could be cut short.
    """
    if not (reading.streamed and reading.calls):
        return None
    first = reading.calls[0]
    event = (first.arguments_done or first.done or 1) - 1
    spans = [(c.fragments[0].number, c.fragments[-1].number) for c in reading.calls if c.fragments]
    whole = first.fragments and first.fragments[-1].number <= event
    return event if whole and not any(start <= event < end for start, end in spans) else None


def _effect(spec: FaultSpec, exchange: Exchange) -> object | None:
    """Equal for faults of one kind that do the same to the exchange. None if it does not fit."""
    request, response = exchange.request, exchange.response
    if not spec.kind.points or "times" in spec.options:
        return spec.text if fits(spec, request, response) else None
    broken = FaultPlan([spec], seed=0).apply(1, request, response)
    return None if broken is response else (spec.kind.name, broken.body)


def _grid_order(trial: PlannedRun) -> tuple[int, int, str, int]:
    kind, point = re.findall(r"([\w-]+)[@ ]?([\w-]*)", trial.row)[0]
    points = ("", "start", "first-text", "first-arg", "before", "call-done", AFTER_TOOL)
    return ORDER[kind], points.index(point), trial.row, trial.exchange or 0
