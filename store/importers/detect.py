"""Tells a file's format by its content, and reads it."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...errors import LimitExceeded, RetapeError
from ...limits import BODY_BYTES, MIB
from ...wire.http.content_coding import decoded
from ...wire.http.exchange import Exchange
from ..cassette import Cassette
from ..text.reader import read_text
from ..text.writer import SIGNATURE
from . import exchange_log, har, vcr
from .fields import GZIP_MAGIC, DamagedFile

_PLAIN_SUFFIXES = (".jsonl", ".ndjson", ".json", ".har", ".yaml", ".yml", ".txt")
# The endings of the files in a folder that may be in one of these formats, in lower case.
SUFFIXES = (*_PLAIN_SUFFIXES, *(suffix + ".gz" for suffix in _PLAIN_SUFFIXES))


class NotACassette(RetapeError):
    """The file is in none of the formats, as opposed to being a damaged one of them."""


@dataclass(frozen=True)
class _Format:
    title: str
    # Patterns that all occur in such a file, even in one that is cut short or damaged.
    marks: tuple[str, ...]
    read: Callable[[str, str], Cassette]


def _importer(read: Callable[[str], Iterator[Exchange]]) -> Callable[[str, str], Cassette]:
    def read_cassette(name: str, text: str) -> Cassette:
        exchanges: list[Exchange] = []
        room = len(text) * 4 + BODY_BYTES
        for exchange in read(text):
            room -= len(exchange.request.body) + len(exchange.response.body)
            if room < 0:
                raise _too_large()
            exchanges.append(exchange)
        if all(exchange.started is not None for exchange in exchanges):
            exchanges.sort(key=lambda exchange: exchange.started or 0)
        return Cassette(name, exchanges)

    return read_cassette


# A quote inside a JSON string is escaped, so a recorded body cannot pass for one of these keys.
_LOG_KEY = r'"(?:request|response)_(?:headers|body)"\s*:'
# A stray comment above it makes a file damaged, not unrelated.
_OPENS_AS_JSON = r"\A(?:\s|(?:#|//|```)[^\n]*+\n)*+\{"
_FORMATS = (
    _Format("cassette in text form", (rf"\A\s*(?:<<<<<<<.*\s*)?{SIGNATURE} ",), read_text),
    _Format(
        "exchange log",
        (rf"(?m)^[ \t]*\{{[^\n]*?{_LOG_KEY}", _OPENS_AS_JSON, r'"(?:method|url)"\s*:'),
        _importer(exchange_log.read),
    ),
    _Format(
        "HAR file",
        (_OPENS_AS_JSON, r'"log"\s*:\s*\{', r'"(?:entries|creator)"\s*:'),
        _importer(har.read),
    ),
    _Format(
        "vcrpy cassette",
        (_OPENS_AS_JSON, r'"interactions"\s*:\s*\[', r'"uri"\s*:|\A[^\[]*\[\s*\]'),
        _importer(vcr.read_json),
    ),
    _Format(
        "vcrpy cassette",
        (
            r"(?m)^interactions:|^requests:\s*- (?:body|headers):|\A[-\s]*- request:",
            r"(?m)^interactions:\s*(?:\[\]|- request:)|^[ -]+(?:uri|protocol): |vcr\.request",
        ),
        _importer(vcr.read_yaml),
    ),
)


def read_foreign(name: str, data: bytes) -> Cassette:
    """Reads any cassette but a SQLite one. Nothing is redacted yet."""
    try:
        return _read(name, _unzipped(name, data))
    except LimitExceeded as error:
        raise LimitExceeded(f"{name}: {error}") from None


def _read(name: str, data: bytes) -> Cassette:
    encoding = json.detect_encoding(data)
    try:
        text, broken_at = data.decode(encoding), None
    except UnicodeDecodeError as error:
        text, broken_at = data.decode(encoding, "replace"), error.start
    found = _format_of(name, text)
    try:
        if broken_at is not None:
            line = data.count(b"\n", 0, broken_at) + 1
            raise DamagedFile(f"line {line}: the text is not valid UTF-8")
        return found.read(name, text)
    except DamagedFile as damage:
        raise RetapeError(
            f"{name} is a damaged {found.title}: {damage}. "
            "Fix it there, restore the file from version control, or record it again."
        ) from None


def _format_of(name: str, text: str) -> _Format:
    for candidate in _FORMATS:
        if all(re.search(mark, text) for mark in candidate.marks):
            return candidate
    raise NotACassette(
        f"{name} is {'not a cassette' if text else 'empty'}. retape reads its own .tape "
        "files and their text form, exchange logs (JSON lines), vcrpy cassettes and HAR files."
    )


def _unzipped(name: str, data: bytes) -> bytes:
    if not data.startswith(GZIP_MAGIC):
        return data
    try:
        still_coded, plain = decoded([("content-encoding", "gzip")], data)
    except LimitExceeded:
        raise _too_large() from None
    if still_coded:
        raise RetapeError(f"{name} is a gzip file that is cut short or corrupt. Fetch it again.")
    return plain


def _too_large() -> LimitExceeded:
    return LimitExceeded(
        f"it unpacks past retape's limit of {BODY_BYTES // MIB} MiB; "
        "unpack it yourself, or split it into smaller files"
    )
