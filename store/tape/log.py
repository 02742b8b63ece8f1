"""The log that a recorder appends to, from which its cassette is built.

A log holds the whole recording, and lies in a hidden folder beside the cassette. A marker in that
folder names the very file that the log supersedes. So it never applies to another file.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import IO, Any
from zlib import crc32

import ormsgpack
from xxhash import xxh3_128

# The rows of one commit, by table. Under DROPPED are the ids of exchanges that it removes, and
# under CLEARED of those whose messages it removes.
Rows = dict[str, list[tuple[Any, ...]]]
DROPPED, CLEARED = "dropped", "cleared"

# The number is the format version whose tables the rows are for.
MAGIC = b"retape log 2\n"
# Ends the name of a recording that has not replaced its cassette.
NEW = ".new"
MARKER = "supersedes-"
_FRAME = struct.Struct(">QI")


def folder_of(cassette: Path) -> Path:
    """NAME.tape and NAME.tape.new share one."""
    real = Path(os.path.realpath(cassette))
    return real.parent / f".{real.name.removesuffix(NEW)}.work"


def log_of(cassette: Path) -> Path:
    return folder_of(cassette) / "log"


def identity(file: Path) -> str:
    """A digest of its content. A missing file is known by its name."""
    try:
        with file.open("rb") as content:
            digest: Any = xxh3_128
            return file_digest(content, digest).hexdigest()
    except FileNotFoundError:
        return "no-" + xxh3_128(os.fsencode(os.path.basename(os.path.realpath(file)))).hexdigest()


def dated_identity(file: Path) -> str:
    """For a file that the recorder did not write. An equal one that is restored is not that one."""
    with suppress(FileNotFoundError):
        status = file.stat()
        return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
    return identity(file)


def open_superseding(cassette: Path) -> IO[bytes] | None:
    """The log of a running or killed recorder, if it was made for this very file."""
    with suppress(OSError):
        log = log_of(cassette).open("rb")
        with suppress(OSError):
            names = {identity(cassette), dated_identity(cassette)}
            if any((folder_of(cassette) / (MARKER + name)).exists() for name in names):
                return log
        log.close()
    return None


def framed(rows: Rows) -> tuple[bytes, bytes]:
    packed = ormsgpack.packb(rows)
    return _FRAME.pack(len(packed), crc32(packed)), packed


def commits(log: IO[bytes], size: int | None = None) -> Iterator[Rows]:
    """Those in the first `size` bytes. A commit that a crash cut short ends the log."""
    size = os.fstat(log.fileno()).st_size if size is None else size
    log.seek(len(MAGIC))
    while log.tell() + _FRAME.size <= size:
        length, checksum = _FRAME.unpack(log.read(_FRAME.size))
        if not 0 < length <= size - log.tell() or crc32(packed := log.read(length)) != checksum:
            return
        yield {table: list(map(tuple, rows)) for table, rows in ormsgpack.unpackb(packed).items()}
