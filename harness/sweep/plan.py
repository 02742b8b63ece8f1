"""Chooses the faults of a sweep: each one that applies, at each kind of step of the baseline."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from ...errors import RetapeError
from ...faults.fault import AFTER_TOOL, EVENT_POINT, POINTS, TOOL, FaultSpec, Group, Trait
from ...faults.kinds import KINDS, ORDER
from ...faults.plan import FaultPlan, fits
from ...faults.spec import parse_fault
from ...replay.match.keys import Matcher
from ...replay.positions import Positions
from ...store.cassette import Cassette
from ...wire.http.exchange import Exchange
from ...wire.reader import Reading, read_response
from .steps import BaselineStep, steps_of

# However long the recording is, the default plan has no more runs.
MOST_RUNS = 140
# An agent treats these alike wherever they strike, so the default plan tries each only once.
_ONCE = ("400", "429", "500,times=always", "slow")
# Each list has first what finds the most, since a long recording gets only its head.
_OUTAGES = ("outage", "outage,status=429", "outage,status=none")
_CUTS = ("disconnect", "truncate")
_USUAL = (
    "invalid-args",
    "duplicate-call",
    "length",
    "500",
    "malformed-args",
    "unknown-tool",
    "stream-error",
    "malformed-json",
    "no-finish",
    "no-done",
    "interrupt",
    "null-content",
    "missing-content",
    "no-usage",
    "rechunk",
)
# A failure that outlasts the retries, and two answers that stop short.
_FOR_EACH_PROMPT = ("outage", "length", "truncate@first-text")
# The stall outlasts the 5 s that HTTPX waits by default.
_ON_TOOLS = ("disconnect@tool", "mcp-error", "500@tool", "stall@tool,seconds=6", "interrupt@tool")
_ALL_ON_TOOLS = (*_ON_TOOLS, "429@tool", "timeout@tool", "stall@tool", "truncate@tool")
_LASTING = ("500,times=always", "429,times=always", "truncate,times=always")
_BEFORE_DONE = " before call-done"
_NAMEABLE = re.compile(r"[\w.:/-]+")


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
    spec: str
    # Its row in the grid, where that is not the spec.
    label: str = ""


def plan_sweep(
    baseline: Cassette,
    given: Sequence[str] = (),
    *,
    exhaustive: bool = False,
    can_interrupt: bool = False,
    positions: Positions | None = None,
) -> list[PlannedRun]:
    """`given` faults replace the built-in ones, and run as typed unless it is `exhaustive`.

    `positions` are those of what the baseline replayed, if that is another cassette.
    """
    aimer = _Aimer(baseline.exchanges, positions or Positions([baseline], Matcher()))
    if given:
        return [run for text in dict.fromkeys(given) for run in aimer.given(text, exhaustive)]
    by_step: list[list[PlannedRun]] = []
    met: set[str] = set()
    # A fault that is tried only once is wasted on a side request, such as one for a title.
    for step in sorted(steps_of(baseline), key=lambda step: not step.offers_tools):
        exchange = baseline.exchanges[step.number - 1]
        runs, tried = list[PlannedRun](), set[object]()
        is_tried = exhaustive or step.is_novel or step.has_new_prompt or step.new_tools
        for candidate in _candidates(step, exchange, exhaustive) if is_tried else ():
            spec, first = parse_fault(candidate.spec), candidate.spec not in met
            if Trait.INTERRUPTS in spec.kind.traits and not can_interrupt:
                continue
            if candidate.spec in _ONCE and not (first or exhaustive):
                continue
            if (effect := _effect(spec, exchange)) is not None and effect not in tried:
                tried.add(effect)
                row = candidate.label or candidate.spec
                is_total = candidate.spec in _LASTING and not exhaustive
                fault = spec.text if is_total else aimer.aimed(spec, step.number)
                runs.append(PlannedRun(fault, row, step.number))
                met.add(candidate.spec)
        by_step.append(runs)
    runs = [run for runs in by_step for run in runs] if exhaustive else _most_telling(by_step)
    return sorted(runs, key=_grid_order)


def _most_telling(by_step: list[list[PlannedRun]]) -> list[PlannedRun]:
    """Each fault is tried somewhere, and each step gets a fault, before either gets more."""
    steps, uses = list(filter(None, by_step)), Counter[str]()
    ranked: list[tuple[int, int, PlannedRun]] = []
    for runs in steps[:1] + steps[:0:-1][:1] + steps[1:-1]:
        for place, run in enumerate(runs):
            ranked.append((min(uses[run.row], place), uses[run.row] + place, run))
            uses[run.row] += 1
    return [run for *_, run in sorted(ranked, key=lambda entry: entry[:2])[:MOST_RUNS]]


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise RetapeError(f"--shard takes I/N with I from 1 to N, such as 2/4, not {text!r}.")
    return int(found[1]), int(found[2])


class _Aimer:
    """Writes each fault so that it breaks the same request in every run."""

    def __init__(self, exchanges: Sequence[Exchange], positions: Positions) -> None:
        self._exchanges, self._positions = exchanges, positions
        self._aims: dict[int, str] = {}

    def given(self, text: str, exhaustive: bool) -> list[PlannedRun]:
        spec = parse_fault(text)
        if "on" in spec.options or "rate" in spec.options:
            return [PlannedRun(spec.text, spec.text, spec.options.get("on"))]
        places = self._fitting(spec)
        if spec.aim or not exhaustive:
            return [PlannedRun(spec.text, spec.text, next(places, None))]
        runs = [PlannedRun(self.aimed(spec, number), spec.text, number) for number in places]
        return runs or [PlannedRun(spec.text, spec.text, None)]

    def aimed(self, spec: FaultSpec, number: int) -> str:
        """In a lone conversation, a fault finds the first request that it fits by itself."""
        if "name" in spec.options and spec.is_for_tools:
            return spec.text
        is_lone = not (self._positions.are_parallel or spec.is_for_tools)
        if is_lone and next(self._fitting(spec), None) == number:
            return spec.text
        return f"{spec.text},{self._aim(number)}"

    def _fitting(self, spec: FaultSpec) -> Iterator[int]:
        for number, each in enumerate(self._exchanges, 1):
            on_target = not spec.aim or spec.aim.items() <= self._positions.of(each.request).items()
            if on_target and fits(spec, each.request, each.response):
                yield number

    def _aim(self, number: int) -> str:
        if not self._aims:
            taken: set[str] = set()
            for place, exchange in enumerate(self._exchanges, 1):
                position = self._positions.of(exchange.request)
                names = ("conversation", "turn")[not self._positions.are_parallel :]
                names = names if "turn" in position else tuple(position)
                aim = ",".join(f"{name}={position[name]}" for name in names)
                # Only its place in the run tells a request from an equal one before it.
                self._aims[place] = aim if aim and aim not in taken else f"on={place}"
                taken.add(aim)
        return self._aims[number]


def _candidates(step: BaselineStep, exchange: Exchange, exhaustive: bool) -> Iterator[_PossibleRun]:
    if step.is_aside:
        yield from map(_PossibleRun, _ALL_ON_TOOLS if exhaustive else _ON_TOOLS)
        return
    if exhaustive or step.is_novel:
        yield from (_PossibleRun(spec) for spec in _OUTAGES[:1] if step.follows_work)
        yield from _on_model(exchange, exhaustive)
        yield from (_PossibleRun(spec) for spec in _OUTAGES[1:] if step.follows_work)
    elif step.has_new_prompt:
        yield from map(_PossibleRun, _FOR_EACH_PROMPT)
    for tool in filter(_NAMEABLE.fullmatch, step.new_tools):
        yield _PossibleRun(f"interrupt@{TOOL},name={tool}")


def _on_model(exchange: Exchange, exhaustive: bool) -> Iterator[_PossibleRun]:
    reading = read_response(exchange.request, exchange.response)
    if exhaustive:
        cuts = [name for name, kind in KINDS.items() if kind.points]
        plain = (name for name, kind in KINDS.items() if Trait.LASTS not in kind.traits)
        whole = [*(name for name in plain if name not in cuts), *_LASTING]
    else:
        cuts, whole = _CUTS, [*_USUAL, *_ONCE]
    calls = len(reading.calls) if reading else 0
    at_points: list[_PossibleRun] = []
    for kind in cuts:
        at_points += (_PossibleRun(f"{kind}@{point}") for point in _points(calls, exhaustive))
        if reading and (event := _before_done(reading)):
            at_points.append(_PossibleRun(f"{kind}@{EVENT_POINT}{event}", kind + _BEFORE_DONE))
        if not reading:
            at_points.append(_PossibleRun(kind))
    # By turns, so that the head of the list has both sorts.
    in_turns = zip_longest((_PossibleRun(spec) for spec in whole), at_points)
    yield from filter(None, chain.from_iterable(in_turns))
    for name, kind in KINDS.items() if exhaustive else ():
        for call in range(2, calls + 1) if kind.group is Group.TOOL_CALLS else ():
            yield _PossibleRun(f"{name},call={call}")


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
    if "name" in spec.options:
        return spec.text
    if not spec.kind.points or "times" in spec.options:
        return spec.text if fits(spec, request, response) else None
    broken = FaultPlan([spec], seed=0).apply(1, request, response)
    return (
        None if broken is response else (spec.kind.name, broken.body, *broken.chunks, broken.end_ms)
    )


def _grid_order(trial: PlannedRun) -> tuple[int, int, str, int]:
    kind, point = re.findall(r"([\w-]+)[@ ]?([\w-]*)", trial.row)[0]
    points = ("", "start", "first-text", "first-arg", "before", "call-done", AFTER_TOOL, TOOL)
    return ORDER.get(kind, 0), points.index(point), trial.row, trial.exchange or 0
