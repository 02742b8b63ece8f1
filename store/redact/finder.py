"""Finds secrets in bytes: by value, shape, label and place, and by the user's own rules."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from ...wire.text.scanner import PATTERNS_AT_ONCE, Scanner, scanner
from . import labels, places, private_keys, shapes
from .cues import Cue, Found
from .known import KnownSecrets
from .looks import unescaped
from .placeholders import ANY, PLACEHOLDER_KEY
from .user_rules import SecretRules, TextSearch

_Matcher = Callable[[bytes, int], re.Match[bytes] | None]
_READ_AGAIN = 200
# A JSON string that ends in a label: its closing quote is no value's opening one.
_AFTER_STRING = re.compile(rb'"[,:\]}]')


class SecretFinder:
    """Finds the secrets in some bytes. Once it has found one, it knows it without its label."""

    def __init__(self, rules: SecretRules) -> None:
        self._wanted = TextSearch("--redact", rules.redact) if rules.redact else None
        self._kept = TextSearch("--keep", rules.keep) if rules.keep else None
        self.known = KnownSecrets()
        self.known.learn(PLACEHOLDER_KEY.encode(), certain=True)

    def keeps(self, value: bytes) -> bool:
        return bool(self._kept and self._kept.spans(value))

    def suspects(self, text: bytes) -> bool:
        """Whether `find` might find anything in these insides of JSON strings. Learns nothing."""
        if self._wanted and self._wanted.spans(text, in_string=True):
            return True
        return bool(by_pattern(text) or self.known.find(text))

    def find(self, data: bytes, *, in_string: bool = False) -> list[Found]:
        """In order and without overlap. `in_string` says that it is the inside of a JSON string."""
        found = by_pattern(data)
        if self._wanted:
            wanted = [Found(*span, True) for span in self._wanted.spans(data, in_string=in_string)]
            # A placeholder is left as it is, so that a second pass changes nothing.
            found += _outside(wanted, [mark.span() for mark in ANY.finditer(data)], overlap=False)
        kept = self._kept.spans(data, in_string=in_string) if self._kept else ()
        for each in _outside(found, kept):
            spelling = data[each.start : each.end]
            for secret in {unescaped(spelling, 1), unescaped(spelling)}:
                self.known.learn(secret, certain=each.certain)
        found += self.known.find(data)
        return _merged(_outside(found, kept)) if found else found


def by_pattern(data: bytes) -> list[Found]:
    """What the built-in patterns find, in no order."""
    found: list[Found] = []
    for scan, cues, matchers in _searches():
        for kind, start, end in scan(data):
            # Deep inside a long secret, each cue would read the rest of it again.
            if found and found[-1].start < start < found[-1].end - _READ_AGAIN:
                continue
            if (matcher := matchers[kind]) is None:
                matcher = matchers[kind] = re.compile(cues[kind].rest).match
            if rest := matcher(data, end):
                found += cues[kind].secrets(data, start, rest)
    return [each for each in found if not _AFTER_STRING.match(data, max(0, each.start - 1))]


@cache
def _searches() -> list[tuple[Scanner, Sequence[Cue], list[_Matcher | None]]]:
    cues = [*labels.CUES, *places.CUES, *private_keys.CUES, *shapes.CUES]
    groups: list[list[Cue]] = []
    # The vector search sifts by as many bytes as its shortest pattern has, up to four.
    for length in (2, 3, 4):
        alike = [cue for cue in cues if min(len(cue.text), 4) == length]
        count = -(-len(alike) // PATTERNS_AT_ONCE)
        groups += [
            alike[n * len(alike) // count : (n + 1) * len(alike) // count] for n in range(count)
        ]
    return [(scanner(cue.text for cue in group), group, [None] * len(group)) for group in groups]


def _outside(
    found: list[Found], spans: Sequence[tuple[int, int]], *, overlap: bool = True
) -> list[Found]:
    """Those that no span holds whole; with `overlap`, those that no span touches."""
    if not spans:
        return found
    covered = bytearray(max(end for _, end in spans))
    for start, end in spans:
        covered[start:end] = b"\1" * (end - start)
    return [
        each
        for each in found
        if covered.count(1, each.start, each.end) < (1 if overlap else each.end - each.start)
    ]


def _merged(found: list[Found]) -> list[Found]:
    merged: list[Found] = []
    for each in sorted(found):
        if merged and each.start < merged[-1].end:
            last = merged.pop()
            each = Found(last.start, max(last.end, each.end), last.certain or each.certain)
        merged.append(each)
    return merged
