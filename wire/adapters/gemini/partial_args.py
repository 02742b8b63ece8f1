"""Vertex can stream a call's arguments as values, each with the JSON path where it belongs."""

import re
from typing import Any

from ....limits import JSON_DEPTH
from ...json.shapes import Json, as_list, as_object, as_text
from .spelling import member

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\]""")


def assemble(partials: list[Json]) -> Json:
    """Raises ValueError if the paths do not describe one object."""
    values: dict[str, Any] = {}
    strings: dict[str, list[str]] = {}
    for partial in partials:
        path = as_text(member(partial, "jsonPath")) or ""
        if (text := as_text(member(partial, "stringValue"))) is not None:
            values[path] = ""
            strings.setdefault(path, []).append(text)
        elif path not in values:
            number = member(partial, "numberValue")
            values[path] = member(partial, "boolValue") if number is None else number
    arguments: Json = {}
    for path, value in values.items():
        _put(arguments, _steps(path), "".join(strings[path]) if path in strings else value)
    return arguments


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    at = 1
    while found := _STEP.match(path, at):
        name, index, single, double = found.groups()
        steps.append(
            int(index) if index else name or re.sub(r"\\(.)", r"\1", single or double or "")
        )
        at = found.end()
    if not path.startswith("$") or at < len(path) or not 0 < len(steps) <= JSON_DEPTH:
        raise ValueError("it is not the path of one value")
    return steps


def _put(holder: Any, steps: list[str | int], value: Any) -> None:
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        fresh: Any = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(step, str) and as_object(holder) is holder:
            holder = holder.setdefault(step, fresh)
        elif isinstance(step, int) and as_list(holder) is holder and step <= len(holder):
            if step == len(holder):
                holder.append(fresh)
            holder = holder[step]
        else:
            raise ValueError("it does not fit the values before it")
