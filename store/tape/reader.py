"""Reads a `.tape` file. It never changes the file, and takes no lock on it.

Its few queries go straight to the driver: importing SQLAlchemy, which defines and writes the
tables, would double the time that replay takes to start.
"""

import json
import sqlite3
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sys import intern
from typing import IO, Any, overload
from zlib import crc32

from ...errors import RetapeError
from ...wire.http.exchange import Ending, Exchange, Execution, Headers, Request, Response
from ...wire.json.exact import loads_exact
from ..cassette import Cassette
from . import log

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"tape")
# The name in `meta` of the matching rules that made the stored keys.
KEY_RULES = "key_rules"
# The name in `meta` of the version of the redaction that all of its exchanges have been through.
REDACTION = "redaction"
REDACTION_VERSION = 2
SQLITE_MAGIC = b"SQLite format 3\0"

_HEADER_BYTES = 100
_WAL_FLAG_OFFSET = 18
_TABLES = ("meta", "parts", "requests", "responses", "executions")
_ROWS_AT_ONCE = 64


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def is_sqlite(path: Path) -> bool:
    return path.is_file() and head_of(path).startswith(SQLITE_MAGIC)


class Tape(Sequence[Exchange]):
    """The exchanges of one file, each loaded when it is asked for."""

    def __init__(self, name: str, logged: IO[bytes] | None = None) -> None:
        """`logged` is a recorder's log, to be read in place of the file."""
        self.name = name
        with self._reading():
            self._db = _from_log(logged) if logged else _connect(Path(name).resolve())
            self.close = weakref.finalize(self, self._db.close)
            self._check_format()
            rows = self._db.execute(
                "SELECT id, key, route, url, started FROM requests ORDER BY id"
            ).fetchall()
            self._ids: list[int] = [row[0] for row in rows]
            self._keys: list[bytes | None] = [row[1] for row in rows]
            self.routes: list[str] = [intern(row[2]) for row in rows]
            self.urls: list[str] = [intern(row[3]) for row in rows]
            self.starts: list[float | None] = [row[4] for row in rows]
            self._meta: dict[str, Any] = {
                name: json.loads(value)
                for name, value in self._db.execute("SELECT name, value FROM meta")
            }
        self.key_rules: str | None = self._meta.get(KEY_RULES)
        self.redaction: Any = self._meta.get(REDACTION, 1)

    def cassette(self) -> Cassette:
        with self._reading():
            executions = [
                Execution(tool, loads_exact(arguments.encode()), at, call, key, bool(safe), *end)
                for tool, arguments, at, call, key, safe, *end in self._db.execute(
                    "SELECT tool, arguments, started, call_id, idempotency_key, read_only, status,"
                    " ended FROM executions ORDER BY id"
                )
            ]
        meta = {
            name: value for name, value in self._meta.items() if name not in (KEY_RULES, REDACTION)
        }
        return Cassette(self.name, self, executions, meta)

    def stored_keys(self, rules: str) -> Sequence[bytes | None]:
        """Each exchange's key, where one was stored under these matching rules."""
        return self._keys if self.key_rules == rules else [None] * len(self)

    def rows(self) -> Iterator[tuple[str, list[tuple[Any, ...]]]]:
        """Each table's rows as they are stored, in order and a few at a time."""
        with self._reading():
            for table in _TABLES:
                cursor = self._db.execute(f"SELECT * FROM {table} ORDER BY 1")
                while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                    yield table, rows

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Exchange: ...
    @overload
    def __getitem__(self, index: slice) -> list[Exchange]: ...
    def __getitem__(self, index: int | slice) -> Exchange | list[Exchange]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        request, started = self.request(index)
        return Exchange(request, self.response(index), started)

    def request(self, index: int) -> tuple[Request, float | None]:
        row_id = self._ids[index]
        with self._reading():
            method, url, route, headers, runs, checksum, started = self._db.execute(
                "SELECT method, url, route, headers, parts, crc32, started FROM requests"
                " WHERE id = ?",
                (row_id,),
            ).fetchone()
            body = b"".join(
                part
                for run in json.loads(runs)
                for (part,) in self._db.execute(
                    "SELECT bytes FROM parts WHERE id BETWEEN ? AND ? ORDER BY id", run
                )
            )
            _verify(body, checksum, f"request {index + 1}")
            return Request(method, url, _headers(headers), body, route), started

    def request_headers(self, index: int) -> Headers:
        with self._reading():
            row = self._db.execute("SELECT headers FROM requests WHERE id = ?", (self._ids[index],))
            return _headers(row.fetchone()[0])

    def response(self, index: int) -> Response:
        row_id = self._ids[index]
        with self._reading():
            status, headers, body, chunks, head, end, ending, faults, checksum = self._db.execute(
                "SELECT status, headers, body, chunks, head_ms, end_ms, ending, faults, crc32"
                " FROM responses WHERE id = ?",
                (row_id,),
            ).fetchone()
            _verify(body, checksum, f"response {index + 1}")
            timed = [(offset, ms) for offset, ms in json.loads(chunks)]
            labels = tuple(json.loads(faults))
            return Response(
                status, _headers(headers), body, timed, head, end, Ending(ending), labels
            )

    def _check_format(self) -> None:
        if self._db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise RetapeError(
                f"{self.name} is not a cassette: it is another program's SQLite database. "
                "Name a file that `retape record` or `retape import` made."
            )
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise RetapeError(
                f"{self.name} comes from a newer retape: it has format {version}, and this one "
                f"reads up to {FORMAT_VERSION}. Upgrade retape."
            )

    @contextmanager
    def _reading(self) -> Generator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError, AttributeError, KeyError) as error:
            raise RetapeError(
                f"{self.name} is damaged ({error}). Restore it from version control, or record "
                "it again. If git changed its line ends, add `*.tape binary` to .gitattributes."
            ) from error


