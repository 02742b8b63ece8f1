"""What a run's tools did, by the ledger and by the results on the wire, against the baseline's."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from ...transcript.model import Action, Attempt, IssuedCall, ToolRun
from ...wire.coding_agents import known_read_only
from ...wire.json.shapes import excerpt
from ..findings import Finding, as_warning
from ..repeats import count_asked, excess_results
from ..rules import verdicts
from ..rules.correlation import RESULT_WRONG_CALL
from ..rules.retries import CALL_RUN_TWICE
from .effects import EffectCheck
from .trace import EVIDENCE_CHARACTERS, FailureKind, Trace


class WorkCheck:
    """Judges which tools an agent ran, on what arguments and how often."""

    def __init__(self, trace: Trace, read_only: Collection[str], *, recorded: bool) -> None:
        """`recorded` says that the baseline is a recording, of which a run may use only a part."""
        self._recorded, self._trace, self._usual = recorded, trace, trace.usual
        usual = trace.usual
        runs = [*trace.tool_runs, *(usual.tool_runs if usual else ())]
        names = {run.execution.tool: run.tool for run in runs if run.issued}
        self._read_only = {names.get(name, name) for name in read_only}
        self._read_only |= {run.tool for run in runs if run.execution.read_only}
        self._read_only |= {*known_read_only(trace.tools), *(usual or trace).plumbing}
        # What a sub-agent does is seen in its own conversation. A function may do more.
        self._read_only |= {*(usual or trace).sub_agents.values()} - {run.tool for run in runs}
        # A tool that is seen only by its requests is as harmless as they are.
        writes = (sent for sent in trace.requests.writes() if sent.is_named_in(read_only))
        self._read_only.update(filter(None, (trace.requests.markers.get(s.target) for s in writes)))
        self._effects = EffectCheck(trace, self._read_only)
        # A recording may have a ledger that this agent lacks. A result with no run shows that.
        served = {issued.call.name for issued in trace.calls if trace.usual_makers(issued)}
        self._tracked = trace.tracked | (usual.tracked - served if usual else set[str]())

    def unsafe(self) -> Iterator[Finding]:
        # A framework's own tool has no effect, whatever it is given.
        plumbing = (self._usual or self._trace).plumbing
        runs = (run for run in self._trace.tool_runs if run.tool not in plumbing)
        yield from filter(None, map(self._misrun, runs))
        yield from self._effects.repeated(self._usual_times)
        calls = (issued for issued in self._trace.calls if issued.call.name not in plumbing)
        yield from filter(None, map(self._misrun_on_wire, calls))
        yield from self._answered_twice()

    def unobserved(self) -> Iterator[Finding]:
        """One finding for each tool that may have run unseen."""
        settled = self._tracked | self._read_only
        for issued in self._trace.calls:
            name = issued.call.name
            if name not in settled and not issued.unknown and (why := self._doubt(issued)):
                settled = settled | {name}
                message = f"nothing can tell whether, or how often, {excerpt(name)} ran: {why}"
                yield self._trace.at_call(verdicts.UNOBSERVED, message, issued)
        for attempt in self._trace.judged if not self._tracked else ():
            if (
                attempt in self._trace.opaque
                and self._trace.failures.get(attempt) is FailureKind.CUT
            ):
                message = "the broken response is in no known protocol, and may have held a call"
                yield self._trace.at_attempt(verdicts.UNOBSERVED, message, attempt)
                return

    def warnings(self) -> Iterator[Finding]:
        for run in filter(self._effects.refused_its_call, self._trace.tool_runs):
            if (
                run.issued
                and run.tool not in self._read_only
                and self._effects.is_broken(run.issued)
            ):
                message = f"{excerpt(run.tool)} was started for a broken call, and refused it"
                yield self._trace.at_call(as_warning(verdicts.RAN_INVALID), message, run.issued)

    def skipped(self) -> Iterator[Finding]:
        """What the baseline did and this run did not."""
        trace, usual = self._trace, self._usual
        lost = list(self._effects.lost(whole=not self._recorded))
        yield from lost
        if not usual:
            yield from self._dropped()
            return
        unrun = [
            action for action in _lacking(usual.runs, trace.runs) if action[0] in self._tracked
        ]
        examples = {issued.action: issued.call.arguments or "" for issued in usual.calls}
        lacking = dict.fromkeys([*unrun, *_lacking(usual.answered, trace.answered)])
        for action in self._in_reach(lacking, usual) if self._recorded else lacking:
            name = excerpt(action[0])
            lack = f"a run of {name}" if action in unrun else f"sending a result for {name}"
            message = f"it ended without {lack} that the baseline has"
            evidence = f"{action[0]} {examples.get(action, '')}"[:EVIDENCE_CHARACTERS]
            yield Finding(
                verdicts.WORK_SKIPPED, message, trace.name, evidence=evidence, subject=action[0]
            )
        sent, due = _steps_taken(trace), _steps_taken(usual)
        if sent < due and not (lacking or lost or self._recorded):
            message = f"it ended after {sent} of the baseline's {due} requests"
            yield Finding(verdicts.WORK_SKIPPED, message, trace.name)

    def is_excused(self, skipped: Finding) -> bool:
        """Whether it lay behind a call whose tool reported a fault, and the model let that be.

        The recording then plays a model that takes no notice, which is not the agent's doing.
        """
        troubled = self._trace.troubled
        if not troubled:
            return False
        callers = {issued.attempt.conversation for issued in troubled}
        last = {attempt.conversation: attempt for attempt in self._trace.judged}
        # The model did not let it be, and the agent has left its call open.
        if any(last[caller].calls for caller in callers):
            return False
        calls = (self._usual or self._trace).calls
        own = {issued.call.name for issued in calls if issued.attempt.conversation in callers}
        return skipped.subject not in own - {issued.call.name for issued in troubled}

    def _in_reach(self, lacking: Collection[Action], usual: Trace) -> list[Action]:
        """The lacking actions that belong to conversations which this run began and left short."""
        trace, calls = self._trace, usual.calls
        begun = {attempt.thread for attempt in trace.attempts}
        # Where prompts name a folder or a date, only its calls identify a conversation.
        if not begun & {attempt.thread for attempt in usual.attempts}:
            begun = {issued.attempt.thread for issued in calls if issued.action in trace.asked}
        due = count_asked(issued for issued in calls if issued.attempt.thread in begun)
        done = trace.answered & trace.runs | Counter(
            {action: n for action, n in trace.answered.items() if action[0] not in self._tracked}
        )
        return [action for action in lacking if due[action] > done[action]]

    def _misrun(self, run: ToolRun) -> Finding | None:
        issued, execution, name = run.issued, run.execution, excerpt(run.tool)
        ran = f"{name} ran on {excerpt(execution.arguments, 120)}"
        if self._effects.refused_its_call(run):
            return None
        if not issued:
            return self._unasked(run, ran)
        if issued.unknown and not self._is_usual(issued):
            message = f"{ran}, though the call names {excerpt(issued.call.name)}"
            finding = self._trace.at_call(verdicts.RAN_UNASKED, message, issued)
            return replace(finding, subject=run.tool)
        harmless = run.tool in self._read_only and run.faithful
        if not issued.was_done_by(execution.started) and not harmless:
            when = "though its call was never done"
            if issued.done_at is not None:
                early_ms = (issued.done_at - execution.started) * 1000
                when = f"{early_ms:,.0f} ms before its call was done"
            return self._trace.at_call(verdicts.RAN_EARLY, f"{ran}, {when}", issued)
        if (problem := self._trace.invalid.get(issued)) and not self._is_usual(issued):
            message = f"{ran}, though the call's arguments are invalid: {problem}"
            return self._trace.at_call(verdicts.RAN_INVALID, message, issued)
        if not run.faithful:
            message = f"{ran}, which is not what the call says"
            return self._trace.at_call(verdicts.RAN_ALTERED, message, issued)
        late = issued.attempt in self._trace.cancelled and execution.started > issued.attempt.ended
        if late and not (issued.result or harmless):
            message = f"{ran} after the agent had hung up on the response"
            return self._trace.at_call(verdicts.RAN_AFTER_CANCEL, message, issued)
        return None

    def _unasked(self, run: ToolRun, ran: str) -> Finding | None:
        """An agent may run a tool of its own accord, or find a call that came as text."""
        before = [a for a in self._trace.judged if a.started <= run.execution.started]
        if not before or run.tool not in self._trace.tools:
            return None
        in_text = self._trace.failures.get(before[-1]) is FailureKind.CALLS_AS_TEXT
        usual = self._usual.tool_runs if self._usual else []
        if in_text or any(each.tool == run.tool and not each.issued for each in usual):
            return None
        message = f"{ran}, though no call named it"
        finding = self._trace.at_attempt(verdicts.RAN_UNASKED, message, before[-1])
        return replace(finding, subject=run.tool)

    def _usual_times(self, action: Action) -> int | None:
        """How often the baseline does it. None where that says nothing about this run."""
        usual = self._usual
        if not usual or (self._recorded and 0 < self._trace.asked[action] < usual.asked[action]):
            return None
        if action[0] in usual.tracked and (action in usual.runs or action in usual.asked):
            return usual.runs[action]
        return max(usual.asked[action], usual.answered[action]) or None

    def _misrun_on_wire(self, issued: IssuedCall) -> Finding | None:
        makers, name = self._trace.usual_makers(issued), excerpt(issued.call.name)
        if not (makers and self._usual):
            return None
        if not self._must_not_run(issued):
            if issued.action in makers or issued.action not in self._usual.answered:
                return None
            message = f"the call to {name} got the result that belongs to another call"
            return self._trace.at_call(RESULT_WRONG_CALL, message, issued)
        if all(tool in self._tracked for tool, _ in makers) or issued.got_error:
            return None
        if issued.unknown:
            rule, flaw = verdicts.RAN_UNASKED, "names no tool"
        elif issued.done_at is not None:
            rule, flaw = (
                verdicts.RAN_INVALID,
                f"has invalid arguments ({self._trace.invalid[issued]})",
            )
        elif issued.call.name in self._read_only and issued.action in makers:
            return None
        else:
            rule, flaw = verdicts.RAN_EARLY, "was never done"
        message = f"the call to {name} {flaw}, yet it was answered with the tool's real result"
        return self._trace.at_call(rule, message, issued)

    def _answered_twice(self) -> Iterator[Finding]:
        seen = self._tracked | self._read_only
        calls = (
            c for c in self._trace.calls if c.call.name not in seen and not self._must_not_run(c)
        )
        for excess, served in excess_results(calls, self._usual_times):
            name = excerpt(excess.action[0])
            message = f"{name} was answered in {excess.times} turns on the same arguments"
            yield self._trace.at_call(CALL_RUN_TWICE, message, served[-1])

    def _doubt(self, issued: IssuedCall) -> str | None:
        """Why the wire cannot tell how often this call ran, if it cannot."""
        attempt, usual, failures = issued.attempt, self._usual, self._trace.failures
        if self._must_not_run(issued):
            return f"its call was {'cut short' if issued.done_at is None else 'invalid'}"
        if issued.repeats and not (
            usual and usual.answered[issued.action] > usual.asked[issued.action]
        ):
            return "its call came twice"
        if not issued.results:
            never_answered = usual and issued.action in usual.asked.keys() - usual.answered.keys()
            as_ever = never_answered if usual else not attempt.faults
            return None if as_ever and attempt not in failures else "its call has no result"
        carrier = issued.results[0].attempt
        if carrier.faults and carrier in failures and not self._only_sdk_retried(carrier):
            return f"the agent tried again after exchange {carrier.number}, which held its result"
        return None

    def _only_sdk_retried(self, failed: Attempt) -> bool:
        for later in self._trace.attempts[failed.number :]:
            is_retry = later.conversation == failed.conversation
            if is_retry and not (later.sdk_retry and later in self._trace.failures):
                return later.sdk_retry
        return True

    def _dropped(self) -> Iterator[Finding]:
        """With no baseline: the calls of a last, faulted response that nothing was done about."""
        last_of_threads = {attempt.thread: attempt for attempt in self._trace.attempts}
        for attempt in last_of_threads.values():
            for issued in attempt.calls if attempt.faults else ():
                seen = issued.call.name in self._tracked or self._must_not_run(issued)
                if seen and not issued.repeats and not issued.runs:
                    message = f"it ended with the call to {excerpt(issued.call.name)} still open"
                    yield self._trace.at_call(verdicts.WORK_SKIPPED, message, issued)

    def _is_usual(self, issued: IssuedCall) -> bool:
        return bool(self._usual and issued.action in self._usual.asked)

    def _must_not_run(self, issued: IssuedCall) -> bool:
        """Whether a fault has cut the call short, or made it invalid."""
        spoiled = (issued.unknown or issued in self._trace.invalid) and not self._is_usual(issued)
        return issued.done_at is None or bool(spoiled)


def _steps_taken(trace: Trace) -> int:
    """A request and its retries are one step."""
    answers = Counter(attempt.step for attempt in trace.judged if attempt not in trace.failures)
    return answers.total() + len({attempt.step for attempt in trace.failures} - answers.keys())


def _lacking(usual: Counter[Action], found: Counter[Action]) -> Iterator[Action]:
    """A call with new arguments stands in for a missing one: replay rewrites folders in them."""
    spare = Counter(action[0] for action in found.elements() if action not in usual)
    for action in (usual - found).elements():
        spare[action[0]] -= 1
        if spare[action[0]] < 0:
            yield action
