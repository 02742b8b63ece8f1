"""Reads a run of deltas that differ only in their text at once, without parsing each.

Most of a stream is such runs. A pattern proves that every event of the run is the first one byte
for byte, but for its text, its sequence number and its padding. The texts then reach the
assembler joined, as one more delta.
"""

import re
from functools import cache, lru_cache

from ..adapters.base.assembler import Assembler
from ..framing.framer import RawEvent
from ..json.shapes import Json, parse, value_at
from ..neutral.events import Event, Kind

_STRING = rb'"[^"\\\n]*+(?:\\[^\n][^"\\\n]*+)*+"'
_INTEGER = rb"(?:0|[1-9]\d{0,15}+)"
# Padding is never parsed, so its pattern admits nothing but valid JSON.
_PADDING = rb'(?:"(?:[^"\\\0-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"|%s)' % _INTEGER
_FRAGMENTS = (Kind.TEXT, Kind.REASONING, Kind.ARGUMENTS)
_ADDRESSES = (Kind.CALL, Kind.CALL_INDEX)


def lone_fragment(events: list[Event]) -> Event | None:
    """The piece of text that one raw event added, if that is all it did."""
    last = events[-1]
    plain = "delta" in last.path and last.kind in _FRAGMENTS and type(last.value) is str
    return last if plain and all(event.kind in _ADDRESSES for event in events[:-1]) else None


def take_run(assembler: Assembler, body: bytes, first: RawEvent, fragment: Event) -> int:
    """Reads the events like `first` that follow it, and says how many there were."""
    key, sequence_key = str(fragment.path[-1]), assembler.dialect.grammar.sequence_key
    keys = _keys_pattern(key, sequence_key, assembler.padding).findall(body, first.start, first.end)
    if key.encode() not in keys or len(set(keys)) != len(keys):
        return 0
    run = _run_pattern(tuple(keys), key, sequence_key).match(body, first.start)
    if not run or run.start("rest") != first.end or not run["rest"]:
        return 0
    span = (body, first.start, run.end())
    try:
        texts: list[str] = parse(_listed(key, _STRING, span))
    except ValueError:
        return 0
    numbers: list[int] = parse(_listed(sequence_key, _INTEGER, span)) if sequence_key else []
    in_order = not numbers or numbers == list(range(numbers[0], numbers[0] + len(texts)))
    if texts[0] != fragment.value or not in_order:
        return 0
    reading, count = assembler.reading, len(texts) - 1
    payload: Json = reading.payloads[-1]
    assembler.number += count
    pieces = reading.joined[assembler.number] = texts[1:]
    value_at(payload, fragment.path[:-1])[key] = "".join(pieces)
    reading.raw += [RawEvent(first.end, run.end(), first.data, first.name)] * count
    reading.payloads += [None] * count
    assembler.take_run(payload, first.name, count)
    return count


def _listed(key: str, form: bytes, span: tuple[bytes, int, int]) -> bytes:
    """The key's values in that part of a body, as a JSON array."""
    return b"[%s]" % b",".join(_values(key, form).findall(*span))


@cache
def _keys_pattern(key: str, sequence_key: str, padding: tuple[str, ...]) -> re.Pattern[bytes]:
    return re.compile(b'"(%s)":' % "|".join(filter(None, (key, sequence_key, *padding))).encode())


@cache
def _values(key: str, value: bytes) -> re.Pattern[bytes]:
    # A search is quicker from the key's letters than from its quote, which is everywhere.
    return re.compile(b'%s":(?<="%s":) ?(%s)' % (key.encode(), key.encode(), value))


@lru_cache(maxsize=256)
def _run_pattern(keys: tuple[bytes, ...], key: str, sequence_key: str) -> re.Pattern[bytes]:
    """The first event captures the bytes between its values, and the rest refer back to them."""
    forms = {key.encode(): _STRING, sequence_key.encode(): _INTEGER}
    first = rest = b""
    for group, name in enumerate(keys, 1):
        value = forms.get(name, _PADDING)
        first += rb'(?>(.*?"%s": ?))%s' % (name, value)
        rest += rb"(?:\%d)%s" % (group, value)
    return re.compile(rb"(?s)%s(?>(.*?\n\n))(?P<rest>(?:%s\%d)*+)" % (first, rest, len(keys) + 1))