def _from_log(logged: IO[bytes]) -> sqlite3.Connection:
    from .database import fill

    # With no name, it is a temporary file that is gone when it is closed.
    db = sqlite3.connect("", check_same_thread=False)
    with logged:
        fill(db, log.commits(logged))
    return db


def _connect(path: Path) -> sqlite3.Connection:
    def connect(options: str) -> sqlite3.Connection:
        return sqlite3.connect(f"{path.as_uri()}?{options}", uri=True, check_same_thread=False)

    head = head_of(path)
    if len(head) < _HEADER_BYTES:
        raise ValueError("it ends inside its header")
    # A recorder of retape 0.1.0 that was killed left its last commits in SQLite's own log.
    if head[_WAL_FLAG_OFFSET] == 2 and Path(f"{path}-wal").exists():
        with_wal = connect("mode=ro&vfs=unix-none")
        # This keeps the log's index in memory, so that the folder may be read-only.
        with_wal.execute("PRAGMA locking_mode = EXCLUSIVE")
        with closing(connect("immutable=1")) as alone:
            if _continues(with_wal, alone):
                return with_wal
        with_wal.close()
    return connect("immutable=1")


def _continues(with_wal: sqlite3.Connection, alone: sqlite3.Connection) -> bool:
    """Whether the log belongs to this file. SQLite itself goes by their names alone."""

    def requests(db: sqlite3.Connection) -> set[tuple[Any, ...]] | None:
        with suppress(sqlite3.DatabaseError):
            if db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return set(db.execute("SELECT id, started, crc32 FROM requests"))
        return None

    before, after = requests(alone), requests(with_wal)
    return before is None or (after is not None and before <= after)


def _verify(body: bytes, checksum: int, what: str) -> None:
    if crc32(body) != checksum:
        raise ValueError(f"{what} fails its checksum")


def _headers(text: str) -> Headers:
    return [(name, value) for name, value in json.loads(text)]
