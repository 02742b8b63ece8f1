"""Gemini's JSON is protobuf's, which takes every field in camelCase or in snake_case."""

import re
from functools import cache
from typing import Any

from ...json.shapes import Json, as_list, as_object


@cache
def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def key_in(holder: Json, name: str) -> str:
    """The camelCase name as this object spells it."""
    return name if name in holder else snake_case(name)


def member(holder: Any, name: str) -> Any:
    holder = as_object(holder)
    return holder.get(key_in(holder, name))


def repeated(value: Any) -> list[Any]:
    """The API takes a lone value where a list belongs."""
    return [value] if isinstance(value, dict) else as_list(value)
