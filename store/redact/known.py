"""Secrets that are known by value, and so are found wherever they recur."""

import json
import re
from functools import lru_cache
from urllib.parse import quote_from_bytes

from ...wire.text.scanner import PATTERNS_AT_ONCE, Scanner, scanner
from .cues import Found
from .looks import escaped, is_distinctive, starts_token

# Rotating tokens would otherwise make each search slower than the last.
_GROUPS_KEPT = 8
# A shorter value counts only as a whole word.
_FOUND_ANYWHERE = 16
# A placeholder in its place would break the JSON.
_NUMBER_IN_JSON = re.compile(rb"(?:[:,\[] ?|[.-])\d+[,}\].]\Z")


class KnownSecrets:
    def __init__(self) -> None:
        # By spelling: the secret, and whether it is certainly one.
        self._spellings: dict[bytes, tuple[bytes, bool]] = {}
        # The spellings, in groups that one scan can take. The first few are never forgotten.
        self._groups: list[tuple[bytes, ...]] = [()]
        self._lasting = 0
        self._scanners: list[Scanner] = []

    def __contains__(self, secret: bytes) -> bool:
        return secret in self._spellings

    def learn(self, secret: bytes, *, certain: bool) -> bool:
        """Says whether it was new. A word such as `test` is not learned: it is ordinary text."""
        known = self._spellings.get(secret)
        if (known and known[1] >= certain) or not is_distinctive(secret):
            return False
        for spelling in _spellings(secret):
            if spelling not in self._spellings:
                self._add(spelling)
            self._spellings[spelling] = secret, certain
        return not known

    def keep_these(self) -> None:
        """What has been learned so far is never forgotten."""
        self._lasting = len(self._groups)

    def find(self, data: bytes) -> list[Found]:
        self._scanners = self._scanners or [_scanner(group) for group in self._groups]
        return [
            Found(start, end, self._spellings[data[start:end]][1])
            for scan in self._scanners
            for _, start, end in scan(data)
            if _counts(data, start, end)
        ]

    def _add(self, spelling: bytes) -> None:
        if len(self._groups[-1]) >= PATTERNS_AT_ONCE:
            self._groups.append(())
            if len(self._groups) > self._lasting + _GROUPS_KEPT:
                for forgotten in self._groups.pop(self._lasting):
                    del self._spellings[forgotten]
        self._groups[-1] += (spelling,)
        self._scanners = []


def _counts(data: bytes, start: int, end: int) -> bool:
    if data[start:end].isdigit() and _NUMBER_IN_JSON.search(data[max(0, start - 2) : end + 1]):
        return False
    is_long = end - start >= _FOUND_ANYWHERE
    return is_long or (starts_token(data, start) and not data[end : end + 1].isalnum())


_scanner = lru_cache(maxsize=32)(scanner)


def _spellings(secret: bytes) -> list[bytes]:
    """As it is, in a URL, in JSON as each library writes it, and in JSON inside JSON."""
    if secret.replace(b"-", b"").replace(b"_", b"").isalnum():
        return [secret]
    once = escaped(secret)
    ascii_only = json.dumps(secret.decode(errors="replace"))[1:-1].encode()
    html_safe = once
    for character in b"<>&":
        html_safe = html_safe.replace(bytes([character]), b"\\u%04x" % character)
    in_json = [once, ascii_only, html_safe]
    in_url = quote_from_bytes(secret, safe="").encode()
    spellings = [secret, in_url, once.replace(b"/", b"\\/"), *in_json, *map(escaped, in_json)]
    return list(dict.fromkeys(spellings))
