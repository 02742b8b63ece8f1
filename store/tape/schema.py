"""The tables and views of a `.tape` file. docs/cassettes.md describes them."""

from functools import cache

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateTable

from .reader import APPLICATION_ID, FORMAT_VERSION

_tables = MetaData()

meta = Table(
    "meta",
    _tables,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    sqlite_with_rowid=False,
)

parts = Table(
    "parts",
    _tables,
    Column("id", Integer, primary_key=True),
    Column("bytes", LargeBinary, nullable=False),
)

requests = Table(
    "requests",
    _tables,
    # In order of arrival, with a gap for each request that was not stored.
    Column("id", Integer, primary_key=True),
    Column("key", LargeBinary),
    Column("started", Float),
    Column("method", Text, nullable=False),
    Column("url", Text, nullable=False),
    Column("route", Text, nullable=False),
    Column("headers", Text, nullable=False),
    # JSON: [[first, last], ...], runs of `parts` that make up the body.
    Column("parts", Text, nullable=False),
    Column("crc32", Integer, nullable=False),
)

responses = Table(
    "responses",
    _tables,
    # The request's id.
    Column("id", Integer, primary_key=True),
    Column("status", Integer, nullable=False),
    Column("ending", Text, nullable=False),
    Column("faults", Text, nullable=False),
    Column("head_ms", Float, nullable=False),
    Column("end_ms", Float, nullable=False),
    Column("headers", Text, nullable=False),
    Column("crc32", Integer, nullable=False),
    # JSON: [[end, ms], ...]
    Column("chunks", Text, nullable=False),
    # JSON: [[start, end, ms], ...]
    Column("events", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

executions = Table(
    "executions",
    _tables,
    Column("id", Integer, primary_key=True),
    Column("tool", Text, nullable=False),
    Column("arguments", Text, nullable=False),
    Column("started", Float, nullable=False),
    Column("call_id", Text),
    Column("idempotency_key", Text),
    Column("read_only", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("ended", Float),
)

_VIEWS = """
CREATE VIEW numbers AS SELECT row_number() OVER (ORDER BY id) AS exchange, id FROM requests;

CREATE VIEW exchanges AS
SELECT exchange, datetime(started, 'unixepoch') AS started, method, url, status, ending,
  json_array_length(events) AS events, length(body) AS bytes, end_ms AS ms, faults
FROM numbers JOIN requests USING (id) JOIN responses USING (id) ORDER BY exchange;

CREATE VIEW events AS
SELECT exchange, e.key + 1 AS event, json_extract(e.value, '$[2]') AS ms,
  CAST(substr(body, json_extract(e.value, '$[0]') + 1,
    json_extract(e.value, '$[1]') - json_extract(e.value, '$[0]')) AS TEXT) AS raw
FROM numbers JOIN responses USING (id), json_each(responses.events) AS e ORDER BY exchange, event;

CREATE VIEW request_bodies AS
SELECT exchange, (SELECT group_concat(bytes, '') FROM (
  SELECT bytes FROM json_each(requests.parts) AS run
  JOIN parts ON parts.id BETWEEN json_extract(run.value, '$[0]') AND json_extract(run.value, '$[1]')
  ORDER BY run.key, parts.id)) AS body
FROM numbers JOIN requests USING (id) ORDER BY exchange
"""

TABLES = _tables.tables


@cache
def definitions() -> list[str]:
    """The statements that make an empty cassette."""
    return [
        f"PRAGMA application_id = {APPLICATION_ID}",
        f"PRAGMA user_version = {FORMAT_VERSION}",
        *(str(CreateTable(table).compile(dialect=sqlite.dialect())) for table in TABLES.values()),
        *(view.strip() for view in _VIEWS.split(";")),
    ]
