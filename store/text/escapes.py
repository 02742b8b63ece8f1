"""The text form's one escape: `<1B>` is the byte 0x1B.

Backslashes and percent signs would have to be doubled in every JSON string and URL.
"""

import re

from ..importers.fields import DamagedFile

# What a terminal obeys or an editor rewrites, and the bytes that are not UTF-8.
_UNSAFE_RANGES = (
    (0x00, 0x1F),
    (0x7F, 0x9F),
    (0x2028, 0x202E),
    (0x2066, 0x2069),
    (0xDC80, 0xDCFF),
    (0xFEFF, 0xFEFF),
)
_UNSAFE = re.compile(f"[{''.join(f'{chr(low)}-{chr(high)}' for low, high in _UNSAFE_RANGES)}]")
_LOOKS_ESCAPED = re.compile(r"<(?=[0-9A-F]{2}>)")
_ESCAPE = re.compile(rb"<([0-9A-F]{2})>")
_BYTES = {b"%02X" % byte: bytes([byte]) for byte in range(256)}


def _spelt(character: str) -> str:
    return "".join(f"<{byte:02X}>" for byte in character.encode(errors="surrogateescape"))


_SPELLINGS = {code: chr(code) for code in range(0x80)} | {
    code: _spelt(chr(code)) for low, high in _UNSAFE_RANGES for code in range(low, high + 1)
}


def escape(data: bytes) -> str:
    """One line's worth of text, which ends in no space."""
    text = data.decode(errors="surrogateescape")
    if "<" in text:
        text = _LOOKS_ESCAPED.sub("<3C>", text)
    if not text.isprintable() and _UNSAFE.search(text):
        text = text.translate(_SPELLINGS)
    return text[:-1] + _spelt(text[-1]) if text[-1:].isspace() else text


def unescape(text: str) -> bytes:
    if "<" not in text:
        return text.encode(errors="surrogatepass")
    pieces = _ESCAPE.split(text.encode(errors="surrogatepass"))
    pieces[1::2] = map(_BYTES.__getitem__, pieces[1::2])
    return b"".join(pieces)


def escape_text(text: str) -> str:
    return escape(text.encode(errors="surrogatepass"))


def escape_word(text: str) -> str:
    """For a field that a space ends."""
    return escape_text(text).replace(" ", "<20>")


def unescape_text(text: str) -> str:
    try:
        return unescape(text).decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise DamagedFile("its escapes do not spell UTF-8 text") from None
