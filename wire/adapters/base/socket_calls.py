"""How a protocol takes its calls over a WebSocket, so that each can be handled as an exchange."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ...json.shapes import Json

if TYPE_CHECKING:
    from ...http.exchange import Response


class SocketCalls(ABC):
    """Translates between a WebSocket's messages and the requests and events of HTTP."""

    @abstractmethod
    def request_in(self, message: Json) -> Json | None:
        """The body of the request for a stream that a client's message amounts to, if any."""

    @abstractmethod
    def lane(self, message: Json) -> str:
        """The calls of one lane are answered in turn, and each event names its call's lane."""

    @abstractmethod
    def in_lane(self, event: Json, lane: str) -> Json: ...

    @abstractmethod
    def is_aside(self, event: Json) -> bool:
        """Whether a server's message answers something other than a call."""

    @abstractmethod
    def is_last(self, event: Json) -> bool: ...

    @abstractmethod
    def refusal_in(self, event: Json, data: bytes) -> Response | None:
        """The response that HTTP would have given, if the message stands for an error status."""

    @abstractmethod
    def refusal_event(self, response: Response) -> Json:
        """The message that stands for a response with an error status."""
