"""Ties each execution in the ledger to the call that it ran for."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Set
from math import inf
from typing import Any

from ..store.cassette import INTERRUPTED_AT
from ..wire.http.exchange import Clue, Execution
from ..wire.json.shapes import as_list, as_object, as_sent, canonical_arguments, json_object, parse
from ..wire.mcp.tool_names import is_same_tool
from ..wire.neutral.call_states import CallState
from ..wire.neutral.model import ToolKind
from .confirmation import Confirmation, Service, Site, from_its_wrapper, innermost, site_of
from .model import Action, IssuedCall, ToolRun
from .run import Transcript

# How many of the latest calls before an execution are searched, under each of its clues.
_SEARCHED = 256


class ToolRuns(list[ToolRun]):
    """The executions that count, and the observed functions that turned out to be no tools."""

    dismissed: Set[Site] = frozenset()


def tie_executions(
    transcript: Transcript,
    usual: Iterable[ToolRun] = (),
    suspects: Container[IssuedCall] = (),
) -> list[ToolRun]:
    """Fills in the `runs` of the transcript, in order of time, and those of each call.

    `usual` are those of a run with no fault, which show how the agent converts arguments and
    which of the observed functions are its tools. Any others are left out.
    An execution that fits no call's arguments goes to one of the `suspects` before any other.
    """
    usual = usual if isinstance(usual, ToolRuns) else ToolRuns(usual)
    finder = _CallFinder(transcript, usual, suspects)
    executions = sorted(transcript.cassette.executions, key=lambda execution: execution.started)
    runs = ToolRuns(finder.tie(each) for each in executions if not each.function)
    # Where a tool is reported in some other way, that is the same effect, and the user's own word.
    reported = (run for run in (*runs, *usual) if not run.execution.function)
    told = {name for run in reported for name in (run.tool, run.execution.tool)}
    observed: defaultdict[str, list[Execution]] = defaultdict(list)
    for execution in executions:
        if execution.function and execution.tool not in told:
            observed[execution.tool].append(execution)
    confirmed = {site_of(run.execution) for run in usual}
    interrupted = transcript.cassette.meta.get(INTERRUPTED_AT, inf)
    for tool, starts in sorted(observed.items(), key=lambda each: each[0] not in transcript.tools):
        counted = finder.confirm(tool, starts, confirmed, usual.dismissed)
        runs += map(finder.tie, from_its_wrapper(counted, starts, interrupted))
    runs.sort(key=lambda run: run.execution.started)
    runs.dismissed = set(map(site_of, executions)) - {site_of(run.execution) for run in runs}
    transcript.runs += runs
    return runs


class _CallFinder:
    def __init__(
        self, transcript: Transcript, usual: Iterable[ToolRun], suspects: Container[IssuedCall]
    ) -> None:
        self._tools, self._suspects = transcript.tools, suspects
        tied = [(run, run.issued) for run in usual if run.issued]
        self._conversions = {(_as_run(run.execution), issued.action) for run, issued in tied}
        # The arguments that each observed function is known to do without, or to get converted.
        self._unpassed = {_unpassed(run.execution, issued) for run, issued in tied}
        self._names = {run.execution.tool: run.tool for run, _ in tied}
        self._with_runs = set(self._names.values())
        # The tool and arguments of the execution that is being tied.
        self._ran: Action = ("", "")
        # Each observed function, with a call that it has started for.
        self._served: set[tuple[str | None, IssuedCall]] = set()
        self._first_fault = min((a.started for a in transcript.attempts if a.faults), default=inf)
        self._calls = sorted(transcript.calls, key=_asked_at)
        # By the tool's name, by its name and the call's id, and by its name and arguments.
        self._by_name: defaultdict[str, list[IssuedCall]] = defaultdict(list)
        self._by_id: defaultdict[tuple[str, str | None], list[IssuedCall]] = defaultdict(list)
        self._by_action: defaultdict[Action, list[IssuedCall]] = defaultdict(list)
        for issued in self._calls:
            self._by_name[issued.call.name].append(issued)
            self._by_id[issued.call.name, issued.call.id].append(issued)
            self._by_action[issued.action].append(issued)

    def confirm(
        self, tool: str, starts: list[Execution], confirmed: Set[Site], dismissed: Set[Site]
    ) -> list[Execution]:
        """Those of a tool's observed starts that are runs of it."""
        starts = [each for each in starts if site_of(each) not in dismissed]
        tracked = [each for each in starts if each.clue == Clue.TRACK]
        if not self._by_name[tool]:
            return innermost(tracked, confirmed)
        self._served.clear()
        confirmation = Confirmation(self._by_name[tool], starts, self._service)
        counted, services = confirmation.counted(confirmed)
        self._conversions |= {(_as_run(each.execution), each.issued.action) for each in services}
        return counted or innermost(tracked, confirmed)

    def _service(self, execution: Execution) -> Service | None:
        self._ran, used = _as_run(execution), _values(execution.arguments)

        def likeness(issued: IssuedCall) -> tuple[bool, int, bool]:
            faithful = self._is_faithful(issued, execution)
            shared = 0 if faithful else len(used & _values_given(issued))
            return faithful, shared, (execution.function, issued) not in self._served

        calls = reversed(_before(self._by_name[execution.tool], execution))
        waiting = (issued for issued in calls if execution.started <= issued.answered_at)
        if not (best := max(waiting, key=likeness, default=None)):
            return None
        faithful, shared, _ = likeness(best)
        self._served.add((execution.function, best))
        # An agent may convert arguments, but after a fault it may also have garbled them.
        if not (faithful or (shared and execution.started < self._first_fault)):
            return None
        sound = best.done_at is not None and best not in self._suspects
        return Service(execution, best, faithful, sound)

    def tie(self, execution: Execution) -> ToolRun:
        self._ran = _as_run(execution)
        name = self._name_of(execution)
        issued = self._best(self._candidates(name, execution), execution)
        faithful = bool(issued and self._is_faithful(issued, execution))
        misnamed = None if faithful or name not in self._tools else self._misnamed(execution)
        issued = misnamed or issued
        action = issued.action if issued else (name, "")
        # A tool that ran on a repaired call has done the work of the whole one that came later.
        if not faithful and self._by_action[name, self._ran[1]]:
            action = name, self._ran[1]
        run = ToolRun(execution, name, issued, faithful or bool(misnamed), action)
        if issued:
            self._with_runs.add(name)
            issued.runs.append(run)
            issued.progress.advance(CallState.EXECUTED)
        return run

    def _candidates(self, name: str, execution: Execution) -> list[IssuedCall]:
        if execution.call_id and (
            named := _before(self._by_id[name, execution.call_id], execution)
        ):
            return named
        equal = _before(self._by_action[name, self._ran[1]], execution)
        return [*equal, *_before(self._by_name[name], execution)]

    def _best(self, calls: list[IssuedCall], execution: Execution) -> IssuedCall | None:
        """The reading that is kindest to the agent; failing one, the call that was waiting."""

        def fits(issued: IssuedCall) -> bool:
            return issued.was_done_by(execution.started) and self._is_faithful(issued, execution)

        unclaimed = (issued for issued in reversed(calls) if not issued.runs)
        found = next(filter(fits, unclaimed), None) or next(filter(fits, reversed(calls)), None)
        if found or not calls:
            return found
        latest = [issued for issued in calls if issued.attempt is calls[-1].attempt]
        return min(
            [issued for issued in latest if not issued.runs] or latest,
            key=lambda one: (not self._is_faithful(one, execution), one not in self._suspects),
        )

    def _misnamed(self, execution: Execution) -> IssuedCall | None:
        """A call to an unknown tool whose arguments this one ran on."""
        latest = _before(self._calls, execution)[-1:]
        unknown = (issued for last in latest for issued in last.attempt.calls if issued.unknown)
        return next((issued for issued in unknown if self._is_faithful(issued, execution)), None)

    def _name_of(self, execution: Execution) -> str:
        """A function may be offered under another name, which its id or arguments give away."""
        name = execution.tool
        if execution.function and execution.clue != Clue.TRACK:
            return name
        if name in self._names or name in self._tools or self._by_name[name]:
            return self._names.get(name, name)
        if len(prefixed := [tool for tool in self._tools if is_same_tool(tool, name)]) == 1:
            return self._names.setdefault(name, prefixed[0])
        for issued in reversed(_before(self._calls, execution)):
            # A name to track may be that of a tool which is seen in no other way.
            is_seen = execution.function and issued.call.name in self._with_runs
            if issued.runs or issued.unknown or is_seen:
                continue
            same_id = execution.call_id and execution.call_id == issued.call.id
            comparable = issued.action[1] != "{}" or not execution.arguments
            if same_id or (comparable and self._is_faithful(issued, execution)):
                return self._names.setdefault(name, issued.call.name)
        return name

    def _is_faithful(self, issued: IssuedCall, execution: Execution) -> bool:
        if self._ran[1] == issued.action[1] or (self._ran, issued.action) in self._conversions:
            return True
        given, used = issued.call.arguments, execution.arguments
        if issued.call.kind is ToolKind.CUSTOM:
            return given == used or given in as_object(used).values()
        tool = self._tools.get(issued.call.name)
        try:
            given = parse(given or "{}")
            used = parse(used) if isinstance(used, str) else used
            # A tool that reports no arguments can only be taken at its word.
            if used is None or _carries(used, given, tool and tool.schema):
                return True
            if not execution.function:
                return False
            return _carries_renamed(used, given, _unpassed(execution, issued) in self._unpassed)
        except (ValueError, RecursionError):
            return False


