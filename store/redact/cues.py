"""How a way of finding secrets is declared, so that one fast scan can serve them all."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Found(NamedTuple):
    """Where a secret stands in some bytes."""

    start: int
    end: int
    # Otherwise only its place says so, and it may be an example that a model made up.
    certain: bool = False


class Cue(NamedTuple):
    """A fixed text that a secret stands near, and how to find the secret from there."""

    # What the scan looks for.
    text: bytes
    # A pattern for what follows. It turns most hits away, and is compiled when it is first needed.
    rest: bytes
    # Is given the data, the start of the cue and the match of the rest.
    secrets: Callable[[bytes, int, re.Match[bytes]], list[Found]]
