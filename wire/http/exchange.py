"""One HTTP request and its response, as the client saw them."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .endpoints import Endpoint, locate, origin_of

# In order, with repeats kept. Names are lower case.
Headers = list[tuple[str, str]]

# RFC 9110 section 7.6.1, and the headers that describe one connection's framing.
CONNECTION_HEADERS = frozenset(
    {
        "connection",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)


def header(headers: Headers, name: str) -> str | None:
    """The first value of the header with this lower-case name."""
    for key, value in headers:
        if key == name:
            return value
    return None


def without(headers: Headers, *names: str) -> Headers:
    return [pair for pair in headers if pair[0] not in names]


def end_to_end(pairs: Iterable[tuple[str, str]]) -> Headers:
    """The headers that belong to the message and not to the connection that carried it."""
    headers = [(name.lower(), value) for name, value in pairs]
    dropped = CONNECTION_HEADERS
    for name, value in headers:
        if name == "connection":
            dropped = dropped | {token.strip() for token in value.lower().split(",")}
    return [pair for pair in headers if pair[0] not in dropped]


class Ending(StrEnum):
    """How a response ended."""

    FINISHED = "finished"
    # The provider's side broke the connection.
    CUT = "cut"
    # The client hung up before the end.
    CANCELLED = "cancelled"


# The status of an exchange that became a channel.
SWITCHED = 101
# On the stored request of a call that came inside a channel. Its value names the transport.
CHANNEL_HEADER = "x-retape-channel"


class MessageKind(StrEnum):
    """What a message of a channel holds."""

    TEXT = "text"
    BINARY = "binary"
    # The closing code in digits, then any reason after a space.
    CLOSE = "close"
    # A part of a response's body. It is stored only until the whole body is.
    PIECE = "piece"


@dataclass(frozen=True, slots=True)
class ChannelMessage:
    """One message of a channel, such as a WebSocket."""

    from_client: bool
    kind: MessageKind
    data: bytes
    # Since the request that opened the channel arrived.
    ms: float = 0.0

    @property
    def sender(self) -> str:
        return "client" if self.from_client else "server"


@dataclass(slots=True)
class Request:
    """An HTTP request, addressed to its provider."""

    method: str
    # The provider's URL, not the proxy's.
    url: str
    headers: Headers = field(default_factory=Headers)
    # With no content-encoding, unless the headers still name one that could not be undone.
    body: bytes = b""
    # The named route that it came in by; empty for the bare one.
    route: str = ""

    @property
    def endpoint(self) -> Endpoint:
        endpoint = locate(self.url)
        return endpoint.given(self.method, self.body) if endpoint.confirm else endpoint

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    @property
    def opens_channel(self) -> bool:
        return self.method == "GET" and header(self.headers, "upgrade") == "websocket"


@dataclass(slots=True)
class Response:
    """An HTTP response. Its times are milliseconds since the request arrived."""

    # 0 when the exchange ended before any status line.
    status: int
    headers: Headers = field(default_factory=Headers)
    body: bytes = b""
    # Where each network chunk ended in `body`, and when it came. Empty when that is not known.
    chunks: list[tuple[int, float]] = field(default_factory=list[tuple[int, float]])
    head_ms: float = 0.0
    end_ms: float = 0.0
    ending: Ending = Ending.FINISHED
    # The specs of the faults that were injected into it.
    faults: tuple[str, ...] = ()
    # What passed in both directions, if the exchange became a channel.
    messages: Sequence[ChannelMessage] = ()

    def arrival_ms(self, end: int) -> float | None:
        """When the first `end` bytes of the body had all come."""
        if not self.chunks:
            return None
        return self.chunks[min(bisect_left(self.chunks, (end,)), len(self.chunks) - 1)][1]


@dataclass(slots=True)
class Exchange:
    """A request with its response."""

    request: Request
    response: Response
    # Unix time of the request's arrival. None for an import that did not say.
    started: float | None = None


class Clue(StrEnum):
    """Why the observer took a function for a tool."""

    # In the agent's own code, it or its object has the tool's name.
    NAME = "name"
    # That code puts it beside the tool's name, as in a dict or a decorator.
    BOUND = "bound"
    # It or its object has the name, in an installed package.
    LIBRARY = "library"
    TRACK = "track"


@dataclass(slots=True)
class Execution:
    """One run of a tool, as it was reported. Its times are on the exchanges' clock."""

    tool: str
    arguments: Any
    started: float
    call_id: str | None = None
    idempotency_key: str | None = None
    read_only: bool = False
    # "started" until the tool reports "finished", "refused", "failed" or "cancelled".
    status: str = "started"
    ended: float | None = None
    # Only the observer gives these: the function's file and line, and a `Clue`. Such an execution
    # counts only once a transcript has confirmed it.
    function: str | None = None
    clue: str | None = None

    @property
    def ended_in_error(self) -> bool:
        return self.status in ("refused", "failed")
