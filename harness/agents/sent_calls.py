"""Finds a call as the model gave it. A hook has it as the agent has reshaped it."""

from collections import deque

from ...proxy.pipeline import Call, Passing, Sink, Source
from ...proxy.stages.capture import Capture
from ...wire.http.exchange import Headers, Response, header
from ...wire.neutral.model import ToolCall

# Claude Code makes paths absolute and trims text. Codex calls each of its shell tools `Bash`.
_RESHAPING_CLIENTS = ("claude-cli", "codex")
_RESPONSES_KEPT = 64


class SentCalls:
    """The stage that keeps what such agents were last sent, since tools start in mid-stream."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._copies: deque[_Copy] = deque(maxlen=_RESPONSES_KEPT)

    async def __call__(self, call: Call, sink: Sink) -> None:
        client = header(call.request.headers, "user-agent") or ""
        if client.lower().startswith(_RESHAPING_CLIENTS) and call.request.endpoint.protocol:
            self._copies.appendleft(sink := _Copy(call, sink))
        await self._source(call, sink)

    def latest(self, id_or_name: str) -> ToolCall | None:
        from ...wire.reader import read_response

        for copy in self._copies:
            response = copy.capture.response()
            if id_or_name.encode(errors="replace") in response.body:
                reading = read_response(copy.request, response)
                for call in reversed(reading.turn.tool_calls) if reading else ():
                    if id_or_name in (call.id, call.name):
                        return call
        return None


class _Copy(Passing):
    def __init__(self, call: Call, sink: Sink) -> None:
        super().__init__(sink)
        self.request, self.capture = call.request, Capture(call)

    async def send(self, response: Response) -> None:
        await self.capture.send(response)
        await super().send(response)

    async def start(self, status: int, headers: Headers) -> None:
        await self.capture.start(status, headers)
        await super().start(status, headers)

    async def write(self, chunk: bytes) -> None:
        await self.capture.write(chunk)
        await super().write(chunk)
