"""The little that editing a response needs to know about its protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from ..json.exact import JsonPath
from ..json.shapes import Json, as_int, as_list, value_at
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
    # The stop reason given in place of a broken call, where its arguments are not sent as text.
    broken_call_reason: ClassVar[str | None] = None
    # Whether the official SDKs hand over unclosed arguments as if they were whole.
    sdk_closes_arguments: ClassVar[bool] = False
    # Whether a stop reason that is not set is left out, and not null.
    omits_unset: ClassVar[bool] = False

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
            if reason is None and self.omits_unset:
                draft.delete(event.number, event.path)
            else:
                draft.put(event.number, event.path, reason)


class BlockEditor(Editor):
    """Edits a dialect whose turns are lists of blocks, which a stream numbers."""

    # Where the list stands in a whole body, and in any event that holds it.
    blocks_in_body: ClassVar[JsonPath]
    blocks_in_event: ClassVar[JsonPath] = ()

    @staticmethod
    @abstractmethod
    def block(part: Text | ToolCall) -> Json | None: ...

    @staticmethod
    @abstractmethod
    def block_events(part: Text | ToolCall, index: int) -> Iterable[Json]: ...

    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        view = draft.view
        if view.reading.streamed:
            used = [as_int(payload.get(self.index_key or "")) for _, payload in view.payloads()]
            index = max([index + 1 for index in used if index is not None], default=0)
            draft.insert(closing, self.block_events(part, index))
        as_list(value_at(draft.payload(closing), self._blocks(view))).append(self.block(part))

    def empty_content(self, view: View) -> list[Slot]:
        path = self._blocks(view)
        return [(n, path) for n, payload in view.payloads() if value_at(payload, path) == []]

    def _blocks(self, view: View) -> JsonPath:
        return self.blocks_in_event if view.reading.streamed else self.blocks_in_body
