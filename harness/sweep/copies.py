"""Gives a run a fresh copy of the working folder, from which no path leads back."""

import asyncio
import json
import os
import re
import shutil
import stat
import tempfile
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ...errors import RetapeError
from ...limits import MIB
from ...replay.match.folder_names import shell_escaped
from . import git_folders

COPY_FILES = 100_000
COPY_BYTES = 2048 * MIB
_PACKAGE_FOLDERS = ("node_modules", "site-packages")
# The small files in which an environment or git keeps the folder's own path.
_HOLDS_PATHS = re.compile(
    r"(?:.*/)?(?:site-packages/(?:[^/]*\.pth|__editable__[^/]*\.py)|node_modules/\.bin/[^/]*"
    r"|\.git|\.git/(?:.*/)?(?:config|gitdir))"
)
_SCRIPT_BYTES = 65_536


class WorkingFolder:
    """The user's folder, or the git work tree that it is in. It is only ever read."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.folder, self._warn = folder, warn
        self.root = git_folders.work_tree(folder) or folder
        try:
            self.entries = self._listed()
        except RetapeError:
            if self.root == folder:
                raise
            warn(f"{self.root} is too large to copy, so the copies of {folder} are not in git.")
            self.root = folder
            self.entries = self._listed()
        self.pattern = _pattern([str(self.root), *self._as_typed()])

    def is_named_in(self, text: str) -> bool:
        return bool(re.search(self.pattern, text))

    def changed(self) -> Path | None:
        """Something that has changed since the folder was listed, other than retape's output."""
        own = [os.fstat(descriptor) for descriptor in (1, 2)]
        for name, before in reversed(self.entries.items()):
            with suppress(OSError):
                now = os.lstat(self.root / name)
                if now.st_mtime_ns == before.st_mtime_ns or name.endswith("__pycache__"):
                    continue
                if any(os.path.samestat(now, each) for each in own):
                    continue
            return self.root / name
        return None

    @asynccontextmanager
    async def copy(self) -> AsyncGenerator["FolderCopy"]:
        """One thread makes it and removes it, so that those never overlap, even after Ctrl-C."""
        holder = tempfile.TemporaryDirectory(
            prefix="retape-", dir=self._elsewhere(), ignore_cleanup_errors=True
        )
        copy, stop = FolderCopy(self, Path(holder.name)), threading.Event()
        worker = ThreadPoolExecutor(1, "retape-copy")
        try:
            await asyncio.wrap_future(worker.submit(copy.fill, stop))
            yield copy
        finally:
            stop.set()
            removed = asyncio.wrap_future(worker.submit(holder.cleanup))
            worker.shutdown(wait=False)
            await asyncio.shield(removed)

    def _elsewhere(self) -> Path:
        places = (Path(each).resolve() for each in (tempfile.gettempdir(), "/tmp", "/var/tmp"))
        if place := next((each for each in places if not each.is_relative_to(self.root)), None):
            return place
        raise RetapeError(f"{self.root} cannot be copied into itself. Start in a folder below it.")

    def _as_typed(self) -> Iterator[str]:
        """The root as the shell knows it, by way of a symbolic link."""
        typed = Path(os.environ.get("PWD") or "/")
        return (str(each) for each in (typed, *typed.parents) if each.resolve() == self.root)

    def _listed(self) -> dict[str, os.stat_result]:
        entries, size = {"": self.root.stat()}, 0
        for name, facts in self._walk():
            entries[name] = facts
            size += facts.st_size
            if len(entries) > COPY_FILES or size > COPY_BYTES:
                raise RetapeError(
                    f"{self.root} is too large to copy for each run: it has over {COPY_FILES:,} "
                    f"files or {COPY_BYTES // MIB:,} MiB. Start in a smaller folder, or pass "
                    "--no-copy with a --reset COMMAND."
                )
        return entries

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        """Sockets, pipes and devices are left out."""
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            for entry in list(os.scandir(self.root / folder)):
                name = os.path.join(folder, entry.name)
                with suppress(FileNotFoundError):
                    facts = entry.stat(follow_symlinks=False)
                    is_folder = stat.S_ISDIR(facts.st_mode)
                    if not (is_folder or entry.is_symlink() or entry.is_file()):
                        continue
                    needs = os.R_OK | (os.X_OK if is_folder else 0)
                    if not (entry.is_symlink() or os.access(entry, needs)):
                        self._warn(f"{entry.path} cannot be read, so the copies lack it.")
                        continue
                    yield name, facts
                    if is_folder and not (_is_package(name) or git_folders.is_store(entry.path)):
                        waiting.append(name)


