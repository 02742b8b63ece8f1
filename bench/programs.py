"""Starts retape, its peers and the provider on loopback."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from workload import PATH

HERE = Path(__file__).resolve().parent
RETAPE = Path(sys.executable).with_name("retape")
AIMOCK = HERE / ".peers/node_modules/.bin/llmock"
MITMDUMP = RETAPE.with_name("mitmdump")
PORT = "{port}"
# Like a user's, it has a folder in which retape keeps its CA between launches.
_DATA_HOME = tempfile.TemporaryDirectory()
ENVIRONMENT = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "XDG_DATA_HOME": _DATA_HOME.name}

# What was measured, retape's figure, and the peer's figure with the ratio.
Row = tuple[str, str, str]


@dataclass
class Running:
    process: psutil.Popen
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def post(self, body: bytes, expect: int = 200) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("POST", PATH, body, {"content-type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        assert response.status == expect, answer[:500]
        return answer


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*argv: object, port: int = 0) -> Iterator[Running]:
    """Returns as soon as it accepts a connection. Its log is written, to nowhere."""
    port = port or free_port()
    words = [str(word).replace(PORT, str(port)) for word in argv]
    process = psutil.Popen(
        words, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        while True:
            assert process.poll() is None, f"{words} did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.002)
        yield Running(process, port)
    finally:
        if process.poll() is None:
            process.terminate()
        # mitmdump sometimes ignores SIGTERM.
        for survivor in psutil.wait_procs([process], timeout=15)[1]:
            survivor.kill()


def retape(*arguments: object):
    return running(RETAPE, *arguments, "--port", PORT)


def provider(gap_ms: int = 0, port: int = 0):
    return running(sys.executable, HERE / "provider.py", PORT, gap_ms, port=port)


def aimock(*arguments: object):
    return running(AIMOCK, "--port", PORT, *arguments)


def mitmproxy(folder: Path, upstream: str, *arguments: object):
    mode = f"reverse:{upstream}@127.0.0.1:{PORT}"
    settings = ("--set", f"confdir={folder}/mitmproxy", "--set", "connection_strategy=lazy")
    return running(MITMDUMP, "--mode", mode, *settings, *arguments)


def mitmproxy_replay(folder: Path, upstream: str, flows: Path):
    settings = ("--set", "server_replay_reuse=true", "--set", "server_replay_extra=404")
    return mitmproxy(folder, upstream, "--server-replay", flows, *settings)


def seconds(*argv: object, runs: int = 1, check: bool = True, **options) -> float:
    """The fastest of some runs of a command."""
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        subprocess.run(
            list(map(str, argv)),
            env=ENVIRONMENT,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=check,
            **options,
        )
        times.append(time.perf_counter() - began)
    return min(times)


def print_rows(rows: list[Row]) -> None:
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
