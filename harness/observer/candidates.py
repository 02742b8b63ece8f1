"""Decides which functions may be tools. A run's transcript later confirms or dismisses each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from types import CodeType
from typing import Any

_IS_FUNCTION = 0x1
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_RETAPE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
# The methods that hold a class-based tool's work. A library's others validate before they run it.
_LIBRARY_BODIES = frozenset({"_run", "_arun", "forward"})
_BODIES = _LIBRARY_BODIES.union(
    ("__call__", "call", "execute", "_execute", "handle", "invoke", "ainvoke"),
    ("run", "arun", "run_async"),
)
_AFFIXES = re.compile(
    r"^(?:a|async|call|do|exec|execute|handle|run|tool)_|_(?:async|fn|func|handler|impl|sync|tool)$"
)
_PUNCTUATION = dict.fromkeys(b"_-. ")
_NAMESPACE = re.compile(r"__|[.:/-]")


@cache
def folded(name: str) -> str:
    """The same for `getWeather`, `get-weather` and `_get_weather`."""
    return name.lower().translate(_PUNCTUATION)


@cache
def place_of(file: str) -> str:
    """Whose file it is: the `user`'s, a `library`'s, or nobody's that could hold a tool."""
    if "site-packages" in file or "dist-packages" in file:
        return "" if file.startswith(_RETAPE) and "site-packages" in _RETAPE else "library"
    if file.startswith(_RETAPE):
        layer = file[len(_RETAPE) :].partition(os.sep)[0]
        return "" if os.path.exists(os.path.join(_RETAPE, layer, "__init__.py")) else "user"
    return "" if file.startswith((_STANDARD_LIBRARY, "<frozen ")) else "user"


class Candidates:
    """The functions to watch, given the tools that the model calls and the names to track."""

    def __init__(self, tools: Mapping[str, Sequence[str]], track: Sequence[str]) -> None:
        """`tools` has the names of each tool's arguments."""
        self.tools, self.track = tools, track
        self._tracked: dict[str, list[str]] = {}
        for dotted in track:
            self._tracked.setdefault(dotted.rpartition(".")[2], []).append(dotted)
        self._by_spelling = _by_ending(tools, _NAMESPACE) | {folded(tool): tool for tool in tools}
        # `shop_refund` may be a server's `refund`, but that is a weaker clue.
        self._by_last_words = _by_ending(tools, re.compile("_"))
        self._bound: dict[str | tuple[str, int], set[str]] = {}
        self._dispatchers: dict[tuple[str, str], list[tuple[str, str]]] = {}
        self._read: set[str] = set()

    def read(self, file: str) -> bool:
        """Learns what a source file binds to tools' names. Says whether others are affected."""
        if file in self._read or place_of(file) != "user":
            return False
        self._read.add(file)
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            if os.path.isfile(file):
                with open(file, "rb") as opened:
                    return self._learn(file, opened.read())
        return False

    def may_be_tool(self, code: CodeType) -> bool:
        dispatches = (code.co_filename, code.co_name) in self._dispatchers
        return dispatches or bool(self._identify(code)) or self._may_be_body(code)

    def identify(self, code: CodeType, values: Mapping[str, Any]) -> tuple[str, str] | None:
        """The tool that a start on these values may be a run of, and the clue."""
        if self._may_be_body(code):
            # A class may be the tool's arguments too, and have a `name` among them.
            for name in (getattr(values["self"], "name", None), type(values["self"]).__name__):
                if isinstance(name, str) and (tool := self._named(name)):
                    return tool, "name" if place_of(code.co_filename) == "user" else "library"
        branches = self._dispatchers.get((code.co_filename, code.co_name), ())
        labels = (label for parameter, label in branches if values.get(parameter) == label)
        taken = ((self._by_spelling[folded(label)], "bound") for label in labels)
        return self._identify(code) or next(taken, None)

    def _learn(self, file: str, source: bytes) -> bool:
        text = source.lower().replace(b"'", b'"').translate(None, bytes(_PUNCTUATION))
        labels = (label for name in self._by_spelling for label in (f'"{name}"', f"{name}="))
        if not any(label.encode() in text for label in labels):
            return False
        import ast

        from .bindings import bindings_in, dispatchers_in

        tree, is_new = ast.parse(source), False
        for function, label in bindings_in(tree, self._is_label):
            tool = self._by_spelling[folded(label)]
            if isinstance(function, int):
                self._bound.setdefault((file, function), set()).add(tool)
            elif not self._named(function):
                is_new |= function not in self._bound
                self._bound.setdefault(function, set()).add(tool)
        for name, parameter, label in dispatchers_in(tree, self._is_label):
            self._dispatchers.setdefault((file, name), []).append((parameter, label))
        return is_new

    def _is_label(self, text: str) -> bool:
        return folded(text) in self._by_spelling

    def _identify(self, code: CodeType) -> tuple[str, str] | None:
        name, place = code.co_name, place_of(code.co_filename)
        if not (place and code.co_flags & _IS_FUNCTION):
            return None
        if place == "library":
            tool = self._by_spelling.get(folded(name))
            found = (tool, place) if tool and self._takes(code, tool) else None
        elif tool := self._named(name):
            found = tool, "name"
        else:
            key = (code.co_filename, code.co_firstlineno) if name == "<lambda>" else name
            bound = self._bound.get(key) or {self._by_last_words.get(folded(name), "")} - {""}
            found = (min(bound), "bound") if len(bound) == 1 else None
        for dotted in self._tracked.get(name, ()):
            if _is_called(code, dotted):
                return found[0] if found else dotted, "track"
        return found

    def _named(self, name: str) -> str | None:
        return self._by_spelling.get(folded(name)) or self._by_spelling.get(_without_affix(name))

    def _takes(self, code: CodeType, tool: str) -> bool:
        """Libraries are full of functions called `read` or `get`, which are left alone."""
        parameters = set(map(folded, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]))
        wanted = set(map(folded, self.tools[tool]))
        return wanted <= parameters if wanted else "_" in code.co_name.strip("_")

    def _may_be_body(self, code: CodeType) -> bool:
        if code.co_name not in _BODIES or code.co_varnames[:1] != ("self",) or not self.tools:
            return False
        place = place_of(code.co_filename)
        return place == "user" or (place == "library" and code.co_name in _LIBRARY_BODIES)


def _by_ending(tools: Iterable[str], separator: re.Pattern[str]) -> dict[str, str]:
    """An ending that could be either of two tools is neither."""
    endings: dict[str, set[str]] = {}
    for tool in tools:
        for found in separator.finditer(tool):
            endings.setdefault(folded(tool[found.end() :]), set()).add(tool)
    return {ending: min(same) for ending, same in endings.items() if ending and len(same) == 1}


@cache
def _without_affix(name: str) -> str:
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.strip("_")).lower()
    return folded(_AFFIXES.sub("", snake))


def _is_called(code: CodeType, dotted: str) -> bool:
    """Whether it is `send`, `Mailer.send` or `shop.mail.send`."""
    module = os.path.splitext(code.co_filename)[0].replace(os.sep, ".").removesuffix(".__init__")
    qualified = getattr(code, "co_qualname", None)
    if qualified is None:
        # Before 3.11, code does not know its class.
        qualified = ".".join([*re.findall(r"\b[A-Z]\w*(?=\.\w+$)", dotted), code.co_name])
    return f".{module}.{qualified}".endswith(f".{dotted}")
