"""Reads the tables of format version 1.

Its few queries go straight to the driver: importing SQLAlchemy, which creates and writes the
tables, would double the time that replay takes to start.
"""

import json
import sqlite3
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import starmap
from sys import intern
from typing import Any, TypeVar
from zlib import crc32

import orjson

from ...errors import RetapeError
from ...wire.http.exchange import Ending, Execution, Headers, Request, Response
from ...wire.json.exact import loads_exact
from ...wire.json.shapes import parse
from ..cassette import Cassette, ExchangeReader
from . import schema
from .schema import ExecutionRow, MetaRow, PartRow, RequestRow, ResponseRow, TableRow

_R = TypeVar("_R", bound=TableRow)


class Tape(ExchangeReader):
    """The exchanges of one `.tape` file, each loaded when it is asked for."""

    on_tape = True
    _tables: Sequence[type[TableRow]] = (MetaRow, PartRow, RequestRow, ResponseRow, ExecutionRow)

    def __init__(self, name: str, db: sqlite3.Connection) -> None:
        self.name = name
        self._db = db
        weakref.finalize(self, db.close)
        rows = db.execute("SELECT id, key, route, url, started FROM requests ORDER BY id")
        self._ids, self._keys, routes, urls, self.starts = [*zip(*rows, strict=True)] or [()] * 5
        self.routes, self.urls = [*map(intern, routes)], [*map(intern, urls)]
        self._meta = {row.name: json.loads(row.value) for row in self._select(MetaRow)}
        self.key_rules: str | None = self._meta.pop(schema.KEY_RULES, None)
        self.redaction: Any = self._meta.pop(schema.REDACTION, 1)
        self.stale = self.redaction != schema.REDACTION_VERSION

    def cassette(self) -> Cassette:
        with reading(self.name):
            executions = [_execution(row) for row in self._select(ExecutionRow)]
        return Cassette(self.name, self, executions, dict(self._meta))

    def stored_keys(self, rules: str) -> Sequence[bytes | None]:
        return self._keys if self.key_rules == rules else super().stored_keys(rules)

    def rows(self) -> Iterator[TableRow]:
        """All its rows in the current schema, so that appending never mixes two versions."""
        with reading(self.name):
            for kind in self._tables:
                yield from self._select(kind)

    def request(self, index: int) -> Request:
        with reading(self.name):
            row = self._row(RequestRow, index)
            body = b"".join(
                part
                for run in orjson.loads(row.parts)
                for (part,) in self._db.execute(
                    "SELECT bytes FROM parts WHERE id BETWEEN ? AND ? ORDER BY id", run
                )
            )
            verify(body, row.crc32, f"request {index + 1}")
            return Request(row.method, row.url, _headers(row.headers), body, row.route)

    def request_headers(self, index: int) -> Headers:
        with reading(self.name):
            return _headers(self._row(RequestRow, index).headers)

    def response(self, index: int) -> Response:
        with reading(self.name):
            row = self._row(ResponseRow, index)
            verify(row.body, row.crc32, f"response {index + 1}")
            return Response(
                row.status,
                _headers(row.headers),
                row.body,
                [(offset, ms) for offset, ms in orjson.loads(row.chunks)],
                row.head_ms,
                row.end_ms,
                Ending(row.ending),
                () if row.faults == "[]" else tuple(parse(row.faults)),
            )

    def _row(self, kind: type[_R], index: int) -> _R:
        (row,) = self._select(kind, "WHERE id = ?", self._ids[index])
        return row

    def _select(self, kind: type[_R], clause: str = "ORDER BY 1", *values: int) -> Iterator[_R]:
        return starmap(kind, self._db.execute(_query(kind, clause), values))


@cache
def _query(kind: type[TableRow], clause: str) -> str:
    columns = "*" if kind._field_defaults else ", ".join(kind._fields)
    return f"SELECT {columns} FROM {schema.TABLES[kind]} {clause}"


@contextmanager
def reading(name: str) -> Generator[None]:
    """Turns whatever a damaged file raises into advice."""
    try:
        yield
    except (sqlite3.Error, ValueError, TypeError, AttributeError, KeyError) as error:
        raise RetapeError(
            f"{name} is damaged ({error}). Restore it from version control, or record "
            "it again. If git changed its line ends, add `*.tape binary` to .gitattributes."
        ) from error


def _execution(row: ExecutionRow) -> Execution:
    return Execution(
        row.tool,
        loads_exact(row.arguments.encode()),
        row.started,
        row.call_id,
        row.idempotency_key,
        bool(row.read_only),
        row.status,
        row.ended,
        row.function,
        row.clue,
    )


def verify(body: bytes, checksum: int, what: str) -> None:
    if crc32(body) != checksum:
        raise ValueError(f"{what} fails its checksum")


def _headers(text: str) -> Headers:
    return [(name, value) for name, value in parse(text)]
