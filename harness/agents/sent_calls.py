"""Finds a call as the model gave it. A hook has it as the agent has reshaped it."""

from collections import deque

from ...proxy.pipeline import Call, Sink, Source
from ...proxy.stages.capture import Capture, Capturing
from ...wire.http.exchange import Request, header
from ...wire.neutral.model import ToolCall

# Claude Code makes paths absolute and trims text. Codex calls each of its shell tools `Bash`.
_RESHAPING_CLIENTS = ("claude-cli", "codex")
_RESPONSES_KEPT = 64


class SentCalls:
    """The stage that keeps what such agents were last sent, since tools start in mid-stream."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._copies: deque[tuple[Request, Capture]] = deque(maxlen=_RESPONSES_KEPT)

    async def __call__(self, call: Call, sink: Sink) -> None:
        client = header(call.request.headers, "user-agent") or ""
        if client.lower().startswith(_RESHAPING_CLIENTS) and call.request.endpoint.protocol:
            sink = Capturing(call, sink)
            self._copies.appendleft((call.request, sink.capture))
        await self._source(call, sink)

    def latest(self, id_or_name: str) -> ToolCall | None:
        from ...wire.reader import read_response

        for request, capture in self._copies:
            response = capture.response()
            if id_or_name.encode(errors="replace") in response.body:
                reading = read_response(request, response)
                for call in reversed(reading.turn.tool_calls) if reading else ():
                    if id_or_name in (call.id, call.name):
                        return call
        return None
