"""Keeps what a detached command prints: in the order that it came, and its stdout apart."""

import asyncio
import os
from contextlib import suppress

from ...limits import MIB

# Of a command that prints more, the end is kept.
OUTPUT_BYTES = 32 * MIB


class Output:
    """Reads two pipes on the running loop. `ends` are the command's stdout and stderr."""

    def __init__(self) -> None:
        self.stdout, self.both = bytearray(), bytearray()
        self.overflowed = False
        self._loop = asyncio.get_running_loop()
        self._pipes, self.ends = zip(os.pipe(), os.pipe(), strict=True)
        for pipe in self._pipes:
            os.set_blocking(pipe, False)
            self._loop.add_reader(pipe, self._read, pipe)

    def close(self) -> None:
        for pipe, end in zip(self._pipes, self.ends, strict=True):
            self._loop.remove_reader(pipe)
            self._read(pipe)
            os.close(pipe)
            os.close(end)

    def _read(self, pipe: int) -> None:
        """One read empties a pipe, which holds 1 MiB at most."""
        with suppress(BlockingIOError):
            data = os.read(pipe, MIB)
            for kept in (self.both, self.stdout) if pipe == self._pipes[0] else (self.both,):
                kept.extend(data)
                self.overflowed |= len(kept) > OUTPUT_BYTES
                del kept[:-OUTPUT_BYTES]
