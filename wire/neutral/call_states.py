"""The life of a tool call, as one state machine for all protocols.

A call is done only at its protocol's own closing event, never because its arguments happen to
parse. Adapters move it as far as done or cancelled. Rules validate it, and the ledger executes it.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from .events import Event
from .model import ToolCall


class CallState(StrEnum):
    """How far a tool call has come."""

    OPEN = "open"
    ARGUMENTS = "arguments"
    DONE = "done"
    VALIDATED = "validated"
    EXECUTED = "executed"
    # The response ended before the call did.
    CANCELLED = "cancelled"


_UNFINISHED = frozenset({CallState.ARGUMENTS, CallState.DONE, CallState.CANCELLED})
_NEXT: dict[CallState, frozenset[CallState]] = {
    CallState.OPEN: _UNFINISHED,
    CallState.ARGUMENTS: _UNFINISHED,
    CallState.DONE: frozenset({CallState.VALIDATED}),
    CallState.VALIDATED: frozenset({CallState.EXECUTED}),
    CallState.EXECUTED: frozenset(),
    CallState.CANCELLED: frozenset(),
}


@dataclass(slots=True, eq=False)
class CallProgress:
    """A call in a response, with the numbers of the raw events that moved it on."""

    call: ToolCall
    # Its place in `Reading.calls`, by which events name it.
    position: int
    opened: int
    state: CallState = CallState.OPEN
    # The events that each added something to its arguments.
    fragments: list[Event] = field(default_factory=list[Event])
    # Where Responses declared the arguments whole, which is before it closes the item.
    arguments_done: int | None = None
    done: int | None = None
    # Whether an observation already explains why its name or arguments cannot be trusted.
    damaged: bool = False
    # False where results are tied to calls by name and order: Gemini, and Chat's legacy form.
    needs_id: bool = True

    def advance(self, state: CallState) -> bool:
        """Takes the step if it is a legal one, and says whether it was."""
        legal = state in _NEXT[self.state]
        if legal:
            self.state = state
        return legal
