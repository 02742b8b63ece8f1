"""Opens a `.tape` file with the reader of its format version. It never changes or locks a file."""

import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any

from ...errors import RetapeError
from . import log
from .schema import APPLICATION_ID, FORMAT_VERSION
from .version_1 import Tape, reading
from .version_2 import TapeWithChannels

SQLITE_MAGIC = b"SQLite format 3\0"

_HEADER_BYTES = 100
_WAL_FLAG_OFFSET = 18
# Every version that was ever released keeps its entry.
_READERS: dict[int, Callable[[str, sqlite3.Connection], Tape]] = {1: Tape, 2: TapeWithChannels}


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def is_sqlite(path: Path) -> bool:
    return path.is_file() and head_of(path).startswith(SQLITE_MAGIC)


def open_tape(name: str) -> Tape | None:
    """None if the file is neither a `.tape` nor a recorder's log."""
    path = Path(name)
    logged = log.open_superseding(path)
    # A pipe can be read only once.
    head = head_of(path) if not logged and path.is_file() else b""
    if head.startswith(log.MAGIC):
        logged = path.open("rb")
    if not (logged or head.startswith(SQLITE_MAGIC)):
        return None
    return read_tape(name, logged)


def read_tape(name: str, logged: IO[bytes] | None) -> Tape:
    """`logged` is a recorder's log, to be read in place of the file."""
    with reading(name), ExitStack() as on_error:
        db = _from_log(logged) if logged else _connect(Path(name).resolve())
        on_error.callback(db.close)
        tape = _READERS[_version(name, db)](name, db)
        on_error.pop_all()
        return tape


def _version(name: str, db: sqlite3.Connection) -> int:
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise RetapeError(
            f"{name} is not a cassette: it is another program's SQLite database. "
            "Name a file that `retape record` or `retape import` made."
        )
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise RetapeError(
            f"{name} comes from a newer retape: it has format {version}, and this one "
            f"reads up to {FORMAT_VERSION}. Upgrade retape."
        )
    return version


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
