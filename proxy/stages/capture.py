"""The sink that turns what is written to it back into a Response."""

import re

from ...wire.fragments import TERMINAL_MARKER_BYTES, find_terminal, terminal_marks
from ...wire.http.content_coding import CorruptBody, Decoder, check_size
from ...wire.http.exchange import Ending, Headers, Response, header, without
from ..pipeline import Call

_LINE_END = re.compile(rb"[\r\n]")
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


class Capture:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._protocol = call.request.endpoint.protocol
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
        self._terminal_at: int | None = None
        self._marks: list[int] = []
        self._terminal_closed = False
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
        searched = max(0, len(self._body) - TERMINAL_MARKER_BYTES)
        self._add(chunk)
        if self._bytes_due is not None:
            self._bytes_due -= len(chunk)
        self.may_be_last = self._in_terminal_event(searched) or self._bytes_due == 0

    async def end(self, ending: Ending) -> None:
        self._ending = ending

    def response(self) -> Response:
        """What was written so far. SDKs hang up at the terminal event, and that is a finish."""
        ending = self._ending
        if ending is None:
            whole = self.may_be_last or self._terminal_closed
            ending = Ending.FINISHED if whole else self._call.interruption
        unfinished = self._undecoded and self._decoder and not self._decoder.finished
        lost_tail = (self._corrupt or unfinished) and self._terminal_at is None
        if ending is Ending.FINISHED and lost_tail:
            ending = Ending.CUT
        dropped = ("content-length", "content-encoding") if self._decoder else ("content-length",)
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

    def _last_mark(self, searched: int) -> int | None:
        """Where the answer's last mark of an end is, once all of them have come."""
        while mark := find_terminal(self._protocol, self._body, max([searched, *self._marks[-1:]])):
            self._marks.append(mark)
            if len(self._marks) >= terminal_marks(self._protocol, self._call.request.body):
                return mark
        return None

    def _in_terminal_event(self, searched: int) -> bool:
        """From the end of the terminal event's data, where some SDKs stop, to its blank line."""
        if self._terminal_closed:
            return False
        if self._terminal_at is None:
            self._terminal_at = self._last_mark(searched)
            if self._terminal_at is None:
                return False
        searched = max(searched, self._terminal_at)
        self._terminal_closed = bool(_BLANK_LINE.search(self._body, searched))
        return bool(_LINE_END.search(self._body, searched))
