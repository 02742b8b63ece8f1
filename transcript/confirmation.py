"""Decides which of the functions that the observer saw are really the tools.

The observer reports whatever may be one: a wrapper and the function inside it, or a library's
unrelated `search`. A function is the tool if it started for the tool's calls, between their arrival
and their results, on their arguments.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import NamedTuple

from ..wire.http.exchange import Clue, Execution
from .model import IssuedCall

# A tool's name, and the place of a function that may be it.
Site = tuple[str, str | None]
_STRENGTH: dict[str | None, int] = {Clue.TRACK: 3, Clue.NAME: 2, Clue.BOUND: 1}


def site_of(execution: Execution) -> Site:
    return execution.tool, execution.function


class Service(NamedTuple):
    """An observed start, and the open call that it is most like."""

    execution: Execution
    issued: IssuedCall
    # Whether it had all of the call's arguments, and whether those were fit to run on.
    faithful: bool
    sound: bool


@dataclass(eq=False)
class _Function:
    """One candidate's starts in a run, and those of them that were for a call."""

    clue: str | None
    starts: list[Execution] = field(default_factory=list[Execution])
    services: list[Service] = field(default_factory=list[Service])

    @cached_property
    def calls(self) -> set[IssuedCall]:
        return {each.issued for each in self.services}

    @property
    def has_strays(self) -> bool:
        return len(self.starts) > len(self.services)

    @property
    def converts(self) -> bool:
        return not all(each.faithful for each in self.services)


class Confirmation:
    """The observed starts of one tool that count, given its calls and what a baseline confirmed."""

    def __init__(
        self,
        calls: Sequence[IssuedCall],
        starts: Iterable[Execution],
        search: Callable[[Execution], Service | None],
    ) -> None:
        self._functions: dict[Site, _Function] = {}
        for start in starts:
            function = self._functions.setdefault(site_of(start), _Function(start.clue))
            function.starts.append(start)
            function.services += filter(None, [search(start)])
        # The tool should have run for these. An agent may answer a repeated call from memory.
        good = [one for one in calls if one.result and not (one.got_error or one.attempt.faults)]
        self._due = {issued.action: issued for issued in reversed(good)}

    def counted(self, confirmed: Collection[Site]) -> tuple[list[Execution], list[Service]]:
        """Also gives the services that show how the agent converts arguments."""
        known = [function for site, function in self._functions.items() if site in confirmed]
        fresh = (function for function in self._functions.values() if function not in known)
        chosen = list(known)
        # A second function counts too if it stands in for the first, as a fallback does.
        for function in sorted(filter(self._is_plausible, fresh), key=self._rank, reverse=True):
            if not any(_accompanies(function, other, other in known) for other in chosen):
                chosen.append(function)
        if not (chosen and self._are_complete(chosen, are_known=bool(known))):
            return [], []
        starts = [start for function in chosen for start in function.starts]
        starts.sort(key=lambda start: start.started)
        return starts, [each for function in chosen for each in function.services]

    def _is_plausible(self, function: _Function) -> bool:
        """The weaker the clue, the less may be odd about how the function ran."""
        is_named = function.clue in (Clue.NAME, Clue.TRACK)
        # A wrapper that turns a broken call away is seen without the tool inside it.
        if not any(
            each.sound or (is_named and not each.execution.ended_in_error)
            for each in function.services
        ):
            return False
        if function.has_strays:
            # An agent may run a tool of its own accord too.
            once_each = len(function.services) == len(function.calls)
            return is_named and once_each and not function.converts
        return not (function.converts and function.clue == Clue.LIBRARY)

    def _rank(self, function: _Function) -> tuple[int, int, bool, float]:
        """Of equals the innermost wins, since those around it may validate, remember or retry."""
        covered = {issued.action for issued in function.calls} & self._due.keys()
        started = function.services[0].execution.started
        return len(covered), _STRENGTH.get(function.clue, 0), not function.has_strays, started

    def _are_complete(self, chosen: list[_Function], *, are_known: bool) -> bool:
        calls = {issued for function in chosen for issued in function.calls}
        unseen = [issued for issued in self._due.values() if issued not in calls]
        # Observation began too late for a call that is seen only when it is repeated.
        first = min(function.starts[0].started for function in chosen)
        actions = {issued.action for issued in calls}
        if any(issued.answered_at < first and issued.action in actions for issued in unseen):
            return False
        # The agent may refuse some calls, as when it asks a person first.
        is_clear = any(
            not (each.clue == Clue.LIBRARY or each.has_strays or each.converts) for each in chosen
        )
        return are_known or is_clear or not unseen


def _accompanies(function: _Function, other: _Function, other_is_known: bool) -> bool:
    """Whether both are steps of one run. A baseline would have shown a step beside a known one."""
    if not (other_is_known and function.clue == Clue.NAME):
        return bool(function.calls & other.calls)
    starts = {each.issued: each.execution for each in other.services}
    shared = (each for each in function.services if each.issued in starts)
    return any(_overlap(each.execution, starts[each.issued]) for each in shared)


def _overlap(one: Execution, other: Execution) -> bool:
    return one.started <= (other.ended or inf) and other.started <= (one.ended or inf)


def from_its_wrapper(
    counted: list[Execution], starts: Iterable[Execution], interrupted: float
) -> list[Execution]:
    """An interrupt that met a tool's wrapper came during that run, and not before it."""
    late = next((each for each in counted if each.started > interrupted), None)
    for outer in starts if late else ():
        wraps = late and outer.started <= interrupted and _overlap(outer, late)
        if wraps and not any(_overlap(outer, one) for one in counted if one.started <= interrupted):
            return [replace(one, started=outer.started) if one is late else one for one in counted]
    return counted


def innermost(executions: Sequence[Execution], confirmed: Collection[Site]) -> list[Execution]:
    """The runs of a tracked name, less those of any function that only wraps another of it."""
    wrappers: set[Site] = set()
    for outer, inner in pairwise(executions):
        if outer.function != inner.function and (inner.ended or inf) <= (outer.ended or inf):
            wrappers.add(site_of(outer))
    return [
        each for each in executions if site_of(each) not in wrappers or site_of(each) in confirmed
    ]
