"""How an agent tried again: how soon, how often, and after which refusals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...transcript.model import Attempt
from ..findings import Finding, as_warning
from ..rules import verdicts
from ..rules.retries import RETRY_TOO_SOON
from .trace import Trace

# More failed attempts than this, within so many seconds, are a storm.
STORM, SLOW_STORM = (5, 1.0), (10, 30.0)
# Retries in two layers come to a slow storm. It does no harm if it ends within this many attempts.
_TOLERATED_ATTEMPTS = 30


class RetryingCheck:
    """Judges the retries of the `failed` attempts, which the baseline does not have."""

    def __init__(self, trace: Trace, failed: Iterable[Attempt]) -> None:
        self._trace, self._failed = trace, set(failed)
        self._sent = Counter(each.question for each in (trace.usual.judged if trace.usual else ()))

    def breaches(self) -> Iterator[Finding]:
        yield from filter(self._is_early_retry, self._trace.findings)
        yield from self._forbidden_retries()
        yield from self._storms()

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
        for attempt in self._trace.judged:
            sent[attempt.question] += 1
            refusal = refusals.get(attempt.question)
            extra = sent[attempt.question] > self._sent[attempt.question]
            if refusal and extra and attempt.started >= refusal.ended:
                repeats[attempt.question].append(attempt)
            if attempt in self._failed and attempt.forbids_retry:
                refusals.setdefault(attempt.question, attempt)
        for question, again in sorted(repeats.items(), key=lambda pair: -len(pair[1]))[:1]:
            rule, refusal = verdicts.RETRY_FORBIDDEN, refusals[question]
            message = f"exchange {refusal.number} got status {refusal.status}, and this repeats it"
            rule = as_warning(rule) if len(again) == 1 else rule
            yield Finding(rule, message, self._trace.name, again[-1].number)

    def _storms(self) -> Iterator[Finding]:
        streaks: defaultdict[tuple[int, str], list[Attempt]] = defaultdict(list)
        answered: set[str] = set()
        warning = None
        reported = set(self._trace.troubled.values())
        for attempt in self._trace.attempts:
            streak = streaks[attempt.conversation, attempt.model]
            if attempt in self._failed or (attempt.is_aside and attempt.faults):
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
