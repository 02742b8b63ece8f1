"""Finds the exchange that each request follows from, and what the request adds to it."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum

from ...wire.json.shapes import canonical_arguments
from ...wire.neutral.model import Conversation, Other, Part, Text, ToolCall, ToolResult, Turn

_CANDIDATES = 4
# A request that has no more than this in common with another reads better in full.
_FEW_PARTS = 4


class Relation(StrEnum):
    # It holds that exchange's request and more, or some of its answer, or names its response.
    CONTINUES = "continues"
    REPEATS = "repeats"
    # They only have many parts in common, as two branches of one conversation do.
    OVERLAPS = "overlaps"


@dataclass(frozen=True, slots=True)
class Said:
    role: str
    part: Part


@dataclass(frozen=True, slots=True)
class Link:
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
    said: list[Said] = field(default_factory=list[Said])


@dataclass(slots=True)
class _Known:
    """Equal parts have equal numbers."""

    instructions: int
    tools: int
    asked: list[int]
    answered: list[int]


class History:
    """Is shown each exchange in turn.

    Parts are compared as a multiset and not as a prefix, so that a history that was compacted, or
    whose first message changes every time, is not shown all over again.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[int, _Known] = {}
        self._last_seen_in: dict[int, int] = {}
        self._by_response_id: dict[str, int] = {}

    def add(self, number: int, conversation: Conversation, turn: Turn | None) -> Addition:
        said = [Said(each.role, part) for each in conversation.messages for part in each.parts]
        tools = [tool.name for tool in conversation.tools]
        known = _Known(
            self._number(conversation.instructions),
            self._number(tuple(tools)),
            [self._number(_identity(each.role, each.part)) for each in said],
            self._answered(turn) if turn else [],
        )
        addition = Addition(None, conversation.instructions, tools, said)
        if base := self._by_response_id.get(conversation.previous_id or ""):
            addition.link = Link(Relation.CONTINUES, base)
        elif base := self._most_alike(known.asked):
            addition.link, addition.said = self._subtract(base, known, said)
            shared = len(said) - len(addition.said)
            if addition.link.relation is Relation.OVERLAPS and shared <= _FEW_PARTS:
                addition.link, addition.said, base = None, said, None
        if base and known.instructions == self._known[base].instructions:
            addition.instructions = ""
        if base and known.tools == self._known[base].tools:
            addition.tools = []
        self._known[number] = known
        self._last_seen_in.update(dict.fromkeys(known.asked + known.answered, number))
        if turn and turn.id:
            self._by_response_id[turn.id] = number
        return addition

    def _number(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _answered(self, turn: Turn) -> list[int]:
        # Clients may send several text parts back as one.
        joined = [] if Text(turn.text) in turn.parts or not turn.text else [Text(turn.text)]
        return [self._number(_identity("assistant", part)) for part in [*turn.parts, *joined]]

    def _most_alike(self, asked: list[int]) -> int | None:
        votes = Counter(filter(None, map(self._last_seen_in.get, asked)))
        wanted = Counter(asked)

        def likeness(number: int) -> tuple[int, bool, int]:
            known = self._known[number]
            echoes_answer = any(part in wanted for part in known.answered)
            return (wanted & Counter(known.asked + known.answered)).total(), echoes_answer, number

        candidates = [number for number, _ in votes.most_common(_CANDIDATES)]
        return max(candidates, key=likeness) if len(candidates) > 1 else next(iter(votes), None)

    def _subtract(self, base: int, ours: _Known, said: list[Said]) -> tuple[Link, list[Said]]:
        known = self._known[base]
        if ours.asked == known.asked:
            same = (ours.instructions, ours.tools) == (known.instructions, known.tools)
            return Link(Relation.REPEATS if same else Relation.OVERLAPS, base), []
        unsent, unechoed = Counter(known.asked), Counter(known.answered)
        new: list[Said] = []
        for number, each in zip(ours.asked, said, strict=True):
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
        return ToolCall, part.name, canonical_arguments(part.arguments)
    if isinstance(part, ToolResult):
        return ToolResult, part.call_id, part.name, part.content
    return type(part), role, part.type if isinstance(part, Other) else part.text
