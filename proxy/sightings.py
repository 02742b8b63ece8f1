"""Makes one execution of a run that is seen in several ways.

A coding agent's hook, a tracked function, an MCP call and the function inside its server may all
tell of one effect. Each way sees a run once, so a second report in the same way is a second run.
"""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ..wire.http.exchange import Execution
from ..wire.json.shapes import as_object
from ..wire.mcp.tool_names import is_same_tool
from .journal import Journal
from .pipeline import Origin

MCP = "mcp"
# Some tools never report an end, so only this many of the latest runs are searched.
_SEARCHED = 256


@dataclass(slots=True)
class _OpenRun:
    # As it was reported, which the journal does not keep.
    execution: Execution
    # Who has told of it, and under which name. A reporter's first word is its kind.
    ways: set[tuple[str, str]]

    def may_be(self, execution: Execution, reporter: str) -> bool:
        own, kinds = self.execution, {_kind(each) for each, _ in self.ways}
        if own.call_id and execution.call_id and own.call_id != execution.call_id:
            return False
        # Both ends of an MCP call may be tracked.
        ends = MCP in kinds and reporter != MCP and (reporter, execution.tool) not in self.ways
        loosely = MCP in kinds or reporter == MCP
        return (
            (ends or _kind(reporter) not in kinds)
            and any(is_same_tool(tool, execution.tool, loosely=loosely) for _, tool in self.ways)
            and not _contradict(own.arguments, execution.arguments)
        )


class Sightings:
    """Enters the starts and ends of tools' runs in the journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: dict[int, _OpenRun] = {}

    def start(self, execution: Execution, reporter: str, origin: Origin = "upstream") -> int:
        """Gives the execution's number, or 0 for an observed start that is known already."""
        latest = islice(reversed(self._open.items()), _SEARCHED)
        alike = [each for each in latest if each[1].may_be(execution, reporter)]
        number, run = max(
            alike,
            key=lambda each: each[1].execution.arguments == execution.arguments,
            default=(len(self._journal.executions) + 1, _OpenRun(execution, set())),
        )
        if alike and execution.function:
            return 0
        run.ways.add((reporter, execution.tool))
        run.execution = replace(
            run.execution,
            call_id=run.execution.call_id or execution.call_id,
            idempotency_key=execution.idempotency_key or run.execution.idempotency_key,
            read_only=run.execution.read_only or execution.read_only,
        )
        # An observed start may yet be dismissed, so nothing else is merged into it.
        if not execution.function:
            self._open[number] = run
        self._journal.put_execution(number, run.execution, origin)
        return number

    def end(self, number: int, status: str, at: float, origin: Origin = "upstream") -> None:
        self._open.pop(number, None)
        ended = replace(self._journal.executions[number - 1], status=status, ended=at)
        self._journal.put_execution(number, ended, origin)


def _kind(reporter: str) -> str:
    return reporter.partition(" ")[0]


def _contradict(one: Any, other: Any) -> bool:
    """Each way may add, rename or convert arguments, such as a date, on the way to the next."""
    one, other = as_object(one), as_object(other)
    pairs = ((one[name], other[name]) for name in one.keys() & other.keys())
    return any(
        type(a) is type(b) and isinstance(a, str | int) and a != b and not _is_dated(str(a))
        for a, b in pairs
    )


def _is_dated(text: str) -> bool:
    return text[:4].isdecimal() and text[4:5] == "-"
