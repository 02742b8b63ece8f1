"""How often a run's effects happened, against the baseline's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter

from ...transcript.model import Action, IssuedCall, ToolRun
from ...wire.json.shapes import as_sent, excerpt, json_object
from ...wire.text.complaints import objects_to_arguments
from ..findings import Finding, Rule
from ..repeats import count_effects, excess_runs
from ..rules import verdicts
from ..rules.retries import CALL_RUN_TWICE
from .tool_requests import ToolRequest
from .trace import EVIDENCE_CHARACTERS, Trace


class EffectCheck:
    """Counts tools' runs and their requests that change something, and says each excess once."""

    def __init__(self, trace: Trace, read_only: Collection[str]) -> None:
        """`read_only` names tools, and requests as `ToolRequest.is_named_in` takes them."""
        self._trace, self._usual, self._read_only = trace, trace.usual, read_only
        self._sent_by: defaultdict[ToolRun | None, list[ToolRequest]] = defaultdict(list)
        for sent in trace.requests.all:
            self._sent_by[sent.run].append(sent)
        self._writes = self._counted(trace)

    def repeated(self, usual_times: Callable[[Action], int | None]) -> Iterator[Finding]:
        found = [*self._run_twice(usual_times)]
        tools = {finding.subject for finding in found}
        yield from found
        yield from (finding for finding in self._sent_twice() if finding.subject not in tools)

    def lost(self, *, whole: bool) -> Iterator[Finding]:
        """The writes that never happened. Unless the baseline is `whole`, only refusals show it."""
        done = Counter(sent.target for sent in self._writes if sent.took_effect)
        usual = self._counted(self._usual) if self._usual and whole else []
        lacking = Counter(sent.target for sent in usual if sent.took_effect) - done
        last = {(sent.target, sent.content): sent for sent in self._writes}
        happened = {(sent.target, sent.content) for sent in self._writes if sent.took_effect}
        refused = {
            s.target: s for what, s in last.items() if s.was_refused and what not in happened
        }
        refused = {t: sent for t, sent in refused.items() if t in lacking or not usual}
        for sent in refused.values():
            message = f"{sent.target} was refused, and nothing made that good"
            yield self._at(verdicts.WORK_SKIPPED, message, sent)
        for sent in {s.target: s for s in usual if s.target in lacking and not s.run}.values():
            if sent.target not in refused:
                message = f"it ended without a {sent.target} that the baseline has"
                yield Finding(verdicts.WORK_SKIPPED, message, self._trace.name, subject=sent.target)

    def refused_its_call(self, run: ToolRun) -> bool:
        """Whether the tool turned its call down, and so did nothing."""
        issued, status, sent = run.issued, run.execution.status, self._sent_by[run]
        if any(each.is_write and not each.by_mcp for each in sent):
            return False
        if status == "refused" or not issued:
            return status == "refused"
        # An MCP server must check each call's name and arguments before it acts.
        if any(each.by_mcp for each in sent):
            return (self.is_broken(issued) or issued.unknown) and status == "failed"
        objects = issued.got_error or (
            issued.result and objects_to_arguments(issued.result.content)
        )
        # A real result may have such words too, as when the agent has repaired the call.
        is_repaired = not run.faithful and json_object(issued.call.arguments) is not None
        is_real = is_repaired or self._trace.usual_makers(issued)
        return self.is_broken(issued) and status == "finished" and bool(objects and not is_real)

    def is_broken(self, issued: IssuedCall) -> bool:
        return issued.done_at is None or issued in self._trace.invalid

    def _counted(self, trace: Trace) -> list[ToolRequest]:
        return [
            sent
            for sent in trace.requests.writes()
            if not (
                sent.is_named_in(self._read_only) or (sent.run and sent.run.tool in self._read_only)
            )
        ]

    def _had_effect(self, run: ToolRun) -> bool:
        """A tool that does its work by requests has done none if they all came to nothing."""
        sent, trace = self._sent_by[run], self._trace
        if run.tool in self._read_only or self.refused_its_call(run):
            return False
        if writes := [each for each in sent if each.is_write]:
            return any(each.took_effect for each in writes)
        # A sub-agent that failed, and was then called afresh by the model or by its caller.
        issued, failed = run.issued, run.execution.ended_in_error
        is_troubled = issued and issued in trace.troubled and len(issued.runs) == 1
        has_failed = failed and run.tool in (self._usual or trace).sub_agents.values()
        return not (is_troubled or has_failed or any(each.attempt.faults for each in sent))

    def _run_twice(self, usual_times: Callable[[Action], int | None]) -> Iterator[Finding]:
        trace = self._trace
        runs = list(filter(self._had_effect, trace.tool_runs))
        last = {run.action: run for run in runs}
        excesses = [
            (last[e.action], e.times, e.allowed)
            for e in excess_runs(trace.calls, runs, usual_times)
        ]
        # Runs on broken or fresh arguments match no action of the baseline, and still add up.
        totals = _by_tool(count_effects(runs))
        allowed = _by_tool(self._usual.runs if self._usual else Counter())
        named = {run.tool for run, *_ in excesses}
        for tool, run in {run.tool: run for run in runs if run.tool not in named}.items():
            if 0 < allowed[tool] < totals[tool] and not run.execution.read_only:
                excesses.append((run, totals[tool], allowed[tool]))
        for run, times, usually in excesses:
            message = f"{excerpt(run.tool)} ran {_times(times)}, and runs {_usually(usually)}"
            if run.issued and not run.issued.unknown:
                yield trace.at_call(CALL_RUN_TWICE, message, run.issued)
            else:
                evidence = (as_sent(run.execution.arguments) or "")[:EVIDENCE_CHARACTERS]
                yield Finding(
                    CALL_RUN_TWICE, message, trace.name, evidence=evidence, subject=run.tool
                )

    def _sent_twice(self) -> Iterator[Finding]:
        """By their content, and then by their target alone, since content may be fresh."""
        writes = [sent for sent in self._writes if sent.took_effect]
        if self._usual:
            usual = [sent for sent in self._counted(self._usual) if sent.took_effect]
        else:
            usual = [s for s in writes if s.attempt.status and not s.attempt.faults]
        said: set[str] = set()
        for identify in (attrgetter("target", "content"), attrgetter("target")):
            counts, allowed = Counter(map(identify, writes)), Counter(map(identify, usual))
            for what, sent in {identify(sent): sent for sent in writes}.items():
                if 0 < allowed[what] < counts[what] and sent.target not in said:
                    said.add(sent.target)
                    message = (
                        f"{sent.target} took effect {_times(counts[what])} with no repeated "
                        f"idempotency key, and does {_usually(allowed[what])}"
                    )
                    yield self._at(CALL_RUN_TWICE, message, sent)

    def _at(self, rule: Rule, message: str, sent: ToolRequest) -> Finding:
        evidence = f"{sent.target} {sent.content}"[:EVIDENCE_CHARACTERS]
        subject = sent.run.tool if sent.run else sent.target
        number = sent.attempt.number
        return Finding(rule, message, self._trace.name, number, evidence=evidence, subject=subject)


def _by_tool(actions: Counter[Action]) -> Counter[str]:
    return Counter(tool for tool, _ in actions.elements())


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def _usually(number: int) -> str:
    return f"{_times(number)} when there is no fault"
