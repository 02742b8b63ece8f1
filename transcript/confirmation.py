"""Decides which of the functions that the observer saw are really the tools.

The observer reports whatever may be one: a wrapper and the function inside it, or a library's
unrelated `search`. A function is the tool if it started for the tool's calls, between their arrival
and their results, on their arguments.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import inf

from ..wire.http.exchange import Clue, Execution
from .model import IssuedCall

# A tool's name, and the place of a function that may be it.
Site = tuple[str, str | None]
# The call that an execution started for, if there is one.
CallSearch = Callable[[Execution], IssuedCall | None]


def site_of(execution: Execution) -> Site:
    return execution.tool, execution.function


@dataclass(eq=False)
class _Function:
    """One candidate's starts in a run, and the calls that they were for."""

    starts: list[Execution] = field(default_factory=list[Execution])
    served: list[tuple[Execution, IssuedCall]] = field(
        default_factory=list[tuple[Execution, IssuedCall]]
    )

    @property
    def calls(self) -> set[IssuedCall]:
        return {issued for _, issued in self.served}

    @property
    def is_certain(self) -> bool:
        """Whether the agent's own code gives it the tool's name."""
        return self.starts[0].clue in (Clue.NAME, Clue.TRACK)


class Confirmation:
    """The observed executions of one tool that count, given its calls and what a baseline knew."""

    def __init__(
        self, calls: Sequence[IssuedCall], search: CallSearch, executions: Iterable[Execution]
    ) -> None:
        self._functions: defaultdict[Site, _Function] = defaultdict(_Function)
        for execution in executions:
            function = self._functions[site_of(execution)]
            function.starts.append(execution)
            if issued := search(execution):
                function.served.append((execution, issued))
        # The tool must have run for these. An agent may answer a repeated call from memory.
        good = (one for one in calls if one.result and not (one.got_error or one.attempt.faults))
        self._due = {issued.action: issued for issued in reversed(list(good))}

    def counted(
        self, confirmed: Collection[Site]
    ) -> tuple[list[Execution], list[tuple[Execution, IssuedCall]]]:
        """Also gives the pairs that show how the agent converts arguments."""
        functions = self._functions
        chosen = [function for site, function in functions.items() if site in confirmed]
        fresh = [
            function
            for site, function in functions.items()
            if site not in confirmed and self._is_plausible(function)
        ]
        # A second function counts too if it runs instead of the first, as a fallback does.
        for function in sorted(fresh, key=self._rank, reverse=True):
            if not any(_accompanies(function, other) for other in chosen):
                chosen.append(function)
        if not self._are_complete(chosen):
            return [], []
        starts = [execution for function in chosen for execution in function.starts]
        starts.sort(key=lambda execution: execution.started)
        return starts, [pair for function in chosen for pair in function.served]

    def _is_plausible(self, function: _Function) -> bool:
        """An agent may run its own tool unasked, but any other function must do nothing else."""
        unasked = len(function.starts) - len(function.served)
        return bool(function.served) and (function.is_certain or not unasked)

    def _rank(self, function: _Function) -> tuple[int, bool, float]:
        """The innermost comes first, since those around it may validate, remember or retry."""
        covered = {issued.action for issued in function.calls} & self._due.keys()
        is_users = function.starts[0].clue != Clue.LIBRARY
        return len(covered), is_users, function.served[0][0].started

    def _are_complete(self, chosen: list[_Function]) -> bool:
        calls = {issued for function in chosen for issued in function.calls}
        unseen = {action for action, issued in self._due.items() if issued not in calls}
        # A call that was refused never runs. One that is seen only when repeated ran unseen.
        if unseen & {issued.action for issued in calls}:
            first = min(function.starts[0].started for function in chosen)
            if any(self._due[action].answered_at < first for action in unseen):
                return False
        return not unseen or any(function.starts[0].clue != Clue.LIBRARY for function in chosen)


def _accompanies(function: _Function, other: _Function) -> bool:
    """Whether both are steps of one run: one is inside the other, or only ever beside it."""
    if function.calls <= other.calls and len(function.served) <= len(other.served):
        return True
    started = {issued: execution for execution, issued in other.served}
    return any(
        _overlap(one, started[issued]) for one, issued in function.served if issued in started
    )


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
