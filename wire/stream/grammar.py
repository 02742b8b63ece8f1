"""A dialect's stream, declared once for the recorder, the redactor, the reader and the editor."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ..json.shapes import Json, text_at

DONE = b"[DONE]"


class StreamEnd(NamedTuple):
    """The event that ends a stream."""

    # A pattern that every such event matches. It only spares the recorder from parsing the others.
    cue: bytes
    # How many of the response's parts an event ends, given its payload and its name.
    # None where the end is the data `[DONE]`.
    count_in: Callable[[Json, str], float] | None
    # How many parts, such as choices, must end, given the request's body.
    parts: Callable[[bytes], int] = lambda _: 1


DONE_MARKER = StreamEnd(re.escape(DONE), None)


def ends_at(member: str, *types: str, or_name: bool = False) -> StreamEnd:
    """For an end that is told by one member. With `or_name`, the event's name stands in for it."""

    def count(payload: Json, name: str) -> bool:
        return (text_at(payload, member) or (or_name and name)) in types

    return StreamEnd("|".join(map(re.escape, types)).encode(), count)


def ends_after_all(*names: str) -> StreamEnd:
    """For an end that is told by several named events, in any order."""

    def count(payload: Json, name: str) -> bool:
        return name in names

    def parts(request: bytes) -> int:
        return len(names)

    return StreamEnd("|".join(map(re.escape, names)).encode(), count, parts)


def ends_at_flag(member: str) -> StreamEnd:
    """For an end that is told by a member's being true."""

    def count(payload: Json, name: str) -> bool:
        return payload.get(member) is True

    return StreamEnd(rb'"%s"\s{0,8}:\s{0,8}true' % member.encode(), count)


class Grammar(NamedTuple):
    """What can be known of a stream without reading all of it."""

    end: StreamEnd
    # The members whose strings arrive in pieces. A name also stands for any that ends in it.
    fragment_keys: tuple[str, ...]
    # The member that numbers the events, or "".
    sequence_key: str
    # The members of a delta that mean nothing, and may differ from one delta to the next.
    padding: tuple[str, ...]
