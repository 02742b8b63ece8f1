"""Builds a cassette's SQLite file from its rows. No file is ever changed once it is built."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from pathlib import Path

from sqlalchemy.dialects import sqlite

from . import schema
from .log import DROPPED, Rows


def build(path: Path, commits: Iterable[Rows]) -> None:
    """Returns once the file is on the disk, so that a power cut cannot spoil what it replaces."""
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db:
        fill(db, commits)
    with path.open("rb") as file:
        os.fsync(file.fileno())


def fill(db: sqlite3.Connection, commits: Iterable[Rows]) -> None:
    """`db` must be empty, and private until this returns."""
    # Half the system calls of the default for a typical response, in a file still small.
    db.execute("PRAGMA page_size = 8192")
    db.execute("PRAGMA journal_mode = OFF")
    db.execute("PRAGMA synchronous = OFF")
    # A row is replaced when more of it is found to be secret.
    db.execute("PRAGMA secure_delete = ON")
    db.execute("BEGIN")
    for statement in schema.definitions():
        db.execute(statement)
    for rows in commits:
        for table, values in rows.items():
            for statement in _statements(table):
                db.executemany(statement, values)
    db.commit()


@cache
def _statements(table: str) -> list[str]:
    if table == DROPPED:
        wanted = [t.delete().where(t.c.id == 0) for t in (schema.requests, schema.responses)]
    else:
        wanted = [schema.TABLES[table].insert().prefix_with("OR REPLACE")]
    return [str(statement.compile(dialect=sqlite.dialect())) for statement in wanted]
