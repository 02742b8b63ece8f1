"""The tables and views of a `.tape` file, stated once. docs/cassettes.md describes them.

A table is the class of its rows, whose first field is its primary key. The writer's statements and
the reader's queries both follow from these classes.
"""

from typing import NamedTuple

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"tape")
# The name in `meta` of the matching rules that made the stored keys.
KEY_RULES = "key_rules"
# The name in `meta` of the version of the redaction that all of its exchanges have been through.
REDACTION = "redaction"
REDACTION_VERSION = 2
MESSAGES_EACH = 2**32


class MetaRow(NamedTuple):
    """A note about the run, as JSON."""

    name: str
    value: str


class PartRow(NamedTuple):
    """A stretch of request bodies, stored once however often it is sent."""

    id: int
    bytes: bytes


class RequestRow(NamedTuple):
    """A request. The ids are in order of arrival, with a gap for each that was not stored."""

    id: int
    key: bytes | None
    started: float | None
    method: str
    url: str
    route: str
    headers: str
    # JSON: [[first, last], ...], runs of `parts` that make up the body.
    parts: str
    crc32: int


class ResponseRow(NamedTuple):
    """The response to the request that has the same id."""

    id: int
    status: int
    ending: str
    faults: str
    head_ms: float
    end_ms: float
    headers: str
    crc32: int
    # JSON: [[end, ms], ...]
    chunks: str
    # JSON: [[start, end, ms], ...]
    events: str
    body: bytes


class MessageRow(NamedTuple):
    """One message of a channel."""

    # Its exchange's id times `MESSAGES_EACH`, plus its own number in the channel.
    id: int
    sender: str
    kind: str
    ms: float
    crc32: int
    data: bytes


class ExecutionRow(NamedTuple):
    """One run of a tool."""

    id: int
    tool: str
    arguments: str
    started: float
    call_id: str | None
    idempotency_key: str | None
    read_only: bool
    status: str
    ended: float | None
    # Older files lack these columns.
    function: str | None = None
    clue: str | None = None


TableRow = MetaRow | PartRow | RequestRow | ResponseRow | MessageRow | ExecutionRow
TABLES: dict[type[TableRow], str] = {
    MetaRow: "meta",
    PartRow: "parts",
    RequestRow: "requests",
    ResponseRow: "responses",
    MessageRow: "channel_messages",
    ExecutionRow: "executions",
}

VIEWS = f"""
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

CREATE VIEW messages AS
SELECT exchange, m.id % {MESSAGES_EACH} AS message, ms, sender, kind,
  CASE kind WHEN 'binary' THEN data ELSE CAST(data AS TEXT) END AS data
FROM channel_messages AS m JOIN numbers ON numbers.id = m.id / {MESSAGES_EACH} ORDER BY m.id;

CREATE VIEW request_bodies AS
SELECT exchange, (SELECT group_concat(bytes, '') FROM (
  SELECT bytes FROM json_each(requests.parts) AS run
  JOIN parts ON parts.id BETWEEN json_extract(run.value, '$[0]') AND json_extract(run.value, '$[1]')
  ORDER BY run.key, parts.id)) AS body
FROM numbers JOIN requests USING (id) ORDER BY exchange
"""
