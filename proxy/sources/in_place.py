"""Plays an answer that is a series of messages, each when its turn has come."""

import math
from dataclasses import replace

from ...replay.library import RecordedExchange
from ...replay.turnstile import Turnstile
from ...wire.framing.frames import event_ends, framing_of
from ...wire.http.exchange import Ending, Response
from ...wire.mcp.json_rpc import answer_in
from ...wire.mcp.messages import is_standing
from ..pipeline import Call, Passing, Sink, TakesWhole, play


async def play_in_place(
    turnstile: Turnstile,
    recording: RecordedExchange,
    recorded: Response,
    response: Response,
    call: Call,
    sink: Sink,
) -> None:
    """`response` is the `recorded` one, as it is to be served."""
    if isinstance(sink, TakesWhole):
        await play(response, call, sink)
        return
    framing, standing = framing_of(call.request, response), is_standing(call.request)
    times = [recorded.arrival_ms(end) for end in event_ends(recorded.body, framing)]
    chunks = [(end, response.arrival_ms(end) or 0) for end in event_ends(response.body, framing)]
    # The client left it open when it was recorded, and would take an end for a failure.
    left_open = response.ending is Ending.CANCELLED or (standing and response.ending is Ending.CUT)
    response = replace(response, chunks=chunks, end_ms=math.inf if left_open else response.end_ms)
    held = _HeldInPlace(turnstile, recording, [*times, recorded.end_ms], standing, sink)
    await play(response, call, held)


class _HeldInPlace(Passing):
    def __init__(
        self,
        turnstile: Turnstile,
        recording: RecordedExchange,
        times: list[float | None],
        standing: bool,
        sink: Sink,
    ) -> None:
        """`times` are when each event came in the recording, and then when it ended."""
        super().__init__(sink)
        self._turnstile, self._recording, self._standing = turnstile, recording, standing
        self._times, self._end_ms = iter(times), times[-1]

    async def send(self, response: Response) -> None:
        # A stream with no answer in it ended for a reason of its own, such as a cancel.
        if response.status == 200 and (self._standing or not answer_in(response)):
            await self.start(response.status, response.headers)
            await self.write(response.body)
            await self.end(Ending.FINISHED)
        else:
            await self._wait(next(self._times))
            await self._sink.send(response)

    async def write(self, chunk: bytes) -> None:
        if chunk:
            await self._wait(next(self._times, None))
            await self._sink.write(chunk)

    async def end(self, ending: Ending) -> None:
        await self._wait(self._end_ms)
        await self._sink.end(ending)

    async def _wait(self, ms: float | None) -> None:
        await self._turnstile.wait(self._recording, ms, standing=self._standing)
