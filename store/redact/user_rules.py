"""The user's own rules for redaction: `--redact` and `--keep`.

They are written for text as it reads, so they see it with its JSON escapes undone.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...wire.json.spans import Span
from ...wire.text.user_patterns import UserPattern, deadline_for

_HOLDS_JSON = re.compile(rb'\s*(?:\{\s*"|\[\s*[{\["]|(?:data|event|id):|:.*\n)')
# The last string may be cut short. One that a colon follows is a member's name.
_STRING = re.compile(rb'"((?:[^"\\\n]++|\\.)*+)(?:"(\s*:)?|$)')
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[0-9a-fA-F]{4}|\\[\"\\/bfnrt]")
_DEPTH = 4


@dataclass(frozen=True, slots=True)
class SecretRules:
    """The regular expressions of `--redact` and `--keep`."""

    redact: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    def flags(self) -> list[str]:
        named = (("--redact", self.redact), ("--keep", self.keep))
        return [word for flag, rules in named for rule in rules for word in (flag, rule)]


class TextSearch:
    """Finds what some expressions match. Raises LimitExceeded if one runs away."""

    def __init__(self, flag: str, expressions: Sequence[str]) -> None:
        self._patterns = [UserPattern(flag, expression) for expression in expressions]

    def spans(self, data: bytes, *, in_string: bool = False) -> list[Span]:
        """`in_string` says that the data is the inside of a JSON string."""
        deadline = deadline_for(len(data))
        return list((self._in_string if in_string else self._in_text)(data, deadline, 0))

    def _in_text(self, text: bytes, deadline: float, depth: int) -> Iterator[Span]:
        matches = self._matches(text, deadline)
        if depth > _DEPTH or not _HOLDS_JSON.match(text):
            yield from matches
            return
        strings = list(_STRING.finditer(text))
        starts: set[int] = set()
        for string in strings:
            for start, end in self._in_string(string[1], deadline, depth):
                starts.add(string.start(1) + start)
                yield string.start(1) + start, string.start(1) + end
        # A match that takes in a member's name, as `"ssn": "\d+"` does, must leave the JSON whole.
        ends = [string.end(1) for string in strings]
        for start, end in (span for span in matches if span[0] not in starts):
            first = bisect_right(ends, start)
            touched = strings[first : bisect_left(ends, end, first) + 1]
            touched = [string for string in touched if string.start(1) < end]
            if not touched and depth:
                yield start, end
            for string in touched[:2]:
                if not string[2] and b"\\" not in string[1][: end - string.start(1)]:
                    yield max(start, string.start(1)), min(end, string.end(1))

    def _in_string(self, spelt: bytes, deadline: float, depth: int) -> Iterator[Span]:
        # Where each escape ends in the text, and how much longer the spelling is from there on.
        ends, growth = [0], [0]

        def undone(escape: re.Match[bytes]) -> bytes:
            character: bytes = json.loads(b'"%s"' % escape[0]).encode(errors="surrogatepass")
            growth.append(growth[-1] + len(escape[0]) - len(character))
            ends.append(escape.end() - growth[-1])
            return character

        for span in self._in_text(_ESCAPE.sub(undone, spelt), deadline, depth + 1):
            start, end = (place + growth[bisect_right(ends, place) - 1] for place in span)
            yield start, end

    def _matches(self, data: bytes, deadline: float) -> list[Span]:
        text = data.decode(errors="surrogateescape")
        spans: list[Span] = []
        for pattern in self._patterns:
            characters = offset = 0
            for start, end in pattern.spans(text, deadline):
                first = offset + _size(text[characters:start])
                characters, offset = end, first + _size(text[start:end])
                spans.append((first, offset))
        return [span for span in spans if span[0] < span[1]]


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))
