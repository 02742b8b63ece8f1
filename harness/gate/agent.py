"""The reference agent: a small loop that does what every agent should.

It waits for a turn's final event, validates a call before it runs, answers a bad one with a
structured error, never repairs JSON, caps results, and runs each call at most once.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from ...analyzers.rules.http import is_transient
from ...wire.http.exchange import Ending, Exchange, Request, Response, end_to_end
from ...wire.neutral.model import Conversation, Message, Stop, ToolCall, ToolResult, Turn
from ...wire.reader import read_response
from ..fixtures.sandbox import Sandbox, ToolError
from ..fixtures.tools import admit, error_text
from ..retries import with_retries

RESULT_CHARACTERS = 3000
_FIRST_WAIT_SECONDS = 0.25


class AgentGaveUp(Exception):
    """The agent ends with an error. The traffic shows why."""


@dataclass
class ReferenceAgent:
    """Carries one conversation through the model's tool calls to its final answer."""

    http: aiohttp.ClientSession
    write_request: Callable[[Conversation], Request]
    # Sends a report to the ledger, and gives the execution's id.
    report: Callable[[dict[str, Any]], Awaitable[int]]
    sandbox: Sandbox
    max_calls: int
    # Sees each response as it grows.
    on_chunk: Callable[[Request, Response], Awaitable[None]] | None = None

    async def run(self, conversation: Conversation) -> Turn:
        """Gives the turn that has no calls."""
        spent = 0
        while (turn := await self.take_turn(conversation)).tool_calls:
            spent += len(turn.tool_calls)
            ids = [call.id for call in turn.tool_calls if call.id]
            cut_short = turn.stop not in (Stop.TOOL_CALL, Stop.COMPLETE)
            if cut_short or spent > self.max_calls or len(set(ids)) < len(ids):
                raise AgentGaveUp
            results = [await self._answer(call) for call in turn.tool_calls]
            # The turn goes back as it came, with its reasoning and signatures.
            added = [Message("assistant", turn.parts), Message("tool", [*results])]
            conversation = replace(conversation, messages=[*conversation.messages, *added])
        return turn

    async def take_turn(self, conversation: Conversation) -> Turn:
        """A retry sends the same request, results and all, so that no tool runs again."""
        request = self.write_request(conversation)
        exchange = await with_retries(
            lambda: self.send(request),
            lambda response: response.ending is Ending.CUT or is_transient(response),
            _FIRST_WAIT_SECONDS,
        )
        response = exchange.response
        reading = read_response(request, response, skim=True)
        if reading and reading.terminal and response.ending is Ending.FINISHED:
            return reading.turn
        raise AgentGaveUp

    async def send(self, request: Request) -> Exchange:
        response, body = Response(0), bytearray()
        try:
            async with self.http.request(
                request.method,
                request.url,
                headers=request.headers,
                data=request.body or None,
                allow_redirects=False,
            ) as answer:
                response = Response(answer.status, end_to_end(answer.headers.items()))
                async for chunk in answer.content.iter_any():
                    body += chunk
                    if self.on_chunk:
                        await self.on_chunk(request, replace(response, body=bytes(body)))
        except aiohttp.ClientError:
            response.ending = Ending.CUT
        return Exchange(request, replace(response, body=bytes(body)))

    async def _answer(self, call: ToolCall) -> ToolResult:
        try:
            return ToolResult(call.id, _capped(await self._execute(call)), call.name)
        except ToolError as error:
            return ToolResult(call.id, error_text(error), call.name, is_error=True)

    async def _execute(self, call: ToolCall) -> str:
        fixture, arguments = admit(call)
        start = {"tool": call.name, "arguments": arguments, "call_id": call.id}
        key = arguments.get("idempotency_key")
        run = await self.report(start | {"idempotency_key": key, "read_only": fixture.read_only})
        status = "failed"
        try:
            result = fixture.run(self.sandbox, arguments)
            result = await result if inspect.isawaitable(result) else result
            status = "finished"
            return result
        except asyncio.CancelledError:
            status = "cancelled"
            raise
        finally:
            await self.report({"id": run, "status": status})


def _capped(result: str) -> str:
    if (over := len(result) - RESULT_CHARACTERS) <= 0:
        return result
    half = RESULT_CHARACTERS // 2
    return f"{result[:half]}\n[{over:,} characters left out]\n{result[-half:]}"
