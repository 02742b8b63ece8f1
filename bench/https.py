"""Replay through each front that ends TLS, at a size and ten times that, beside the base URL.

It runs on a Python that has the extra `https`. The host is made up, and replay connects to nothing.
"""

import http.client
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from h2.connection import H2Connection
from h2.events import DataReceived, StreamEnded
from programs import PORT, RETAPE, Row, Running, print_rows, running
from workload import EVENTS, PATH, exchange

from retape.proxy.transports.forward.authority import users_authority
from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Exchange

HOST = "llm.invalid"
ROUNDS = 3
# What grows, its smaller size, and the exchanges that a size stands for.
CASES: list[tuple[str, int, Callable[[int], list[Exchange]]]] = [
    ("{:,} requests on one connection", 200, lambda n: [exchange(1)] * n),
    ("a request of {:,} KB", 2_000, lambda n: [exchange(2, size=n * 1000)]),
    ("a stream of {:,} events", 25 * EVENTS, lambda n: [exchange(3, events=n)]),
]

Ask = Callable[[bytes], bytes]


def over_http1(connection: http.client.HTTPConnection) -> Ask:
    def ask(body: bytes) -> bytes:
        connection.request("POST", PATH, body)
        return connection.getresponse().read()

    return ask


def by_base_url(server: Running, _: ssl.SSLContext) -> Ask:
    return over_http1(http.client.HTTPConnection("127.0.0.1", server.port))


def tunnel(server: Running, trust: ssl.SSLContext, protocol: str) -> http.client.HTTPSConnection:
    trust.set_alpn_protocols([protocol])
    connection = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
    connection.set_tunnel(HOST)
    connection.connect()
    return connection


def by_http1(server: Running, trust: ssl.SSLContext) -> Ask:
    return over_http1(tunnel(server, trust, "http/1.1"))


def by_http2(server: Running, trust: ssl.SSLContext) -> Ask:
    tls = tunnel(server, trust, "h2").sock
    h2 = H2Connection()
    h2.initiate_connection()
    head = [(":method", "POST"), (":scheme", "https"), (":authority", HOST), (":path", PATH)]

    def receive() -> list:
        tls.sendall(h2.data_to_send())
        return h2.receive_data(tls.recv(1 << 16))

    def ask(body: bytes) -> bytes:
        stream, answer = h2.get_next_available_stream_id(), bytearray()
        h2.send_headers(stream, head)
        for start in range(0, len(body), 1 << 14):
            while h2.local_flow_control_window(stream) < 1 << 14:
                receive()
            h2.send_data(stream, body[start : start + (1 << 14)])
        h2.end_stream(stream)
        while True:
            for event in receive():
                if isinstance(event, DataReceived):
                    answer += event.data
                    h2.acknowledge_received_data(event.flow_controlled_length, stream)
                elif isinstance(event, StreamEnded):
                    return bytes(answer)

    return ask


def milliseconds(ask: Ask, exchanges: list[Exchange]) -> float:
    began = time.perf_counter()
    for each in exchanges:
        assert ask(each.request.body) == each.response.body
    return (time.perf_counter() - began) * 1000


def measure(folder: Path, exchanges: list[Exchange]) -> list[float]:
    """The best round by the built-in front, the base URL, and mitmproxy's HTTP/1.1 and HTTP/2."""
    tape = folder / "run.tape"
    save_cassette(tape, Cassette("bench", exchanges[:1]), overwrite=True)
    with users_authority({"XDG_DATA_HOME": str(folder)}) as authority:
        trust = ssl.create_default_context(cafile=authority.bundle({}))
    replay = ("env", f"XDG_DATA_HOME={folder}", RETAPE, "replay", tape, "--port", PORT)
    times = []
    for flags, ways in (((), (by_http1, by_base_url)), (("--https",), (by_http1, by_http2))):
        with running(*replay, *flags) as server:
            server.post(exchanges[0].request.body)
            for way in ways:
                times.append(
                    min(milliseconds(way(server, trust), exchanges) for _ in range(ROUNDS))
                )
    return times


def run() -> list[Row]:
    rows = []
    with TemporaryDirectory() as folder:
        for what, size, make in CASES:
            for n in (size, size * 10):
                own, plain, one, two = measure(Path(folder), make(n))
                beside = f"`--https` {one / own:.1f}x that, over HTTP/2 {two / own:.1f}x"
                beside += f"; the base URL {plain / own:.2f}x"
                rows.append((f"Through TLS, {what.format(n)}", f"{own:,.0f} ms", beside))
    return rows


if __name__ == "__main__":
    print_rows(run())
