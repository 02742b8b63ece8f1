"""Tells whether a miss looks like drift, and which rules would make it match."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, cast

from ...errors import LimitExceeded
from ...wire.coding_agents import OPTIONAL_MASKS
from ...wire.json.exact import JsonPath, dumps, format_path
from ..match.keys import Matcher, Normal
from ..match.user_rules import UserRules

_CHANGES_READ = 2000
_RULES_OFFERED = 6
_LEAD_CHARACTERS = 24
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
# The first that fits names the text.
_SHAPES = (
    ("a UUID", r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    ("a timestamp", rf"\d{{4}}-\d\d-\d\d([T ]{_CLOCK}(Z|[+-]\d\d:?\d\d)?)?"),
    ("a timestamp", rf"[A-Z][a-z]{{2}} +\d\d? {_CLOCK}"),
    ("a date", r"([A-Z][a-z]{2,8},? ){1,2}\d\d?,? \d{4}"),
    ("a time", r"\d\d:\d\d:\d\d(\.\d+)?"),
    ("a timestamp", r"[12]\d{9}(\d{3})?(\.\d+)?\b"),
    ("an address in memory", r"0x[0-9a-f]{8,16}\b"),
    ("a random id", r"[0-9a-f]{12,64}\b"),
    ("a temporary folder", r"(pytest-of-[\w.-]+/pytest-\d+|tmp[a-z0-9_]{8}|tmp\.\w{10})\b"),
)
# One rule for all that a test runner prints, since each test and each run has its own words.
_TIMINGS = (
    # Some runners give a test's time only if it was slow.
    r"(?m)^ *[✓✔✕✖] .*?\K(?: \(?[\d.]+ ?m?s\)?)?$",
    r"(?:, estimated \d+ s|\b\d+\.\d+ ?(?:[mµ]?s|sec(?:ond)?s?)|\b\d+ ?[mµ]s)+\b",
    r"(?<=duration_ms:? )[\d.]+",
)
_MASKS = (*OPTIONAL_MASKS, *(("a tool's timings", pattern) for pattern in _TIMINGS))
_VOLATILE = re.compile(
    "(?<![0-9A-Za-z])(?:"
    + "|".join(f"(?P<shape{number}>{pattern})" for number, (_, pattern) in enumerate(_SHAPES))
    + ")"
)
_ID_NAME = re.compile(
    r"(?:^|[_-])(?:id|uuid|nonce|timestamp|ts|time|at|trace\w*|session)$|[a-z](?:Id|ID|At|Time)$"
)
# These choose what the model sees, so another value is another request.
_REFERENCES = re.compile(r"^previous_|(?:model|file|store|prompt|container|voice)_?[iI]d$")


class _DriftRule(NamedTuple):
    setting: str
    text: str
    what: str


@dataclass(frozen=True, slots=True)
class Suggestion:
    """The rules that would make a missed request match its nearest recording."""

    what: tuple[str, ...]
    # Each setting that changes, with the values that it already has: a flag replaces them.
    settings: dict[str, list[str]]

    def flags(self) -> str:
        pairs = ((name, value) for name, values in self.settings.items() for value in values)
        return " ".join(f"--{name} {shlex.quote(value)}" for name, value in pairs)

    def settings_lines(self) -> list[str]:
        return [f"{name} = [{', '.join(map(_toml, of))}]" for name, of in self.settings.items()]

    def __str__(self) -> str:
        return "\n".join(
            [
                f"This looks like drift ({', '.join(self.what)}). If it may vary, replay with",
                f"  {self.flags()}",
                "or put this in retape.toml:",
                *(f"  {line}" for line in self.settings_lines()),
            ]
        )


def suggest(
    recorded: Normal,
    received: Normal,
    changes: Iterable[tuple[JsonPath, Any, Any]],
    matcher: Matcher,
) -> Suggestion | None:
    """Only rules that have been tried on both requests, and that leave no difference."""
    rules: dict[_DriftRule, None] = {}
    # A query value is text like any other, and has no path.
    values = zip(recorded.query, received.query, strict=False)
    in_query = [((), old, new) for (_, old), (_, new) in values if old != new]
    try:
        for path, old, new in [*in_query, *islice(changes, _CHANGES_READ)]:
            found = dict.fromkeys(_rules_for(path, old, new))
            rules |= found
            if not found or len(rules) > _RULES_OFFERED:
                return None
        added = {
            name: list(dict.fromkeys(rule.text for rule in rules if rule.setting == name))
            for name in ("ignore-path", "mask")
        }
        trial = UserRules(added["ignore-path"], added["mask"])
        if not rules or _tried(trial, recorded) != _tried(trial, received):
            return None
    except LimitExceeded:
        return None
    present = {"ignore-path": matcher.ignore_paths, "mask": matcher.masks}
    settings = {name: [*present[name], *texts] for name, texts in added.items() if texts}
    return Suggestion(tuple(dict.fromkeys(rule.what for rule in rules)), settings)


def _tried(rules: UserRules, request: Normal) -> tuple[object, bytes]:
    body = request.body
    if not isinstance(body, bytes):
        body = dumps(rules.json(deepcopy(body), len(dumps(body))), sort_keys=True)
        return rules.query(request.query), body
    return rules.query(request.query), rules.opaque(body)


def _rules_for(path: JsonPath, old: Any, new: Any) -> Iterator[_DriftRule]:
    old, new = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in (old, new))
    if isinstance(old, dict) != isinstance(new, dict):
        # An object that only one side has, such as `metadata`.
        for name, value in cast(dict[str, Any], old if isinstance(old, dict) else new).items():
            yield from _rules_for((*path, name), None, value)
    elif _names_an_id(path) and not isinstance(old, list) and not isinstance(new, list):
        general = "".join("[*]" if type(s) is int else format_path(("_", s))[1:] for s in path)
        yield _DriftRule("ignore-path", general.removeprefix("."), "an id or a time")
    elif isinstance(old, str) and isinstance(new, str):
        yield from _masks_for(old, new)


def _names_an_id(path: JsonPath) -> bool:
    name = path[-1] if path else None
    if not isinstance(name, str) or _REFERENCES.search(name) or path == ("prompt", "id"):
        return False
    # In a schema or a tool's arguments, such a name is the user's own data.
    return bool(_ID_NAME.search(name)) and not {"tools", "properties", "args"} & set(path)


def _masks_for(old: str, new: str) -> Iterator[_DriftRule]:
    for what, pattern in _MASKS:
        mask = UserRules((), [pattern])
        if mask.found_in(old) != mask.found_in(new):
            yield _DriftRule("mask", pattern, what)
            old, new = (mask.json(text, len(text)) for text in (old, new))
    end = 0
    for before, after in zip(_VOLATILE.finditer(old), _VOLATILE.finditer(new), strict=False):
        if before[0] != after[0] and before.lastgroup == after.lastgroup:
            what, shape = _SHAPES[int(str(after.lastgroup).removeprefix("shape"))]
            yield _DriftRule("mask", _anchor(new, end, after.start()) + shape, what)
        end = after.end()


def _anchor(text: str, earliest: int, start: int) -> str:
    """The words just before a value, so that the same shape elsewhere still counts."""
    if start == 0:
        return r"\A"
    lead = text[max(earliest, start - _LEAD_CHARACTERS) : start]
    words = re.search(r"(?:[^\W\d]+\W*){1,3}\Z", lead.rpartition("\n")[2])
    return f"(?<={''.join(map(_literal, words[0] if words else lead[-3:]))})"


def _literal(character: str) -> str:
    # With no quote or control character, it reads the same in a shell and in TOML.
    if character == "'" or not character.isprintable():
        code = ord(character)
        return f"\\x{code:02x}" if code < 256 else f"\\U{code:08x}"
    return f"\\{character}" if character in r".^$*+?{}[]\|()" else character


def _toml(text: str) -> str:
    plain = "'" not in text and text.isprintable()
    return f"'{text}'" if plain else json.dumps(text, ensure_ascii=False)
