"""What a fault is: its kind, and one use of that kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ..wire.edit.draft import View
from ..wire.http.exchange import Response

AFTER_TOOL = "after-tool"
POINTS = {
    "start": "after the headers, before any event",
    "first-text": "after the first piece of text",
    "first-arg": "after the first fragment of a call's arguments",
    "call-done": "after the last call is complete, before the terminal event",
    AFTER_TOOL: "early in the response to a request that brings a tool's result",
}
EVENT_POINT = "event:"


class Group(StrEnum):
    HTTP = "http"
    TRANSPORT = "transport"
    DELIVERY = "delivery"
    TOOL_CALLS = "tool-calls"
    QUIRKS = "quirks"


@dataclass(frozen=True, slots=True)
class FaultKind:
    name: str
    group: Group
    help: str
    # Raises Unfit. An HTTP fault is given an empty response.
    effect: Callable[["FaultSpec", View], Response] = field(repr=False, compare=False)
    # Besides `on`, `times` and `rate`.
    options: tuple[str, ...] = ()

    @property
    def points(self) -> tuple[str, ...]:
        """Where it can strike. Every kind also takes `after-tool`, to choose the exchange."""
        return tuple(POINTS) if self.group is Group.TRANSPORT else ()


@dataclass(frozen=True, slots=True)
class FaultSpec:
    # As it was typed.
    text: str
    kind: FaultKind = field(compare=False)
    point: str | None = field(default=None, compare=False)
    options: Mapping[str, Any] = field(default_factory=dict[str, Any], compare=False)

    def __str__(self) -> str:
        return self.text
