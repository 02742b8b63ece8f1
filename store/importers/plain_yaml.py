"""YAML to plain values, within limits, with nothing imported or called for a Python tag.

PyYAML's loaders recurse (in C, until the stack overflows), and either refuse Python tags or obey
them. So only its parser is used, and values are built from the events on a stack of our own.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, cast

import yaml

from ...errors import LimitExceeded
from ...limits import JSON_DEPTH, MIB
from .fields import DamagedFile, body_bytes, from_base64, too_deep

# With its aliases written out, a document may be this many times its own size, plus the slack.
ALIAS_GROWTH = 10
ALIAS_SLACK = 16 * MIB
# What a value weighs beside its text.
_VALUE_WEIGHT = 8
# Longer plain scalars are text. Converting a very long number takes quadratic time.
_LONGEST_NUMBER = 1000
# vcrpy's own levels around a parsed body.
_WRAPPING_DEPTH = 4

_CORE = "tag:yaml.org,2002:"
_TYPED = {_CORE + name for name in ("null", "bool", "int", "float")}
_BINARY = {_CORE + "binary", _CORE + "python/bytes"}
_library: Any = yaml
_Parser = getattr(_library, "CSafeLoader", _library.SafeLoader)
_scalars = _library.SafeLoader("")


class PythonObject:
    """Stands for a pickled object that holds nothing that we can use."""


@dataclass(slots=True)
class _Collection:
    start: Any
    size_before: int
    members: list[Any] = field(default_factory=list[Any])


class _Builder:
    def __init__(self, size_limit: int) -> None:
        self._size_limit = size_limit
        self._size = 0
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._open = [_Collection(None, 0)]

    def documents(self, events: Iterable[Any]) -> list[Any]:
        for event in events:
            try:
                self._take(event)
            except (DamagedFile, LimitExceeded) as error:
                raise type(error)(f"line {event.start_mark.line + 1}: {error}") from None
        return self._open[0].members

    def _take(self, event: Any) -> None:
        if type(event) is _library.ScalarEvent:
            before = self._size
            self._size += len(event.value) + _VALUE_WEIGHT
            self._add(_scalar(event), event.anchor, before)
        elif isinstance(event, _library.CollectionStartEvent):
            if len(self._open) > JSON_DEPTH + _WRAPPING_DEPTH:
                raise too_deep()
            self._open.append(_Collection(event, self._size))
            self._size += _VALUE_WEIGHT
        elif isinstance(event, _library.CollectionEndEvent):
            done = self._open.pop()
            self._add(_collected(done.start, done.members), done.start.anchor, done.size_before)
        elif isinstance(event, _library.AliasEvent):
            self._repeat(event.anchor)

    def _add(self, value: Any, anchor: str | None, size_before: int) -> None:
        if anchor:
            self._anchors[anchor] = value, self._size - size_before
        self._open[-1].members.append(value)

    def _repeat(self, anchor: str) -> None:
        if anchor not in self._anchors:
            raise DamagedFile("an alias names no value that ends before it")
        value, size = self._anchors[anchor]
        self._size += size
        if self._size > self._size_limit:
            raise LimitExceeded(
                f"YAML aliases expand past retape's limit of {ALIAS_GROWTH} times the file's size "
                f"plus {ALIAS_SLACK // MIB} MiB; save the cassette without aliases"
            )
        self._open[-1].members.append(value)


def load_documents(text: str) -> list[Any]:
    builder = _Builder(len(text) * ALIAS_GROWTH + ALIAS_SLACK)
    try:
        return builder.documents(iter(_Parser(text).get_event, None))
    except yaml.YAMLError as error:
        # Newer libyaml looks ahead to a depth limit of its own.
        if "nesting depth" in (getattr(error, "problem", None) or ""):
            raise too_deep() from None
        # The library's own message quotes the text around the fault.
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise DamagedFile("it holds a control character that YAML forbids") from None
        raise DamagedFile(
            f"the YAML breaks at line {mark.line + 1}, column {mark.column + 1}"
        ) from None


def _scalar(event: Any) -> Any:
    if event.tag in _BINARY:
        return from_base64(event.value)
    if (event.implicit[0] or event.tag in _TYPED) and len(event.value) <= _LONGEST_NUMBER:
        return _typed(event.value)
    return event.value


@lru_cache(maxsize=4096)
def _typed(text: str) -> Any:
    tag = _scalars.resolve(_library.ScalarNode, text, (True, False))
    if tag not in _TYPED:
        return text
    try:
        return _scalars.yaml_constructors[tag](_scalars, _library.ScalarNode(tag, text))
    except (ValueError, OverflowError):
        return text


def _collected(start: Any, members: list[Any]) -> Any:
    value = _mapping(members) if isinstance(start, _library.MappingStartEvent) else members
    if start.tag and start.tag.startswith(_CORE + "python/object"):
        return _unpickled(start.tag.rpartition(".")[2], value)
    return value


def _mapping(members: list[Any]) -> dict[Any, Any]:
    try:
        pairs = dict(zip(members[::2], members[1::2], strict=True))
    except TypeError:
        raise DamagedFile("a key of the mapping that ends here is not text") from None
    if len(pairs) * 2 != len(members):
        raise DamagedFile("the mapping that ends here has the same key twice")
    if isinstance(pairs.get("<<"), dict):
        return pairs.pop("<<") | pairs
    return pairs


def _unpickled(class_name: str, value: Any) -> Any:
    """The data inside the objects that vcrpy has let into its cassettes."""
    parts = cast(dict[str, Any], value) if isinstance(value, dict) else {"args": value}
    try:
        return _CONTENTS[class_name](parts)
    except (LookupError, TypeError, ValueError, AttributeError):
        return PythonObject()


def _first_argument(parts: dict[str, Any]) -> Any:
    return parts["args"][0]


def _bytearray(parts: dict[str, Any]) -> bytes:
    content = _first_argument(parts)
    return content if isinstance(content, bytes) else content.encode("latin-1")


_CONTENTS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "Request": lambda parts: parts,
    "BytesIO": lambda parts: parts["state"][0],
    "StringIO": lambda parts: parts["state"][0],
    "bytearray": _bytearray,
    "iter": lambda parts: b"".join(map(body_bytes, _first_argument(parts))),
    "istr": _first_argument,
    "frozenset": lambda parts: dict(_first_argument(parts)),
    "OrderedDict": lambda parts: dict(parts.get("dictitems") or _first_argument(parts)),
}
