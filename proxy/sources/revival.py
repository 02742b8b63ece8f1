"""Opens a live MCP session for a client whose own was replayed, when `--append` needs one."""

import asyncio
from dataclasses import dataclass, field, replace

from ...wire.http.exchange import Request, Response, header, without
from ...wire.json.exact import dumps
from ...wire.mcp.messages import OPENING, SESSION_HEADER, stock_answer
from ..pipeline import Call, Discard, Sink, Source
from ..stages.capture import Capture

_INITIALIZED = dumps({"jsonrpc": "2.0", "method": OPENING[1]})


@dataclass
class _Revival:
    opening: Call
    live_id: str | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def send(self, source: Source, call: Call, sink: Sink) -> None:
        if self.live_id is None and (stock := stock_answer(call.request)):
            # As a repeat, it is not added to the cassette.
            call.origin = "repeated"
            await sink.send(stock)
            return
        async with self.lock:
            if self.live_id is None:
                await self._open(source, call)
        call.sent = self._in_session(call.sent)
        await source(call, sink)

    async def _open(self, source: Source, call: Call) -> None:
        """If that fails, the call goes as it is, and gets the server's own refusal."""
        answer = Capture(self.opening)
        await source(replace(self.opening), answer)
        self.live_id = header(answer.response().headers, SESSION_HEADER)
        if self.live_id:
            notice = self._in_session(replace(call.request, body=_INITIALIZED))
            notice.headers = without(notice.headers, "mcp-method", "mcp-name")
            await source(replace(call, sent=notice), Discard())

    def _in_session(self, request: Request) -> Request:
        if self.live_id is None:
            return request
        headers = [*without(request.headers, SESSION_HEADER), (SESSION_HEADER, self.live_id)]
        return replace(request, headers=headers)


class Revivals:
    """The sessions of Streamable HTTP whose ids came from a cassette, which no server knows."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str, str | None], _Revival] = {}

    def note(self, call: Call, response: Response) -> None:
        session = header(response.headers, SESSION_HEADER)
        is_new = session and not header(call.request.headers, SESSION_HEADER)
        if is_new and call.origin in ("replayed", "repeated", "lent"):
            self._sessions[call.request.url, session] = _Revival(call)

    def attach(self, call: Call) -> None:
        session = header(call.request.headers, SESSION_HEADER)
        if revival := self._sessions.get((call.request.url, session)):
            call.via = revival.send
