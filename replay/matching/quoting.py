"""Puts a folder whose name has spaces or shell characters into a call, where that is safe.

Unquoted, `rm -rf /work/shop copy/build` deletes `/work/shop`. So such a folder goes only into
places that are fully understood, and anywhere else the rewriting is refused.
"""

import json
import re
from collections.abc import Callable
from functools import partial

from ...wire.jsontext import dumps
from .folder_names import JSON_STRING, FolderFinder, Replacement, shell_escaped
from .shell import PIECE, path_words

# No shell, script or file format gives any of these a meaning in the middle of a word.
_PLAIN = re.compile(r"[\w./+@%=~\u0300-\u036f-]*")
_MEMBER = re.compile(r'(\w+)"?\s*:\s*(\[\s*)?\Z')
_PATH_MEMBER = re.compile(r"(?i).*(?:path|dir|director(?:y|ie)|file|file_?name|folder|cwd|root)s?")
_COMMAND_MEMBER = re.compile(r"(?i)(?:shell_?)?(?:cmd|command)s?")
_TEXT_MEMBER = re.compile(r"(?i).*(?:args?|chars|code|content|input|script|str|string|text)")
_AFTER_FLAG = re.compile(r'"([^"]*)"\s*,\s*"-\w*[ce]"\s*,\s*\Z')
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|z)?sh")
_PATCH_HEADER = re.compile(r"(?m)^(\*\*\* (?:(?:Add|Update|Delete) File|Move to): )(.*)$")


class UnsafePlace(Exception):
    """Holds the text in which the folder cannot be written safely."""


def is_plain(path: str) -> bool:
    return bool(_PLAIN.fullmatch(path))


class CarefulRewriter:
    def __init__(self, finder: FolderFinder, destination: Replacement) -> None:
        self._finder = finder
        self._destination = destination

    def arguments(self, text: str) -> str:
        """Takes JSON, a patch, or a script that calls tools with objects. Raises UnsafePlace."""
        if text.lstrip().startswith("*** "):
            return self._other(text)
        pieces: list[str] = []
        done, member = 0, ""
        for literal in JSON_STRING.finditer(text):
            before = text[max(0, literal.start() - 60) : literal.start()]
            if named := _MEMBER.search(before):
                # The elements of a command's list are its words, and no shell reads them.
                member = "" if named[2] and named[1] in ("cmd", "command") else named[1]
            elif not text.lstrip().startswith("{"):
                member = "script"
            pieces += (
                self._other(text[done : literal.start()]),
                self._string(literal[0], member, before),
            )
            done = literal.end()
        return "".join([*pieces, self._other(text[done:])])

    def _string(self, literal: str, member: str, before: str) -> str:
        try:
            value: str = json.loads(literal)
        except ValueError:
            return self._other(literal)
        if flagged := _AFTER_FLAG.search(before):
            new = self._command(value) if _SHELL.fullmatch(flagged[1]) else self._other(value)
        elif _COMMAND_MEMBER.fullmatch(member):
            new = self._command(value)
        elif _PATH_MEMBER.fullmatch(member):
            new = self._path(value)
        elif _TEXT_MEMBER.fullmatch(member) or not self._is_one_word(value):
            new = self._other(value)
        else:
            new = self._path(value)
        return literal if new == value else dumps(new).decode()

    def _is_one_word(self, text: str) -> bool:
        return not re.search(r"[\s;&|<>$`]", self._finder.replace(text, lambda name, _: name))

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
    if not re.fullmatch(r"""['"]?(?:--[\w-]+=)?""", lead):
        return None
    if opening == "'":
        return None if "'" in path else path
    if opening == '"':
        return None if re.search(r'["$`\\!]', path) else path
    return shell_escaped(path)
