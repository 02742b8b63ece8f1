"""The code that translates a dialect to and from the neutral model."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json
from ...neutral.model import Conversation, Message, Preferences, Reasoning, Stop, Turn

if TYPE_CHECKING:
    from ...edit.editor import Editor
    from .assembler import Assembler

# Reads one entry of a history, given its path. It depends on nothing else, and nothing changes the
# message afterwards, so that a history that is sent again need not be read again.
ReadMessage = Callable[[Json, JsonPath], Message]
# Reads the entries that a request holds under a key.
ReadMessages = Callable[[ReadMessage, list[Any], str], list[Message]]


class RequestReader(Protocol):
    """The members of a dialect's `request` module."""

    def read(self, body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
        """None if the body does not have the dialect's shape."""
        ...

    def preferences(self, body: Json) -> Preferences: ...


class DialectWriter(Protocol):
    """The members of a dialect's `write` module.

    `asked` is the request's JSON, for the settings that a response repeats.
    """

    @property
    def ID_PREFIX(self) -> str: ...
    @property
    def CALL_ID_PREFIX(self) -> str: ...
    @property
    def SIGNS_CALLS(self) -> bool:
        """Whether a turn's signature is on its first call."""
        ...

    @property
    def COUNTERS(self) -> tuple[str, str, str]:
        """The names of the input, output and total token counters."""
        ...

    def reasoning(self, text: str, signature: str) -> Reasoning:
        """Reasoning with the id and the signature that the dialect gives it, if any."""
        ...

    def request_body(self, conversation: Conversation) -> Json: ...
    def whole(self, asked: Json, conversation: Conversation, turn: Turn) -> Json: ...
    def events(self, asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]: ...


class Codec(NamedTuple):
    """A dialect's reader, writer and editor."""

    requests: RequestReader
    assembler: "type[Assembler]"
    # The meaning of each stop reason.
    stops: Mapping[str, Stop]
    writer: DialectWriter
    editor: "Editor"
