"""Wraps a stack, and enters each MCP `tools/call` in the ledger as an execution."""

from collections.abc import Callable
from dataclasses import replace

from ...wire.http.exchange import Ending, Execution, Headers, Response, header
from ...wire.json.shapes import Json, text_at
from ...wire.mcp import messages
from ...wire.mcp.json_rpc import answer_in, message_in
from ..journal import Journal
from ..pipeline import Call, Sink, Source, now
from ..sources.revival import Revivals
from .capture import Capture

_WATCHED = (messages.OPENING[0], messages.LIST_TOOLS, messages.CALL_TOOL)
# How many of the latest executions may be the one that makes a call.
_SEARCHED = 64


class McpStage:
    """The stage that reads MCP calls and their answers, whichever transport they came by."""

    def __init__(self, source: Source, journal: Journal) -> None:
        self._source, self._journal = source, journal
        self._revivals = Revivals()
        # Each server's URL, with a tool of it that has no effects.
        self._read_only: set[tuple[str, str]] = set()
        # By their numbers in the ledger, the executions that are under way and not yet reported.
        self._running: dict[int, str] = {}
        # The numbers of the executions that stand for a call.
        self._accounted: set[int] = set()
        # Those whose server has asked for the call again, with more input.
        self._paused: dict[str, int] = {}
        # What enters each call that is under way as cancelled, by its session and id.
        self._cancels: dict[str, Callable[[], None]] = {}

    async def __call__(self, call: Call, sink: Sink) -> None:
        message = message_in(call.request) or {}
        method = text_at(message, "method")
        self._revivals.attach(call)
        if cancel := self._cancels.get(_identify(call, messages.cancelled_id(message))):
            cancel()
        if method not in _WATCHED or (
            method == messages.CALL_TOOL and self._is_reported(messages.tool_called(message)[0])
        ):
            await self._source(call, sink)
        elif method == messages.CALL_TOOL:
            await self._call_tool(call, message, sink)
        else:
            await self._source(call, _Watched(call, sink, lambda got: self._learn(call, got)))

    def claim(self, tool: str) -> int | None:
        """The execution that a tool's own report is about, if a call to it is under way."""
        number = next((number for number, name in self._running.items() if name == tool), None)
        self._running.pop(number or 0, None)
        return number

    def _is_reported(self, tool: str) -> bool:
        """Whether the call is made by a tool of its name that has reported its own start."""
        executions = self._journal.executions
        for number in range(max(len(executions) - _SEARCHED, 0) + 1, len(executions) + 1):
            run = executions[number - 1]
            is_open = (run.tool, run.status, run.function) == (tool, "started", None)
            if is_open and number not in self._accounted:
                self._accounted.add(number)
                return True
        return False

    def _learn(self, call: Call, response: Response) -> None:
        self._revivals.note(call, response)
        tools = messages.read_only_tools(answer_in(response) or {})
        self._read_only.update((call.request.url, tool) for tool in tools)

    async def _call_tool(self, call: Call, message: Json, sink: Sink) -> None:
        journal, (tool, arguments) = self._journal, messages.tool_called(message)
        identity = repr((call.request.url, tool, arguments))
        number = self._paused.pop(identity, 0) if messages.resumes_call(message) else 0
        if not number:
            number = len(journal.executions) + 1
            read_only = (call.request.url, tool) in self._read_only
            started = Execution(tool, arguments, call.started, read_only=read_only)
            journal.put_execution(number, started, call.origin)
            self._accounted.add(number)
        self._running[number], is_over = tool, False

        def conclude(status: str) -> None:
            nonlocal is_over
            if is_over:
                return
            is_over = True
            del self._cancels[name]
            self._running.pop(number, None)
            if status == "started":
                self._paused[identity] = number
            else:
                ended = replace(journal.executions[number - 1], status=status, ended=now())
                journal.put_execution(number, ended, call.origin)

        def on_answer(response: Response) -> None:
            answer = answer_in(response)
            conclude(messages.call_status(answer) if answer else "failed")

        # Two clients that have no session may use one id at once.
        name = _identify(call, message.get("id"))
        name += f" {number}" * (name in self._cancels)
        self._cancels[name] = lambda: conclude("cancelled")
        try:
            await self._source(call, _Watched(call, sink, on_answer))
        finally:
            conclude("cancelled")


def _identify(call: Call, request_id: object) -> str:
    session = header(call.request.headers, messages.SESSION_HEADER)
    return repr((call.request.url, session, request_id))


class _Watched:
    """Hands the whole response to a function, before the client can have its end."""

    def __init__(self, call: Call, client: Sink, on_answer: Callable[[Response], None]) -> None:
        self._capture, self._client, self._on_answer = Capture(call), client, on_answer
        self._is_answered = False

    async def send(self, response: Response) -> None:
        await self._capture.send(response)
        self._answered()
        await self._client.send(response)

    async def start(self, status: int, headers: Headers) -> None:
        await self._capture.start(status, headers)
        await self._client.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await self._capture.write(chunk)
        if self._capture.may_be_last:
            self._answered()
        await self._client.write(chunk)

    async def end(self, ending: Ending) -> None:
        self._answered()
        await self._client.end(ending)

    def _answered(self) -> None:
        if not self._is_answered:
            self._is_answered = True
            self._on_answer(self._capture.response())