class FolderCopy:
    """One run's copy. Installed packages are linked and git's objects borrowed, to save time."""

    def __init__(self, original: WorkingFolder, holder: Path) -> None:
        self._original = original
        # A plain name needs no quotes in any command.
        self.root = holder / re.sub(r"[^\w.-]", "_", original.root.name, flags=re.ASCII)
        self.folder = self.root / original.folder.relative_to(original.root)
        self.either_path = f"{original.pattern}|{_pattern([str(self.root)])}"

    def moved(self, text: str) -> str:
        """With the copy's path in place of the original's."""
        return re.sub(self._original.pattern, lambda _: str(self.root), text)

    def command(self, argv: Sequence[str]) -> list[str]:
        """A relative path that leaves the copy must still lead where it did."""

        def absolute(word: str) -> str:
            path = os.path.normpath(self._original.folder / word) if word[:3] == "../" else ""
            leaves = not _stays_in(self.root, self.folder / word)
            return path if leaves and os.path.exists(path) else word

        return [self.moved(absolute(word)) for word in argv]

    def fill(self, stop: threading.Event) -> None:
        for name, facts in self._original.entries.items():
            if stop.is_set():
                return
            try:
                self._add(name, facts)
            except FileNotFoundError:
                # It has gone since the folder was listed, as an editor's swap file does.
                continue
            except OSError as error:
                raise RetapeError(
                    f"cannot copy {self._original.root / name} to {self.root}: "
                    f"{error.strerror or error}. Set TMPDIR to another place, or pass --no-copy."
                ) from None

    def _add(self, name: str, facts: os.stat_result) -> None:
        source, target = self._original.root / name, self.root / name
        if stat.S_ISLNK(facts.st_mode):
            target.symlink_to(self._link(source, target))
        elif stat.S_ISDIR(facts.st_mode) and _is_package(name):
            target.symlink_to(source)
        elif stat.S_ISDIR(facts.st_mode):
            target.mkdir(stat.S_IMODE(facts.st_mode) | stat.S_IRWXU)
            if git_folders.is_store(source):
                git_folders.borrow_objects(source, target)
        elif outside := git_folders.linked_from(source, self._original.root):
            git_folders.copy_repository(outside, target)
        elif facts.st_size <= _SCRIPT_BYTES and _holds_paths(name, source):
            text = os.fsdecode(source.read_bytes())
            target.write_bytes(os.fsencode(text if "\0" in text else self.moved(text)))
            shutil.copystat(source, target)
        else:
            shutil.copy2(source, target)

    def _link(self, source: Path, target: Path) -> str:
        """It keeps its text wherever that is safe, so that git sees no change."""
        text, root = os.readlink(source), self._original.root
        if not os.path.isabs(text) and _stays_in(self.root, target.parent / text):
            return text
        real = Path(os.path.realpath(source))
        if real.is_relative_to(root):
            return str(self.root / real.relative_to(root))
        return os.path.join(source.parent, text)


def _stays_in(root: Path, path: Path) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(root)


def _is_package(name: str) -> bool:
    """Whether a folder is an installed package. Caches and scopes are not."""
    *parents, own = name.split("/")
    if len(parents) > 1 and parents[-1].startswith("@"):
        parents.pop()
    is_installed = bool(parents) and parents[-1] in _PACKAGE_FOLDERS
    return is_installed and (own == ".pnpm" or not own.startswith((".", "@", "__pycache__")))


def _holds_paths(name: str, source: Path) -> bool:
    in_venv = source.parent.name == "bin" and (source.parent.parent / "pyvenv.cfg").exists()
    return in_venv or bool(_HOLDS_PATHS.fullmatch(name))


def _pattern(paths: Sequence[str]) -> str:
    """Finds each path as it is, in JSON and in a shell, but not as a part of another name."""
    spellings = {s for path in paths for s in (path, json.dumps(path)[1:-1], shell_escaped(path))}
    either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return rf"(?:(?<![\w.~-])|(?<=\\[nrt]))(?:{either})(?![\w-]|\.\w)"
