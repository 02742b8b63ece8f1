"""The hidden folder in which a cassette is made, and the lock that admits one writer to it."""

import errno
import fcntl
import os
import shutil
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path
from sqlite3 import Error as DatabaseError

from ...errors import RetapeError
from ..files import LFS_POINTER
from . import database, log
from .reader import head_of, is_sqlite
from .schema import APPLICATION_ID

# SQLite applies these to whichever file has the name that they end.
_SQLITE_LOGS = ("-wal", "-shm", "-journal")
_TRIES = 100


class Workspace:
    """A cassette's hidden folder. While it is open, no other retape writes that cassette."""

    def __init__(self, path: Path, *, wait: bool = False) -> None:
        """Without `wait`, a second writer is refused."""
        self.path = path
        # Absolute, since the working folder may change. A link's target is what gets replaced.
        self.target = Path(os.path.realpath(path))
        self.new = Path(f"{self.target}{log.NEW}")
        self.folder = log.folder_of(path)
        self._wait = wait
        # The folders that were made for it, from the innermost. They go again if they stay empty.
        self._made: list[Path] = []
        if self.target.is_symlink():
            raise RetapeError(f"{path} is a loop of symbolic links. Name another path.")
        with writing(path):
            self._lock = self._acquire()
            try:
                self._recover()
            except BaseException:
                os.close(self._lock)
                raise

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def restore(self) -> None:
        """Makes the folder again, after something such as `git clean -x` has removed it."""
        if not is_at(self._lock, self.folder / "lock"):
            stale, self._lock = self._lock, self._acquire()
            os.close(stale)

    def check_replaceable(self, overwrite: bool) -> None:
        if not self.target.exists():
            return
        if not overwrite:
            raise RetapeError(
                f"{self.path} already exists. Name a new file, or pass --overwrite to replace it "
                "(`retape record` also takes --append)."
            )
        with writing(self.path):
            head = head_of(self.target)
        ours = is_sqlite(self.target) and int.from_bytes(head[68:72]) == APPLICATION_ID
        if not (ours or self.path.suffix == ".tape" or head.startswith(LFS_POINTER)):
            raise RetapeError(f"{self.path} is not a .tape file, so it stays. Name another.")

    @contextmanager
    def draft(self, commits: Iterable[log.Rows]) -> Generator[Path]:
        """A whole cassette, to be installed. One that is not would only fill the disk."""
        draft = self.folder / "draft"
        try:
            database.build(draft, commits)
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def install(self, source: Path, file: Path, *, in_use: bool = False) -> None:
        """Readers see the old file or the new one, and never a part of either."""
        with suppress(OSError):
            shutil.copymode(self.target, source)
        try:
            source.replace(file)
        except OSError as error:
            # A file that is mounted by itself, as Docker can mount one, cannot be replaced.
            if error.errno != errno.EBUSY or in_use:
                raise
            shutil.copyfile(source, file)
            source.unlink()
        for suffix in _SQLITE_LOGS:
            with suppress(OSError):
                os.unlink(f"{file}{suffix}")

    def mark(self, identity: str) -> None:
        """Says that the log supersedes the file that has this identity."""
        (self.folder / (log.MARKER + identity)).touch()

    def unmark(self, but: str = "") -> None:
        for marker in self.folder.glob(log.MARKER + "*"):
            if marker.name != log.MARKER + but:
                marker.unlink()

    def close(self, *, keep_log: bool = False) -> None:
        if not keep_log and is_at(self._lock, self.folder / "lock"):
            # The lock goes last: from then on, the folder may be another writer's.
            with suppress(OSError):
                self._clear()
                for name in (".gitignore", "lock"):
                    (self.folder / name).unlink(missing_ok=True)
                for folder in (self.folder, *self._made):
                    folder.rmdir()
        os.close(self._lock)

    def _acquire(self) -> int:
        tries = 0
        while True:
            self._made += [folder for folder in self.folder.parents if not folder.exists()]
            try:
                with suppress(FileExistsError):
                    self.folder.mkdir(parents=True)
                lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
            except FileNotFoundError:
                # Another writer has just tidied up, unless the folder cannot be made at all.
                if (tries := tries + 1) > _TRIES:
                    raise
                continue
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if self._wait else fcntl.LOCK_NB))
            except BlockingIOError:
                os.close(lock)
                raise RetapeError(
                    f"another retape is recording to {self.path}. Stop it, or name another file."
                ) from None
            except OSError:
                # Some network file systems have no locks. Each file still appears whole.
                pass
            # The last holder may have removed the file while this one waited for it.
            if is_at(lock, self.folder / "lock"):
                # With this, git neither lists, stashes nor cleans the folder.
                (self.folder / ".gitignore").write_text("*\n")
                return lock
            os.close(lock)

    def _recover(self) -> None:
        """Completes the file that a killed recorder left."""
        for file in (self.target, self.new):
            if left := log.open_superseding(file):
                with left, self.draft(log.commits(left)) as draft:
                    self.install(draft, file)
                break
        self._clear()

    def _clear(self) -> None:
        self.unmark()
        for name in ("log", "draft"):
            (self.folder / name).unlink(missing_ok=True)


def is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except OSError:
        return False


@contextmanager
def writing(path: Path) -> Generator[None]:
    try:
        yield
    except (OSError, DatabaseError) as error:
        raise RetapeError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "Check that the disk has room and the folder is writable, or name another path."
        ) from error