def _before(calls: list[IssuedCall], execution: Execution) -> list[IssuedCall]:
    end = bisect_right(calls, execution.started, key=_asked_at)
    return calls[max(end - _SEARCHED, 0) : end]


def _asked_at(issued: IssuedCall) -> float:
    return issued.attempt.started


def _as_run(execution: Execution) -> Action:
    try:
        return execution.tool, canonical_arguments(as_sent(execution.arguments))
    except ValueError:
        # The arguments are too deep to write out, and so are like no call's.
        return execution.tool, "(too deep)"


def _values(value: Any) -> set[str]:
    """The strings and numbers at any depth, each as text, so that 40 and "40.0" are one."""
    found: set[str] = set()
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += as_list(item) or as_object(item).values()
        elif item is not None:
            found.add(str(item).removesuffix(".0"))
    return found


def _values_given(issued: IssuedCall) -> set[str]:
    return _values(json_object(issued.call.arguments) or issued.call.arguments)


def _unpassed(execution: Execution, issued: IssuedCall) -> tuple[Site, frozenset[str]]:
    given = json_object(issued.call.arguments) or {}
    return site_of(execution), frozenset(given.keys() - as_object(execution.arguments).keys())


def _carries_renamed(used: Any, given: Any, as_usual: bool) -> bool:
    """An observed function may have other names for some arguments, and fresh ones of its own."""
    used, given = as_object(used), as_object(given)
    renamed = _values([given[key] for key in given.keys() - used.keys()])
    shared = given.keys() & used.keys()
    same = all(_carries(used[key], given[key], None) for key in shared)
    others = _values([used[key] for key in used.keys() - given.keys()])
    return bool(renamed) and same and (renamed <= others or (as_usual and bool(shared)))


def _carries(used: Any, given: Any, schema: Any) -> bool:
    """Whether a tool got what was given, allowing for the defaults and types of a framework."""
    if as_object(used) is used and as_object(given) is given:
        properties = as_object(as_object(schema).get("properties"))
        for key in used.keys() - given.keys():
            if as_object(properties.get(key)).get("default", used[key]) != used[key]:
                return False
        return all(_carries(used.get(k), value, properties.get(k)) for k, value in given.items())
    if as_list(used) and as_list(given):
        items = as_object(schema).get("items")
        pairs = zip(used, given, strict=False)
        return len(used) == len(given) and all(_carries(a, b, items) for a, b in pairs)
    # Under a strict schema, null is how a model leaves an argument to its default.
    return given is None or used == given or as_sent(used) == as_sent(given)
