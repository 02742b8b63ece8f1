"""The requests that an agent's tools send, each tied to the run of the tool that sent it.

A request that may change something is an effect. Where nothing else shows a tool's runs, as in
JavaScript, such requests stand for them.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from math import inf
from typing import Any
from urllib.parse import unquote, unquote_plus

from ...faults.fault import Trait
from ...faults.kinds import traits_of
from ...transcript.model import Attempt, IssuedCall, ToolRun
from ...wire.http.endpoints import authority_of
from ...wire.http.exchange import Execution, Request
from ...wire.http.writes import idempotency_key, may_change
from ...wire.json.shapes import as_list, as_object, canonical_arguments, json_object
from ...wire.mcp.messages import CALL_TOOL, is_mcp, method_of

# How many of the latest runs, or calls, may be the one that sent a request.
_SEARCHED = 64


@dataclass(slots=True, eq=False)
class ToolRequest:
    """A request to a host that is no model's provider."""

    attempt: Attempt
    method: str
    # Its host and path, and then its query and body. Both are masked.
    address: str
    content: str
    is_write: bool
    # An MCP call is an execution already, and is not counted again.
    by_mcp: bool
    # False if it was refused, or repeats the idempotency key of one that was not.
    took_effect: bool
    run: ToolRun | None = None

    @property
    def target(self) -> str:
        return f"{self.method} {self.address}"

    @property
    def was_refused(self) -> bool:
        return Trait.REFUSES in traits_of(self.attempt.faults)

    def is_named_in(self, patterns: Collection[str]) -> bool:
        """Each is `[METHOD ]HOST[/PATH]`, with `*` for any text. It covers all below its path."""
        for pattern in patterns:
            method, _, address = pattern.strip().rpartition(" ")
            host, slash, path = address.rpartition("://")[2].rstrip("/").partition("/")
            address = host.lower() + slash + path
            fits = any(fnmatchcase(self.address, address + rest) for rest in ("", "/*"))
            if fits and method.strip().upper() in ("", self.method):
                return True
        return False

    def mentions(self, issued: IssuedCall | None) -> int:
        """How many of the call's values it holds."""
        values = _values(json_object(issued.call.arguments)) if issued else ()
        return sum(value in self.content or value in self.address for value in values)


class ToolRequests:
    """Those of one run, in order."""

    def __init__(self, masked: Callable[[str], str]) -> None:
        self._masked = masked
        self.all: list[ToolRequest] = []
        self._keys: set[tuple[str, str]] = set()
        # The tool that each target belongs to, where its requests stand for the tool's runs.
        self.markers: Mapping[str, str] = {}

    def add(self, attempt: Attempt, request: Request) -> None:
        by_mcp = is_mcp(request)
        if request.opens_channel or (by_mcp and method_of(request) != CALL_TOOL):
            return
        endpoint, is_write = request.endpoint, may_change(request)
        text = request.body.decode(errors="replace")
        body = canonical_arguments(text) if json_object(text) else unquote_plus(text)
        address = self._masked(authority_of(request.url) + unquote(endpoint.path))
        content = self._masked(f"{unquote_plus(endpoint.query)} {body}".strip())
        key = idempotency_key(request) if is_write else None
        sent = ToolRequest(attempt, request.method, address, content, is_write, by_mcp, False)
        if is_write and not (sent.was_refused or 400 <= attempt.status < 500):
            sent.took_effect = not key or (address, key) not in self._keys
            self._keys.add((address, key or ""))
        self.all.append(sent)

    def writes(self) -> list[ToolRequest]:
        return [sent for sent in self.all if sent.is_write and not sent.by_mcp]

    def tie(
        self, runs: list[ToolRun], calls: Sequence[IssuedCall], usual: "ToolRequests | None"
    ) -> list[ToolRun]:
        """Gives each request its run. The result has the runs that only a request shows."""
        for sent in self.all:
            under_way = [run for run in _latest(runs, sent, _started) if _spans(run, sent.attempt)]
            sent.run = max(reversed(under_way), key=lambda run: _likeness(run, sent), default=None)
        loose = [sent for sent in self.writes() if not sent.run]
        seen = {run.tool for run in runs}
        self.markers = usual.markers if usual else _find_markers(loose, calls, seen)
        marked = [sent for sent in loose if sent.target in self.markers]
        return [_run_shown_by(sent, self.markers[sent.target], calls) for sent in marked]


