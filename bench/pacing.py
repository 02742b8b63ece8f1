"""200 paced streams at once: the relay's CPU and added delay, and the accuracy of `--speed 1`."""

import asyncio
import re
import time
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import uvloop
from programs import Row, Running, mitmproxy, print_rows, provider, retape
from workload import EVENTS, PATH, exchange, request_body

from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette

STREAMS = 200
GAP_MS = 25
STAMP = re.compile(rb"@(\d+)@")


class Reader(asyncio.Protocol):
    """Only notes when each read came, so that the client adds little to the delay."""

    def __init__(self) -> None:
        self.reads: list[tuple[int, bytes]] = []
        self.done = asyncio.get_running_loop().create_future()
        self.sent = 0

    def data_received(self, data: bytes) -> None:
        self.reads.append((time.monotonic_ns(), data))
        if b"[DONE]" in data:
            self.done.set_result(None)


async def read_streams(port: int) -> list[Reader]:
    loop = asyncio.get_running_loop()
    bodies = [request_body(number, 1000) for number in range(STREAMS)]
    connections = [await loop.create_connection(Reader, "127.0.0.1", port) for _ in bodies]
    for body, (transport, reader) in zip(bodies, connections, strict=True):
        head = (
            f"POST {PATH} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        reader.sent = time.monotonic_ns()
        transport.write(head.encode() + body)
        # Agents do not all start in the same millisecond.
        await asyncio.sleep(0.002)
    await asyncio.wait_for(asyncio.gather(*(reader.done for _, reader in connections)), 120)
    for transport, _ in connections:
        transport.close()
    return [reader for _, reader in connections]


def p99(values: list[float]) -> float:
    return quantiles(values, n=100)[-1]


def relay(server: Running) -> tuple[float, float]:
    """Microseconds of CPU for each event, and the p99 of its delay in milliseconds."""
    before = server.cpu_seconds()
    readers = uvloop.run(read_streams(server.port))
    cpu = server.cpu_seconds() - before
    delays = [
        (at - int(sent)) / 1e6
        for each in readers
        for at, data in each.reads
        for sent in STAMP.findall(data)
    ]
    assert len(delays) == STREAMS * (EVENTS - 1)
    return cpu / len(delays) * 1e6, p99(delays)


def relay_rows(folder: Path) -> list[Row]:
    with provider(GAP_MS) as upstream:
        _, direct = relay(upstream)
        with retape("record", folder / "relay.tape", "--upstream", upstream.url) as server:
            cpu, delay = relay(server)
        streaming = ("--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true")
        with mitmproxy(folder, upstream.url, *streaming, "-w", folder / "flows") as server:
            peer_cpu, peer_delay = relay(server)
    return [
        (
            "Relay of 200 paced streams: CPU per event",
            f"{cpu:.0f} µs",
            f"mitmproxy {peer_cpu:.0f} µs: {cpu / peer_cpu:.2f} of it",
        ),
        (
            "The same: added delay, p99",
            f"{delay - direct:.1f} ms",
            f"mitmproxy {peer_delay - direct:.1f} ms",
        ),
    ]


def speed_row(folder: Path) -> Row:
    tape = folder / "paced.tape"
    save_cassette(
        tape, Cassette("", [exchange(n, gap_ms=GAP_MS) for n in range(STREAMS)]), overwrite=False
    )
    with retape("replay", tape, "--speed", 1) as server:
        readers = uvloop.run(read_streams(server.port))
    errors = []
    for reader in readers:
        times = [
            at
            for at, data in reader.reads
            for _ in range(data.count(b"\r\ndata: ") + data.startswith(b"data: "))
        ]
        assert len(times) == EVENTS
        errors += [abs((at - reader.sent) / 1e6 - n * GAP_MS) for n, at in enumerate(times, 1)]
    return "Replay of 200 streams at `--speed 1`: error, p99", f"{p99(errors):.1f} ms", ""


def run() -> list[Row]:
    with TemporaryDirectory() as name:
        return [*relay_rows(Path(name)), speed_row(Path(name))]


if __name__ == "__main__":
    print_rows(run())
