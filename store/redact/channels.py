"""Redacts the messages of one channel as they pass."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

from ...wire.http.exchange import ChannelMessage, MessageKind
from .bodies import Edit, by_line, edited

# How much of the server's latest messages is searched together, which is hundreds of fragments.
_WINDOW_BYTES = 48 * 1024
# A longer message holds audio or a whole item, and no fragment of streamed text.
_FRAGMENT_BYTES = 2048


class ChannelRedactor:
    """A secret that is spread over several messages shows only in the last of them."""

    def __init__(
        self, whole: Callable[[bytes], bytes], split: Callable[[bytes], list[Edit]]
    ) -> None:
        """`whole` redacts one message, and `split` finds what the lines of a text hold together."""
        self._whole, self._split = whole, split
        self._count = 0
        # The server's latest, as they came, each with its place.
        self._recent: deque[tuple[int, ChannelMessage]] = deque()
        self._size = 0

    def add(self, message: ChannelMessage) -> dict[int, ChannelMessage]:
        """By their places from 1: this message redacted, and the earlier ones that now change."""
        self._count += 1
        changed = {self._count: message}
        is_text = message.kind in (MessageKind.TEXT, MessageKind.PIECE)
        if is_text and not message.from_client and len(message.data) <= _FRAGMENT_BYTES:
            self._recent.append((self._count, message))
            self._size += len(message.data) + 1
            changed |= self._without_split_secrets()
            self._slide(changed)
        return {
            place: replace(each, data=self._whole(each.data)) for place, each in changed.items()
        }

    def _without_split_secrets(self) -> dict[int, ChannelMessage]:
        lines = [message.data.replace(b"\n", b" ") for _, message in self._recent]
        edits = self._split(b"\n".join(lines))
        if not edits:
            return {}
        starts = [0, *accumulate(len(line) + 1 for line in lines)]
        changed: dict[int, ChannelMessage] = {}
        for line, own in by_line(edits, starts).items():
            place, message = self._recent[line]
            changed[place] = replace(message, data=edited(message.data, own))
        return changed

    def _slide(self, changed: dict[int, ChannelMessage]) -> None:
        while self._size > _WINDOW_BYTES:
            place, oldest = self._recent.popleft()
            self._size -= len(oldest.data) + 1
            if place in changed:
                # Once the start of a secret has left the window, its rest must not come back.
                self._recent = deque((at, changed.get(at, each)) for at, each in self._recent)
                self._size = sum(len(each.data) + 1 for _, each in self._recent)
