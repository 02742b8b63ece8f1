"""Removes credentials from headers and URLs, and learns them so that they go everywhere else."""

import re
from base64 import b64decode
from collections import deque
from contextlib import suppress
from urllib.parse import unquote

from ...wire.http.exchange import Headers, Request
from .finder import SecretFinder
from .looks import reads_as_words
from .names import ACCOUNT_HEADERS, Strength, is_credential, strength
from .placeholders import NUMBERED, REDACTED, fingerprinted

_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|key|api-key) +")
_SESSION_COOKIE = re.compile(
    r"(?i)(?:^|; *)[\w.-]*(?:sess|sid|token|auth|jwt)[\w.-]*=([^;\s]{16,})"
)
_URL_PASSWORD = re.compile(r"\w+://[^/:@]*:([^/@]+)@")
_ALWAYS = re.compile(
    r"(?i)(?:(?:api|access|secret|subscription|private)[-_]?key|client[-_]?secret|passw(?:or)?d"
    r"|(?:access|api|auth|id|private|refresh|security)[-_]?token|authorization)$"
)
_NAMES_A_THING = re.compile(r".*\.[a-z][a-z0-9]{1,4}$|0x[0-9a-fA-F]+$|[a-z]{4,}/|.* ")
_SHORTEST_TOKEN = 6
# Google's APIs take their key as `?key=`.
_GOOGLE = re.compile(r"\w+://[^/]*\.googleapis\.com|(?:\w+://[^/]*)?(?:/upload)?/v1(?:alpha|beta)/")
_FRESH_KEPT = 32


class Credentials:
    """Redacts the credentials in headers and URLs."""

    def __init__(self, finder: SecretFinder, own: set[bytes]) -> None:
        """`own` has the values of the secret-named variables, however short."""
        self._finder = finder
        self._own = own
        # The latest that were learned, until they are taken.
        self.fresh: deque[bytes] = deque(maxlen=_FRESH_KEPT)

    def headers(self, headers: Headers) -> Headers:
        return [
            (pair[0], self._header(*pair)) if is_credential(pair[0]) else pair for pair in headers
        ]

    def url(self, url: str, request: Request | None = None) -> str:
        if "@" in url and (password := _URL_PASSWORD.match(url)):
            self.learn(unquote(password[1]))
        base, mark, query = url.partition("?")
        if not query:
            return url
        keyed = bool(request and (request.endpoint.protocol or _GOOGLE.match(base)))
        return base + mark + "&".join(self._parameter(each, keyed) for each in query.split("&"))

    def learn(self, secret: str) -> None:
        if self._finder.known.learn(data := _bytes(secret), certain=True):
            self.fresh.append(data)

    def _header(self, name: str, value: str) -> str:
        if self._finder.keeps(_bytes(f"{name}: {value}")):
            return value
        if name.endswith("cookie"):
            # Cookies also hold settings and ids, which recur in bodies as ordinary text.
            for session in _SESSION_COOKIE.findall(value):
                self.learn(session)
            return REDACTED
        if name in ACCOUNT_HEADERS and reads_as_words(_bytes(value)):
            return REDACTED
        return self._hidden(value)

    def _hidden(self, value: str) -> str:
        scheme = found[0] if (found := _SCHEME.match(value)) else ""
        secret = value[len(scheme) :].strip()
        if NUMBERED.fullmatch(_bytes(secret)):
            return value
        if " " not in secret:
            self.learn(secret)
        if scheme.lower().startswith("basic"):
            with suppress(ValueError):
                user, _, password = b64decode(secret).decode().partition(":")
                self.learn(password or user)
        return scheme + REDACTED if secret else value

    def _parameter(self, parameter: str, keyed: bool) -> str:
        """A name such as `key` or `token` is as often that of a file or a project."""
        spelt, _, value = parameter.partition("=")
        name, value = unquote(spelt), unquote(value)
        if not value or not is_credential(name) or self._finder.keeps(_bytes(f"{name}={value}")):
            return parameter
        if "[REDACTED" in value:
            return parameter
        data, level = _bytes(value), strength(_bytes(name))
        if self._is_known(data) or (_ALWAYS.search(name) and value not in ("true", "false")):
            return f"{spelt}={self._hidden(value)}"
        if _NAMES_A_THING.match(value) or (
            level is Strength.NONE and name.lower().endswith(("key", "token"))
        ):
            return parameter
        if keyed and name == "key":
            return f"{spelt}={self._hidden(value)}"
        if len(value) < _SHORTEST_TOKEN or value.isdigit() or reads_as_words(data):
            return parameter
        is_doubtful = name.lower().endswith("key")
        return f"{spelt}={fingerprinted(value) if is_doubtful else self._hidden(value)}"

    def _is_known(self, value: bytes) -> bool:
        return value in self._own or bool(self._finder.find(value))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
