"""Patterns that pick out places in a JSON document, such as `messages[*].content`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

# An object or a list, and a key or index that it holds.
Slot = tuple[Any, str | int]

_STEP = re.compile(
    r"""(?P<deep>\.\.)?(?:
        (?(deep)|\.)(?P<name>[\w$@:/-]+|\*)
      | \[(?:
            (?P<index>-?[0-9]{1,9}|\*)
          | (?P<quoted>"(?:[^"\\]|\\.)*") | '(?P<single>[^']*)'
          | (?P<member>[\w-]+)(?P<operator>!?=)(?P<values>[^\]]+)
        )\]
    )""",
    re.VERBOSE,
)


class _Test(NamedTuple):
    """`[role=user|system]`, `[role!=user]` or `[role=*]`. The member must be there."""

    member: str
    values: tuple[str, ...]
    equal: bool

    def passes(self, value: Any) -> bool:
        found = cast(dict[str, Any], value).get(self.member) if isinstance(value, dict) else None
        return found is not None and (found in self.values or "*" in self.values) == self.equal


@dataclass(frozen=True, slots=True)
class _PathStep:
    # With none of these three, every child.
    name: str | None = None
    index: int | None = None
    test: _Test | None = None
    # Whether it applies at any depth.
    deep: bool = False

    def take(self, slots: list[Slot]) -> list[Slot]:
        if self.deep:
            slots = [each for slot in slots for each in _with_descendants(slot)]
        taken: list[Slot] = []
        for holder, key in slots:
            value = holder[key]
            if self.test and isinstance(value, dict):
                taken += [(holder, key)] * self.test.passes(value)
            else:
                taken += [(value, child) for child in self._keys(value)]
        return taken

    def _keys(self, value: Any) -> list[Any]:
        if self.name is not None and isinstance(value, dict):
            return [self.name] if self.name in value else []
        if self.index is not None and isinstance(value, list):
            length = len(cast(list[Any], value))
            return [self.index % length] if -length <= self.index < length else []
        if self.name is not None or self.index is not None:
            return []
        return [key for key in child_keys(value) if not self.test or self.test.passes(value[key])]


class Selector:
    """A compiled pattern for places in a document."""

    def __init__(self, text: str) -> None:
        """Raises ValueError, which says where the text stops making sense."""
        rest = re.sub(r"^\$(?=[.\[]|\Z)", "", text)
        rest = rest if rest.startswith((".", "[")) else f".{rest}"
        self._steps: list[_PathStep] = []
        while rest:
            found = _STEP.match(rest)
            if not found:
                raise ValueError(f"cannot read it from `{rest}`" if self._steps else "not a path")
            self._steps.append(_step(found))
            rest = rest[found.end() :]

    def slots(self, document: Any) -> list[Slot]:
        """In the order of the document."""
        return _follow(self._steps, document)

    def remove(self, document: Any, filler: str) -> None:
        """Members go, with a named parent that is left empty. Elements become `filler`."""
        for holder, key in self.slots(document):
            if isinstance(key, int):
                holder[key] = filler
            else:
                holder.pop(key, None)
        steps = self._steps
        while len(steps) > 1 and not steps[-1].deep and steps[-2].name is not None:
            steps = steps[:-1]
            for holder, key in _follow(steps, document):
                if isinstance(key, str) and holder.get(key) == {}:
                    del holder[key]


def child_keys(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(cast(dict[str, Any], value))
    return list(range(len(cast(list[Any], value)))) if isinstance(value, list) else []


def _follow(steps: list[_PathStep], document: Any) -> list[Slot]:
    slots: list[Slot] = [([document], 0)]
    for step in steps:
        if not (slots := step.take(slots)):
            break
    return slots


def _with_descendants(slot: Slot) -> Iterator[Slot]:
    pending = [slot]
    while pending:
        holder, key = slot = pending.pop()
        yield slot
        value = holder[key]
        pending += [(value, child) for child in reversed(child_keys(value))]


def _step(found: re.Match[str]) -> _PathStep:
    deep = bool(found["deep"])
    if found["member"]:
        values = tuple(value.strip("\"'") for value in found["values"].split("|"))
        return _PathStep(test=_Test(found["member"], values, found["operator"] == "="), deep=deep)
    if "*" in (found["name"], found["index"]):
        return _PathStep(deep=deep)
    if found["index"]:
        return _PathStep(index=int(found["index"]), deep=deep)
    if name := found["name"]:
        return _PathStep(name, int(name) if re.fullmatch("[0-9]{1,9}", name) else None, deep=deep)
    return _PathStep(json.loads(found["quoted"]) if found["quoted"] else found["single"], deep=deep)
