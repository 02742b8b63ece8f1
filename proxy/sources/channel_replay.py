"""Plays a recorded channel: each of the server's messages, after the client's that came before."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from ...replay.library import Library, RecordedExchange
from ...replay.match.keys import EVENT_ID, MESSAGE, Normal
from ...replay.match.secrets import Secrets, filled_text
from ...replay.miss.explanation import Miss, MissExplainer
from ...replay.turnstile import Turnstile
from ...store.redact.placeholders import CUE
from ...wire.http.exchange import ChannelMessage, Ending, MessageKind, Request
from ...wire.json.exact import dumps
from ...wire.json.shapes import json_object
from ..pipeline import Peer

# A server's error names the event that caused it, which is one of the latest.
_EVENT_IDS_KEPT = 64


class ChannelReplay:
    """One client's way through the recordings of the channel that it has opened."""

    def __init__(
        self,
        library: Library,
        secrets: Secrets,
        turnstile: Turnstile,
        recording: RecordedExchange,
        equals: Sequence[RecordedExchange],
    ) -> None:
        """`equals` were opened by the same request, and only their messages tell them apart."""
        self._library, self._secrets, self._turnstile = library, secrets, turnstile
        self.recording, self._equals = recording, equals
        self._recorded = library.response(recording)
        self._place = 0
        self._heard: list[ChannelMessage] = []
        self._values: dict[bytes, bytes] = {}
        self._event_ids: deque[tuple[bytes, bytes]] = deque(maxlen=_EVENT_IDS_KEPT)

    @property
    def is_unfinished(self) -> bool:
        """Whether the recorded client went on to say more than this one has."""
        rest = self._recorded.messages[self._place :]
        return any(each.from_client and each.kind is not MessageKind.CLOSE for each in rest)

    async def run(self, client: Peer, speed: float | None, title: str) -> Ending | Miss:
        while True:
            due = self._next()
            if due and not due.from_client:
                await self._say(client, due, speed)
                if due.kind is MessageKind.CLOSE:
                    return Ending.FINISHED
            elif not due and self._recorded.ending is Ending.CUT:
                await self._turnstile.wait(self.recording, self._recorded.end_ms, standing=True)
                return Ending.CUT
            elif not (live := await client.receive()) or live.kind is MessageKind.CLOSE:
                return Ending.FINISHED if live else Ending.CANCELLED
            elif not self._hear(live, due):
                return self._miss(title, live, due)

    def _next(self) -> ChannelMessage | None:
        messages = self._recorded.messages
        return messages[self._place] if self._place < len(messages) else None

    async def _say(self, client: Peer, message: ChannelMessage, speed: float | None) -> None:
        await self._turnstile.wait(self.recording, message.ms, standing=True)
        if speed:
            recorded = self._recorded
            before = recorded.messages[self._place - 1].ms if self._place else recorded.head_ms
            await asyncio.sleep((message.ms - before) / speed / 1000)
        data = message.data
        if message.kind is MessageKind.TEXT:
            data = filled_text(data, self._values)
            for old, new in self._event_ids if b"error" in data else ():
                data = data.replace(old, new)
        self._place += 1
        await client.post(replace(message, data=data))

    def _hear(self, live: ChannelMessage, due: ChannelMessage | None) -> bool:
        self._heard.append(live)
        if not (due and self._is_same(due, live)) and not (due := self._change_recording()):
            return False
        self._place += 1
        if due.data != live.data and live.kind is MessageKind.TEXT:
            old, new = ((json_object(each.data) or {}).get(EVENT_ID) for each in (due, live))
            if old and new:
                self._event_ids.append((dumps(old), dumps(new)))
        if CUE in due.data:
            self._values |= self._secrets.values_between(due.data, self._redacted(live).body)
        return True

    def _change_recording(self) -> ChannelMessage | None:
        """Goes on in another recording whose client said all the same. Gives its latest message."""
        for other in sorted(self._equals, key=lambda each: each.plays):
            recorded = self._library.response(other)
            said = (
                (place, each) for place, each in enumerate(recorded.messages) if each.from_client
            )
            first = list(islice(said, len(self._heard)))
            pairs = zip((each for _, each in reversed(first)), reversed(self._heard), strict=False)
            if len(first) == len(self._heard) and all(self._is_same(*pair) for pair in pairs):
                self.recording.plays -= 1
                other.plays += 1
                self.recording, self._recorded, self._place = other, recorded, first[-1][0]
                return first[-1][1]
        return None

    def _is_same(self, recorded: ChannelMessage, live: ChannelMessage) -> bool:
        if recorded.kind is not live.kind:
            return False
        return recorded.data == live.data or self._normal(recorded).key == self._normal(live).key

    def _miss(self, title: str, live: ChannelMessage, due: ChannelMessage | None) -> Miss:
        title = f"the client's message {len(self._heard)} on {title}"
        if due is None or due.kind is MessageKind.CLOSE:
            return Miss(title, None, [], lack=f"in {self.recording}, it sent no more")
        explainer = MissExplainer(self._library)
        return explainer.contrast(title, self.recording, self._normal(due), self._normal(live))

    def _redacted(self, message: ChannelMessage) -> Request:
        return self._secrets.redacted(Request(MESSAGE, f"/{message.kind}", [], message.data))

    def _normal(self, message: ChannelMessage) -> Normal:
        return self._library.matcher.normalise(self._redacted(message))
