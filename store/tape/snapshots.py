"""Appends a recording to its log, and keeps a whole cassette of it at a path that users see."""

import shutil
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock
from typing import IO

from . import log
from .workspace import Workspace, is_at


class Snapshots:
    """A recording's log, and the cassette built from it. `refresh` may run on another thread."""

    def __init__(self, workspace: Workspace, file: Path) -> None:
        self._workspace = workspace
        self._file = file
        self._log_path = workspace.folder / "log"
        self._mutex = Lock()
        self._files = ExitStack()
        # Both stay open, so the recording outlives the removal of its folder.
        self._appending, self._reading = self._open_log()
        self._appending.write(log.MAGIC)
        self._size = len(log.MAGIC)
        # How much of the log the file holds, and how the file looked then.
        self._shown, self._stamp = 0, log.dated_identity(file)
        self._marked = self._taken = False
        # The identity of each snapshot.
        self.identities: set[str] = set()

    def append(self, rows: log.Rows) -> None:
        """Once this returns, the rows outlive the process."""
        with self._mutex:
            self._keep_folder()
            for piece in log.framed(rows):
                view = memoryview(piece)
                while view:
                    view = view[self._appending.write(view) :]
            self._size = self._appending.tell()

    def show(self) -> None:
        """From now on, retape reads the log in place of the file as it now stands."""
        with self._mutex:
            stamp = log.dated_identity(self._file)
            if stamp == self._stamp and self._marked:
                return
            # A file that `git stash` took must stay away, or `git stash pop` would fail.
            self._taken |= stamp != self._stamp
            self._stamp, self._marked = stamp, True
            # What stands in its place is another file, so the recording goes by the spare name.
            spare = self._taken and self._file.exists()
            identity = log.dated_identity(self._workspace.new) if spare else stamp
            self._workspace.mark(identity)
            self._workspace.unmark(but=identity)

    def refresh(self) -> None:
        """Brings the file up to date, unless another program has removed or replaced it."""
        if self._taken or self._shown == self._size:
            return
        with self._draft() as (draft, size):
            identity = log.identity(draft)
            with self._mutex:
                if self.is_untouched(self._file):
                    self.identities.add(identity)
                    self._workspace.mark(identity)
                    self._workspace.install(draft, self._file, in_use=True)
                    self._shown, self._stamp = size, log.dated_identity(self._file)
                    self._workspace.unmark(but=identity)

    def finish(self) -> None:
        """Puts all of the recording in the file, whatever stands there."""
        self._keep_folder()
        if self._shown != self._size or not self.is_untouched(self._file):
            with self._draft() as (draft, _):
                self._workspace.install(draft, self._file)

    def is_untouched(self, file: Path) -> bool:
        """Whether it is this recording's file, and no other program has changed it."""
        return file == self._file and not self._taken and log.dated_identity(file) == self._stamp

    def close(self) -> None:
        self._files.close()

    @contextmanager
    def _draft(self) -> Generator[tuple[Path, int]]:
        with self._mutex:
            reading, size = self._reading, self._size
        with self._workspace.draft(log.commits(reading, size)) as draft:
            yield draft, size

    def _open_log(self) -> tuple[IO[bytes], IO[bytes]]:
        appending = self._files.enter_context(self._log_path.open("w+b", buffering=0))
        return appending, self._files.enter_context(self._log_path.open("rb"))

    def _keep_folder(self) -> None:
        if is_at(self._appending.fileno(), self._log_path):
            return
        self._workspace.restore()
        appending, reading = self._open_log()
        self._appending.seek(0)
        with open(appending.fileno(), "wb", closefd=False) as copy:
            shutil.copyfileobj(self._appending, copy)
        self._appending, self._reading, self._marked = appending, reading, False
