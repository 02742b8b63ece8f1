"""What retape adds to a launch, to a call to an MCP server, and to a WebSocket's message."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import PORT, RETAPE, Row, print_rows, running, seconds
from websockets.sync.client import connect
from websockets.sync.server import serve

WEATHER = Path(__file__).parent.parent / "cassettes/weather.tape"
LAUNCHES = 15
# How many messages, and the bytes in each.
LOADS = [(500, 200), (5000, 200), (200, 100_000)]
ECHO = """
import json, sys
for asked in map(json.loads, sys.stdin):
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": asked["params"]}), flush=True)
"""


def message(number: int, size: int) -> str:
    params = {"name": "echo", "arguments": {"n": number, "text": "some words " * (size // 11)}}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})


def microseconds(ask, count: int, size: int) -> float:
    """For each round trip, after the first."""
    ask(message(0, size))
    messages = [message(number, size) for number in range(1, count)]
    began = time.perf_counter()
    for each in messages:
        assert "some words" in ask(each)
    return (time.perf_counter() - began) / len(messages) * 1e6


def over_stdio(wrapper: list, count: int, size: int) -> float:
    shim = [*wrapper, "-q", "--", RETAPE, "mcp", "--"] if wrapper else []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*shim, sys.executable, "-c", ECHO], text=True, **pipes) as server:

        def ask(line: str) -> str:
            print(line, file=server.stdin, flush=True)
            return server.stdout.readline()

        return microseconds(ask, count, size)


def over_socket(port: int, count: int, size: int) -> float:
    with connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None, compression=None) as socket:
        return microseconds(lambda text: socket.send(text) or socket.recv(), count, size)


def echo(socket) -> None:
    for text in socket:
        socket.send(text)


def row(what: str, load: tuple[int, int], alone: float, recorded: float, replayed: float) -> Row:
    ours = f"recorded {recorded:,.0f} µs; replayed {replayed:,.0f} µs"
    beside = f"{recorded / alone:.1f}x and {replayed / alone:.1f}x the echo server's own"
    return f"{what}, {load[0]:,} of {load[1]:,} bytes", ours, beside


def run() -> list[Row]:
    replay = (RETAPE, "replay", WEATHER)
    sealed, bare = (
        seconds(*replay, *flags, "--", "true", runs=LAUNCHES, check=False)
        for flags in ((), ("--live", "*"))
    )
    added = f"{(sealed - bare) * 1000:.0f} ms more than with base URLs alone"
    rows = [("A wrapped command, with the CA and the seal", f"{sealed * 1000:.0f} ms", added)]
    with TemporaryDirectory() as folder, serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.socket.getsockname()[1]
        for number, load in enumerate(LOADS):
            tape = f"{folder}/mcp-{number}.tape"
            ways = ([], [RETAPE, "record", tape], [RETAPE, "replay", tape])
            rows.append(row("MCP calls over stdio", load, *(over_stdio(w, *load) for w in ways)))
        for number, load in enumerate(LOADS):
            tape, times = f"{folder}/socket-{number}.tape", [over_socket(port, *load)]
            for way in (
                ("record", tape, "--upstream", f"http://127.0.0.1:{port}"),
                ("replay", tape),
            ):
                with running(RETAPE, *way, "--port", PORT) as proxy:
                    times.append(over_socket(proxy.port, *load))
            rows.append(row("WebSocket round trips", load, *times))
        server.shutdown()
    return rows


if __name__ == "__main__":
    print_rows(run())
