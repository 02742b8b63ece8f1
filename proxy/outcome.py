"""What came of a session: its counts and problems, and who hears of them as they happen."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from ..wire.http.exchange import Ending, Request
from .pipeline import Origin

# How many problems of one kind are listed.
LISTED = 5


class ProblemKind(Enum):
    """Why a run fails."""

    MISS = auto()
    UNFIRED_FAULT = auto()
    STRICT = auto()
    # A request, a connection, a recording or a tool's report was refused.
    REFUSAL = auto()
    DEADLINE = auto()
    NO_TRAFFIC = auto()


@dataclass(frozen=True, slots=True)
class Problem:
    """One reason that a run fails. Code reads the kind, and only people read the message."""

    kind: ProblemKind
    message: str
    # For a miss: the request in one sentence, and how it differs from the nearest recording.
    summary: str = ""
    differences: str = ""


@dataclass
class Outcome:
    """The result of a session, or its state so far."""

    origins: Counter[Origin]
    problems: list[Problem]
    # The spec of each fault that never fired.
    unfired: list[str]
    # Why the run could not be carried out.
    error: str | None
    # Why each different request was refused before it reached the session.
    turned_away: list[str]
    saved: Path | None = None
    # Why `saved` is not the cassette that was named.
    withheld: str = ""

    @property
    def misses(self) -> list[str]:
        return [each.message for each in self.problems if each.kind is ProblemKind.MISS]

    @property
    def other_problems(self) -> list[str]:
        return [each.message for each in self.problems if each.kind is not ProblemKind.MISS]

    @property
    def failures(self) -> list[str]:
        """What to tell the user: the error if there was one, or else each problem."""
        return [self.error] if self.error else [each.message for each in self.problems]

    def no_traffic(self, advice: str) -> Problem:
        """The problem of a run with no exchanges. A request that was turned away explains it."""
        why = f"no request got through: {self.turned_away[0]}" if self.turned_away else advice
        return Problem(ProblemKind.NO_TRAFFIC, why)


@dataclass(slots=True)
class Handled:
    """A redacted summary of one exchange, for the line that is printed as it ends."""

    number: int
    method: str
    path: str
    status: int
    size: int
    ms: float
    ending: Ending
    origin: Origin
    faults: tuple[str, ...]
    detail: str


class Observer:
    """Receives a session's progress. This base class ignores it."""

    def handled(self, exchange: Handled) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def turned_away(self, message: str) -> None:
        """A request never reached the session. That alone fails nothing: its client may adapt."""


def turned_away_text(request: Request, status: int, why: str) -> str:
    return f"{request.method} {request.endpoint.path[:200]} was refused with {status}: {why}"


class Tally:
    """Counts a session's answers and collects its problems, redacted, for the observer too."""

    def __init__(self, observer: Observer, redact: Callable[[str], str]) -> None:
        self._observer, self._redact = observer, redact
        self.origins: Counter[Origin] = Counter()
        self.problems: list[Problem] = []
        self.turned_away: list[str] = []
        # The first error that the stack raised. It ends the run.
        self.error: str | None = None
        self.failed = asyncio.Event()

    def count(self, exchange: Handled) -> None:
        self.origins[exchange.origin] += 1
        self._observer.handled(exchange)

    def add_problem(self, kind: ProblemKind, message: str) -> None:
        problem = Problem(kind, self._redact(message))
        if problem not in self.problems and len(self.problems) < LISTED:
            self.problems.append(problem)
            self._observer.warn(problem.message)

    def add_turned_away(self, request: Request, status: int, why: str) -> None:
        why = self._redact(turned_away_text(request, status, why))
        if why not in self.turned_away and len(self.turned_away) < LISTED:
            self.turned_away.append(why)
            self._observer.turned_away(why)

    def warn(self, message: str) -> None:
        self._observer.warn(self._redact(message))

    def fail(self, message: str) -> None:
        if not self.error:
            self.error = self._redact(message)
            self._observer.warn(self.error)
            self.failed.set()
