"""The little that editing a response needs to know about its protocol."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ..json.exact import JsonPath
from ..json.shapes import Json
from ..neutral.events import Event, Kind
from ..neutral.model import Stop, Text, ToolCall
from .draft import Draft, Slot, View


class Editor(ABC):
    """Adds to and tidies the responses of one dialect."""

    stop_reasons: ClassVar[dict[Stop, str]] = {}
    # Where arguments stand in the object that opens a call, if they can stand there whole.
    opening_arguments: ClassVar[JsonPath | None] = None
    # The key by which a stream's events name their block or item.
    index_key: ClassVar[str | None] = None
    # The stop reason given in place of a broken call, where a call that is sent is always done.
    broken_call_reason: ClassVar[str | None] = None
    # Whether the official SDKs hand over unclosed arguments as if they were whole.
    sdk_closes_arguments: ClassVar[bool] = False

    @abstractmethod
    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        """Adds a last part. `closing` is the event with the stop reason, or the whole body."""

    @abstractmethod
    def empty_content(self, view: View) -> list[Slot]:
        """The places for content that hold none."""

    def divide(self, payload: Json) -> list[Json]:
        """An event that says several things, as events that each say one."""
        return [payload]

    def is_only_usage(self, payload: Json) -> bool:
        """Whether a stream's event that holds the usage is there for nothing else."""
        return False

    def tidy(self, draft: Draft) -> None:  # noqa: B027 - most protocols need none
        """Clears away what removed calls have left empty."""

    def replace_argument_values(  # noqa: B027 - few protocols stream arguments value by value
        self, draft: Draft, events: list[Event], arguments: Json | None
    ) -> None:
        """Puts the arguments in place of any ARGUMENT_VALUE among one call's events."""

    def indexes(self, view: View) -> list[Slot]:
        key = self.index_key
        return [(n, (key,)) for n, payload in view.payloads() if key and key in payload]

    def set_stop(self, draft: Draft, stop: Stop | str | None) -> None:
        """A string is sent as it is, and None takes the reason away."""
        reason = self.stop_reasons[stop] if isinstance(stop, Stop) else stop
        for event in draft.view.events(Kind.STOP):
            draft.put(event.number, event.path, reason)
