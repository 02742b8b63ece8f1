"""Remembers the messages of recent requests, so that a resent history is read only once."""

from collections.abc import Callable
from itertools import compress, count
from operator import not_
from typing import Any

import orjson

from ..wire.json.exact import JsonPath, dumps
from ..wire.json.shapes import Json, as_object
from ..wire.neutral.model import Message

# How much JSON the remembered messages may come from, unless one history is longer.
_REMEMBERED_BYTES = 16 << 20


class MessageCache:
    """Gives the same Message again for the same JSON at the same place in a history."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, str], dict[tuple[int, int], Message]] = {}
        self._bytes = 0

    def read_messages(
        self, read: Callable[[Json, JsonPath], Message], entries: list[Any], key: str
    ) -> list[Message]:
        """Calls `read` on the new entries only. No Python code runs for one that is known."""
        try:
            texts = list(map(orjson.dumps, entries))
        except orjson.JSONEncodeError:
            texts = list(map(_exact_text, entries))
        if self._bytes > max(_REMEMBERED_BYTES, 2 * sum(map(len, texts))):
            self._known, self._bytes = {}, 0
        known = self._known.setdefault((read, key), {})
        places = list(enumerate(map(hash, texts)))
        messages = list(map(known.get, places))
        for position in compress(count(), map(not_, messages)):
            if as_object(entry := entries[position]) is entry:
                messages[position] = known[places[position]] = read(entry, (key, position))
                self._bytes += len(texts[position])
        return list(filter(None, messages))


def _exact_text(entry: Any) -> bytes:
    """orjson cannot write a huge integer or a lone surrogate, and `dumps` has a depth limit."""
    try:
        return dumps(entry)
    except ValueError:
        return ascii(entry).encode()
