"""The proxy's half of `retape mcp`. The shim owns both processes' pipes, and retape all else."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import quote

from ...store.redact.placeholders import plain_text
from ...wire.framing.framer import Framing
from ...wire.framing.frames import FRAMERS
from ...wire.http.exchange import CHANNEL_HEADER, Ending, Request, Response
from ...wire.json.exact import dumps
from ...wire.json.shapes import json_object
from ...wire.mcp import json_rpc
from ...wire.mcp.messages import STDIO_ORIGIN
from ...wire.mcp.shim_lines import Line
from ...wire.reader import read_error
from ..outcome import ProblemKind
from ..pipeline import Call, Discard, Sink, Source, now
from ..routes import Route
from ..session import Session
from .inner import EVENTS, JSON, InnerClient
from .mcp_link import McpLink

# A longer word of a command, such as a script, is named by its digest.
_LONGEST_WORD = 60
# When a replayed server ends, its last answers are already on their way.
_LAST_ANSWERS_SECONDS = 0.5
# Most servers in this folder are called `index.js`, and only their package tells them apart.
_PACKAGES = "node_modules/"
_HEADERS = [(CHANNEL_HEADER, "stdio")]


class StdioLink(McpLink):
    """One `retape mcp`, from its greeting until it or its server ends.

    It may outlast its first session, as a fixture's client does. Each call goes to the current one.
    """

    def __init__(
        self,
        session: Session,
        current: Callable[[], Session | None],
        writer: asyncio.StreamWriter,
        own: Mapping[str, str | None],
    ) -> None:
        """`own` has the user's values of the variables that retape sets, for the server."""
        super().__init__()
        self._session, self._current, self._writer, self._own = session, current, writer, own
        self._said: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._url = ""
        # The opening call's sink, for as long as that call is being recorded.
        self._standing: Sink | None = None

    async def run(self, reader: asyncio.StreamReader) -> None:
        match json_object(await reader.readline()):
            case {"pid": int(pid), "name": str(name), "argv": [*argv], "cwd": str(cwd)}:
                name = self._name(pid, name, list(map(str, argv)), cwd)
            case _:
                return
        if not name:
            return
        self._url = (
            f"{STDIO_ORIGIN}/{quote(name.replace(' ', '+'), safe='/+@=:[]', errors='replace')}"
        )
        self.tasks.start(self._stand())
        try:
            with suppress(ConnectionError, ValueError):
                while (line := await reader.readline()).endswith(b"\n"):
                    self._heed(line[:1], line[1:].rstrip(b"\r\n"))
        finally:
            await self.tasks.close()

    async def carry(self, upstream: Source, call: Call, sink: Sink) -> None:
        call.origin, self._has_begun = "upstream", True
        self._standing = None if isinstance(sink, Discard) else sink
        try:
            await asyncio.shield(self.tasks.start(super().carry(upstream, call, sink)))
        finally:
            self._standing = None

    def _name(self, pid: int, given: str, argv: list[str], cwd: str) -> str:
        """Empty if another server has it, since each would get the other's recordings."""
        session = self._session
        name = given or _default_name(_without_secrets(argv, session.redactor.text), cwd)
        if not given and any(n == name and a != argv for n, a in session.shims.values()):
            why = f"two MCP servers are both known as `{name}`. Give each a `retape mcp --name`."
            session.tally.add_problem(ProblemKind.REFUSAL, why)
            self._tell(Line.FAILURE, why.encode(errors="replace"))
            return ""
        session.shims[pid] = name, argv
        return name

    def _heed(self, kind: bytes, data: bytes) -> None:
        if kind == Line.CLIENT and data.strip():
            self.take(Request("POST", self._url, [*JSON, *_HEADERS], data), self._new_client())
        elif kind == Line.CLIENT_END:
            self.tasks.start(self._close_after(None))
        elif kind == Line.SERVER_END or (kind == Line.SERVER and data):
            self._said.put_nowait(data if kind == Line.SERVER else None)

    async def _stand(self) -> None:
        # The end of the session cuts this call and cancels its task, but leaves the channel open.
        client = InnerClient(self._emit, lambda: None)
        request = Request("GET", self._url, [("accept", EVENTS[0][1]), *_HEADERS])
        await self._session.handle(request, client, self.adapt_opening)
        if refusal := client.refusal:
            self._tell(Line.FAILURE, read_error(refusal).removeprefix("retape: ").encode())
        await self._close_after(0 if refusal else _LAST_ANSWERS_SECONDS)

    async def _answer(self, request: Request, client: InnerClient) -> None:
        if session := self._current():
            await session.handle(request, client, self._adapt)
        else:
            call = Call(0, request, request, Route("", STDIO_ORIGIN), "", now())
            await self.ask(request.body, _no_upstream, call, client)
        message, refusal = json_object(request.body) or {}, client.refusal
        if refusal and json_rpc.is_request(message):
            await self._emit(dumps(json_rpc.error_answer(message["id"], read_error(refusal))))

    async def _close_after(self, seconds: float | None) -> None:
        await self.answered(seconds)
        self._writer.close()

    def _new_client(self) -> InnerClient:
        return InnerClient(self._emit, self._writer.close)

    async def _emit(self, data: bytes) -> None:
        self._tell(Line.CLIENT, data)

    def _tell(self, kind: Line, data: bytes) -> None:
        # Waiting for the shim to read could lock both of its pipes against each other.
        if not self._writer.is_closing():
            self._writer.write(b"%s%s\n" % (kind.value, data.replace(b"\n", b" ")))

    async def _connect(self, upstream: Source, call: Call, sink: Sink) -> None:
        self._tell(Line.START, dumps(dict(self._own)))
        await sink.start(200, EVENTS)
        self._ready.set()
        while data := await self._said.get():
            if await self.deliver(data):
                continue
            if self._standing:
                await sink.write(FRAMERS[Framing.SSE].encode(data))
            else:
                await self._emit(data)
        if self._standing:
            await sink.end(Ending.FINISHED)
        else:
            self._writer.close()

    async def _post(self, data: bytes, upstream: Source, call: Call) -> Response | None:
        self._tell(Line.SERVER, data)


async def _no_upstream(call: Call, sink: Sink) -> None:
    raise AssertionError("the shim is this link's only way to its server")


def _without_secrets(argv: Sequence[str], redact: Callable[[str], str]) -> list[str]:
    """Each word is read after the one before it, which may be a flag such as `--token`."""
    words: list[str] = []
    for before, word in zip(["", *argv], argv, strict=False):
        flag = f"{before}=" if before.startswith("-") and "=" not in before else ""
        words.append(plain_text(redact(flag + word)).removeprefix(flag))
    return words


def _default_name(argv: Sequence[str], cwd: str) -> str:
    """The command, less all that names one machine's folders or interpreter."""
    words = [re.sub(r"(?<=[a-z])[\d.]+$", "", PurePath(argv[0]).name)]
    for word in argv[1:]:
        flag, equals, value = word.rpartition("=") if word.startswith("-") else ("", "", word)
        if _PACKAGES in value:
            value = value.rpartition(_PACKAGES)[2]
        elif os.path.isabs(value):
            path = PurePath(value)
            value = str(path.relative_to(cwd) if path.is_relative_to(cwd) else path.name)
        word = flag + equals + value.removeprefix("./")
        digest = hashlib.sha256(word.encode(errors="replace")).hexdigest()[:8]
        words.append(digest if len(word) > _LONGEST_WORD else word)
    return " ".join(words)
