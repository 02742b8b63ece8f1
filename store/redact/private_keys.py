"""PEM, PGP, SSH2 and PuTTY private keys, line by line.

Agents see them numbered, in a diff, quoted in source code or cut off. Whatever stands around the
lines is kept, and each line is a secret of its own, so it is known wherever it recurs.
"""

import re
from collections.abc import Iterable

from ...wire.json.spans import Span
from .cues import Cue, Found
from .looks import COLOUR, lines, reads_as_words

_LONGEST_KEY = 40_000
# Room for a PGP key's headers, or for a tool's note that it left some lines out.
_OTHER_LINES = 5
_FULL_LINE = 20
_RUN = re.compile(
    rb"%s|((?:[A-Za-z0-9+/=]|\\++(?:/|u00(?:2[bB]|3[dD])))++)|\\++(?:u....|[rt])" % COLOUR
)
_ARMOUR = re.compile(rb"----")
# Where a JSON string ends and another member begins. The lines of a key may be a list's elements.
_MEMBER_END = re.compile(rb'"\s*(?:[}\]]|,\s*\\*"[\w-]{1,39}\\*"\s*:)')
_MEMBER_START = re.compile(rb'": ?\\*"')
_CLOSES = re.compile(rb"-*+ ?END[ A-Z0-9]*(?:%s)*\Z" % COLOUR)


def _key(data: bytes, start: int, rest: re.Match[bytes]) -> list[Found]:
    lead = max(0, start - 70)
    if closing := _CLOSES.search(data, lead, start):
        # Its start may have been cut off, so it is read from its end.
        high, low = closing.start(), max(0, start - _LONGEST_KEY)
        if (armour := data.rfind(b"----", low, high)) >= 0:
            low = armour + 4
        low = max([low, *(member.end() for member in _MEMBER_START.finditer(data, low, high))])
        return _key_lines(data, reversed(list(lines(data, low, high))), from_end=True)
    low, high = rest.end(), min(len(data), rest.end() + _LONGEST_KEY)
    for boundary in (_ARMOUR, _MEMBER_END):
        if found := boundary.search(data, low, high):
            high = found.start()
    return _key_lines(data, lines(data, low, high), from_end=False)


def _key_lines(data: bytes, spans: Iterable[Span], *, from_end: bool) -> list[Found]:
    """A key's last line is short, and counts only because it lies next to a full one."""
    found: list[Found] = []
    short: list[Found] = []
    since_full = 0
    for low, high in spans:
        runs = [_bare(data, *run.span()) for run in _RUN.finditer(data, low, high) if run[1]]
        full = [run for run in runs if _is_full(data[run.start : run.end])]
        last = runs[-1:] if runs and runs[-1] not in full and _is_tail(data, runs[-1]) else []
        if full:
            found += [*short, *full, *(run for run in last if run.start == full[-1].end + 1)]
            short, since_full = [], 0
            continue
        since_full += 1
        if since_full > _OTHER_LINES:
            break
        if from_end and not found:
            short += last
        elif found and not from_end and since_full == 1:
            found += [run for run in last if not reads_as_words(data[run.start : run.end])]
    return found


def _bare(data: bytes, start: int, end: int) -> Found:
    """Without a diff's plus. Lines of base64 have an even length."""
    return Found(start + (data[start] == ord("+") and (end - start) % 2 == 1), end, certain=True)


def _is_full(run: bytes) -> bool:
    return len(run) >= 60 or (len(run) >= _FULL_LINE and not reads_as_words(run))


def _is_tail(data: bytes, run: Found) -> bool:
    text = data[run.start : run.end]
    return len(text) >= 4 and not text.isdigit()


CUES = [
    Cue(b"PRIVATE KEY", rb"(?:%s)*+(?: BLOCK)? ?-----?" % COLOUR, _key),
    Cue(b"Private-Lines: ", rb"\d+", _key),
]
