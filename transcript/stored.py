"""The responses that a provider stores, which a later request may continue by their id."""

import math
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from ..wire.neutral.model import Conversation

T = TypeVar("T")


class StoredResponses(Generic[T]):
    """What its owner knows of each stored response. Past its limits, it forgets the oldest."""

    def __init__(self, most: float = math.inf, most_bytes: float = math.inf) -> None:
        self._most, self._most_bytes = most, most_bytes
        self._kept: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._bytes = 0

    def keep(self, name: Hashable, value: T, size: int = 0) -> None:
        """`name` is the response's id. Of two responses with one id, the later is kept."""
        if not name:
            return
        self._bytes += size - self._kept.pop(name, (value, 0))[1]
        self._kept[name] = value, size
        while len(self._kept) > self._most or (
            self._bytes > self._most_bytes and len(self._kept) > 1
        ):
            self._bytes -= self._kept.popitem(last=False)[1][1]

    def get(self, name: Hashable) -> T | None:
        return self._kept[name][0] if name in self._kept else None

    def continued_by(self, request: Conversation) -> T | None:
        """None if the request names no response, or one that is not here."""
        return self.get(request.previous_id)
