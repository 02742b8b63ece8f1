"""Puts a folder whose name has spaces or shell characters into a call, where that is safe.

Unquoted, `rm -rf /work/shop copy/build` deletes `/work/shop`. So such a folder goes only into
places that are fully understood, and anywhere else the rewriting is refused.
"""

import json
import re
from collections.abc import Callable
from functools import partial

from ...wire.json.exact import dumps
from .folder_names import JSON_STRING, FolderFinder, Replacement, shell_escaped
from .shell import PIECE, path_words, takes_paths

# No shell, script or file format gives any of these a meaning in the middle of a word.
_PLAIN = re.compile(r"[\w./+@%=~\u0300-\u036f-]*")
_MEMBER = re.compile(r'(\w+)"?\s*:\s*(\[\s*)?\Z')
_PATH_MEMBER = re.compile(
    r"(?i).*(?:path|dir|director(?:y|ie)|file|file_?name|folder|cwd|root|glob|location|source"
    r"|destination)s?|src|de?st|from|to|target|pattern"
)
_COMMAND_MEMBER = re.compile(r"(?i)(?:shell_?)?(?:cmd|command)s?")
_SHELL_WITH_SCRIPT = re.compile(r"(?:\S*/)?(?:ba|da|z)?sh -l?c")
_PATCH_HEADER = re.compile(r"(?m)^(\*\*\* (?:(?:Add|Update|Delete) File|Move to): )(.*)$")


class UnsafePlace(Exception):
    """The folder cannot be written safely in this text, which is the exception's message."""


def is_plain(path: str) -> bool:
    return bool(_PLAIN.fullmatch(path))


class CarefulRewriter:
    """Rewrites the folders in a call's arguments, where the new path needs quoting."""

    def __init__(self, finder: FolderFinder, destination: Replacement) -> None:
        self._finder = finder
        self._destination = destination

    def arguments(self, text: str) -> str:
        """Takes JSON, a patch, or a script that calls tools with objects. Raises UnsafePlace."""
        if text.lstrip().startswith("*** "):
            return self._other(text)
        pieces: list[str] = []
        done, member = 0, ""
        # The strings so far of a command that is given as a list of words.
        argv: list[str] | None = None
        for literal in JSON_STRING.finditer(text):
            between = text[done : literal.start()]
            if named := _MEMBER.search(text[max(0, literal.start() - 60) : literal.start()]):
                member = named[1]
                argv = list[str]() if named[2] and member in ("cmd", "command") else None
            elif between.strip() != ",":
                member, argv = "", None
            try:
                value: str = json.loads(literal[0])
            except ValueError:
                continue
            is_name = text[literal.end() : literal.end() + 9].lstrip().startswith(":")
            new = self._path(value) if is_name else self._value(value, member, argv)
            argv = argv if argv is None else [*argv, value]
            pieces += (self._other(between), literal[0] if new == value else dumps(new).decode())
            done = literal.end()
        return "".join([*pieces, self._other(text[done:])])

    def _value(self, text: str, member: str, argv: list[str] | None) -> str:
        if argv is None and _PATH_MEMBER.fullmatch(member):
            return self._path(text)
        if argv is None:
            return self._command(text) if _COMMAND_MEMBER.fullmatch(member) else self._other(text)
        if _SHELL_WITH_SCRIPT.fullmatch(" ".join(argv)):
            return self._command(text)
        return self._path(text) if takes_paths(argv) else self._other(text)

    def _path(self, text: str) -> str:
        return self._written(text, lambda path, lead: None if lead else path)

    def _other(self, text: str) -> str:
        """Only a patch's headers are understood here."""
        parts = _PATCH_HEADER.split(text) if text.lstrip().startswith("*** ") else [text]
        return "".join(
            self._path(part) if at % 3 == 2 else self._written(part, lambda _path, _lead: None)
            for at, part in enumerate(parts)
        )

    def _command(self, text: str) -> str:
        pieces: list[str] = []
        done = 0
        try:
            for start, end in path_words(text):
                first = PIECE.match(text, start, end)
                assert first, "a word is made of pieces"
                spelt = partial(_in_word, first[0][0])
                pieces += (self._other(text[done:start]), self._written(first[0], spelt))
                done = first.end()
            return "".join([*pieces, self._other(text[done:])])
        except UnsafePlace:
            raise UnsafePlace(text) from None

    def _written(self, text: str, spelt: Callable[[str, str], str | None]) -> str:
        """`spelt` is given the new path and the text before it. It gives None if that is unsafe."""

        def replacement(name: str, lead: str) -> str | None:
            path = self._destination(name, lead)
            if path is None or is_plain(path):
                return path
            if not path.isprintable() or (safe := spelt(path, lead)) is None:
                raise UnsafePlace(text)
            return safe

        return self._finder.replace(text, replacement)


def _in_word(opening: str, path: str, lead: str) -> str | None:
    # Further into a word, it may be part of a pattern or a script.
    if not re.fullmatch(r"""['"]?(?:--[\w-]*(?:dir|file|path|root|tree)=)?""", lead):
        return None
    if opening == "'":
        return None if "'" in path else path
    if opening == '"':
        return None if re.search(r'["$`\\!]', path) else path
    return shell_escaped(path)
