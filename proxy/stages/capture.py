"""The sink that turns what is written to it back into a Response."""

from ...wire.http.content_coding import CorruptBody, Decoder, check_size
from ...wire.http.exchange import Ending, Headers, Response, header, without
from ...wire.mcp.json_rpc import AnswerWatcher
from ...wire.stream.end_watcher import EndWatcher
from ..pipeline import Call, Discard, Passing, Sink


class Capture:
    """Keeps the decoded body, its chunks' times, and whether the response reached its end."""

    def __init__(self, call: Call) -> None:
        self._call = call
        is_rpc = call.by_message and not call.request.endpoint.protocol
        self._end = AnswerWatcher() if is_rpc else EndWatcher(call.request)
        self._status = 0
        self._headers: Headers = []
        self._head_ms = 0.0
        self._body = bytearray()
        self._chunks: list[tuple[int, float]] = []
        self._ending: Ending | None = None
        self._decoder: Decoder | None = None
        # Encoded bytes that have given no output yet, kept in case they never do.
        self._undecoded = b""
        self._corrupt = False
        self._bytes_due: int | None = None
        # Whether the client may take the latest chunk as the end of the answer.
        self.may_be_last = False

    async def send(self, response: Response) -> None:
        await self.start(response.status, response.headers)
        self._add(response.body)
        await self.end(Ending.FINISHED)

    async def start(self, status: int, headers: Headers) -> None:
        self._status, self._headers, self._head_ms = status, headers, self._call.elapsed_ms()
        self._decoder = Decoder.named_by(headers)
        if length := header(headers, "content-length"):
            self._bytes_due = int(length)

    async def write(self, chunk: bytes) -> None:
        self._add(chunk)
        if self._bytes_due is not None:
            self._bytes_due -= len(chunk)
        self.may_be_last = self._end.advance(self._headers, self._body) or self._bytes_due == 0

    async def end(self, ending: Ending) -> None:
        self._ending = ending

    def body_from(self, start: int) -> bytes:
        return bytes(self._body[start:])

    def response(self) -> Response:
        """What was written so far. SDKs hang up at the terminal event, and that is a finish."""
        ending = self._ending
        if ending is None:
            whole = self.may_be_last or self._end.reached
            ending = Ending.FINISHED if whole else self._call.interruption
        unfinished = self._undecoded and self._decoder and not self._decoder.finished
        lost_tail = (self._corrupt or unfinished) and not self._end.reached
        if ending is Ending.FINISHED and lost_tail:
            ending = Ending.CUT
        dropped = ("content-length", "content-encoding") if self._decoder else ("content-length",)
        if self._call.request.method == "HEAD":
            # Here they describe the resource, and a client may have asked just to learn them.
            dropped = ()
        return Response(
            self._status,
            without(self._headers, *dropped),
            bytes(self._body),
            list(self._chunks),
            self._head_ms,
            self._call.elapsed_ms(),
            ending,
            self._call.faults,
        )

    def _add(self, chunk: bytes) -> None:
        if self._decoder:
            chunk = self._decode(self._decoder, chunk)
        if chunk:
            self._body += chunk
            check_size(len(self._body))
            self._chunks.append((len(self._body), self._call.elapsed_ms()))

    def _decode(self, decoder: Decoder, chunk: bytes) -> bytes:
        if not self._body:
            self._undecoded += chunk
        try:
            return b"" if self._corrupt else decoder.feed(chunk)
        except CorruptBody:
            if self._body:
                self._corrupt = True
                return b""
            # It never was in that coding, so it is kept as it came.
            self._decoder = None
            return self._undecoded


class Capturing(Passing):
    """A sink that captures what it hands on, unless the recorder before it does that for it."""

    def __init__(self, call: Call, sink: Sink) -> None:
        super().__init__(sink)
        self.capture = Capture(call)
        self._fed: Sink = self.capture

    def lend(self) -> Capture:
        """The borrower must write everything to the capture first."""
        self._fed = Discard()
        return self.capture

    def completed(self) -> None:
        """Is called before the client gets anything that it may take for the end."""

    async def send(self, response: Response) -> None:
        await self._fed.send(response)
        self.completed()
        await super().send(response)

    async def start(self, status: int, headers: Headers) -> None:
        await self._fed.start(status, headers)
        await super().start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await self._fed.write(chunk)
        if self.capture.may_be_last:
            self.completed()
        await super().write(chunk)

    async def end(self, ending: Ending) -> None:
        self.completed()
        await super().end(ending)
