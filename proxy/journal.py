"""Where a session's exchanges and executions go: a cassette, memory, both or neither."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import RetapeError
from ..store.redact.redactor import Redactor
from ..wire.http.exchange import SWITCHED, ChannelMessage, Exchange, Execution
from .pipeline import Call, Origin, now
from .routes import route_notes

if TYPE_CHECKING:
    from ..store.tape.writer import TapeWriter

# The cassette's file is rebuilt after each commit, as long as rebuilding takes no more than this
# share of the time. At the pace of a real provider, it never takes more.
_REFRESH_SHARE = 0.03
_REFRESH_BURST_SECONDS = 0.3
# A lone client waits this long for the rebuild, so that the file holds what the client has seen.
_REFRESH_WAIT_SECONDS = 0.1
_FIRST_WAIT_SECONDS = 5
# A rebuild delays other streams, so while there are any, commits are batched for this long.
_REFRESH_BATCH_SECONDS = 0.5
# Appending skips these. An injected fault would be stored last, and so replay out of order.
_NOT_NEW = ("", "replayed", "repeated", "injected")


class Journal:
    """Stores a session's exchanges and executions, and keeps the cassette's file up to date."""

    def __init__(
        self, writer: "TapeWriter | None", redactor: Redactor, *, keep: bool, only_new: bool
    ) -> None:
        self._writer = writer
        self._redactor = redactor
        self._kept: dict[int, Exchange] | None = {} if keep else None
        self._unredacted: set[int] = set()
        self._only_new = only_new
        self._routes: set[str] = set()
        # The calls whose bodies so far are stored as pieces.
        self._in_pieces: set[int] = set()
        self.keeps = keep
        self._refreshing: asyncio.Task[None] | None = None
        # Clients wait for this task, which ends when their commit's rebuild is done or overdue.
        self._refreshed: asyncio.Task[object] | None = None
        self._stale = False
        self._is_first = True
        # When rebuilding will be back within its share of the time.
        self._within_budget_at = 0.0
        self._thread = ThreadPoolExecutor(1, "retape-writer")
        # How many calls are being answered.
        self.in_flight = 0
        self.executions: list[Execution] = []
        self.error: RetapeError | None = None

    def exchanges(self) -> list[Exchange]:
        """The exchanges that were kept in memory, redacted and in order of arrival."""
        self._redact_kept()
        return [exchange for _, exchange in sorted((self._kept or {}).items())]

    def add_exchange(self, call: Call, exchange: Exchange) -> None:
        """The messages of a channel must have been added already."""
        self._keep(call, exchange)
        if not (writer := self._writer_for(call.origin)):
            return
        if exchange.response.messages:
            exchange = replace(exchange, response=replace(exchange.response, messages=()))
        if call.number in self._in_pieces:
            self._in_pieces.remove(call.number)
            writer.clear_messages(call.number)
        self._write(writer, call, exchange)
        if call.supersedes:
            superseded = call.supersedes(exchange)
            for index in superseded if writer.inherited else ():
                writer.drop(index)
        self._commit(writer)

    def begin_messages(self, call: Call, head: Exchange) -> Callable[[ChannelMessage], None]:
        """Commits an exchange that has only begun. Gives the function that commits each message.

        That function raises RetapeError if it cannot.
        """
        if head.response.status == SWITCHED:
            self._keep(call, head)
        if not (writer := self._writer_for(call.origin)):
            return lambda _: None
        if head.response.status != SWITCHED:
            self._in_pieces.add(call.number)
        self._write(writer, call, head)
        self._commit(writer)
        add = writer.add_messages(call.number, call.request)

        def commit(message: ChannelMessage) -> None:
            add(message)
            self._commit(writer)
            if self.error:
                raise RetapeError(str(self.error))

        return commit

    def put_execution(self, number: int, execution: Execution, origin: Origin = "upstream") -> None:
        """Adds the next execution, or replaces an earlier one. They count from 1.

        `origin` is that of the call which it stands for, if any.
        """
        # The exchanges first, so that a secret has one number in a call and in its execution.
        self._redact_kept()
        self.executions[number - 1 : number] = [self._redactor.execution(execution)]
        if writer := self._writer_for(origin):
            writer.add_execution(number, execution)
            self._commit(writer)

    async def committed(self) -> None:
        """Raises RetapeError unless everything added so far would outlive the process."""
        if self._refreshed and not self._refreshed.done():
            await asyncio.wait([self._refreshed])
        if self.error:
            raise RetapeError(str(self.error))

    async def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
        if self._refreshed:
            await self._refreshed
        self._thread.shutdown()

    def _keep(self, call: Call, exchange: Exchange) -> None:
        if self._kept is not None:
            self._kept[call.number] = exchange
            self._unredacted.add(call.number)

    def _writer_for(self, origin: Origin) -> "TapeWriter | None":
        return None if self._only_new and origin in _NOT_NEW else self._writer

    def _write(self, writer: "TapeWriter", call: Call, exchange: Exchange) -> None:
        if call.route.name not in self._routes:
            self._routes.add(call.route.name)
            for note in route_notes(writer.inherited, [call.route]).items():
                writer.add_meta(*note)
        writer.add_exchange(call.number, exchange)

    def _redact_kept(self) -> None:
        # Most tests never ask for them, and so never pay for it.
        for number in sorted(self._unredacted):
            assert self._kept is not None
            self._kept[number] = self._redactor.exchange(self._kept[number])
        self._unredacted.clear()

    def _commit(self, writer: "TapeWriter") -> None:
        # A commit is one write to a log, which is quicker than handing it to a thread.
        # After a failed commit, later rows would refer to parts that were never stored.
        if self.error:
            return
        try:
            writer.commit()
        except RetapeError as error:
            self.error = error
            return
        self._stale = True
        if self._refreshing:
            return
        refresh = self._refreshing = asyncio.create_task(self._refresh(writer))
        # Until the first rebuild, the file is missing or looks unchanged, so clients wait longer.
        if not self._delay():
            seconds = _FIRST_WAIT_SECONDS if self._is_first else _REFRESH_WAIT_SECONDS
            self._refreshed = asyncio.create_task(asyncio.wait([refresh], timeout=seconds))

    async def _refresh(self, writer: "TapeWriter") -> None:
        """Rebuilds the file after any delay that is due, and again if more was committed."""
        if delay := self._delay():
            await asyncio.sleep(delay)
        self._stale, began, makes_file = False, now(), writer.has_exchanges
        await asyncio.get_running_loop().run_in_executor(self._thread, writer.refresh)
        self._within_budget_at = (
            max(self._within_budget_at, began) + (now() - began) / _REFRESH_SHARE
        )
        self._is_first &= not makes_file
        self._refreshing = asyncio.create_task(self._refresh(writer)) if self._stale else None

    def _delay(self) -> float:
        owed = self._within_budget_at - _REFRESH_BURST_SECONDS / _REFRESH_SHARE - now()
        batch = _REFRESH_BATCH_SECONDS if self.in_flight > 1 else 0
        return 0 if self._is_first else max(owed, batch)
