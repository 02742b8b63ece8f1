"""Knows a missed model call when the agent sends it again in another shape.

After a 400, Claude Code drops its reasoning, moves its context into the user's messages and
offers other tools. Only the first miss says what was wrong.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from ...transcript.model import Action
from ...wire.http.exchange import Request
from ..match.keys import Normal
from .context import context_of, question_of
from .units import Said, Step

T = TypeVar("T")
_KEPT = 16


@dataclass(frozen=True, slots=True)
class _Subject:
    link: str | None
    calls: list[Action]
    # What the user and the tools have said.
    texts: list[str]

    def repeats(self, first: "_Subject") -> bool:
        if (self.link, self.calls) != (first.link, first.calls):
            return False
        # An agent may add lines to a result.
        lines = "\n".join(["", *self.texts, ""])
        return all(f"\n{text}\n" in lines for text in first.texts)


class FirstShapes(Generic[T]):
    """The latest model calls that have missed, each with what was said of it."""

    def __init__(self) -> None:
        self._firsts: list[tuple[_Subject, T]] = []

    def first(self, request: Request, normal: Normal, miss: T) -> T:
        """The miss of the earlier request that this one repeats, or else its own."""
        if not (question := question_of(request, normal)):
            return miss
        units = context_of(question, tuple).units
        steps = [unit for unit in units if isinstance(unit, Step)]
        texts = [u.text for u in units if isinstance(u, Said) and u.role in ("user", "tool")]
        texts += [step.result for step in steps if step.result]
        subject = _Subject(question.conversation.previous_id, [s.call for s in steps], texts)
        for first, earlier in self._firsts:
            if subject.repeats(first):
                return earlier
        self._firsts = [*self._firsts[-_KEPT:], *[(subject, miss)] * bool(texts)]
        return miss
