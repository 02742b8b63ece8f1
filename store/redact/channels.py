"""Redacts the messages of one channel as they pass."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

from ...wire.http.exchange import ChannelMessage, MessageKind
from .bodies import Edit, by_line, edited

# A secret may come in as many fragments as it has characters.
_RECENT_MESSAGES = 256
# A longer message holds audio or a whole item, and no fragment of streamed text.
_FRAGMENT_BYTES = 4096


class ChannelRedactor:
    """A secret that is spread over several messages shows only in the last of them."""

    def __init__(
        self, whole: Callable[[bytes], bytes], split: Callable[[bytes], list[Edit]]
    ) -> None:
        """`whole` redacts one message, and `split` finds what the lines of a text hold together."""
        self._whole, self._split = whole, split
        self._count = 0
        # The server's latest, as they came, each with its place.
        self._recent: deque[tuple[int, ChannelMessage]] = deque(maxlen=_RECENT_MESSAGES)

    def add(self, message: ChannelMessage) -> dict[int, ChannelMessage]:
        """By their places from 1: this message redacted, and the earlier ones that now change."""
        self._count += 1
        changed = {self._count: message}
        is_text = message.kind in (MessageKind.TEXT, MessageKind.PIECE)
        if is_text and not message.from_client and len(message.data) <= _FRAGMENT_BYTES:
            self._recent.append((self._count, message))
            changed |= self._without_split_secrets()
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
        # Once the start of a secret has left the window, its rest must not come back.
        if len(self._recent) == _RECENT_MESSAGES and self._recent[0][0] in changed:
            settled = [(place, changed.get(place, each)) for place, each in self._recent]
            self._recent.extend(settled)
        return changed
