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
# Around these, a word is part of a path, of a longer name or of a protocol's own structure.
_BINDS_BEFORE = re.compile(
    rb'(?:[/._-]|"(?:type|role|name|model|object|status|\w+_reason)\\*": ?\\*")\Z'
)
_BINDS_AFTER = re.compile(rb'[/_-]|\.\w|\\*":')


class KnownSecrets:
    """The secrets that a run has shown so far, in each way that they may be spelt."""

    def __init__(self) -> None:
        # By spelling, whether it is certainly a secret.
        self._certain: dict[bytes, bool] = {}
        self._words: set[bytes] = set()
        # The spellings, in groups that one scan can take. The first few are never forgotten.
        self._groups: list[tuple[bytes, ...]] = [()]
        self._lasting = 0
        self._scanners: list[Scanner] = []
        # How many have been learned in all.
        self.count = 0

    def learn(self, secret: bytes, *, certain: bool) -> bool:
        """Says whether it was new. A word such as `test` is not learned: it is ordinary text."""
        was_certain = self._certain.get(secret)
        if (was_certain is not None and was_certain >= certain) or not is_distinctive(secret):
            return False
        self._add(secret, certain)
        self.count += was_certain is None
        return was_certain is None

    def learn_word(self, word: bytes) -> None:
        """Takes a password that could be ordinary text. It counts only where it stands alone."""
        self._words.update(_spellings(word))
        self._add(word, certain=False)

    def keep_these(self) -> None:
        """What has been learned so far is never forgotten."""
        self._lasting = len(self._groups)

    def find(self, data: bytes) -> list[Found]:
        self._scanners = self._scanners or [_scanner(group) for group in self._groups]
        return [
            Found(start, end, self._certain[data[start:end]])
            for scan in self._scanners
            for _, start, end in scan(data)
            if self._counts(data, start, end)
        ]

    def _add(self, secret: bytes, certain: bool) -> None:
        for spelling in _spellings(secret):
            if spelling not in self._certain:
                self._make_room()
                self._groups[-1] += (spelling,)
                self._scanners = []
            self._certain[spelling] = certain

    def _make_room(self) -> None:
        if len(self._groups[-1]) >= PATTERNS_AT_ONCE:
            self._groups.append(())
            if len(self._groups) > self._lasting + _GROUPS_KEPT:
                for forgotten in self._groups.pop(self._lasting):
                    del self._certain[forgotten]

    def _counts(self, data: bytes, start: int, end: int) -> bool:
        text = data[start:end]
        if text.isdigit() and _NUMBER_IN_JSON.search(data[max(0, start - 2) : end + 1]):
            return False
        if text in self._words and (
            _BINDS_BEFORE.search(data, max(0, start - 32), start) or _BINDS_AFTER.match(data, end)
        ):
            return False
        is_long = len(text) >= _FOUND_ANYWHERE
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
