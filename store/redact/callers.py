"""Tells apart requests that differ only in their secrets, which a cassette does not hold."""

from hashlib import sha256

from ...wire.http.exchange import Headers, Request
from .finder import SecretFinder
from .names import is_credential
from .placeholders import PLACEHOLDER_KEY

# Starts the name of a header on a request whose secrets of one kind were not those of the first
# request to its host. The value is its own tag, and then that first request's.
CALLER_HEADER = "x-retape-caller"
# Twelve bits tell a few callers apart, and say nothing useful about a key.
_TAG_DIGITS = 3


class Callers:
    """Tags each request with which credentials it carried. It takes them unredacted."""

    def __init__(self, finder: SecretFinder) -> None:
        self._finder = finder
        self._first: dict[tuple[str, str], list[str]] = {}

    def tags(self, request: Request) -> dict[str, str]:
        """By the name of their header."""
        return {name: _tag(secrets) for name, secrets in self._secrets(request).items()}

    def headers_for(self, request: Request) -> Headers:
        """A run with one set of credentials for each host stores no tag at all."""
        return [
            (name, f"{_tag(secrets)} {_tag(first)}")
            for name, secrets in self._secrets(request).items()
            if (first := self._first.setdefault((request.origin, name), secrets)) != secrets
        ]

    def _secrets(self, request: Request) -> dict[str, list[str]]:
        kinds: dict[str, list[str]] = {}
        for name, value in request.headers:
            # A signature changes from one request of a caller to the next.
            if is_credential(name) and name != "cookie" and not _is_signature(name, value):
                kinds.setdefault(CALLER_HEADER, []).append(value)
        # A model's answer gets the live secrets back, so there these would tell nothing more.
        if not (endpoint := request.endpoint).protocol:
            body, pairs = request.body, (p.partition("=") for p in endpoint.query.split("&"))
            kinds[f"{CALLER_HEADER}-cookies"] = [v for n, v in request.headers if n == "cookie"]
            kinds[f"{CALLER_HEADER}-values"] = [
                *(v for n, _, v in pairs if is_credential(n) and not _is_signature(n.lower(), v)),
                *(ascii(body[found.start : found.end]) for found in self._finder.find(body)),
            ]
        real = {name: sorted(filter(_is_real, values)) for name, values in kinds.items()}
        return {name: values for name, values in real.items() if values}


def _is_signature(name: str, value: str) -> bool:
    return name.endswith(("signature", "sig")) or value.count(" ") > 1


def _is_real(value: str) -> bool:
    return "REDACTED" not in value and PLACEHOLDER_KEY not in value


def _tag(secrets: list[str]) -> str:
    return sha256(ascii(secrets).encode()).hexdigest()[:_TAG_DIGITS]
