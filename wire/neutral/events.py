"""Neutral events: each says what one value in a raw event means, and where it stands."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ..json.exact import JsonPath


class Kind(StrEnum):
    """What a value in a raw event means."""

    TEXT = "text"
    REASONING = "reasoning"
    # The object that holds a call, or this raw event's share of it. Its value is None.
    CALL = "call"
    CALL_ID = "call-id"
    CALL_NAME = "call-name"
    # The number by which a stream's deltas name their call.
    CALL_INDEX = "call-index"
    # A string is argument text. Any other value is the arguments as JSON, in one piece.
    ARGUMENTS = "arguments"
    # One of Gemini's partial arguments: a value, or part of a string, and its JSON path.
    ARGUMENT_VALUE = "argument-value"
    CALL_DONE = "call-done"
    # The usage object, or one counter where there is no such object.
    USAGE = "usage"
    STOP = "stop"
    ERROR = "error"
    # The terminal event.
    END = "end"


@dataclass(slots=True)
class Event:
    """One meaningful value in a raw event."""

    kind: Kind
    # Of the raw event, from 1.
    number: int
    # Where `value` stands in that event's payload. Empty for CALL_DONE and END.
    path: JsonPath
    value: Any
    # The call's place in `Reading.calls`.
    call: int | None = None
    # True where it says again what earlier events said, as done events and final objects do.
    restated: bool = False


@dataclass(slots=True)
class EventLabel:
    """What identifies a raw event, as far as its protocol says."""

    type: str
    sequence: int | None = None
    response_id: str | None = None
    output_index: int | None = None
    call_id: str | None = None
