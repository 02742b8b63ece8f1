"""What stands in a cassette where a secret stood."""

import re
from hashlib import sha256
from urllib.parse import quote_from_bytes

from .looks import unescaped

REDACTED = "[REDACTED]"
MARK = REDACTED.encode()
# Every placeholder holds this, however it is spelt.
CUE = b"REDACTED"
# What a wrapped command gets in place of its keys on replay. It counts as a secret, so that a
# request that holds it matches one that held the real key.
PLACEHOLDER_KEY = "sk-retape-placeholder-0000000000000000"

# In a body each secret has a number, so that replay can tell which one an answer repeats.
# A letter follows where the answer spells it in another way than the request did.
NUMBERED = re.compile(rb"\[REDACTED:(\d{1,9})([up]?)\]")
ANY = re.compile(rb"\[REDACTED(?::(\d{1,9})[up]?)?\]")
_ANY_SPELLING = re.compile(rb"(?:\[|%5[Bb])REDACTED(?:(?::|%3[Aa])\d{1,9}[up]?)?(?:\]|%5[Dd])")
_KEY_LINES = re.compile(
    rb"(?<=-----)(?:\s|\\+[nr])*+(?:\[REDACTED\](?:\s|\\+[nr])*+)++(?=-----END)"
)
_LETTERS = (b"", b"u", b"p")
_NUMBERS_KEPT = 10_000


def plain(data: bytes) -> bytes:
    """As matching sees it: no numbers, and one placeholder for all the lines of a private key."""
    return _KEY_LINES.sub(MARK, _ANY_SPELLING.sub(MARK, data))


def plain_text(text: str) -> str:
    if CUE.decode() not in text:
        return text
    return plain(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def fingerprinted(value: str) -> str:
    """For a random value that may be a credential or a name: hidden, and still told apart."""
    return f"[REDACTED~{sha256(value.encode(errors='surrogatepass')).hexdigest()[:8]}]"


def respelt(secret: bytes, letter: bytes) -> bytes:
    """With `u`, its escapes are undone. With `p`, it is then percent-encoded."""
    if letter == b"p":
        return quote_from_bytes(unescaped(secret), safe="").encode()
    return unescaped(secret) if letter else secret


class Numbers:
    """Gives each different secret of a run a number. It takes them as JSON spells them."""

    def __init__(self, first: int = 1) -> None:
        self._next = first
        # By each way in which a secret may be written.
        self._placeholders: dict[bytes, bytes] = {}
        self.secrets: dict[int, bytes] = {}

    def repeated(self, spelling: bytes) -> bytes | None:
        """The placeholder of a secret that has one. In a call's arguments it is escaped twice."""
        known = (self._placeholders.get(unescaped(spelling, levels)) for levels in (1, 2))
        return next(filter(None, known), None)

    def placeholder(self, spelling: bytes) -> bytes:
        if (secret := unescaped(spelling, 1)) not in self._placeholders:
            if len(self.secrets) >= _NUMBERS_KEPT:
                self._forget(next(iter(self.secrets)))
            self.secrets[self._next] = secret
            for letter in _LETTERS:
                placeholder = b"[REDACTED:%d%s]" % (self._next, letter)
                self._placeholders.setdefault(respelt(secret, letter), placeholder)
            self._next += 1
        return self._placeholders[secret]

    def avoid(self, data: bytes) -> None:
        """Text that was redacted before has numbers of its own, which mean other secrets."""
        for number in {int(digits) for digits, _ in NUMBERED.findall(data)}:
            self._next = max(self._next, number + 1)
            if number in self.secrets:
                self._forget(number)

    def _forget(self, number: int) -> None:
        secret = self.secrets.pop(number)
        for letter in _LETTERS:
            self._placeholders.pop(respelt(secret, letter), None)
