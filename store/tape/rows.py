"""Turns exchanges, executions and notes into the rows of a cassette's tables."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any
from zlib import crc32

from ...errors import LimitExceeded
from ...limits import MIB
from ...wire.framing.frames import event_ends, framing_of
from ...wire.http.exchange import ChannelMessage, Exchange, Execution, Request, Response
from ...wire.json.exact import dumps
from .log import CLEARED, DROPPED, Rows
from .schema import (
    KEY_RULES,
    MESSAGES_EACH,
    REDACTION,
    REDACTION_VERSION,
    TABLES,
    ExecutionRow,
    MessageRow,
    MetaRow,
    PartRow,
    RequestRow,
    ResponseRow,
    TableRow,
)
from .shared_parts import SharedParts
from .version_1 import Tape

# The fingerprint of some matching rules, and the key that they give a redacted request.
Keying = tuple[str, Callable[[Request], bytes]]
# A commit of a whole cassette is divided at about this size, which keeps memory flat.
_COMMIT_BYTES = 16 * MIB


class RowMaker:
    """Makes rows of redacted data. Numbers count from 1, and one given again replaces its row."""

    def __init__(self, keying: Keying | None, *, stale: bool = False) -> None:
        """`stale` says that some of it was redacted by an earlier release."""
        self._keying = keying
        self._rows: Rows = {}
        self._parts = SharedParts()
        self._inherited: list[int] = []
        self._last_exchange = self._last_execution = 0
        self._waiting_bytes = 0
        if not stale:
            self.add_meta(REDACTION, REDACTION_VERSION)
        if keying:
            self.add_meta(KEY_RULES, keying[0])

    @property
    def is_full(self) -> bool:
        return self._waiting_bytes > _COMMIT_BYTES

    def inherit(self, tape: Tape) -> Iterator[bytes]:
        """Adds the rows of a cassette, ahead of all later ones. Gives each stretch of a body."""
        self.add_meta(REDACTION, tape.redaction)
        keys_hold = not self._keying or tape.key_rules == self._keying[0]
        for row in tape.rows():
            body = b""
            match row:
                case MetaRow() if row.name == KEY_RULES and not keys_hold:
                    continue
                case PartRow():
                    self._parts.remember(row.id, body := row.bytes)
                case RequestRow():
                    row = row if keys_hold else row._replace(key=None)
                    self._inherited.append(row.id)
                    self._last_exchange = row.id
                case ResponseRow():
                    body = row.body
                case MessageRow():
                    body = row.data
                case ExecutionRow():
                    self._last_execution = row.id
                case _:
                    pass
            self._add(row)
            self._waiting_bytes += len(body)
            yield body

    def add_exchange(self, number: int, exchange: Exchange) -> None:
        request, row_id = exchange.request, self._last_exchange + number
        runs = self._parts.share(request.body, self._rows.setdefault(TABLES[PartRow], []))
        self._add(
            RequestRow(
                id=row_id,
                key=self._key(request),
                started=exchange.started,
                method=_storable(request.method),
                url=_storable(request.url),
                route=_storable(request.route),
                headers=_json(request.headers),
                parts=_json(runs),
                crc32=crc32(request.body),
            )
        )
        self._add(_response_row(row_id, request, exchange.response))
        self._waiting_bytes += len(request.body) + len(exchange.response.body)
        for place, message in enumerate(exchange.response.messages, 1):
            self.add_message(number, place, message)

    def add_message(self, number: int, place: int, message: ChannelMessage) -> None:
        """`number` is its exchange's, and `place` its own."""
        row_id, data = (self._last_exchange + number) * MESSAGES_EACH + place, message.data
        self._add(
            MessageRow(row_id, message.sender, message.kind.value, message.ms, crc32(data), data)
        )
        self._waiting_bytes += len(data)

    def clear_messages(self, number: int) -> None:
        self._rows.setdefault(CLEARED, []).append((self._last_exchange + number,))

    def drop_inherited(self, index: int) -> None:
        self._rows.setdefault(DROPPED, []).append((self._inherited[index],))

    def add_execution(self, number: int, run: Execution) -> None:
        self._add(
            ExecutionRow(
                id=self._last_execution + number,
                tool=_storable(run.tool),
                arguments=_json(run.arguments),
                started=run.started,
                call_id=run.call_id and _storable(run.call_id),
                idempotency_key=run.idempotency_key and _storable(run.idempotency_key),
                read_only=run.read_only,
                status=run.status,
                ended=run.ended,
                function=run.function and _storable(run.function),
                clue=run.clue,
            )
        )

    def add_meta(self, name: str, value: Any) -> None:
        self._add(MetaRow(_storable(name), _json(value)))

    def take(self) -> Rows:
        """The rows that were added since the last call."""
        rows, self._rows, self._waiting_bytes = self._rows, {}, 0
        return rows

    def _key(self, request: Request) -> bytes | None:
        # A stored key is only a cache, so a mask that runs away must not cost the exchange.
        with suppress(LimitExceeded):
            return self._keying[1](request) if self._keying else None

    def _add(self, row: TableRow) -> None:
        # MessagePack takes plain tuples only.
        self._rows.setdefault(TABLES[type(row)], []).append(tuple(row))


def _response_row(row_id: int, request: Request, response: Response) -> ResponseRow:
    ends = event_ends(response.body, framing_of(request, response))
    one_time = len(response.chunks) <= 1
    times = repeat(response.arrival_ms(0)) if one_time else map(response.arrival_ms, ends)
    return ResponseRow(
        id=row_id,
        status=response.status,
        ending=response.ending.value,
        faults=_json(response.faults),
        head_ms=response.head_ms,
        end_ms=response.end_ms,
        headers=_json(response.headers),
        crc32=crc32(response.body),
        chunks=_json(response.chunks),
        events=_json(list(zip([0, *ends], ends, times, strict=False))),
        body=response.body,
    )


def _json(value: Any) -> str:
    return dumps(value).decode()


def _storable(text: str) -> str:
    # SQLite's text cannot hold a lone surrogate.
    return text.encode(errors="backslashreplace").decode()
