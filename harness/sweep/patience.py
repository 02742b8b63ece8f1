"""How long past the default deadline an agent that is backing off from a fault is waited for."""

from collections.abc import Sequence
from itertools import pairwise

# Claude Code makes 11 attempts and Gemini CLI 10, each over some three minutes.
_SLOW_ATTEMPTS, _SLOW_SECONDS = 12, 300
# Codex makes 30 in 25 s, and an outage lasts 30 s.
_QUICK_SECONDS = 45


def waited_until(faults: Sequence[float], deadline: float) -> float:
    """`faults` are the times at which faults fired. Each restarts the `deadline`, up to a limit."""
    if not faults:
        return 0
    # A backoff doubles its pause, and adds some jitter.
    pause = max((later - earlier for earlier, later in pairwise(faults)), default=0)
    limit = _SLOW_SECONDS if len(faults) <= _SLOW_ATTEMPTS else _QUICK_SECONDS
    return min(faults[-1] + max(deadline, 3 * pause), faults[0] + max(limit, deadline))
