"""Where the values of a JSON text stand, so that it can be cut or changed in place."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from .exact import JsonPath

# From the first byte to just past the last.
Span = tuple[int, int]

_SPACE = r"[ \t\r\n]*+"
# What stands before a value: a bracket or a comma, and in an object the key.
_BEFORE_ITEM = re.compile(rf"{_SPACE}[\[,]{_SPACE}")
_BEFORE_MEMBER = re.compile(rf'{_SPACE}[{{,]{_SPACE}("(?:[^"\\]|\\.)*+"){_SPACE}:{_SPACE}')
_LIST_OF_OBJECTS = re.compile(rf"\[{_SPACE}\{{")
_LIST_END = re.compile(rf"{_SPACE}\]")
# Numbers stay text, since only their extent matters.
_DECODE = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


class Member(NamedTuple):
    """A member of an object, and where its value stands."""

    key: str
    start: int
    end: int
    # Where each item stands, if the value is a list that starts with an object.
    items: list[Span]

    @property
    def span(self) -> Span:
        return self.start, self.end


def value_end(text: str, start: int) -> int | None:
    """Where the value that begins there ends. None if it is not whole."""
    try:
        return _DECODE(text, start)[1]
    except (ValueError, RecursionError):
        return None


def items(text: str, opening: int) -> Iterator[Span]:
    """The items of the array that opens there, as far as they are whole."""
    end = opening
    while (gap := _BEFORE_ITEM.match(text, end)) and (end := value_end(text, gap.end())):
        yield gap.end(), end


def members(text: str, opening: int) -> Iterator[Member]:
    """The members of the object that opens there, as far as they are whole."""
    end = opening
    while (gap := _BEFORE_MEMBER.match(text, end)) and value_end(gap[1], 0):
        start = gap.end()
        listed = list(items(text, start)) if _LIST_OF_OBJECTS.match(text, start) else []
        closing = _LIST_END.match(text, listed[-1][1]) if listed else None
        if not (end := closing.end() if closing else value_end(text, start)):
            return
        yield Member(_DECODE(gap[1])[0], start, end, listed)


def outline(body: bytes) -> list[Member]:
    """The members of a body, as far as it is a JSON object."""
    # Latin-1 keeps character offsets equal to byte offsets.
    return list(members(body.decode("latin-1"), 0)) if body.lstrip().startswith(b"{") else []


def span(data: bytes, path: JsonPath) -> Span:
    """The bytes of the value at a path that is known to exist."""
    text = data.decode("latin-1")
    found = text.index("{"), len(text)
    for step in path:
        # Of two equal keys, parsers keep the last.
        named = ((member.key, member.span) for member in members(text, found[0]))
        children = enumerate(items(text, found[0])) if isinstance(step, int) else named
        found = dict[str | int, Span](children).get(step, found)
    return found


def safe_cut(arguments: str, limit: int) -> int:
    """The longest prefix within `limit` from which no repair can get a shortened value.

    It ends inside the first key or after a whole top-level member, and never closes the object.
    A whole key with no value is not safe, since repairers give it an empty string.
    """
    opening = re.match(r'\s*\{(\s*"[^"\\]*)?', arguments)
    if not opening:
        return 0
    if opening[1] and limit <= opening.end():
        return limit
    brace = arguments.index("{")
    # A number at the very end of the text may itself have been cut.
    ends = [m.end for m in members(arguments, brace) if m.end <= min(limit, len(arguments) - 1)]
    return max(ends, default=min(limit, brace + 1))
