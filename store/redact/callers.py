"""Tells apart requests that differ only in their credentials, which a cassette does not hold."""

from hashlib import sha256

from ...wire.exchange import Headers, Request
from .names import is_credential
from .placeholders import PLACEHOLDER_KEY

# On a request that was not made as the first to its host was: its own tag, and then the first's.
CALLER_HEADER = "x-retape-caller"
# Twelve bits tell a few callers apart, and say nothing useful about a key.
_TAG_DIGITS = 3


def tag_of(headers: Headers) -> str:
    """Takes headers that have not been redacted. Empty if they name no caller."""
    return _tag(_credentials(headers))


class Callers:
    def __init__(self) -> None:
        self._first: dict[str, Headers] = {}

    def headers_for(self, request: Request) -> Headers:
        """A run with one set of credentials for each host stores no tag at all."""
        if not (credentials := _credentials(request.headers)):
            return []
        first = self._first.setdefault(request.origin, credentials)
        return (
            [] if first == credentials else [(CALLER_HEADER, f"{_tag(credentials)} {_tag(first)}")]
        )


def _credentials(headers: Headers) -> Headers:
    # A signature or a cookie changes from one request of a caller to the next.
    return [
        (name, value)
        for name, value in headers
        if is_credential(name)
        and not name.endswith(("cookie", "signature"))
        and value.count(" ") < 2
        and "REDACTED" not in value
        and PLACEHOLDER_KEY not in value
    ]


def _tag(credentials: Headers) -> str:
    digest = sha256(ascii(sorted(credentials)).encode())
    return digest.hexdigest()[:_TAG_DIGITS] if credentials else ""
