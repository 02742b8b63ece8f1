"""The secrets that an environment holds."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .finder import by_pattern
from .names import is_secret_variable

# GOOGLE_APPLICATION_CREDENTIALS, for one, names a file.
_PATH = re.compile(r"(?:~|\.{0,2})(?:/[\w.@ -]+)+\.\w{1,6}|(?:~|\.{0,2})(?:/[a-z0-9_.-]+)+/?")


def secrets_in(environ: Mapping[str, str]) -> list[bytes]:
    """The value of each secret-named variable, and any password or token inside another."""
    return [secret for name, value in environ.items() for secret in _of_variable(name, value)]


@lru_cache(maxsize=2048)
def _of_variable(name: str, value: str) -> tuple[bytes, ...]:
    data = value.strip().encode(errors="surrogateescape")
    inside = (
        [data[found.start : found.end] for found in by_pattern(data)] if _has_parts(data) else []
    )
    whole = data and is_secret_variable(name) and not _PATH.fullmatch(value) and b"\n" not in data
    if not whole:
        return tuple(inside)
    # Some variables hold several keys, or a header's scheme and then the key.
    listed = re.split(rb"[ ,]+", data) if len(data) > 16 else []
    return data, *inside, *(part for part in listed if len(part) >= 16)


def _has_parts(value: bytes) -> bool:
    return len(value) >= 16 and not value.startswith(b"/")
