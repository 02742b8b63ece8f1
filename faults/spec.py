"""Reads `KIND[@POINT][,option=value...]`."""

import math
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

from ..errors import RetapeError
from .fault import AFTER_TOOL, AIMS, EVENT_POINT, POINTS, TOOL, FaultKind, FaultSpec, Group, Trait
from .kinds import KINDS, status_kind

__all__ = ["KINDS", "POINTS", "FaultKind", "FaultSpec", "Group", "parse_fault"]

# HTTP gives these no body, so they cannot carry an error.
_BODILESS = (204, 205, 304)
_SCHEDULE = (*AIMS, "on", "times", "rate")


def _number(convert: Callable[[str], float], low: float, high: float = 1e9) -> Callable[[str], Any]:
    def read(text: str) -> float:
        if not low <= (value := convert(text)) <= high:
            raise ValueError(text)
        return value

    return read


def _word(
    words: dict[str, Any], otherwise: Callable[[str], Any] | None = None
) -> Callable[[str], Any]:
    return lambda text: (
        words[text.lower()] if text.lower() in words or not otherwise else otherwise(text)
    )


_COUNT = "a whole number from 1", _number(int, 1)
_DURATION = "a number from 0", _number(float, 0)
# What each option takes, and how that is read.
_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    **dict.fromkeys((*AIMS, "on"), _COUNT),
    "times": ("a whole number from 1, or `always`", _word({"always": math.inf}, _COUNT[1])),
    "rate": ("a probability above 0 and up to 1", _number(float, math.ulp(0), 1)),
    "retry-after": ("seconds, or `none`", _word({"none": None}, _DURATION[1])),
    "body": ("`json` or `html`", _word({"json": "json", "html": "html"})),
    "status": ("a status from 400 to 599, or `none`", _word({"none": 0}, _number(int, 400, 599))),
    "id": ("`same` or `new`", _word({"same": "same", "new": "new"})),
    "call": _COUNT,
    "bytes": _COUNT,
    "seconds": _DURATION,
    "ms": _DURATION,
    "name": ("a tool's name", str),
    "reason": ("a stop reason", str),
}


def parse_fault(text: str) -> FaultSpec:
    """Raises RetapeError, with a suggestion where one is near."""
    head, *settings = (piece.strip() for piece in text.split(","))
    name, at, point = (piece.strip() for piece in head.lower().partition("@"))
    try:
        kind = _kind(name)
        spec = FaultSpec(
            text.strip(), kind, _point(kind, point) if at else None, _options(kind, settings)
        )
        _check_together(spec)
    except RetapeError as error:
        raise RetapeError(f"cannot read the fault {text!r}: {error}") from None
    return spec


def _unknown(what: str, word: str, known: Iterable[str]) -> RetapeError:
    choices = list(known)
    near = get_close_matches(word, choices, 1) or [c for c in choices if word and word in c]
    hint = f"Did you mean `{near[0]}`?" if near else f"Choose from {', '.join(choices)}."
    return RetapeError(f"{word!r} is not {what}. {hint}")


def _kind(name: str) -> FaultKind:
    if not re.fullmatch(r"[0-9]{1,9}", name):
        if name not in KINDS:
            raise _unknown("a kind of fault", name, KINDS)
        return KINDS[name]
    if not 200 <= int(name) <= 599 or int(name) in _BODILESS:
        raise RetapeError(f"{name} cannot carry an error. Give a status such as 429 or 500.")
    return status_kind(int(name))


def _point(kind: FaultKind, point: str) -> str:
    numbered = re.fullmatch(EVENT_POINT + "[0-9]{1,9}", point)
    if point not in (*POINTS, TOOL) and not numbered:
        raise _unknown("a point", point, [*POINTS, TOOL, f"{EVENT_POINT}N"])
    if point == TOOL and kind.traits & (Trait.EDITS | Trait.LASTS):
        raise RetapeError(
            f"{kind.name} is a model's fault. A tool's request takes 500, timeout, disconnect, "
            "stall and the like."
        )
    if not kind.points and point not in (AFTER_TOOL, TOOL):
        raise RetapeError(
            f"{kind.name} does not happen at a point. Leave the point out, or give @{AFTER_TOOL} "
            "or turn=N to choose the exchange."
        )
    return point


def _options(kind: FaultKind, settings: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for setting in settings:
        key, _, value = (piece.strip() for piece in setting.partition("="))
        key = key.lower()
        if key not in (allowed := (*kind.options, *_SCHEDULE)):
            raise _unknown(f"an option of {kind.name}", key, allowed)
        if key in options:
            raise RetapeError(f"{key} is given twice. Keep one.")
        takes, read = _OPTIONS[key]
        if not value:
            raise RetapeError(f"{key} needs a value after `=`: {takes}.")
        try:
            options[key] = read(value)
        except (ValueError, KeyError):
            raise RetapeError(f"{key}= takes {takes}, not {value!r}.") from None
    return options


def _check_together(spec: FaultSpec) -> None:
    if spec.options.keys() >= {"seconds", "ms"}:
        raise RetapeError("seconds= is for the whole response and ms= for each event. Keep one.")
    if spec.kind.points and "call" in spec.options and spec.point not in ("first-arg", "call-done"):
        raise RetapeError("call= needs the point @first-arg or @call-done.")
    traits, options = spec.kind.traits, spec.options
    if Trait.INTERRUPTS in traits and "name" in options and spec.point != TOOL:
        raise RetapeError(f"name= needs the point @{TOOL}.")
    if options.get("status") == 0 and Trait.LASTS not in traits:
        raise RetapeError("only an outage takes status=none. Give a status from 400 to 599.")
    if Trait.LASTS in traits and options.keys() & {"times", "rate"}:
        raise RetapeError("an outage happens once. Give seconds= for how long it may last.")
    if spec.is_for_tools and spec.aim.keys() - {"exchange"}:
        raise RetapeError("a tool's request has no conversation or turn. Name it by exchange=N.")
