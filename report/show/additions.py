"""Finds the exchange that each request follows from, and what the request adds to it."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import repeat
from weakref import WeakKeyDictionary

from ...transcript.history import History
from ...transcript.model import action_of
from ...transcript.parsed import ParsedExchange
from ...wire.neutral.model import Other, Part, Text, ToolCall, ToolResult, Turn

_CANDIDATES = 4
# A request that has no more than this in common with another reads better in full.
_FEW_PARTS = 4


class Relation(StrEnum):
    """How a request stands to an earlier exchange."""

    # It holds that exchange's request and more, or some of its answer, or names its response.
    CONTINUES = "continues"
    REPEATS = "repeats"
    # They only have many parts in common, as two branches of one conversation do.
    OVERLAPS = "overlaps"


@dataclass(frozen=True, slots=True)
class RolePart:
    """One part of a message, and who said it."""

    role: str
    part: Part


@dataclass(frozen=True, slots=True)
class Link:
    """The earlier exchange that a request follows from."""

    relation: Relation
    exchange: int
    # How many parts of that exchange's request are gone or changed.
    dropped: int = 0


@dataclass(slots=True)
class Addition:
    """What a request holds that the linked exchange did not."""

    link: Link | None = None
    instructions: str = ""
    tools: list[str] = field(default_factory=list[str])
    said: list[RolePart] = field(default_factory=list[RolePart])


@dataclass(slots=True)
class _Known:
    """An exchange with a number in place of each part. Equal parts have equal numbers."""

    instructions: int
    tools: int
    # The request's parts are the first `length` of a list that later requests go on adding to.
    history: list[int]
    length: int
    answered: list[int]

    @property
    def asked(self) -> list[int]:
        return self.history[: self.length]


class AdditionFinder:
    """Works out what each request adds, as a transcript is read.

    Parts are compared as a multiset and not as a prefix, so that a history that was compacted, or
    whose first message changes every time, is not shown all over again.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[int, _Known] = {}
        self._last_seen_in: dict[int, int] = {}
        self._parts = WeakKeyDictionary[History, tuple[list[RolePart], list[int]]]()

    def add(self, parsed: ParsedExchange) -> Addition:
        said, known = self._take_in(parsed)
        asked, request = known.asked, parsed.asked
        addition = Addition(None, request.instructions, [tool.name for tool in request.tools])
        if parsed.continues:
            addition.link = Link(Relation.CONTINUES, parsed.continues.latest.number)
        elif alike := self._most_alike(asked):
            link, new = self._subtract(alike, known, said)
            if link.relation is not Relation.OVERLAPS or len(said) - len(new) > _FEW_PARTS:
                addition.link, said = link, new
        addition.said = list(said)
        base = self._known.get(addition.link.exchange) if addition.link else None
        if base and known.instructions == base.instructions:
            addition.instructions = ""
        if base and known.tools == base.tools:
            addition.tools = []
        self._known[parsed.attempt.number] = known
        self._last_seen_in.update(zip(asked + known.answered, repeat(parsed.attempt.number)))
        return addition

    def _take_in(self, parsed: ParsedExchange) -> tuple[list[RolePart], _Known]:
        said, numbers = self._parts.setdefault(parsed.history, ([], []))
        for message in parsed.new_messages:
            said += (RolePart(message.role, part) for part in message.parts)
            numbers += (self._number(_identity(message.role, part)) for part in message.parts)
        instructions = self._number(parsed.asked.instructions)
        tools = self._number(tuple(tool.name for tool in parsed.asked.tools))
        return said, _Known(instructions, tools, numbers, len(numbers), self._answered(parsed.turn))

    def _number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _answered(self, turn: Turn) -> list[int]:
        # Clients may send several text parts back as one.
        joined = [] if Text(turn.text) in turn.parts or not turn.text else [Text(turn.text)]
        return [self._number(_identity("assistant", part)) for part in [*turn.parts, *joined]]

    def _most_alike(self, asked: list[int]) -> int | None:
        votes = Counter(filter(None, map(self._last_seen_in.get, asked)))
        if len(votes) < 2:
            return next(iter(votes), None)
        wanted = Counter(asked)

        def likeness(number: int) -> tuple[int, bool, int]:
            known = self._known[number]
            echoes_answer = any(part in wanted for part in known.answered)
            return (wanted & Counter(known.asked + known.answered)).total(), echoes_answer, number

        return max((number for number, _ in votes.most_common(_CANDIDATES)), key=likeness)

    def _subtract(
        self, base: int, ours: _Known, said: list[RolePart]
    ) -> tuple[Link, list[RolePart]]:
        known = self._known[base]
        if ours.asked == known.asked:
            same = (ours.instructions, ours.tools) == (known.instructions, known.tools)
            return Link(Relation.REPEATS if same else Relation.OVERLAPS, base), []
        start = known.length if ours.asked[: known.length] == known.asked else 0
        unsent, unechoed = Counter(known.asked[start:]), Counter(known.answered)
        new: list[RolePart] = []
        for number, each in zip(ours.asked[start:], said[start:], strict=True):
            if unsent[number]:
                unsent[number] -= 1
            elif unechoed[number]:
                unechoed[number] -= 1
            else:
                new.append(each)
        dropped = unsent.total()
        continues = not dropped or unechoed.total() < len(known.answered)
        return Link(Relation.CONTINUES if continues else Relation.OVERLAPS, base, dropped), new


def _identity(role: str, part: Part) -> Hashable:
    """What stays the same when a client sends a part again."""
    if isinstance(part, ToolCall):
        # Clients rewrite the arguments, and make up an id where the provider sent none.
        return ToolCall, action_of(part)
    if isinstance(part, ToolResult):
        return ToolResult, part.call_id, part.name, part.content
    return type(part), role, part.type if isinstance(part, Other) else part.text