def _latest(items: Sequence[Any], sent: ToolRequest, time: Callable[[Any], float]) -> Sequence[Any]:
    end = bisect_right(items, sent.attempt.started, key=time)
    return items[max(end - _SEARCHED, 0) : end]


def _started(run: ToolRun) -> float:
    return run.execution.started


def _asked(issued: IssuedCall) -> float:
    return issued.attempt.started


def _spans(run: ToolRun, attempt: Attempt) -> bool:
    """A tool need not report its end, which then came before its result was sent."""
    ended = run.execution.ended or (run.issued.answered_at if run.issued else inf)
    return run.execution.started <= attempt.started <= ended


def _likeness(run: ToolRun, sent: ToolRequest) -> tuple[bool, int, bool]:
    """Tells apart the tools that run at once."""
    failed = run.execution.ended_in_error or bool(run.issued and run.issued.got_error)
    is_its_call = sent.by_mcp and run.execution.started == sent.attempt.started
    return is_its_call, sent.mentions(run.issued), failed == bool(sent.attempt.faults)


def _find_markers(
    writes: list[ToolRequest], calls: Sequence[IssuedCall], seen: Collection[str]
) -> dict[str, str]:
    """A tool has markers if each of its calls led to a request of its own, on its arguments."""
    firsts: dict[IssuedCall, ToolRequest] = {}
    for sent in writes:
        moment = sent.attempt.started
        latest: Sequence[IssuedCall] = _latest(calls, sent, _asked)
        due = [one for one in latest if one.was_done_by(moment) and moment <= one.answered_at]
        best = max(due, key=lambda one: (sent.mentions(one), one not in firsts), default=None)
        if best and (sent.mentions(best) or (len(due) == 1 and best.action[1] == "{}")):
            firsts.setdefault(best, sent)
    unmarked = {one.call.name for one in calls if one.results and one not in firsts}
    tools: defaultdict[str, list[str]] = defaultdict(list)
    for issued, sent in firsts.items():
        tools[sent.target].append(issued.call.name)
    for target, times in Counter(sent.target for sent in writes).items():
        if len(set(tools[target])) > 1 or len(tools[target]) < times:
            unmarked.update(tools[target])
    settled = unmarked.union(seen)
    return {
        target: names[0] for target, names in tools.items() if names and names[0] not in settled
    }


def _run_shown_by(sent: ToolRequest, tool: str, calls: Sequence[IssuedCall]) -> ToolRun:
    """It is for the likeliest call that still waits for its result, or else for any."""
    attempt = sent.attempt
    latest: Sequence[IssuedCall] = _latest(calls, sent, _asked)
    issued = max(
        (one for one in reversed(latest) if one.call.name == tool or one.unknown),
        key=lambda one: (attempt.started <= one.answered_at, sent.mentions(one), not one.runs),
        default=None,
    )
    arguments = json_object(sent.content) or sent.content
    execution = Execution(tool, arguments, attempt.started, status="finished", ended=attempt.ended)
    sent.run = ToolRun(execution, tool, issued, True, issued.action if issued else (tool, ""))
    if issued:
        issued.runs.append(sent.run)
    return sent.run


def _values(value: Any) -> Iterator[str]:
    """The texts and numbers in a JSON value."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        waiting += [*as_object(item).values(), *as_list(item)]
        if type(item) in (str, int, float) and item != "":
            yield str(item)
