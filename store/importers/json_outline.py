"""Where a JSON object's members lie in its bytes, and the items of those that list objects."""

import json
import re
from dataclasses import dataclass

# From the first byte to just past the last.
Span = tuple[int, int]

_SPACE = r"[ \t\r\n]*+"
_KEY = rf'{_SPACE}"((?:[^"\\]|\\.)*+)"{_SPACE}:{_SPACE}'
_FIRST_KEY = re.compile(rf"{_SPACE}\{{{_KEY}")
_NEXT_KEY = re.compile(rf"{_SPACE},{_KEY}")
_LIST_OF_OBJECTS = re.compile(rf"\[{_SPACE}(?=\{{)")
_AFTER_ITEM = re.compile(rf"{_SPACE}(?:(\])|,{_SPACE})")
_decode = json.JSONDecoder(strict=False, parse_int=str).raw_decode


@dataclass(slots=True)
class Member:
    # As it was written, with any escapes.
    name: str
    value: Span
    # Empty unless the value is a list that starts with an object.
    items: list[Span]


def outline(body: bytes) -> list[Member]:
    """The members, as far as the body is a JSON object."""
    # Latin-1 keeps character offsets equal to byte offsets.
    text = body.decode("latin-1")
    members: list[Member] = []
    key = _FIRST_KEY.match(text)
    while key:
        try:
            items, end = _value(text, key.end())
        except (ValueError, RecursionError):
            break
        members.append(Member(key[1], (key.end(), end), items))
        key = _NEXT_KEY.match(text, end)
    return members


def _value(text: str, start: int) -> tuple[list[Span], int]:
    gap = _LIST_OF_OBJECTS.match(text, start)
    if not gap:
        return [], _decode(text, start)[1]
    items: list[Span] = []
    while not gap.lastindex:
        end = _decode(text, gap.end())[1]
        items.append((gap.end(), end))
        gap = _AFTER_ITEM.match(text, end)
        if not gap:
            raise ValueError("the list is not closed")
    return items, gap.end()
