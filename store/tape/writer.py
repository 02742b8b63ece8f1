"""Writes a `.tape` file so that no crash loses what was committed, or the file it replaces."""

import shutil
import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ...errors import RetapeError
from ...wire.http.exchange import ChannelMessage, Exchange, Execution, Request
from ..cassette import Cassette
from ..files import open_cassette
from ..redact.redactor import Redactor
from . import log
from .reader import open_tape, read_tape
from .rows import Keying, RowMaker
from .snapshots import Snapshots
from .version_1 import Tape
from .workspace import Workspace, is_at, writing

# A small answer that is no model's may hold a token, which shows as one only when it is used.
_ISSUERS_KEPT = 256
_ISSUER_BYTES = 64 * 1024


class TapeWriter:
    """Everything that is added passes through the redactor before it reaches the disk.

    `refresh` alone may run on another thread.
    """

    def __init__(
        self,
        path: Path,
        redactor: Redactor,
        *,
        append: bool = False,
        overwrite: bool = False,
        tentative: bool = False,
        keying: Keying | None = None,
    ) -> None:
        """Under `overwrite` or `tentative`, the recording is made in NAME.tape.new."""
        self.path = path
        self._redactor = redactor
        self._keying = keying
        self._rows = RowMaker(keying)
        self._issuers: OrderedDict[int, Exchange] = OrderedDict()
        self.has_exchanges = False
        # How many secrets were known when the first exchange was stored.
        self._secrets_known: int | None = None
        self._workspace = space = Workspace(path)
        self._held = ExitStack()
        try:
            with writing(path):
                exists = space.target.exists()
                self.replacing = exists and not append
                if self.replacing:
                    space.check_replaceable(overwrite)
                tape = _appendable(path) if exists and append else None
                # The cassette that is being added to.
                self.inherited = None if tape is None else tape.cassette()
                # It stays open, so that it can be put back if the recorded command removes it.
                self._original = (
                    self._held.enter_context(space.target.open("rb")) if exists else None
                )
                self._original_identity = None if self.replacing else log.identity(space.target)
                self._file = space.new if tentative or self.replacing else space.target
                self._snapshots = Snapshots(space, self._file)
                self._held.callback(self._snapshots.close)
                if tape is not None:
                    self._inherit(tape)
        except BaseException:
            self._release(keep_log=False)
            raise

    def add_exchange(self, number: int, exchange: Exchange) -> None:
        """`number` counts from 1 in each run. Adding a number again replaces its exchange."""
        exchange = self._redactor.exchange(exchange)
        if self._secrets_known is None:
            self._secrets_known = self._redactor.secrets_learned
        self._rows.add_exchange(number, exchange)
        for credential in self._redactor.take_fresh_credentials():
            self._redact_issuers(credential)
        size = len(exchange.request.body) + len(exchange.response.body)
        if size <= _ISSUER_BYTES and not exchange.request.endpoint.protocol:
            self._issuers[number] = exchange
            if len(self._issuers) > _ISSUERS_KEPT:
                self._issuers.popitem(last=False)

    def add_messages(self, number: int, request: Request) -> Callable[[ChannelMessage], None]:
        """Gives the function that adds the next message to the exchange of this number."""
        channel = self._redactor.channel(request)

        def add(message: ChannelMessage) -> None:
            for place, redacted in channel.add(message).items():
                self._rows.add_message(number, place, redacted)

        return add

    def clear_messages(self, number: int) -> None:
        self._rows.clear_messages(number)

    def drop(self, index: int) -> None:
        """Removes the exchange at this place in the inherited cassette."""
        self._rows.drop_inherited(index)

    def add_execution(self, number: int, execution: Execution) -> None:
        self._rows.add_execution(number, self._redactor.execution(execution))

    def add_meta(self, name: str, value: Any) -> None:
        self._rows.add_meta(name, self._redactor.value(value))

    def commit(self) -> None:
        """Once this returns, what was added outlives the process."""
        rows = self._rows.take()
        with writing(self.path):
            self._snapshots.append(rows)
            self.has_exchanges |= "requests" in rows
            if self.has_exchanges:
                self._snapshots.show()

    def refresh(self) -> None:
        """Rebuilds the file from the log, for programs that read the file alone."""
        # What fails here stays safe in the log.
        with suppress(OSError, sqlite3.Error):
            if self.has_exchanges:
                self._snapshots.refresh()

    def close(self, replaces: Callable[[Path], bool] = lambda _: True) -> Path | None:
        """Gives where the recording is now, or None if there is none.

        `replaces` is given NAME.tape.new, and says whether that is to become the cassette.
        """
        space, safe = self._workspace, not self.has_exchanges
        try:
            with writing(self.path):
                if not self.has_exchanges:
                    self._put_original_back()
                    return self.path if self.inherited else None
                if self._file == space.target:
                    self._set_stranger_aside()
                self._snapshots.finish()
                safe = True
                if self._secrets_known != self._redactor.secrets_learned:
                    self._remove_late_secrets()
                if self._file == space.new:
                    self._put_original_back()
                    if not replaces(space.new):
                        return space.new
                    self._set_stranger_aside()
                    space.install(space.new, space.target)
                return self.path
        finally:
            self._release(keep_log=not safe)

    def _inherit(self, tape: Tape) -> None:
        for body in self._rows.inherit(tape):
            self._redactor.continue_after(body)
            if self._rows.is_full:
                self._snapshots.append(self._rows.take())
        self._snapshots.append(self._rows.take())

    def _redact_issuers(self, credential: bytes) -> None:
        text = credential.decode(errors="surrogatepass")
        for number, stored in self._issuers.items():
            response = stored.response
            in_body = (
                credential in response.body or credential.replace(b"/", b"\\/") in response.body
            )
            if in_body or any(text in value for _, value in response.headers):
                self._issuers[number] = self._redactor.exchange(stored)
                self._rows.add_exchange(number, self._issuers[number])

    def _remove_late_secrets(self) -> None:
        """A value may be shown to be a secret only after exchanges that hold it were stored."""
        redactor, stored = self._redactor, read_tape(str(self._file), None).cassette()
        if any(map(redactor.finds_known, stored.exchanges)):
            cleaned = (
                redactor.exchange(each) if redactor.finds_known(each) else each
                for each in stored.exchanges
            )
            commits = _commits(stored, cleaned, RowMaker(self._keying, stale=stored.reader().stale))
            with self._workspace.draft(commits) as draft:
                self._workspace.install(draft, self._file)

    def _put_original_back(self) -> None:
        space = self._workspace
        if not self._original or is_at(self._original.fileno(), space.target):
            return
        space.restore()
        with (draft := space.folder / "draft").open("wb") as copy:
            shutil.copyfileobj(self._original, copy)
        self._set_aside_unless(log.identity(draft))
        space.install(draft, space.target)

    def _set_stranger_aside(self) -> None:
        if not (self.replacing or self._snapshots.is_untouched(self._workspace.target)):
            self._set_aside_unless(self._original_identity, *self._snapshots.identities)

    def _set_aside_unless(self, *known: str | None) -> None:
        """Keeps a file that another program has put in the cassette's place during the run."""
        target = self._workspace.target
        if target.exists() and log.identity(target) not in known:
            shutil.copyfile(target, f"{target}.old")
            self._redactor.warn(
                f"another program wrote {self.path} during the run. Its file is now {self.path}.old"
            )

    def _release(self, *, keep_log: bool) -> None:
        self._held.close()
        self._workspace.close(keep_log=keep_log)


