"""Finds folders in text, at path boundaries. Keys and rewritten calls agree by both using it."""

import html
import json
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

import orjson

from ...wire.json.exact import dumps

# The folder's name, and the text just before it. None leaves it as it is.
Replacement = Callable[[str, str], str | None]

_LEAD = 24
# An escape such as `\n` ends in a letter, and still ends a word.
_BEFORE = re.compile(r"(?:\A|[^\w./~*)\]}⟦⟧%+-]|\\[nrt]|file://|\[[\d;]*m|(?:\A|\s)-[A-Za-z])\Z")
# A full stop may end the sentence, and an accent may be a character of its own.
_AFTER = r"(?![\w~@+#%\u0300-\u036f-]|\.+[\w-])"
_OPENS_JSON = re.compile(r"\s*[{[]")
_OPENS_OBJECT = re.compile(r'\s*{\s*"')
JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')


class FolderFinder:
    """Finds and replaces the paths of some named folders, in each way that they may be spelt."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        """Takes paths by name. The longest path wins, and of equal ones the first."""
        self._names: dict[str, str] = {}
        patterns: dict[str, str] = {}
        for name, path in folders.items():
            for spelling in _spellings(path):
                self._names.setdefault(spelling, name)
                patterns[spelling] = re.escape(spelling)
            in_url = quote(path, errors="replace")
            self._names.setdefault(in_url, name)
            patterns.setdefault(in_url, f"{re.escape(in_url)}(?<=file://{re.escape(in_url)})")
        longest_first = [patterns[each] for each in sorted(patterns, key=len, reverse=True)]
        self._pattern = re.compile(f"(?:{'|'.join(longest_first) or '(?!)'}){_AFTER}")
        self._in_documents = [dumps(spelling)[1:-1] for spelling in patterns]

    def may_hold(self, document: bytes) -> bool:
        """A quick look at compact JSON, to save walking it."""
        return any(spelling in document for spelling in self._in_documents)

    def replace(self, text: str, replacement: Replacement) -> str:
        """In a text that is JSON, each string is read and written with its escapes."""
        if "/" not in text:
            return text
        if _OPENS_JSON.match(text) and _is_json(text):
            if "\\" not in text and not self._pattern.search(text):
                return text
            return JSON_STRING.sub(lambda found: self._in_json(found[0], replacement), text)
        # JSON that was cut short, or that is broken, still needs its escapes.
        written = _in_string if _OPENS_OBJECT.match(text) else str
        return self._pattern.sub(lambda found: self._replaced(found, replacement, written), text)

    def _in_json(self, literal: str, replacement: Replacement) -> str:
        if "/" not in literal:
            return literal
        text = json.loads(literal)
        changed = self.replace(text, replacement)
        return literal if changed == text else dumps(changed).decode()

    def _replaced(
        self, found: re.Match[str], replacement: Replacement, written: Callable[[str], str]
    ) -> str:
        text, (start, end) = found.string, found.span()
        lead = text[max(0, start - _LEAD) : start]
        closing_tag = lead.endswith("<") and text.startswith(">", end)
        if closing_tag or not _BEFORE.search(lead):
            return found[0]
        new = replacement(self._names[found[0]], lead)
        return written(new) if new else found[0]


def is_specific(path: str) -> bool:
    """Whether it is absolute and longer than `/`, which every path starts with."""
    return path.startswith("/") and bool(path.strip("/."))


def shell_escaped(path: str) -> str:
    """As one word of a shell command, with no quotes."""
    return re.sub(r"[^\w./+@%=~,:\u0300-\u036f-]", r"\\\g<0>", path)


def _spellings(path: str) -> list[str]:
    in_xml = html.escape(path), html.escape(path, quote=False)
    in_json = [_in_string(path), json.dumps(path)[1:-1], shell_escaped(path)]
    # Twice, for JSON in a script in JSON.
    return [path, *in_json, *map(_in_string, in_json), *in_xml]


def _in_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True
