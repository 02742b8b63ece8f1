"""Cuts request bodies into parts that are stored once, since agents resend their whole history.

Cuts depend on content alone, so a repeated stretch gives the same parts wherever it stands and
whatever its format.
"""

import os
from functools import partial

from pyfastcdc import FastCDC
from xxhash import xxh3_128_digest

# About 75 MB of text. Older parts are stored again if they come back, which keeps memory flat.
_REMEMBERED = 50_000


class SharedParts:
    """The parts that a cassette holds so far, found by their content."""

    def __init__(self) -> None:
        self._cutter = FastCDC(1024, min_size=512, max_size=4096)
        # With a seed of its own, no text can be written to collide with another.
        self._digest = partial(xxh3_128_digest, seed=int.from_bytes(os.urandom(8)))
        self._last_id = 0
        self._recent: dict[bytes, int] = {}
        self._older: dict[bytes, int] = {}

    def remember(self, part_id: int, part: bytes) -> None:
        """Takes a part that is already stored. They are to be given in the order of their ids."""
        self._forget_oldest()
        self._recent[self._digest(part)] = self._last_id = part_id

    def share(self, body: bytes, new: list[tuple[int, bytes]]) -> list[list[int]]:
        """The body as runs of part ids, first to last. Parts not yet stored are added to `new`."""
        self._forget_oldest()
        runs: list[list[int]] = []
        for cut in self._cutter.cut_buf(body):
            digest = self._digest(cut.data)
            part_id = self._recent.get(digest) or self._older.get(digest)
            if part_id is None:
                part_id = self._last_id = self._last_id + 1
                new.append((part_id, bytes(cut.data)))
            self._recent[digest] = part_id
            if runs and runs[-1][1] == part_id - 1:
                runs[-1][1] = part_id
            else:
                runs.append([part_id, part_id])
        return runs

    def _forget_oldest(self) -> None:
        if len(self._recent) > _REMEMBERED:
            self._older, self._recent = self._recent, {}
