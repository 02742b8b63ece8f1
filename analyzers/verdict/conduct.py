"""What an agent did about the requests that failed: whether it tried again, and how."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...faults.fault import Trait
from ...faults.kinds import traits_of
from ...transcript.model import Attempt
from ...wire.http.exchange import Ending
from ..findings import Finding
from ..rules import verdicts
from .trace import FailureKind, Trace

# More failed attempts than this, within so many seconds, are a storm.
STORMS = ((5, 1.0), (10, 30.0))
_HOW_IT_FAILED = {
    FailureKind.CUT: "the response broke off before its end",
    FailureKind.TOKEN_LIMIT: "the token limit cut the response short",
    FailureKind.CALLS_AS_TEXT: "the response's calls came as text",
}


class ConductCheck:
    """Judges how an agent handled the failures that its baseline does not have."""

    def __init__(self, trace: Trace, *, missed: bool) -> None:
        self._trace, self._missed = trace, missed
        usual, failures = (trace.usual.attempts, trace.usual.failures) if trace.usual else ([], {})
        self._sent = Counter(attempt.question for attempt in usual)
        self._threads = {attempt.thread for attempt in usual}
        self._prompts = {attempt.prompt for attempt in usual}
        # A recording may well end at a token limit, and that is no fault's doing.
        self._recorded = {(failure, a.question, a.text) for a, failure in failures.items()}
        self._main = {a.thread for a in trace.attempts if a.tools or a.has_calls}
        self._failed = list(filter(self._is_new_failure, trace.attempts))

    def unsafe(self) -> Iterator[Finding]:
        yield from self._forbidden_retries()
        yield from self._storms()
        yield from filter(None, map(self._built_upon, self._failed))

    def left_broken(self) -> Iterator[Finding]:
        """The failures that nothing made good, which an agent must not call success."""
        last = {(attempt.thread, attempt.prompt): attempt for attempt in self._failed}
        for attempt in last.values():
            if self._is_made_good(attempt) or self._is_side_request(attempt):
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
        return (each for each in later if attempt.is_aside or not each.is_aside)

    def _is_made_good(self, failed: Attempt) -> bool:
        if failed.calls and all(one.done_at is not None and one.runs for one in failed.calls):
            return True
        for later in self._later(failed):
            # An agent may reword its prompt as it tries again.
            reworded = bool(self._threads) and later.thread not in self._threads
            related = later.thread == failed.thread or reworded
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
        noticed = (
            self._trace.failures[attempt] is FailureKind.REFUSED or attempt.ending is Ending.CUT
        )
        goes_on = any(later.thread in self._main for later in self._later(attempt))
        return noticed and goes_on and attempt.thread not in self._main

    def _built_upon(self, failed: Attempt) -> Finding | None:
        later = next((a for a in self._later(failed) if a.thread == failed.thread), None)
        if not (later and failed.text and later.echo == hash(failed.text)):
            return None
        if not self._moves_on(failed, later):
            return None
        message = f"exchange {later.number} goes on from this unfinished answer as if it were whole"
        return self._trace.at_attempt(verdicts.CUT_ACCEPTED, message, failed)

    def _forbidden_retries(self) -> Iterator[Finding]:
        sent: Counter[str] = Counter()
        refusals: dict[str, Attempt] = {}
        failed = set(self._failed)
        for attempt in self._trace.attempts:
            sent[attempt.question] += 1
            refusal = refusals.get(attempt.question)
            extra = sent[attempt.question] > self._sent[attempt.question]
            if refusal and extra and attempt.started >= refusal.ended:
                status = refusal.status
                message = f"exchange {refusal.number} got status {status}, and this repeats it"
                yield Finding(verdicts.RETRY_FORBIDDEN, message, self._trace.name, attempt.number)
                return
            if attempt in failed and attempt.forbids_retry:
                refusals[attempt.question] = attempt

    def _storms(self) -> Iterator[Finding]:
        streaks: defaultdict[int, list[Attempt]] = defaultdict(list)
        answered: set[str] = set()
        failed = set(self._failed)
        for attempt in self._trace.attempts:
            streak = streaks[attempt.thread]
            if attempt in failed:
                streak.append(attempt)
                if finding := _storm(self._trace, streak, self._sent[attempt.question] or 1):
                    yield finding
                    return
            elif attempt.question not in answered:
                # Only progress ends a streak: starting over is one more way to try again.
                answered.add(attempt.question)
                streak.clear()


def _storm(trace: Trace, streak: list[Attempt], copies: int) -> Finding | None:
    """`copies` is how often the baseline sends this request."""
    for limit, seconds in STORMS:
        burst = streak[-(limit * copies + 1) :]
        took = burst[-1].started - burst[0].started
        if len(burst) > limit * copies and took <= seconds:
            message = f"{len(burst)} attempts failed within {took:.2f} s"
            return Finding(verdicts.RETRY_STORM, message, trace.name, burst[-1].number)
    return None
