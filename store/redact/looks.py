"""Tells a secret from code, prose and stand-ins by how it looks."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

# A terminal's colour code, raw or inside JSON.
COLOUR = rb"(?:\x1b|\\++u001[bB])\[[\d;]*+[mK]"

_LINE_BREAK = re.compile(rb"\n|\\++n")
_PIECE = re.compile(rb"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_SEGMENT = re.compile(rb"[A-Za-z0-9]+")
_ABBREVIATION = re.compile(rb"[A-Za-z][0-9]|[a-z]{1,5}|[A-Z]{1,5}")
_UNSPEAKABLE = re.compile(rb"(?i)[^aeiouy]{6}|^[^aeiouy]{4}.|q[^ul]|[jvwxz]{3}|[aeiou]{4}")
_SHORT_WORDS = frozenset(
    b"ai an as at by db do id if in io ip is js my no of on or to ui up".split()
)
_WELL_KNOWN = re.compile(
    rb"(?i)(?:base|b|sha|utf|md|aes|rsa|x|oauth|socks|win|ec|i|k)-?(?:64|32|256|512|509|[1258])"
)
_BLANK = re.compile(
    rb"\$\{\{|<[\w -]*>$|(.)\1*$|.*(?:\.\.\.|\xe2\x80\xa6|(?i:xxxxx)|\*\*\*|REDACTED)"
)
_TEMPLATE = re.compile(
    rb"\$[\w:]+$|[<\[].*[>\]]$|%\w+%$|@\w+@$|.*(?:[$#%]\{|[$%]\(|\{\{|\{.*\}|%[sr]\b|(?i:xxx))"
)
_STAND_IN_WORDS = frozenset(
    b"any bar blah change changeit changeme default dummy empty enter env example fake false foo "
    b"foobar here hidden insert masked missing mock needed nil none null optional placeholder "
    b"redacted replace required sample something string test text todo true undefined unknown "
    b"unset unused your".split()
)
# Passwords that tutorials and container images give out, and that are ordinary words elsewhere.
_DEFAULTS = re.compile(
    rb"(?i)(?:(?:my|your|the|some|new|old)[_-]?)?(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key)"
    rb"|admin|elastic|guest|localhost|minioadmin|mysql|ollama|postgres|rabbitmq|redis|root|user"
)
_TOKEN_START = re.compile(
    rb"(?:^|[^A-Za-z0-9]|\\[nrtbf]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2}|\[[\d;]*[mK])\Z"
)


def words_of(name: bytes) -> list[bytes]:
    """The lower-case words of a name in any spelling, without its numbers."""
    return [piece.lower() for piece in _PIECE.findall(name) if not piece.isdigit()]


@lru_cache(maxsize=4096)
def reads_as_words(value: bytes) -> bool:
    """Whether a person could have typed it as a name, as no generator of tokens would."""
    if len(value) > 200:
        return False
    odd = numbers = 0
    for segment in _SEGMENT.findall(_WELL_KNOWN.sub(b"_", value)):
        pieces: list[bytes] = _PIECE.findall(segment)
        # Between separators, anything this short is an abbreviation, such as `s3` or `httpx`.
        if len(segment) < len(value) and _ABBREVIATION.fullmatch(segment):
            continue
        for piece in pieces:
            if piece.isdigit():
                numbers += 1 + 2 * (len(piece) > 4) + (piece is not pieces[-1])
            elif len(piece) > (15 if piece == value else 20) or _UNSPEAKABLE.search(piece):
                return False
            elif len(piece) < 3 and len(pieces) > 1 and piece.lower() not in _SHORT_WORDS:
                odd += 1
            elif len(piece) <= 4 and len(pieces) > 2 and piece.isupper():
                odd += len(pieces) > 4
    return numbers + 2 * odd <= 2


def looks_random(value: bytes) -> bool:
    """Whether it is long, and most of it is no words. `fix-issue-1234-a7f` is not."""
    words = (part for part in _SEGMENT.findall(value) if part.isalpha() and reads_as_words(part))
    is_mostly_words = sum(len(word) for word in words if len(word) > 2) > 0.4 * len(value)
    is_name = is_mostly_words or (value.isalpha() and value.isupper()) or reads_as_words(value)
    return len(value) >= 12 and not is_name


def is_stand_in(value: bytes) -> bool:
    """Whether it only holds a secret's place, as `${TOKEN}` and `your-key-here` do."""
    if _BLANK.match(value) or _WELL_KNOWN.fullmatch(value) or _DEFAULTS.fullmatch(value):
        return True
    marked = _TEMPLATE.match(value) or not _STAND_IN_WORDS.isdisjoint(words_of(value))
    return bool(marked) and reads_as_words(value)


def is_distinctive(value: bytes) -> bool:
    """Whether it can be removed wherever it recurs, with no harm to ordinary text."""
    if len(value) < 6 or b"REDACTED" in value:
        return False
    if len(value) >= 16:
        return True
    if is_stand_in(value):
        return False
    if value.isdigit():
        return len(value) >= 9
    if value.isalpha():
        return len(value) >= 12 or (len(value) >= 8 and not reads_as_words(value))
    return len(value) >= 8 or value.isalnum()


def starts_token(data: bytes, start: int) -> bool:
    """Whether no word runs on into this place. An escape or a colour code ends in a letter."""
    return bool(_TOKEN_START.search(data[max(0, start - 24) : start]))


def lines(data: bytes, low: int, high: int) -> Iterator[tuple[int, int]]:
    """The span of each line in this stretch, whose line breaks may be escaped."""
    for found in _LINE_BREAK.finditer(data, low, high):
        yield low, found.start()
        low = found.end()
    yield low, high


def unescaped(spelling: bytes, levels: int = 3) -> bytes:
    """A secret itself, from the way in which JSON, or JSON inside JSON, spells it."""
    for _ in range(levels):
        if b"\\" not in spelling:
            break
        try:
            spelling = json.loads(b'"%s"' % spelling).encode(errors="surrogatepass")
        except ValueError:
            break
    return spelling


def escaped(text: bytes) -> bytes:
    """As it stands inside a JSON string."""
    spelt = json.dumps(text.decode(errors="surrogateescape"), ensure_ascii=False)
    return spelt[1:-1].encode(errors="surrogateescape")
