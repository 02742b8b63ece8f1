"""Wraps a source, and breaks its answers as the fault plans say."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...errors import RetapeError
from ...wire.http.exchange import Ending, Headers, Response, header
from ...wire.mcp.messages import is_standing
from ..pipeline import (
    OWN_ERROR_HEADER,
    Call,
    ClientGone,
    Passing,
    Sink,
    Source,
    TakesWhole,
    now,
    play,
)
from .capture import Capture

if TYPE_CHECKING:
    from ...faults.plan import FaultPlan, Locate

_NO_COMMAND = (
    "the fault `interrupt` needs an agent that retape has started. Give its command after `--`."
)


class Injector:
    """The stage that applies armed faults to its source's answers."""

    def __init__(self, source: Source, on_skip: Callable[[Call], None] | None) -> None:
        """`on_skip` is called whenever a fault answers a request without asking the source."""
        self._on_skip = on_skip
        self._source = source
        # Each plan, and how many exchanges came before it was armed.
        self._plans: list[tuple[FaultPlan, int]] = []
        # Each armed fault that is already in the source's recordings, and whether it has played.
        self.left_to_source: dict[str, bool] = {}
        # When each fault fired.
        self.fired_at: list[float] = []
        # Sends the agent its Ctrl-C. None where retape has not started the agent.
        self.interrupt: Callable[[], None] | None = None
        # When it first did, on the clock of exchanges and executions.
        self.interrupted_at: float | None = None

    def arm(
        self,
        specs: Sequence[str],
        seed: int | None,
        after: int,
        recorded: Container[str],
        position_of: "Locate" = lambda _: {},
    ) -> int | None:
        """`on=N` counts from the next exchange. Gives the seed, if any fault is random.

        A fault that the source has `recorded` is left to play from there.
        """
        from ...faults.plan import FaultPlan
        from ...faults.spec import parse_fault

        faults = [parse_fault(spec) for spec in specs]
        self.left_to_source |= {str(fault): False for fault in faults if str(fault) in recorded}
        faults = [fault for fault in faults if str(fault) not in recorded]
        plan = FaultPlan(faults, seed, position_of)
        self._plans.append((plan, after))
        return plan.seed if any("rate" in fault.options for fault in faults) else None

    @property
    def is_armed(self) -> bool:
        return bool(self._plans)

    def unfired(self) -> list[str]:
        unplayed = [spec for spec, played in self.left_to_source.items() if not played]
        return [*unplayed, *(str(spec) for plan, _ in self._plans for spec in plan.unfired())]

    async def tool_started(self, tool: str) -> None:
        """The tool is waiting for its report to be taken."""
        if any(plan.interrupts(tool) for plan, _ in self._plans):
            await self._send_interrupt()

    async def _send_interrupt(self) -> None:
        from ...faults.transport import INTERRUPT_SECONDS

        if not self.interrupt:
            raise RetapeError(_NO_COMMAND)
        self.interrupt()
        self.interrupted_at = self.interrupted_at or now()
        await asyncio.sleep(INTERRUPT_SECONDS)

    async def __call__(self, call: Call, sink: Sink) -> None:
        if not self._plans:
            await self._source(call, sink)
            return
        try:
            await self._inject(call, sink)
        finally:
            self.left_to_source |= {
                spec: True for spec in call.faults if spec in self.left_to_source
            }

    async def _inject(self, call: Call, sink: Sink) -> None:
        plans = [(plan, call.number - after) for plan, after in self._plans]
        for plan, number in plans:
            if response := plan.instead(number, call.request):
                call.origin = "injected"
                self.fired_at.append(now())
                if self._on_skip:
                    self._on_skip(call)
                await play(response, call, sink)
                return
        # What has no end cannot be held until it is whole.
        is_endless = call.peer or (call.by_message and is_standing(call.request))
        if is_endless or not any(plan.wants(number, call.request) for plan, number in plans):
            await self._source(call, sink)
            return
        held = _Held(call)
        await self._source(call, held)
        response = original = held.whole or held.response()
        if not header(response.headers, OWN_ERROR_HEADER):
            for plan, number in plans:
                response = plan.apply(number, call.request, response)
                if plan.interrupt_at is not None:
                    sink = _Interrupting(sink, plan.interrupt_at, self._send_interrupt)
        if response is not original:
            self.fired_at.append(now())
        if response is original or not call.on_fault:
            await play(response, call, sink)
            return
        call.on_fault(response)
        try:
            await play(response, call, sink)
        except (ClientGone, asyncio.CancelledError):
            if received := _abandoned(response, call.elapsed_ms()):
                call.on_fault(received)
            raise


def _abandoned(response: Response, ms: float) -> Response | None:
    """The part that a client had been sent when it hung up. None if it was sent everything."""
    unsent = [place for place, (_, due) in enumerate(response.chunks) if due > ms]
    if not unsent:
        return None
    chunks = response.chunks[: unsent[0]]
    body = response.body[: chunks[-1][0]] if chunks else b""
    return replace(response, body=body, chunks=chunks, ending=Ending.CANCELLED)


class _Interrupting(Passing):
    """Interrupts the agent once it has been sent so many bytes of the body."""

    def __init__(self, sink: Sink, offset: int, interrupt: Callable[[], Awaitable[None]]) -> None:
        super().__init__(sink)
        self._left, self._interrupt = offset, interrupt

    async def start(self, status: int, headers: Headers) -> None:
        if not self._left:
            await self._interrupt()
        await super().start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await super().write(chunk)
        before, self._left = self._left, self._left - len(chunk)
        if before > 0 >= self._left:
            await self._interrupt()


class _Held(Capture, TakesWhole):
    """Holds a response back, since a point such as `call-done` needs the whole of it."""
