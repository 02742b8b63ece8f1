"""The parts of a request that an earlier one already holds, which the text form only names.

A reference counts requests back from its own, and items from the nearer end of their list, so
that a change in one place leaves the references elsewhere as they are.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from ...errors import LimitExceeded
from ...limits import MIB
from ...wire.json.spans import Member, Span, outline
from ..importers.fields import DamagedFile

# All that one file's references may stand for. Past it, the writer spells requests out.
REPEATED_BYTES = 1024 * MIB
# A shorter value is easier to read than a reference to it.
_SHORTEST_VALUE = 200
_CANDIDATES = 4

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_INDEX = r"(-?[0-9]{1,9})?"
_REFERENCE = re.compile(
    rf"({_NAME.pattern})(\[{_INDEX}:{_INDEX}\])? of "
    r"(?:the previous request|([1-9][0-9]{0,8}) requests back)"
)

# A member's name, and whether its items are meant or its whole value.
_Key = tuple[str, bool]


@dataclass(slots=True)
class Repeat:
    """A stretch of a request body, and the reference that the text form writes in its place."""

    start: int
    end: int
    reference: str


@dataclass(slots=True)
class _Parts:
    """The items of one member, or its value as a single item. Equal bytes have equal numbers."""

    numbers: list[int]
    # What stands between each item and the next.
    gaps: list[bytes]


def _by_name(members: list[Member]) -> dict[str, Member]:
    """Of members with one name, the last."""
    return {member.key: member for member in members if _NAME.fullmatch(member.key)}


class RepeatFinder:
    """Finds what each request repeats from an earlier one. It takes them in order."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._sizes: list[int] = []
        self._last_seen_in: dict[int, int] = {}
        self._requests: list[dict[_Key, _Parts]] = []
        self._room = REPEATED_BYTES

    def find(self, body: bytes, members: list[Member]) -> list[Repeat]:
        spans = {
            (name, bool(member.items)): member.items or [member.span]
            for name, member in _by_name(members).items()
            if member.items or member.end - member.start >= _SHORTEST_VALUE
        }
        request = {key: self._parts(body, places) for key, places in spans.items()}
        numbers = {number for parts in request.values() for number in parts.numbers}
        base = self._most_alike(numbers)
        repeats = [] if base is None else list(self._repeats(request, spans, base))
        self._last_seen_in.update(dict.fromkeys(numbers, len(self._requests)))
        self._requests.append(request)
        self._room -= sum(repeat.end - repeat.start for repeat in repeats)
        return sorted(repeats, key=lambda repeat: repeat.start) if self._room >= 0 else []

    def _parts(self, body: bytes, spans: list[Span]) -> _Parts:
        gaps = [body[end:start] for (_, end), (start, _) in pairwise(spans)]
        return _Parts([self._number(body[start:end]) for start, end in spans], gaps)

    def _number(self, item: bytes) -> int:
        number = self._numbers.setdefault(item, len(self._sizes))
        if number == len(self._sizes):
            self._sizes.append(len(item))
        return number

    def _most_alike(self, numbers: set[int]) -> int | None:
        """Conversations interleave, so the previous request is not always the one continued."""
        votes = Counter[int]()
        for number in sorted(numbers & self._last_seen_in.keys()):
            votes[self._last_seen_in[number]] += self._sizes[number]

        def likeness(index: int) -> tuple[int, int]:
            held = {number for parts in self._requests[index].values() for number in parts.numbers}
            return sum(self._sizes[number] for number in held & numbers), index

        return max(
            (index for index, _ in votes.most_common(_CANDIDATES)), key=likeness, default=None
        )

    def _repeats(
        self, request: dict[_Key, _Parts], spans: dict[_Key, list[Span]], base: int
    ) -> Iterator[Repeat]:
        distance = len(self._requests) - base
        source = "the previous request" if distance == 1 else f"{distance} requests back"
        for key, parts in request.items():
            if earlier := self._requests[base].get(key):
                name, listed = key
                for here, there, length in _runs(parts, earlier):
                    which = _slice(there, there + length, len(earlier.numbers)) if listed else ""
                    start, end = spans[key][here][0], spans[key][here + length - 1][1]
                    yield Repeat(start, end, f"{name}{which} of {source}")


def _runs(parts: _Parts, earlier: _Parts) -> Iterator[tuple[int, int, int]]:
    """Each shared run's start here, start there and length. No earlier item is used twice."""
    unused: list[int | None] = [*earlier.numbers, None, None]
    places: dict[int, list[int]] = {}
    for place, number in reversed(list(enumerate(earlier.numbers))):
        places.setdefault(number, []).append(place)
    here = 0
    while here < len(parts.numbers):
        options = places.get(parts.numbers[here], [])
        while options and unused[options[-1]] is None:
            options.pop()
        if not options:
            here += 1
            continue
        # An item that kept its place is the likeliest start of a long run.
        there = here if unused[here : here + 1] == [parts.numbers[here]] else options[-1]
        length = 1
        while (
            here + length < len(parts.numbers)
            and parts.numbers[here + length] == unused[there + length]
            and parts.gaps[here + length - 1] == earlier.gaps[there + length - 1]
        ):
            length += 1
        unused[there : there + length] = [None] * length
        yield here, there, length
        here += length


def _slice(start: int, stop: int, length: int) -> str:
    def bound(index: int) -> int:
        return index if index <= length / 2 else index - length

    return f"[{bound(start) if start else ''}:{bound(stop) if stop < length else ''}]"


class RepeatResolver:
    """Gives the bytes that references stand for, and is told each request as it is finished."""

    def __init__(self) -> None:
        self._bodies: list[bytes] = []
        self._room = REPEATED_BYTES
        self._copied = 0
        self._members = lru_cache(16)(self._outline)

    def add(self, body: bytes) -> None:
        self._bodies.append(body)
        self._copied = 0

    def resolve(self, reference: str) -> bytes:
        found = _REFERENCE.fullmatch(reference)
        if not found:
            raise DamagedFile(
                "a reference should read like `= messages[:] of the previous request`"
            )
        name, listed, start, stop, distance = found.groups()
        base = len(self._bodies) - int(distance or 1)
        if base < 0:
            raise DamagedFile("it refers to a request before the first")
        member = self._members(base).get(name)
        if member is None:
            raise DamagedFile(
                "the request that it refers to lacks that member, or is not valid JSON"
            )
        bounds = slice(int(start) if start else None, int(stop) if stop else None)
        spans = member.items[bounds] if listed else [member.span]
        if not spans:
            raise DamagedFile("the request that it refers to has no such items")
        self._spend(spans[-1][1] - spans[0][0], len(self._bodies[base]))
        return self._bodies[base][spans[0][0] : spans[-1][1]]

    def _outline(self, index: int) -> dict[str, Member]:
        return _by_name(outline(self._bodies[index]))

    def _spend(self, size: int, base_size: int) -> None:
        self._copied += size
        self._room -= size
        # Otherwise each request could double the one before.
        if self._copied > base_size:
            raise DamagedFile("its request repeats more than the earlier request holds")
        if self._room < 0:
            raise LimitExceeded(
                f"references stand for more than retape's limit of {REPEATED_BYTES // MIB} MiB; "
                "split the cassette"
            )
