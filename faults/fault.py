"""What a fault is: its kind, and one use of that kind."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto
from typing import Any

from ..wire.edit.draft import View
from ..wire.http.exchange import Response
from ..wire.http.retries import forbids_retry

AFTER_TOOL = "after-tool"
POINTS = {
    "start": "after the headers, before any event",
    "first-text": "after the first piece of text",
    "first-arg": "after the first fragment of a call's arguments",
    "call-done": "after the last call is complete, before the terminal event",
    AFTER_TOOL: "early in the response to a request that brings a tool's result",
}
EVENT_POINT = "event:"
# Not a place in a model's response: it turns a fault on a tool's own request, or its run.
TOOL = "tool"

# What names a request in every run, by the options that aim a fault at it.
Position = Mapping[str, int]
AIMS = ("conversation", "turn", "exchange")


class Group(StrEnum):
    """The heading that a kind of fault is listed under."""

    HTTP = "http"
    TRANSPORT = "transport"
    DELIVERY = "delivery"
    TOOL_CALLS = "tool-calls"
    QUIRKS = "quirks"
    TOOLS = "tools"


class Trait(Flag):
    """What a fault does to a response. Other code asks for a trait, and never for a kind's name."""

    NONE = 0
    # Answers in the provider's place.
    REFUSES = auto()
    # Changes what a response says, so it needs a protocol that retape can read.
    EDITS = auto()
    # Sends every tool call as text.
    CALLS_AS_TEXT = auto()
    # Sends one tool call twice.
    REPEATS_CALL = auto()
    # Removes the stop reason or the terminal event, and none of the content.
    OMITS_END = auto()
    # Ends the response early.
    CUTS = auto()
    # Sends bytes that do not parse.
    CORRUPTS = auto()
    # Goes silent, for `seconds` or for good.
    STALLS = auto()
    # Changes when the bytes arrive, and none of the bytes.
    PACES = auto()
    # Leaves out empty content, or the token counts.
    OMITS_CONTENT = auto()
    OMITS_USAGE = auto()
    # Refuses every retry too, until the agent starts over.
    LASTS = auto()
    # Sends the agent Ctrl-C.
    INTERRUPTS = auto()

    # A client may give up on a response with any of these.
    BREAKS = CUTS | CORRUPTS | STALLS


@dataclass(frozen=True, slots=True)
class FaultKind:
    """One way to damage a response, such as `truncate` or `429`."""

    name: str
    group: Group
    traits: Trait
    help: str
    # Raises NotApplicable. An HTTP fault is given an empty response.
    effect: Callable[["FaultSpec", View], Response] = field(repr=False, compare=False)
    # Besides those that say when it fires.
    options: tuple[str, ...] = ()

    @property
    def points(self) -> tuple[str, ...]:
        """Where it can strike. Every kind also takes `after-tool`, to choose the exchange."""
        return tuple(POINTS) if self.group is Group.TRANSPORT else ()


@dataclass(frozen=True, slots=True)
class FaultSpec:
    """One `--fault`: a kind, where it strikes, and its options."""

    # As it was typed.
    text: str
    kind: FaultKind = field(compare=False)
    point: str | None = field(default=None, compare=False)
    options: Mapping[str, Any] = field(default_factory=dict[str, Any], compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def passes(self) -> bool:
        """Whether an agent could outlast it by trying again."""
        name = self.kind.name
        is_final = name.isdigit() and forbids_retry(Response(int(name)))
        lasts = self.options.get("times") == math.inf
        return not (is_final or lasts or self.kind.traits & (Trait.LASTS | Trait.INTERRUPTS))

    @property
    def is_for_tools(self) -> bool:
        return self.point == TOOL or self.kind.group is Group.TOOLS

    @property
    def aim(self) -> Position:
        return {name: self.options[name] for name in AIMS if name in self.options}

    @property
    def ends_response(self) -> bool:
        """Whether nothing after this fault reaches the client."""
        endless_stall = Trait.STALLS in self.kind.traits and "seconds" not in self.options
        return endless_stall or Trait.CUTS in self.kind.traits
