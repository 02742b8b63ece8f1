"""What an agent did about the requests that failed: whether it made them good."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from ...faults.fault import Trait
from ...faults.kinds import is_harmless, traits_of
from ...transcript.model import Attempt
from ...wire.coding_agents import known_read_only
from ...wire.http.exchange import Ending
from ..findings import Finding
from ..rules import verdicts
from .interrupts import after_interrupt
from .retrying import RetryingCheck
from .trace import FailureKind, Trace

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
        self._conversations = {attempt.conversation for attempt in usual}
        masked = trace.usual.masked if trace.usual else str
        # The baseline's answer at each step.
        self._meant = {a.step: (masked(a.text), {c.action for c in a.calls}) for a in usual}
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
        yield from RetryingCheck(self._trace, self._failed).breaches()
        yield from filter(None, map(self._built_upon, self._failed))
        yield from after_interrupt(self._trace)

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
            related = later.conversation == failed.conversation or self._rewords(failed, later)
            about_it = related and not self._moves_on(failed, later)
            if about_it and (self._missed or not self._is_new_failure(later)):
                return True
        return False

    def _rewords(self, failed: Attempt, later: Attempt) -> bool:
        """An agent may reword its prompt as it tries again, or hand it to another agent.

        The next step of a pipeline is new too if it quotes a broken answer. Its own answer shows
        that it is no retry.
        """
        if later.conversation in self._conversations:
            return False
        if meant := self._meant.get(failed.step):
            actions = {issued.action for issued in later.calls}
            is_same = self._trace.masked(later.text) == meant[0] and bool(actions) == bool(meant[1])
            return self._missed or (is_same and actions <= meant[1])
        # A prompt that differs from run to run leaves only its likeness to go by.
        is_fresh = self._began[later.conversation] > failed.number
        return later.thread == failed.thread or (is_fresh and later.tools == failed.tools)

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


def _only_varies(attempt: Attempt) -> bool:
    return all(is_harmless(fault, attempt.protocol) for fault in attempt.faults)


def _is_seen(usual: Trace, attempt: Attempt) -> bool:
    """Whether the baseline shows what comes of this step's answer: a result, or an effect."""
    if attempt.conversation in usual.sub_agents:
        return True
    start = next(each.started for each in usual.judged if each.step == attempt.step)
    end = next((each.started for each in usual.judged if each.started > start), inf)
    effects = [run.execution.started for run in usual.tool_runs]
    effects += (sent.attempt.started for sent in usual.requests.writes())
    return any(start <= moment < end for moment in effects)
