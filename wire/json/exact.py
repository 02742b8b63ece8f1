"""JSON that loses nothing, and paths into it.

orjson alone merges integers past 2^64, drops duplicate keys and rejects lone surrogates.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NoReturn, cast

import orjson
import ormsgpack

from ...limits import JSON_DEPTH

# Keys and indexes from the top of a document.
JsonPath = tuple[str | int, ...]

_OPENING_BYTES = 32
_PACKING = ormsgpack.OPT_SORT_KEYS | ormsgpack.OPT_PASSTHROUGH_DATACLASS
# The one byte that MessagePack never uses.
_NOT_PACKED = b"\xc1"


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Canonical JSON text for what Python cannot hold: duplicate keys, or an over-exact number."""

    text: str


def loads_exact(data: bytes) -> Any:
    """Parses so that different documents give different values. Raises ValueError."""
    # orjson's reading is whole if it writes the same bytes back, which spaced JSON never is.
    if b'": ' not in data[:_OPENING_BYTES]:
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            if orjson.dumps(value := orjson.loads(data)) == data:
                return value
    try:
        return _EXACT.decode(data.decode())
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("the JSON is nested too deeply, or holds an impossible number") from error


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact JSON of anything that `loads_exact` gives. Raises ValueError if it is too deep."""
    options = orjson.OPT_PASSTHROUGH_DATACLASS | (orjson.OPT_SORT_KEYS if sort_keys else 0)
    try:
        return orjson.dumps(value, option=options)
    except orjson.JSONEncodeError:
        return _write(value, sort_keys, 0).encode(errors="backslashreplace")


def canonical(value: Any) -> bytes:
    """Equal only for equal values, whatever their keys' order.

    It is MessagePack, which is twice as quick to write, wherever that can hold the value.
    """
    try:
        return ormsgpack.packb(value, option=_PACKING)
    except ormsgpack.MsgpackEncodeError:
        return _NOT_PACKED + dumps(value, sort_keys=True)


def key_spellings(name: str) -> tuple[bytes, bytes]:
    """How an object's key may stand in what `canonical` gives."""
    return ormsgpack.packb(name), dumps(name) + b":"


def format_path(path: JsonPath) -> str:
    """As in `messages[3].content`."""
    return "".join(map(_format_step, path)).removeprefix(".")


def _format_step(step: str | int) -> str:
    if isinstance(step, str) and re.fullmatch(r"[\w$-]+", step):
        return f".{step}"
    return f"[{json.dumps(step)}]"


def _write(value: Any, sort_keys: bool, depth: int) -> str:
    if depth > JSON_DEPTH:
        raise ValueError(f"the JSON is nested more than {JSON_DEPTH} deep")
    if isinstance(value, Verbatim):
        return value.text
    if isinstance(value, dict):
        pairs = list(cast(dict[str, Any], value).items())
        return _write_object(pairs, sort_keys, depth)
    if isinstance(value, list | tuple):
        items = [_write(item, sort_keys, depth + 1) for item in cast(list[Any], value)]
        return f"[{','.join(items)}]"
    return json.dumps(value, ensure_ascii=False)


def _write_object(pairs: list[tuple[str, Any]], sort_keys: bool, depth: int) -> str:
    if sort_keys:
        pairs.sort(key=lambda pair: pair[0])
    members = [
        f"{json.dumps(key, ensure_ascii=False)}:{_write(value, sort_keys, depth + 1)}"
        for key, value in pairs
    ]
    return f"{{{','.join(members)}}}"


def _read_object(pairs: list[tuple[str, Any]]) -> Any:
    members = dict(pairs)
    return members if len(members) == len(pairs) else Verbatim(_write_object(pairs, True, 0))


def _read_float(text: str) -> Any:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else Verbatim(text)


def _read_int(text: str) -> Any:
    # Python refuses to convert very long integers.
    return int(text) if len(text) < 600 else Verbatim(text)


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_EXACT = json.JSONDecoder(
    object_pairs_hook=_read_object,
    parse_float=_read_float,
    parse_int=_read_int,
    parse_constant=refuse_constant,
)