def _appendable(path: Path) -> Tape:
    if (tape := open_tape(str(path))) is None:
        # A file that is no cassette at all has a better explanation.
        open_cassette(str(path))
        raise RetapeError(
            f"{path} is not a .tape file, so it cannot be added to. "
            f"Make one from it: retape import {path} -o NAME.tape"
        )
    return tape


def save_cassette(
    path: Path, cassette: Cassette, *, overwrite: bool, keying: Keying | None = None
) -> None:
    """Writes all of a cassette that has been redacted, or leaves things as they were."""
    with Workspace(path) as workspace, writing(path):
        workspace.check_replaceable(overwrite)
        replace_with(workspace, cassette, keying)


def replace_with(
    workspace: Workspace, cassette: Cassette, keying: Keying | None, *, stale: bool = False
) -> None:
    rows = RowMaker(keying, stale=stale)
    with workspace.draft(_commits(cassette, cassette.exchanges, rows)) as draft:
        workspace.install(draft, workspace.target)


def _commits(
    cassette: Cassette, exchanges: Iterable[Exchange], rows: RowMaker
) -> Iterator[log.Rows]:
    """The rows of a whole cassette, with these exchanges for its own."""
    for name, value in cassette.meta.items():
        rows.add_meta(name, value)
    for number, exchange in enumerate(exchanges, 1):
        rows.add_exchange(number, exchange)
        if rows.is_full:
            yield rows.take()
    for number, execution in enumerate(cassette.executions, 1):
        rows.add_execution(number, execution)
    yield rows.take()
