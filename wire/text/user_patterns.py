"""A regular expression that a user gave, which may be wrong or may run away."""

from time import process_time
from typing import Any

from ...errors import LimitExceeded, RetapeError
from ...limits import MIB, PATTERN_SECONDS


def deadline_for(size: int) -> float:
    """The processor time by which all of a flag's expressions must be done with so many bytes."""
    return process_time() + PATTERN_SECONDS * (1 + size / MIB)


class UserPattern:
    """An expression from a flag, which is stopped if it runs past a deadline."""

    def __init__(self, flag: str, expression: str) -> None:
        # Unlike `re`, it can be stopped. It is slow to import, and most runs have no use for it.
        import regex

        self._name = f"{flag} '{expression}'"
        try:
            self._compiled: Any = regex.compile(expression)
        except (regex.error, RecursionError, OverflowError, ValueError) as error:
            raise RetapeError(
                f"{self._name} is not a regular expression: {error}. "
                "Put a backslash before a character such as ( or [ to match it as it is."
            ) from None
        if self._compiled.fullmatch(""):
            raise RetapeError(
                f"{self._name} matches empty text, and so every string. "
                "Make it need at least one character, as with + in place of *."
            )

    def spans(self, text: str, deadline: float) -> list[tuple[int, int]]:
        try:
            return [
                found.span() for found in self._compiled.finditer(text, timeout=_left(deadline))
            ]
        except TimeoutError:
            raise self._ran_away() from None

    def replace(self, text: str, replacement: str, deadline: float) -> str:
        try:
            return self._compiled.sub(replacement, text, timeout=_left(deadline))
        except TimeoutError:
            raise self._ran_away() from None

    def _ran_away(self) -> LimitExceeded:
        return LimitExceeded(
            f"{self._name} was stopped: it ran for over {PATTERN_SECONDS:g} s on one request. "
            "Start it with fixed text, and avoid a repeat inside a repeat, such as (a+)+."
        )


def _left(deadline: float) -> float:
    return max(deadline - process_time(), 1e-3)
