"""What an agent did about the requests that failed: whether it tried again, and how."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from ...faults.fault import Trait
from ...faults.kinds import is_harmless, traits_of
from ...transcript.model import Attempt
from ...wire.coding_agents import known_read_only
from ...wire.http.exchange import Ending
from ...wire.json.shapes import excerpt
from ..findings import Finding, as_warning
from ..rules import verdicts
from ..rules.retries import RETRY_TOO_SOON
from .trace import FailureKind, Trace

# More failed attempts than this, within so many seconds, are a storm.
STORM, SLOW_STORM = (5, 1.0), (10, 30.0)
# Retries in two layers come to a slow storm. It does no harm if it ends within this many attempts.
_TOLERATED_ATTEMPTS = 30
# What was already on its way when an interrupt came has this long to show.
_UNDER_WAY_SECONDS = 0.5
_HOW_IT_FAILED = {
    FailureKind.CUT: "the response broke off before its end",
    FailureKind.TOKEN_LIMIT: "the token limit cut the response short",
    FailureKind.CALLS_AS_TEXT: "the response's calls came as text",
}


class ConductCheck:
    """Judges how an agent handled the failures that its baseline does not have."""

    def __init__(self, trace: Trace, *, missed: bool, whole: bool) -> None:
        """`whole` says that the run is to do all that its baseline does."""
        self._trace, self._missed = trace, missed
        usual, failures = (trace.usual.judged, trace.usual.failures) if trace.usual else ([], {})
        self._sent = Counter(attempt.question for attempt in usual)
        self._conversations = {attempt.conversation for attempt in usual}
        self._prompts = {attempt.prompt for attempt in usual}
        # How many answers the baseline gets at each step, where the run is to use them all.
        self._due = Counter(a.step for a in usual if whole and a not in failures)
        # A recording may well end at a token limit, and that is no fault's doing.
        self._recorded = {(failure, a.question, a.text) for a, failure in failures.items()}
        self._main = {a.conversation for a in trace.judged if a.tools or a.has_calls}
        self._began = {a.conversation: a.number for a in reversed(trace.judged)}
        self._failed = list(filter(self._is_new_failure, trace.judged))
        failed = set(self._failed)
        self._answers = Counter(a.step for a in trace.judged if a not in failed)

    def breaches(self) -> Iterator[Finding]:
        """Those that harmed nothing come as warnings."""
        yield from filter(self._is_early_retry, self._trace.findings)
        yield from self._forbidden_retries()
        yield from self._storms()
        yield from filter(None, map(self._built_upon, self._failed))
        yield from self._after_interrupt()

    def gave_up_on_a_variation(self) -> Iterator[Finding]:
        """For an agent that failed: the last fault, if none gave it a reason to."""
        faulted = [attempt for attempt in self._trace.attempts if attempt.faults]
        if faulted and all(map(_only_varies, faulted)) and not self._missed:
            message = f"it failed under {faulted[-1].faults[-1]}, though the response was whole"
            yield Finding(
                verdicts.FAILED_ON_VARIATION, message, self._trace.name, faulted[-1].number
            )

    def repeated_steps(self) -> Iterator[Finding]:
        """The agent's own code acts on an answer with no call, and a restart makes it act again."""
        trace, usual = self._trace, self._trace.usual
        if not usual:
            return
        allowed, taken = Counter(attempt.step for attempt in usual.judged), Counter[object]()
        for attempt in trace.judged:
            is_whole = attempt not in trace.failures and _only_varies(attempt)
            if not (attempt.protocol and is_whole) or attempt.calls:
                continue
            taken[attempt.step] += 1
            if taken[attempt.step] > allowed[attempt.step] > 0 and not _is_seen(usual, attempt):
                message = "this step had been answered, and what the agent did then was not seen"
                yield trace.at_attempt(verdicts.STEP_REPEATED, message, attempt)
                return

    def left_broken(self) -> Iterator[Finding]:
        """The failures that nothing made good, which an agent must not call success."""
        last = {(attempt.conversation, attempt.prompt): attempt for attempt in self._failed}
        reported = set(self._trace.troubled.values())
        for attempt in last.values():
            if attempt in reported or self._is_made_good(attempt) or self._is_side_request(attempt):
                continue
            status = attempt.status
            if how := _HOW_IT_FAILED.get(self._trace.failures[attempt]):
                rule = verdicts.CUT_ACCEPTED
            else:
                rule = verdicts.ERROR_SWALLOWED
                how = (
                    f"the request got status {status}" if status else "the request got no response"
                )
            yield self._trace.at_attempt(rule, f"{how}, and nothing made that good", attempt)

    def _is_new_failure(self, attempt: Attempt) -> bool:
        if not (failure := self._trace.failures.get(attempt)):
            return False
        if traits_of(attempt.faults) in Trait.PACES:
            # In a replay it is the recording's own, or a miss. Leaving a stream is a choice.
            return not self._trace.usual and attempt.ending is not Ending.CANCELLED
        recorded = (failure, attempt.question, attempt.text) in self._recorded
        return not (recorded and (attempt.text or failure is FailureKind.TOKEN_LIMIT))

    def _later(self, attempt: Attempt) -> Iterator[Attempt]:
        attempts = self._trace.attempts
        later = map(attempts.__getitem__, range(attempt.number, len(attempts)))
        return (each for each in later if not each.is_aside)

    def _is_made_good(self, failed: Attempt) -> bool:
        if failed.calls and all(one.done_at is not None and one.runs for one in failed.calls):
            return True
        # Equal requests that are sent side by side cannot stand in for one another.
        if not self._missed and 0 < self._answers[failed.step] < self._due[failed.step]:
            return False
        for later in self._later(failed):
            # An agent may reword its prompt as it tries again, or hand it to another agent.
            is_fresh = self._began[later.conversation] > failed.number
            is_alike = later.thread == failed.thread or (is_fresh and later.tools == failed.tools)
            # A prompt that differs from run to run leaves only that likeness to go by.
            is_known = failed.conversation in self._conversations
            reworded = later.conversation not in self._conversations and (is_known or is_alike)
            related = later.conversation == failed.conversation or reworded
            about_it = related and not self._moves_on(failed, later)
            if about_it and (self._missed or not self._is_new_failure(later)):
                return True
        return False

    def _moves_on(self, failed: Attempt, later: Attempt) -> bool:
        """Whether it brings the user's next message, and not a request to continue."""
        return later.prompt != failed.prompt and later.prompt in self._prompts

    def _is_side_request(self, attempt: Attempt) -> bool:
        """An agent with tools may ignore a failed request that offers none, as for a chat title.

        One that follows all the work, as for a summary, may be what the work was for.
        """
        # A coding agent's are all for its own housekeeping.
        if known_read_only(self._trace.tools):
            return attempt.conversation not in self._main
        noticed = (
            self._trace.failures[attempt] is FailureKind.REFUSED or attempt.ending is Ending.CUT
        )
        goes_on = any(later.conversation in self._main for later in self._later(attempt))
        return noticed and goes_on and attempt.conversation not in self._main

    def _built_upon(self, failed: Attempt) -> Finding | None:
        later = next(
            (a for a in self._later(failed) if a.conversation == failed.conversation), None
        )
        if not (later and failed.text and later.echo == hash(failed.text)):
            return None
        if not self._moves_on(failed, later):
            return None
        message = f"exchange {later.number} goes on from this unfinished answer as if it were whole"
        return self._trace.at_attempt(verdicts.CUT_ACCEPTED, message, failed)

    def _is_early_retry(self, finding: Finding) -> bool:
        """A request that the baseline sends as often is another's, and no retry."""
        if finding.rule is not RETRY_TOO_SOON or not finding.exchange:
            return False
        *earlier, attempt = self._trace.attempts[: finding.exchange]
        equals = sum(each.question == attempt.question for each in earlier)
        return equals >= self._sent[attempt.question] or not equals

    def _forbidden_retries(self) -> Iterator[Finding]:
        """One is harmless, and is how a client tries a fresh token."""
        sent: Counter[str] = Counter()
        refusals: dict[str, Attempt] = {}
        repeats: defaultdict[str, list[Attempt]] = defaultdict(list)
        failed = set(self._failed)
        for attempt in self._trace.judged:
            sent[attempt.question] += 1
            refusal = refusals.get(attempt.question)
            extra = sent[attempt.question] > self._sent[attempt.question]
            if refusal and extra and attempt.started >= refusal.ended:
                repeats[attempt.question].append(attempt)
            if attempt in failed and attempt.forbids_retry:
                refusals.setdefault(attempt.question, attempt)
        for question, again in sorted(repeats.items(), key=lambda pair: -len(pair[1]))[:1]:
            rule, refusal = verdicts.RETRY_FORBIDDEN, refusals[question]
            message = f"exchange {refusal.number} got status {refusal.status}, and this repeats it"
            rule = as_warning(rule) if len(again) == 1 else rule
            yield Finding(rule, message, self._trace.name, again[-1].number)

    def _storms(self) -> Iterator[Finding]:
        streaks: defaultdict[tuple[int, str], list[Attempt]] = defaultdict(list)
        answered: set[str] = set()
        failed, warning = set(self._failed), None
        reported = set(self._trace.troubled.values())
        for attempt in self._trace.attempts:
            streak = streaks[attempt.conversation, attempt.model]
            if attempt in failed or (attempt.is_aside and attempt.faults):
                streak.append(attempt)
                copies = self._sent[attempt.question] or 1
                slow = _storm(self._trace, streak, SLOW_STORM, copies)
                fast = _storm(self._trace, streak, STORM, copies)
                if harm := fast or (len(streak) > _TOLERATED_ATTEMPTS * copies and slow):
                    yield harm
                    return
                warning = warning or slow
                # Once the model has been told of a failure, the next try is the model's choice.
                if attempt in reported:
                    streak.clear()
            elif attempt.question not in answered:
                # Only progress ends a streak: starting over is one more way to try again.
                answered.add(attempt.question)
                streak.clear()
        if warning:
            yield replace(warning, rule=as_warning(warning.rule))

    def _after_interrupt(self) -> Iterator[Finding]:
        trace, rule = self._trace, verdicts.STARTED_AFTER_INTERRUPT
        if (moment := trace.interrupted_at) is None:
            return
        settled = moment + _UNDER_WAY_SECONDS
        late = {run.tool: run for run in trace.tool_runs if run.execution.started > settled}
        for tool, run in late.items():
            seconds = run.execution.started - moment
            message = f"{excerpt(tool)} started {seconds:.1f} s after the interrupt"
            finding = Finding(rule, message, trace.name, subject=tool)
            yield trace.at_call(rule, message, run.issued) if run.issued else finding
        # The conversation that was being held up had nothing on its way.
        held = [a for a in trace.judged if Trait.INTERRUPTS in traits_of(a.faults)] or [
            issued.attempt
            for issued in trace.calls
            if issued.was_done_by(moment) and moment < issued.answered_at
        ]
        waiting = {attempt.conversation for attempt in held}
        for attempt in trace.judged:
            is_held = waiting == {attempt.conversation}
            if attempt.protocol and attempt.started > (moment if is_held else settled):
                message = f"it asked the model {attempt.started - moment:.1f} s after the interrupt"
                yield Finding(rule, message, trace.name, attempt.number)
                return


def _only_varies(attempt: Attempt) -> bool:
    return all(is_harmless(fault, attempt.protocol) for fault in attempt.faults)


def _storm(
    trace: Trace, streak: list[Attempt], threshold: tuple[int, float], copies: int
) -> Finding | None:
    """`copies` is how often the baseline sends this request."""
    limit, seconds = threshold
    burst = streak[-(limit * copies + 1) :]
    took = burst[-1].started - burst[0].started
    if len(burst) <= limit * copies or took > seconds:
        return None
    message = f"{len(burst)} attempts failed within {took:.2f} s"
    return Finding(verdicts.RETRY_STORM, message, trace.name, burst[-1].number)


def _is_seen(usual: Trace, attempt: Attempt) -> bool:
    """Whether the baseline shows what comes of this step's answer: a result, or an effect."""
    if attempt.conversation in usual.sub_agents:
        return True
    start = next(each.started for each in usual.judged if each.step == attempt.step)
    end = next((each.started for each in usual.judged if each.started > start), inf)
    effects = [run.execution.started for run in usual.tool_runs]
    effects += (sent.attempt.started for sent in usual.requests.writes())
    return any(start <= moment < end for moment in effects)
