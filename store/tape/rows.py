"""Turns exchanges, executions and notes into the rows of a cassette's tables."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any
from zlib import crc32

from ...errors import LimitExceeded
from ...wire.framing.frames import event_ends, framing_of
from ...wire.http.exchange import Exchange, Execution, Request, Response
from ...wire.json.exact import dumps
from .log import DROPPED, Rows
from .reader import KEY_RULES, REDACTION, REDACTION_VERSION, Tape
from .shared_parts import SharedParts

# The fingerprint of some matching rules, and the key that they give a redacted request.
Keying = tuple[str, Callable[[Request], bytes]]


class RowMaker:
    """Takes what has been redacted. Numbers count from 1, and one given again replaces its row."""

    def __init__(self, keying: Keying | None, *, stale: bool = False) -> None:
        """`stale` says that some of it was redacted by an earlier release."""
        self._keying = keying
        self._rows: Rows = {}
        self._parts = SharedParts()
        self._inherited: list[int] = []
        self._last_exchange = self._last_execution = 0
        self.waiting_bytes = 0
        if not stale:
            self.add_meta(REDACTION, REDACTION_VERSION)
        if keying:
            self.add_meta(KEY_RULES, keying[0])

    def inherit(self, tape: Tape) -> Iterator[Rows]:
        """The rows of a cassette that is being added to. What is added later follows them."""
        self.add_meta(REDACTION, tape.redaction)
        keys_hold = not self._keying or tape.key_rules == self._keying[0]
        for table, rows in tape.rows():
            if table == "parts":
                self._parts.remember(rows)
            elif table == "requests":
                rows = rows if keys_hold else [(row[0], None, *row[2:]) for row in rows]
                self._inherited += [row[0] for row in rows]
                self._last_exchange = rows[-1][0]
            elif table == "executions":
                self._last_execution = rows[-1][0]
            yield {table: rows}

    def add_exchange(self, number: int, exchange: Exchange) -> None:
        request, row_id = exchange.request, self._last_exchange + number
        runs = self._parts.share(request.body, self._rows.setdefault("parts", []))
        self._add(
            "requests",
            row_id,
            self._key(request),
            exchange.started,
            *map(_storable, (request.method, request.url, request.route)),
            _json(request.headers),
            _json(runs),
            crc32(request.body),
        )
        self._add("responses", row_id, *_response_columns(request, exchange.response))
        self.waiting_bytes += len(request.body) + len(exchange.response.body)

    def drop_inherited(self, index: int) -> None:
        self._add(DROPPED, self._inherited[index])

    def add_execution(self, number: int, run: Execution) -> None:
        self._add(
            "executions",
            self._last_execution + number,
            _storable(run.tool),
            _json(run.arguments),
            run.started,
            run.call_id and _storable(run.call_id),
            run.idempotency_key and _storable(run.idempotency_key),
            run.read_only,
            run.status,
            run.ended,
        )

    def add_meta(self, name: str, value: Any) -> None:
        self._add("meta", _storable(name), _json(value))

    def take(self) -> Rows:
        """The rows that were added since the last call."""
        rows, self._rows, self.waiting_bytes = self._rows, {}, 0
        return rows

    def _key(self, request: Request) -> bytes | None:
        # A stored key is only a cache, so a mask that runs away must not cost the exchange.
        with suppress(LimitExceeded):
            return self._keying[1](request) if self._keying else None

    def _add(self, table: str, *row: Any) -> None:
        self._rows.setdefault(table, []).append(row)


def _response_columns(request: Request, response: Response) -> tuple[Any, ...]:
    ends = event_ends(response.body, framing_of(request, response))
    one_time = len(response.chunks) <= 1
    times = repeat(response.arrival_ms(0)) if one_time else map(response.arrival_ms, ends)
    return (
        response.status,
        response.ending.value,
        _json(response.faults),
        response.head_ms,
        response.end_ms,
        _json(response.headers),
        crc32(response.body),
        _json(response.chunks),
        _json(list(zip([0, *ends], ends, times, strict=False))),
        response.body,
    )


def _json(value: Any) -> str:
    return dumps(value).decode()


def _storable(text: str) -> str:
    # SQLite's text cannot hold a lone surrogate.
    return text.encode(errors="backslashreplace").decode()
