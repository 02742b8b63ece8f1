"""MCP on a transport whose answers all come by one stream.

Each message of the client is stored as Streamable HTTP would have carried it: as a POST, whose
response holds what the server said until it had answered. The rest is in the opening GET.
"""

import asyncio
from abc import abstractmethod
from functools import partial

from ...wire.http.exchange import Ending, Request, Response
from ...wire.json.exact import dumps
from ...wire.json.shapes import Json, json_object
from ...wire.mcp import json_rpc
from ...wire.mcp.messages import OPENING, cancelled_id, is_standing, method_of
from ..pipeline import Call, Discard, Source
from .inner import InnerClient
from .link import OpenCall, ServerLink


class McpLink(ServerLink):
    """Pairs a server's messages with the client's requests."""

    def __init__(self) -> None:
        super().__init__()
        self._openers: list[Call] = []
        # The task of each request that waits for its answer, by the request's id.
        self._asking: dict[bytes, asyncio.Task[None]] = {}

    def take(self, request: Request, client: InnerClient) -> asyncio.Task[None]:
        """Starts the call for one message of the client."""
        message = json_object(request.body) or {}
        # A server does not answer what has been cancelled.
        if dropped := self._asking.get(dumps(cancelled_id(message))):
            dropped.cancel()
        task = self.tasks.start(self._answer(request, client))
        if json_rpc.is_request(message) and not is_standing(request):
            self._asking[key := dumps(message["id"])] = task
            task.add_done_callback(lambda _: self._asking.pop(key, None))
        return task

    async def answered(self, seconds: float | None = None) -> None:
        """Waits for the answers that are still due."""
        if self._asking:
            await asyncio.wait(self._asking.values(), timeout=seconds)

    def _adapt(self, call: Call) -> None:
        call.via = partial(self.ask, call.request.body)
        if method_of(call.request) in OPENING:
            self._openers.append(call)

    async def _connect_late(self, upstream: Source) -> None:
        await super()._connect_late(upstream)
        for call in self._openers:
            if call.origin != "upstream":
                await self._exchange(call.request.body, upstream, call, Discard())

    async def _transmit(self, data: bytes, upstream: Source, call: Call, waiting: OpenCall) -> None:
        if refusal := await self._post(data, upstream, call):
            await waiting.end(Ending.CUT if waiting.has_begun else refusal)
        elif json_rpc.is_request(waiting.message):
            await waiting.begin()
        else:
            await waiting.end(Response(202))

    def _claim(self, message: Json, waiting: list[OpenCall]) -> OpenCall | None:
        asked = [each for each in waiting if json_rpc.is_request(each.message)]
        named = (each for each in asked if any(json_rpc.echoes(message, each.message)))
        if json_rpc.is_answer(message):
            return next(named, None)
        # What names no request keeps its place before the answer to the latest.
        busy = [each for each in asked if dumps(each.message["id"]) in self._asking]
        return next(named, busy[-1] if busy else None)

    async def _hand_over(self, waiting: OpenCall, message: Json, data: bytes) -> None:
        await waiting.write(data)
        if json_rpc.is_answer(message):
            await waiting.end(Ending.FINISHED)

    @abstractmethod
    async def _answer(self, request: Request, client: InnerClient) -> None:
        """Hands the request to a session, with `_adapt`."""

    @abstractmethod
    async def _post(self, data: bytes, upstream: Source, call: Call) -> Response | None:
        """Gives the server's refusal to take the message, if any."""
