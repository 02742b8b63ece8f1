"""Which key goes with the requests that retape itself sends."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..errors import RetapeError
from ..wire.hosts import VENDORS

_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")


def key_for(base_url: str, variable: str | None, environ: Mapping[str, str]) -> str | None:
    """The key in `variable`; without one, a vendor's own key for its own host, or else none."""
    if variable is not None:
        if key := _read(variable, environ):
            return key
        # What is no variable's name may be the key itself, which must not be printed.
        named = variable if _VARIABLE_NAME.fullmatch(variable) else "the variable"
        raise RetapeError(
            f"{named} is not set, or is empty. --api-key-env takes the name of the environment "
            "variable that holds the key, without a $."
        )
    for vendor in VENDORS.values():
        if _origin(base_url) == _origin(vendor.base_url):
            # A token is sent in another header than a key is.
            names = [name for name in vendor.key_variables if name.endswith("_KEY")]
            if key := next(filter(None, (_read(name, environ) for name in names)), None):
                return key
            raise RetapeError(
                f"{vendor.base_url} needs a key. Set {names[0]}, or name another variable "
                "with --api-key-env."
            )
    return None


def _read(variable: str, environ: Mapping[str, str]) -> str:
    key = environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RetapeError(f"{variable} holds a character that no key has. Set it to the key alone.")
    return key


def _origin(url: str) -> tuple[str, str | None, int] | None:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port or 443
    except ValueError:
        return None
