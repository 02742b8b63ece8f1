"""Wraps a stack, and enters each MCP `tools/call` in the ledger as an execution."""

from collections.abc import Awaitable, Callable

from ...wire.http.exchange import Execution, Response, header
from ...wire.json.shapes import Json, as_object, as_sent, text_at
from ...wire.mcp import messages
from ...wire.mcp.json_rpc import answer_in, message_in
from ..journal import Journal
from ..pipeline import Call, Sink, Source, now
from ..sightings import MCP, Sightings
from ..sources.revival import Revivals
from .capture import Capturing

_WATCHED = (messages.OPENING[0], messages.LIST_TOOLS, messages.CALL_TOOL)


class McpStage:
    """The stage that reads MCP calls and their answers, whichever transport they came by."""

    def __init__(
        self,
        source: Source,
        journal: Journal,
        on_start: Callable[[str], Awaitable[None]],
    ) -> None:
        """`on_start` is given the name of each tool before its call goes on."""
        self._on_start = on_start
        self._source, self.sightings = source, Sightings(journal)
        self._revivals = Revivals()
        # Each server's URL, with a tool of it that has no effects.
        self._read_only: set[tuple[str, str]] = set()
        # The executions whose server has asked for the call again, with more input.
        self._paused: dict[str, int] = {}
        # What enters each call that is under way as cancelled, by its session and id.
        self._cancels: dict[str, Callable[[], None]] = {}

    async def __call__(self, call: Call, sink: Sink) -> None:
        message = message_in(call.request) or {}
        method = text_at(message, "method")
        self._revivals.attach(call)
        if cancel := self._cancels.get(_identify(call, messages.cancelled_id(message))):
            cancel()
        if method not in _WATCHED:
            await self._source(call, sink)
        elif method == messages.CALL_TOOL:
            await self._call_tool(call, message, sink)
        else:
            await self._source(call, _Watched(call, sink, lambda got: self._learn(call, got)))

    def _learn(self, call: Call, response: Response) -> None:
        self._revivals.note(call, response)
        tools = messages.read_only_tools(answer_in(response) or {})
        self._read_only.update((call.request.url, tool) for tool in tools)

    async def _call_tool(self, call: Call, message: Json, sink: Sink) -> None:
        tool, arguments = messages.tool_called(message)
        identity = repr((call.request.url, tool, arguments))
        number = self._paused.pop(identity, 0) if messages.resumes_call(message) else 0
        if not number:
            key = as_sent(as_object(arguments).get("idempotency_key"))
            read_only = (call.request.url, tool) in self._read_only
            started = Execution(tool, arguments, call.started, None, key, read_only)
            number = self.sightings.start(started, MCP, call.origin)
        is_over = False

        def conclude(status: str) -> None:
            nonlocal is_over
            if is_over:
                return
            is_over = True
            del self._cancels[name]
            if status == "started":
                self._paused[identity] = number
            else:
                self.sightings.end(number, status, now(), call.origin)

        def on_answer(response: Response) -> None:
            answer = answer_in(response)
            conclude(messages.call_status(answer) if answer else "failed")

        # Two clients that have no session may use one id at once.
        name = _identify(call, message.get("id"))
        name += f" {number}" * (name in self._cancels)
        self._cancels[name] = lambda: conclude("cancelled")
        try:
            await self._on_start(tool)
            await self._source(call, _Watched(call, sink, on_answer))
        finally:
            conclude("cancelled")


def _identify(call: Call, request_id: object) -> str:
    session = header(call.request.headers, messages.SESSION_HEADER)
    return repr((call.request.url, session, request_id))


class _Watched(Capturing):
    """Hands the whole response to a function, before the client can have its end."""

    def __init__(self, call: Call, client: Sink, on_answer: Callable[[Response], None]) -> None:
        super().__init__(call, client)
        self._on_answer: Callable[[Response], None] | None = on_answer

    def completed(self) -> None:
        if on_answer := self._on_answer:
            self._on_answer = None
            on_answer(self.capture.response())
