"""What stands in a cassette where a secret stood."""

import re
from hashlib import sha256

REDACTED = "[REDACTED]"
MARK = REDACTED.encode()
# Every placeholder holds this, however it is spelt.
CUE = b"REDACTED"
# What a wrapped command gets in place of its keys on replay. It counts as a secret, so that a
# request that holds it matches one that held the real key.
PLACEHOLDER_KEY = "sk-retape-placeholder-0000000000000000"

# In a body each secret has a number, so that replay can tell which one an answer repeats.
NUMBERED = re.compile(rb"\[REDACTED:(\d{1,9})\]")
ANY = re.compile(rb"\[REDACTED(?::(\d{1,9}))?\]")
_ANY_SPELLING = re.compile(rb"(?:\[|%5[Bb])REDACTED(?:(?::|%3[Aa])\d{1,9})?(?:\]|%5[Dd])")
_KEY_LINES = re.compile(
    rb"(?<=-----)(?:\s|\\+[nr])*+(?:\[REDACTED\](?:\s|\\+[nr])*+)++(?=-----END)"
)
_NUMBERS_KEPT = 10_000


def plain(data: bytes) -> bytes:
    """As matching sees it: no numbers, and one placeholder for all the lines of a private key."""
    return _KEY_LINES.sub(MARK, _ANY_SPELLING.sub(MARK, data))


def fingerprinted(value: str) -> str:
    """For a random value that may be a credential or a name: hidden, and still told apart."""
    return f"[REDACTED~{sha256(value.encode(errors='surrogatepass')).hexdigest()[:8]}]"


class Numbers:
    """Gives each different secret of a run a number."""

    def __init__(self, first: int = 1) -> None:
        self._next = first
        self._numbers: dict[bytes, int] = {}
        self.secrets: dict[int, bytes] = {}

    def __contains__(self, secret: bytes) -> bool:
        return secret in self._numbers

    def placeholder(self, secret: bytes) -> bytes:
        if (number := self._numbers.get(secret)) is None:
            if len(self.secrets) >= _NUMBERS_KEPT:
                self._forget(next(iter(self.secrets)))
            number = self._numbers[secret] = self._next
            self.secrets[number] = secret
            self._next += 1
        return b"[REDACTED:%d]" % number

    def avoid(self, data: bytes) -> None:
        """Text that was redacted before has numbers of its own, which mean other secrets."""
        for number in map(int, NUMBERED.findall(data)):
            self._next = max(self._next, number + 1)
            if number in self.secrets:
                self._forget(number)

    def _forget(self, number: int) -> None:
        del self._numbers[self.secrets.pop(number)]
