"""Builds a cassette's SQLite file from its rows. No file is ever changed once it is built."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from sqlalchemy import Boolean, Column, Float, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateTable

from . import schema
from .log import CLEARED, DROPPED, Rows

_SQL_TYPES = {bool: Boolean, bytes: LargeBinary, float: Float, int: Integer, str: Text}


def build(path: Path, commits: Iterable[Rows]) -> None:
    """Returns once the file is on the disk, so that a power cut cannot spoil what it replaces."""
    path.unlink(missing_ok=True)
    # Nothing else knows of the file yet, and some network file systems have no locks.
    with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as db:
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
    for statement in _definitions():
        db.execute(statement)
    for rows in commits:
        for table, values in rows.items():
            for statement in _statements(table):
                db.executemany(statement, values)
    db.commit()


@cache
def _tables() -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for row, name in schema.TABLES.items():
        columns: list[Column[Any]] = []
        for field, annotation in row.__annotations__.items():
            kind, *rest = get_args(annotation) or [annotation]
            columns.append(
                Column(field, _SQL_TYPES[kind], primary_key=not columns, nullable=NoneType in rest)
            )
        tables[name] = Table(name, MetaData(), *columns, sqlite_with_rowid="id" in row._fields)
    return tables


@cache
def _definitions() -> list[str]:
    return [
        f"PRAGMA application_id = {schema.APPLICATION_ID}",
        f"PRAGMA user_version = {schema.FORMAT_VERSION}",
        *(_sql(CreateTable(table)) for table in _tables().values()),
        *(view.strip() for view in schema.VIEWS.split(";")),
    ]


@cache
def _statements(table: str) -> list[str]:
    if table == CLEARED:
        each, name = schema.MESSAGES_EACH, schema.TABLES[schema.MessageRow]
        return [f"DELETE FROM {name} WHERE id > ?1 * {each} AND id < (?1 + 1) * {each}"]
    if table == DROPPED:
        halves = (_tables()[name] for name in ("requests", "responses"))
        deletions = (_sql(half.delete().where(half.c.id == 0)) for half in halves)
        return [*deletions, *_statements(CLEARED)]
    return [_sql(_tables()[table].insert().prefix_with("OR REPLACE"))]


def _sql(statement: Any) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))
