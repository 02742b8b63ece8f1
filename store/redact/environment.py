"""The secrets that an environment holds."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .finder import by_pattern
from .looks import is_distinctive, is_stand_in, reads_as_words
from .names import Strength, is_secret_variable, variable_strength

# GOOGLE_APPLICATION_CREDENTIALS, for one, names a file.
_PATH = re.compile(
    r"[\w~./@ -]+\.(?:json|pem|key|p8|p12|pfx|crt|txt|ya?ml|toml|ini|env)"
    r"|(?:~|\.{0,2})(?:/[a-z0-9_.-]+)+/?|(?:~|/Users|/home|/root|/etc|/run|/var|/tmp)/[\w./@ -]+"
)
# A shorter one would be found in most texts.
_SHORTEST_WORD = 6
_SWITCH = re.compile(rb"(?i)always|disabled|enabled|prompt")


def secrets_in(environ: Mapping[str, str]) -> list[bytes]:
    """The value of each secret-named variable, and any password or token inside another."""
    return [secret for name, value in environ.items() for secret in _of_variable(name, value)]


def words_in(environ: Mapping[str, str]) -> list[bytes]:
    """The passwords and keys that are as short and plain as a word of ordinary text."""
    named = (value for name, value in environ.items() if variable_strength(name) >= Strength.SECRET)
    return [
        word
        for word in (value.strip().encode(errors="surrogateescape") for value in named)
        if len(word) >= _SHORTEST_WORD
        and not (is_distinctive(word) or is_stand_in(word) or _SWITCH.fullmatch(word))
    ]


@lru_cache(maxsize=2048)
def _of_variable(name: str, value: str) -> tuple[bytes, ...]:
    data = value.strip().encode(errors="surrogateescape")
    inside = (
        [data[found.start : found.end] for found in by_pattern(data)] if _has_parts(data) else []
    )
    whole = (
        data and b"-----" not in data and is_secret_variable(name) and not _PATH.fullmatch(value)
    )
    if not whole:
        return tuple(inside)
    # Some variables hold several keys, several lines, or a scheme and then the key.
    listed = re.split(rb"[\s,]+", data) if len(data) > 16 else []
    return data, *inside, *(part for part in listed if len(part) >= 16 and not reads_as_words(part))


def _has_parts(value: bytes) -> bool:
    return len(value) >= 16 and not value.startswith(b"/")
