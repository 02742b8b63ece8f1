"""Where the members of a JSON text stand, for cutting it without shortening a value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from .exact import JsonPath

# From the first byte to just past the last.
Span = tuple[int, int]

_GAP = re.compile(r"[\s,:]*")
# Numbers stay text, since only their extent matters.
_DECODE = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


@dataclass(frozen=True, slots=True)
class Member:
    key: str | int
    # Of the value.
    start: int
    end: int


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def value_end(text: str, start: int) -> int | None:
    """Where the value that begins there ends. None if it is not whole."""
    try:
        return _DECODE(text, start)[1]
    except (ValueError, RecursionError):
        return None


def members(text: str, opening: int) -> Iterator[Member]:
    """Those of the object or array that opens there, as far as they are whole."""
    at, position = opening + 1, 0
    with suppress(ValueError, RecursionError):
        while True:
            key: str | int = position
            if text[opening] == "{":
                key, at = _DECODE(text, _skip(text, at))
            start = _skip(text, at)
            _, at = _DECODE(text, start)
            yield Member(key, start, at)
            position += 1


def span(data: bytes, path: JsonPath) -> Span:
    """The bytes of the value at a path that is known to exist."""
    # Latin-1 keeps character offsets equal to byte offsets.
    text = data.decode("latin-1")
    found = Member(0, text.index("{"), len(text))
    for step in path:
        # Of two equal keys, parsers keep the last.
        found = {member.key: member for member in members(text, found.start)}.get(step, found)
    return found.start, found.end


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
