"""Explains a miss: the nearest recording, and where the request differs from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from os.path import commonprefix
from typing import Any, cast

from ...wire.json.exact import JsonPath, dumps, format_path
from ..library import Library, RecordedExchange
from ..match.keys import Normal
from .drift import Suggestion, suggest
from .nearest import NearestFinder

_DIFFERENCES_SHOWN = 3
_CONTEXT = 30
_EXCERPT = 110
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Difference:
    """One place where a request differs from a recording, with an excerpt of each."""

    place: str
    recorded: str
    received: str


@dataclass(frozen=True, slots=True)
class Miss:
    """A request that has no recording, and how it differs from the nearest one."""

    request: str
    nearest: RecordedExchange | None
    differences: list[Difference]
    suggestion: Suggestion | None = None
    # What is said where no recording is near.
    lack: str = "the cassette is empty"

    @property
    def summary(self) -> str:
        if self.nearest is None:
            return f"no recording matches {self.request}: {self.lack}."
        return f"no recording matches {self.request}. The nearest is {self.nearest}:"

    @property
    def details(self) -> Iterator[str]:
        for difference in self.differences:
            yield f"  {difference.place}"
            yield f"    - recorded: {difference.recorded}"
            yield f"    + received: {difference.received}"

    def __str__(self) -> str:
        advice = [str(self.suggestion)] if self.suggestion else []
        return "\n".join([self.summary, *self.details, *advice])


class MissExplainer:
    """Explains the misses of one replay."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._finder = NearestFinder(library)

    def explain(
        self,
        received: Normal,
        elsewhere: tuple[RecordedExchange, tuple[str, str, str]] | None = None,
        origin: str = "",
    ) -> Miss:
        """`elsewhere` is a recording of this request at another address, and how that differs.

        `origin` is given for a request in whose key the host counts.
        """
        title = f"{received.method} {origin}{received.operation}"
        if not self._library.recordings:
            return Miss(title, None, [])
        if elsewhere:
            return Miss(title, elsewhere[0], [_difference(*elsewhere[1])])
        if origin and not any(each.url.startswith(origin) for each in self._library.recordings):
            return Miss(title, None, [], lack="nothing was recorded from that host")
        return self.contrast(title, *self._finder.nearest(received), received)

    def contrast(
        self, title: str, nearest: RecordedExchange, recorded: Normal, received: Normal
    ) -> Miss:
        found = list(islice(_differences(recorded, received), _DIFFERENCES_SHOWN))
        suggestion = None
        if (recorded.method, recorded.operation) == (received.method, received.operation):
            changes = _changed_values(recorded.body, received.body, ())
            suggestion = suggest(recorded, received, changes, self._library.matcher)
        return Miss(title, nearest, found, suggestion)


def _differences(recorded: Normal, received: Normal) -> Iterator[Difference]:
    for place, old, new in (
        ("the method", recorded.method, received.method),
        ("the path", recorded.operation, received.operation),
        ("the query", _joined(recorded.query), _joined(received.query)),
    ):
        if old != new:
            yield _difference(place, old, new)
    for path, old, new in _changed_values(recorded.body, received.body, ()):
        yield _difference(format_path(path) or "the body", old, new)


def _joined(query: list[tuple[str, str]]) -> str:
    return "&".join(map("=".join, query))


def _changed_values(old: Any, new: Any, path: JsonPath) -> Iterator[tuple[JsonPath, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        before, after = cast(dict[str, Any], old), cast(dict[str, Any], new)
        for name in after | before:
            yield from _changed_values(
                before.get(name, _ABSENT), after.get(name, _ABSENT), (*path, name)
            )
    elif isinstance(old, list) and isinstance(new, list):
        yield from _changed_elements(cast(list[Any], old), cast(list[Any], new), path)
    elif _shown(old) != _shown(new):
        yield path, old, new


def _changed_elements(
    old: list[Any], new: list[Any], path: JsonPath
) -> Iterator[tuple[JsonPath, Any, Any]]:
    shorter, start = min(len(old), len(new)), 0
    while start < shorter and _shown(old[start]) == _shown(new[start]):
        start += 1
    # Leave out the common end, so that one inserted message is one difference.
    old, new = list(old), list(new)
    while start < min(len(old), len(new)) != max(len(old), len(new)):
        if _shown(old[-1]) != _shown(new[-1]):
            break
        del old[-1], new[-1]
    for index in range(start, max(len(old), len(new))):
        before, after = (side[index] if index < len(side) else _ABSENT for side in (old, new))
        yield from _changed_values(before, after, (*path, index))


def _shown(value: Any) -> str:
    if value is _ABSENT:
        return "(nothing)"
    return repr(value) if isinstance(value, bytes) else dumps(value, sort_keys=True).decode()


def _difference(place: str, old: Any, new: Any) -> Difference:
    texts = [_shown(old), _shown(new)]
    start = max(0, len(commonprefix(texts)) - _CONTEXT)  # noqa: RUF071 (they are not paths)
    recorded, received = (
        "…" * (start > 0) + text[start : start + _EXCERPT] + "…" * (len(text) > start + _EXCERPT)
        for text in texts
    )
    return Difference(place, recorded, received)
