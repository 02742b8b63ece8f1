"""The one shape that every mode is built from.

A source answers a call by writing to a sink. The upstream, a cassette and the mock are sources;
a stage, such as the recorder, wraps one. The last sink is the client.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from ..wire.http.exchange import ChannelMessage, Ending, Exchange, Headers, Request, Response
from ..wire.provider.errors import error_response
from .routes import Route

OWN_ERROR_HEADER = "x-retape-error"
_EPOCH = time.time() - time.perf_counter()

# Where an answer came from, in the word that is printed for it. Empty until a source has the call.
Origin = Literal[
    "",
    "upstream",
    "unreachable",
    "mock",
    "replayed",
    "repeated",
    "lent",
    "missed",
    "injected",
    "refused",
    "failed",
]


def now() -> float:
    """Unix time that never steps back. Exchanges and executions share it."""
    return _EPOCH + time.perf_counter()


class ClientGone(Exception):
    """A write found that the client has hung up."""


class Peer(Protocol):
    """The far end of a channel."""

    async def receive(self) -> ChannelMessage | None:
        """None once the connection has broken, or is closed."""

    async def post(self, message: ChannelMessage) -> None: ...


@dataclass(slots=True)
class Call:
    """One request on its way through the pipeline."""

    # Counts from 1, in order of arrival.
    number: int
    # Decoded, and not yet redacted.
    request: Request
    # The request with its content-encoding, as the upstream is to get it.
    sent: Request
    route: Route
    # The path and query as the client gave them, less the route's prefix.
    target: str
    started: float
    origin: Origin = ""
    # The explanation of a miss or a refusal, which is printed with the exchange.
    detail: str = ""
    # Why the upstream could not be reached.
    no_answer: str = ""
    faults: tuple[str, ...] = ()
    # How it ends if the answer stops short. Stopping the proxy makes that a cut.
    interruption: Ending = Ending.CANCELLED
    # Whether its answer is a series of messages, each committed and replayed in its own place.
    by_message: bool = False
    # The client, if it asks for a channel. A source accepts with `start` and the status 101.
    peer: Peer | None = None
    # For a call whose way to its server is a connection that is shared with other calls.
    via: "Stage | None" = None

    # A source sets this to be told what the client got when a fault changed its answer.
    on_fault: Callable[[Response], None] | None = None
    # Set if all its recordings had failed. Gives the indexes of those that a new one replaces.
    supersedes: Callable[[Exchange], list[int]] | None = None

    def elapsed_ms(self) -> float:
        return round((now() - self.started) * 1000, 2)


class Sink(Protocol):
    """Takes either `send`, or `start`, any number of `write`, and `end`.

    A cut before any status line is an `end` alone.
    """

    async def send(self, response: Response) -> None: ...
    async def start(self, status: int, headers: Headers) -> None: ...
    async def write(self, chunk: bytes) -> None: ...
    async def end(self, ending: Ending) -> None: ...


class Client(Sink, Protocol):
    """The last sink. It knows what it has sent, and can be cut off from outside."""

    @property
    def status(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def ending(self) -> Ending | None: ...

    def cut(self) -> None: ...


class TakesWhole:
    """A sink that only needs the finished response, so `play` hands that over without waiting."""

    whole: Response | None = None


class Discard:
    """The sink for an answer that no client has asked for."""

    async def send(self, response: Response) -> None:
        pass

    async def start(self, status: int, headers: Headers) -> None:
        pass

    async def write(self, chunk: bytes) -> None:
        pass

    async def end(self, ending: Ending) -> None:
        pass


class Passing:
    """A sink that hands everything on. A subclass changes one step or more."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    async def send(self, response: Response) -> None:
        await self._sink.send(response)

    async def start(self, status: int, headers: Headers) -> None:
        await self._sink.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await self._sink.write(chunk)

    async def end(self, ending: Ending) -> None:
        await self._sink.end(ending)


Source = Callable[[Call, Sink], Awaitable[None]]
# Answers a call with the help of the source behind it.
Stage = Callable[[Source, Call, Sink], Awaitable[None]]


def own_error(request: Request, status: int, message: str, *, retry: bool = False) -> Response:
    """retape's own refusal, in the shape that the client's SDK will show."""
    response = error_response(request, status, f"retape: {message}")
    response.headers.append((OWN_ERROR_HEADER, "1"))
    if not retry:
        response.headers.append(("x-should-retry", "false"))
    return response


async def play(response: Response, call: Call, sink: Sink) -> None:
    """Writes each chunk at its time. An `end_ms` of infinity waits for the client to hang up."""
    if isinstance(sink, TakesWhole):
        sink.whole = response
        return
    call.faults = response.faults
    finished = response.ending is Ending.FINISHED
    if finished and response.status and not response.end_ms and len(response.chunks) <= 1:
        await sink.send(response)
        return
    if response.status:
        await _until(call, response.head_ms)
        await sink.start(response.status, response.headers)
        start = 0
        for end, ms in [*response.chunks, (len(response.body), 0)]:
            if end > start:
                await _until(call, ms)
                await sink.write(response.body[start:end])
                start = end
    await _until(call, response.end_ms)
    await sink.end(Ending.FINISHED if finished and response.status else Ending.CUT)


async def _until(call: Call, ms: float) -> None:
    if ms == math.inf:
        await asyncio.Event().wait()
    elif (delay := call.started + ms / 1000 - now()) > 0:
        await asyncio.sleep(delay)
