"""Undoes gzip, deflate, brotli and zstd, chunk by chunk and within the body limit."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from ...errors import LimitExceeded
from ...limits import BODY_BYTES, MIB
from .exchange import Headers, without

# Output is taken in steps, so that a small bomb is refused at the limit and not after it.
_STEP = MIB


class CorruptBody(ValueError):
    """The bytes are not in the coding that the header names."""


class _Framed:
    """zlib and zstd, whose streams may be several members in a row."""

    def __init__(
        self, start: Callable[[bytes], Any], error: type[Exception], opening: bytes
    ) -> None:
        """`opening` holds each byte that a further member may begin with."""
        self._start = start
        self._opening = opening
        self._started = self._junk = False
        self._member: Any = None
        self.error = error

    @property
    def finished(self) -> bool:
        return self._member is None

    def feed(self, data: bytes) -> Iterator[bytes]:
        full = False
        while data or full:
            # Clients ignore what trails the last member, and undecoded it could not be redacted.
            self._junk |= self._started and self.finished and data[0] not in self._opening
            if self._junk:
                return
            self._started = True
            member = self._member = self._member or self._start(data)
            piece = member.decompress(data, _STEP)
            if member.eof:
                data, full, self._member = member.unused_data, False, None
            else:
                data, full = getattr(member, "unconsumed_tail", b""), len(piece) == _STEP
            yield piece


class _Brotli:
    def __init__(self) -> None:
        import brotli  # pyright: ignore[reportMissingTypeStubs]

        library: Any = brotli
        self._stream = library.Decompressor()
        self.error: type[Exception] = library.error

    @property
    def finished(self) -> bool:
        return self._stream.is_finished()

    def feed(self, data: bytes) -> Iterator[bytes]:
        while piece := self._stream.process(data, output_buffer_limit=_STEP):
            yield piece
            data = b""


def _gzip() -> _Framed:
    return _Framed(lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS), zlib.error, b"\x1f")


def _deflate() -> _Framed:
    # Servers send "deflate" both with the zlib wrapper and without it.
    return _Framed(
        lambda head: zlib.decompressobj(15 if head[0] & 0xF == 8 else -15), zlib.error, b""
    )


def _zstd() -> _Framed:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return _Framed(lambda _: zstd.ZstdDecompressor(), zstd.ZstdError, b"(PQRSTUVWXYZ[\\]^_")


CODINGS: dict[str, Callable[[], _Framed | _Brotli]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _Brotli,
    "zstd": _zstd,
}


class Decoder:
    """Undoes a message's content codings as its chunks arrive."""

    def __init__(self, codings: list[str]) -> None:
        self._stages = [CODINGS[name]() for name in reversed(codings)]
        self._sizes = [0] * len(codings)

    @classmethod
    def named_by(cls, headers: Headers) -> "Decoder | None":
        """None when the headers name no coding, or one that is not known."""
        listed = ",".join([value for name, value in headers if name == "content-encoding"])
        if not listed:
            return None
        codings = [name for name in listed.lower().replace(",", " ").split() if name != "identity"]
        return cls(codings) if all(name in CODINGS for name in codings) else None

    @property
    def finished(self) -> bool:
        """Whether the bytes so far end where the coding says that they end."""
        return all(stage.finished for stage in self._stages)

    def feed(self, data: bytes) -> bytes:
        for index, stage in enumerate(self._stages):
            pieces: list[bytes] = []
            try:
                for piece in stage.feed(data):
                    self._sizes[index] += len(piece)
                    check_size(self._sizes[index])
                    pieces.append(piece)
            except stage.error as error:
                raise CorruptBody(str(error)) from error
            data = b"".join(pieces)
        return data


def check_size(size: int) -> None:
    if size > BODY_BYTES:
        raise LimitExceeded(
            f"the body is over retape's limit of {BODY_BYTES // MIB} MiB after decompression; "
            "send files of that size around the proxy"
        )


def decoded(headers: Headers, body: bytes) -> tuple[Headers, bytes]:
    """The message without its content-encoding, or as it is when that cannot be undone."""
    if decoder := Decoder.named_by(headers):
        try:
            plain = decoder.feed(body)
        except CorruptBody:
            return headers, body
        if decoder.finished:
            return without(headers, "content-encoding"), plain
    return headers, body
