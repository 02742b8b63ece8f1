"""Takes JSON of any shape without raising: a value of the wrong type reads as an absent one."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import orjson

from .exact import JsonPath, dumps, refuse_constant

Json = dict[str, Any]

# Every digit becomes 0, and whatever can stand before a number becomes a colon.
_NUMBER_SHAPES = bytes.maketrans(b"123456789,[- \t\r\n", b"000000000:::::::")
_PAST_64_BITS = b":" + b"0" * 19
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_DECODER = json.JSONDecoder(parse_constant=refuse_constant)


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}  # pyright: ignore[reportUnknownVariableType]


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []  # pyright: ignore[reportUnknownVariableType]


def as_text(value: Any) -> str | None:
    return value if type(value) is str else None


def as_int(value: Any) -> int | None:
    return value if type(value) is int else None


def text_at(holder: Json, key: str) -> str:
    value = holder.get(key)
    return value if type(value) is str else ""


def objects(value: Any) -> Iterable[tuple[int, Json]]:
    """The objects in a list, each with its position."""
    items: Any = value
    if type(value) is not list:
        return ()
    if len(items) == 1 and type(items[0]) is dict:
        return ((0, items[0]),)
    return [pair for pair in enumerate(items) if type(pair[1]) is dict]


def value_at(value: Any, path: JsonPath) -> Any:
    """None where the path leads nowhere."""
    for step in path:
        if isinstance(step, str):
            value = as_object(value).get(step)
        else:
            value = value[step] if step < len(as_list(value)) else None
    return value


def as_sent(value: Any) -> str | None:
    """A string as it is, and any other value but null as compact JSON."""
    return value if value is None or type(value) is str else dumps(value).decode()


def joined_text(content: Any, separator: str = "") -> str:
    """The text of content that is a string or a list of parts."""
    if type(content) is list:
        texts = (text_at(part, "text") for _, part in objects(content))
        return separator.join(filter(None, texts))
    return as_sent(content) or ""


def excerpt(value: Any, width: int = 60) -> str:
    """A value as a message quotes it."""
    if isinstance(value, bytes):
        value = value[: 4 * width].decode(errors="replace")
    text = _ENCODER.encode(value[:width] if isinstance(value, str) else value)
    return text if len(text) <= width else text[: width - 1] + "…"


def _parse_slowly(data: bytes) -> Any:
    try:
        return _DECODER.decode(data.decode("utf-8-sig", errors="replace"))
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def _parse_quickly(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # Half a surrogate pair is JSON too, and providers do split pairs between deltas.
        return _parse_slowly(data)


def parser_for(body: bytes) -> Callable[[bytes], Any]:
    """A parser for any part of the body that keeps long integers exact. It raises ValueError."""
    return _parse_slowly if _PAST_64_BITS in body.translate(_NUMBER_SHAPES) else _parse_quickly


def parse(data: bytes | str) -> Any:
    """Plain Python values, as a client would get them. Raises ValueError."""
    encoded = data.encode(errors="backslashreplace") if isinstance(data, str) else data
    return parser_for(encoded)(encoded)


def present(**members: Any) -> Json:
    return {key: value for key, value in members.items() if value is not None}


def json_object(text: str | bytes | None) -> Json | None:
    """The object that the text spells, if it spells one."""
    try:
        value = parse(text or b"")
    except ValueError:
        return None
    return value if as_object(value) is value else None


@lru_cache(maxsize=1024)
def canonical_arguments(arguments: str | None) -> str:
    """The same for a call's arguments however a client writes them out again."""
    try:
        return dumps(parse(arguments or "{}"), sort_keys=True).decode()
    except ValueError:
        return arguments or ""
