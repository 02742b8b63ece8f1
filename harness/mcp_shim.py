"""`retape mcp`: stands between an MCP client and a server on stdin and stdout.

It only carries lines, to and from the run that it finds. It imports little, to start quickly.
"""

import json
import os
import signal
import socket
import subprocess
import threading
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO
from urllib.parse import urlsplit

from ..errors import RetapeError
from ..wire.mcp.shim_lines import SHIM_HOST, Line
from .process.rendezvous import RUN_VARIABLE, find_run

# How long a server has to end by itself once its input is closed.
_ENDING_SECONDS = 2


def serve(name: str, argv: Sequence[str]) -> int:
    """Gives the exit status. Outside a run it becomes the server, and never returns."""
    url = find_run()
    if connection := url and _connect(url):
        return _Shim(*connection, argv).run(name)
    try:
        os.execvp(argv[0], list(argv))
    except OSError as error:
        raise _cannot_run(argv, error) from None


def _connect(url: str) -> tuple[socket.socket, IO[bytes]] | None:
    """None if that run is over, or no cassette is in use."""
    parts = urlsplit(url)
    password = b64encode(parts.netloc.rpartition("@")[0].encode()).decode()
    head = f"CONNECT {SHIM_HOST}:1 HTTP/1.1\r\nHost: {SHIM_HOST}\r\n"
    head += f"Proxy-Authorization: Basic {password}"
    try:
        run = socket.create_connection((parts.hostname, parts.port or 80))
        run.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        run.sendall(f"{head}\r\n\r\n".encode())
        lines = run.makefile("rb")
        status = lines.readline()
    except ConnectionRefusedError:
        return None
    except (OSError, ValueError) as error:
        raise RetapeError(f"cannot reach the run that {RUN_VARIABLE} names: {error}.") from None
    if status.startswith(b"HTTP/1.1 200") and lines.readline():
        return run, lines
    if status.startswith(b"HTTP/1.1 404"):
        return None
    # Becoming the server now could let a replay reach the real one.
    raise RetapeError(
        f"{RUN_VARIABLE} is not that of the run on its port. Set it anew, or unset it."
    )


class _Shim:
    def __init__(self, run: socket.socket, lines: IO[bytes], argv: Sequence[str]) -> None:
        self._run, self._lines, self._argv = run, lines, argv
        self._sending = threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None

    def run(self, name: str) -> int:
        greeting = {"pid": os.getpid(), "name": name, "argv": self._argv, "cwd": os.getcwd()}
        self._send(json.dumps(greeting).encode() + b"\n")
        signal.signal(signal.SIGTERM, self._terminate)
        # Python would wait at its exit for a thread that is reading `sys.stdin`.
        self._pump(open(0, "rb", closefd=False), Line.CLIENT, Line.CLIENT_END)  # noqa: SIM115
        try:
            with suppress(ConnectionError), open(1, "wb", closefd=False) as client:
                for line in self._lines:
                    self._heed(line[:1], line[1:], client)
        finally:
            status = self._end_server()
        return status

    def _heed(self, kind: bytes, data: bytes, client: IO[bytes]) -> None:
        if kind == Line.CLIENT:
            client.write(data)
            client.flush()
        elif kind == Line.SERVER and self._server and self._server.stdin:
            # A server that has died shows by the end of its output.
            with suppress(BrokenPipeError):
                self._server.stdin.write(data)
                self._server.stdin.flush()
        elif kind == Line.START:
            self._start(json.loads(data))
        elif kind == Line.FAILURE:
            raise RetapeError(data.decode(errors="replace").strip())

    def _start(self, own: dict[str, str | None]) -> None:
        environ = {name: own.get(name, value) for name, value in os.environ.items()}
        kept = {name: value for name, value in environ.items() if value is not None}
        pipe = subprocess.PIPE
        try:
            self._server = subprocess.Popen(self._argv, env=kept, stdin=pipe, stdout=pipe)
        except OSError as error:
            raise _cannot_run(self._argv, error) from None
        self._pump(self._server.stdout or (), Line.SERVER, Line.SERVER_END)

    def _pump(self, lines: Iterable[bytes], kind: Line, end: Line) -> None:
        def copy() -> None:
            with suppress(OSError):
                for line in lines:
                    self._send(kind.value + line.removesuffix(b"\n") + b"\n")
                self._send(end.value + b"\n")

        threading.Thread(target=copy, daemon=True).start()

    def _send(self, line: bytes) -> None:
        with self._sending:
            self._run.sendall(line)

    def _end_server(self) -> int:
        if not (server := self._server):
            return 0
        with suppress(BrokenPipeError):
            if server.stdin:
                server.stdin.close()
        for then in (server.terminate, server.kill):
            with suppress(subprocess.TimeoutExpired):
                server.wait(_ENDING_SECONDS)
            then()
        return server.wait() if server.wait() >= 0 else 128 - server.wait()

    def _terminate(self, number: int, _frame: object) -> None:
        if self._server:
            self._server.terminate()
        os._exit(128 + number)


def _cannot_run(argv: Sequence[str], error: OSError) -> RetapeError:
    return RetapeError(
        f"cannot run {argv[0]}: {error.strerror}. Give the server's command after `--`."
    )
