"""What the client and the upstream each see of a recording proxy."""

import gzip
import http.client
import json
import random
import socket
import struct
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import brotli
import pytest
from support import (
    CHAT,
    DONE,
    Provider,
    Proxy,
    chat,
    chat_event,
    eventually,
    logged_exchanges,
    needs_shared,
    query,
    recorder,
    traffic_files,
)
from support.broken_traffic import ALL, PROSE
from support.broken_traffic import exchange as written

from retape.store.files import open_cassette
from retape.wire.reader import read_response

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}
SSE = ("content-type", "text/event-stream")


def recorded(tape):
    return list(open_cassette(str(tape)).exchanges)


def in_pieces(data, rng):
    cuts = sorted(rng.sample(range(1, len(data)), min(len(data) - 1, rng.randrange(40))))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


@needs_shared
def test_all_reference_traffic_replays_byte_for_byte(tape):
    exchanges = [exchange for path in traffic_files() for exchange in logged_exchanges(path)]
    assert len(exchanges) == 517
    rng, answers = random.Random(3), iter(exchanges)

    def answer(call):
        response = next(answers).response
        call.stream(in_pieces(response.body, rng), response.status, response.headers)

    def run_through(proxy):
        for exchange in exchanges:
            request, endpoint = exchange.request, exchange.request.endpoint
            target = f"{endpoint.path}?{endpoint.query}".rstrip("?")
            got = proxy.ask(target, request.body, dict(request.headers), request.method)
            assert (got.status, got.body) == (exchange.response.status, exchange.response.body)
        assert proxy.stop() == 0

    with Provider(answer) as provider, recorder(tape, provider) as proxy:
        run_through(proxy)
    assert [call.body for call in provider.calls] == [e.request.body for e in exchanges]
    assert [e.request.body for e in recorded(tape)] == [e.request.body for e in exchanges]
    with Proxy("replay", tape, "--strict") as proxy:
        run_through(proxy)


def test_each_chunk_is_relayed_before_the_next_is_sent(tape):
    pieces, received = [b'data: {"half', b' an event"}\n', b"\n", DONE], threading.Semaphore(0)

    def answer(call):
        call.head()
        for piece in pieces:
            assert received.acquire(timeout=20)
            call.chunk(piece)
        call.chunk(b"")

    with Provider(answer) as provider, recorder(tape, provider) as proxy, proxy.open() as response:
        for piece in pieces:
            received.release()
            assert response.read1() == piece
    assert [end for end, _ in recorded(tape)[0].response.chunks] == [12, 24, 25, 39]


@pytest.mark.parametrize(("last", "ending"), [(chat_event("a"), "cancelled"), (DONE, "finished")])
def test_a_hang_up_reaches_the_upstream_and_is_a_finish_after_the_terminal_event(
    tape, last, ending
):
    hung_up = threading.Event()

    def answer(call):
        call.head()
        call.chunk(last)
        if call.wait_for_hang_up():
            hung_up.set()

    with Provider(answer) as provider, recorder(tape, provider) as proxy:
        with proxy.open() as response:
            assert response.read1() == last
        assert hung_up.wait(20)
    assert query(tape, "SELECT ending FROM exchanges") == [(ending,)]


@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.parametrize(("short", "ending"), [(0, "finished"), (1, "cancelled")])
def test_a_hang_up_at_each_protocols_end_is_a_finish(tape, protocol, short, ending):
    sent = written(protocol, PROSE)
    reading = read_response(sent.request, sent.response)
    body = sent.response.body[: reading.raw[reading.terminal - 1 - short].end]

    def answer(call):
        call.head(200, sent.response.headers)
        call.chunk(body)
        call.wait_for_hang_up()

    with Provider(answer) as provider, recorder(tape, provider) as proxy:
        path = sent.request.url.removeprefix(sent.request.origin)
        with proxy.open(path, sent.request.body) as response:
            assert response.read(len(body)) == body
        eventually(lambda: "#1 " in proxy.stderr)
    assert query(tape, "SELECT ending FROM exchanges") == [(ending,)]


def test_a_client_that_gives_up_before_the_head_replays_as_a_broken_connection(tape):
    with (
        Provider(lambda call: call.wait_for_hang_up()) as provider,
        recorder(tape, provider) as proxy,
    ):
        connection = proxy.connect()
        connection.request("POST", CHAT, b"{}")
        eventually(lambda: provider.calls)
        connection.close()
        eventually(lambda: "cancelled" in proxy.stderr)
    with Proxy("replay", tape) as proxy, pytest.raises(http.client.RemoteDisconnected):
        proxy.ask(body=b"{}")


@pytest.mark.parametrize("length", [None, 10_000_000])
def test_a_broken_stream_delivers_its_bytes_and_breaks_again_on_replay(tape, length):
    sent = chat_event("x" * 500) * 4000

    def answer(call):
        call.head(length=length)
        (call.wfile.write if length else call.chunk)(sent)
        call.close_connection = True

    def assert_broken(proxy):
        with proxy.open() as response:
            time.sleep(0.2)
            got = b""
            with pytest.raises(http.client.IncompleteRead):
                while chunk := response.read1():
                    got += chunk
                raise http.client.IncompleteRead(got) if response.length else AssertionError
        assert got == sent

    with Provider(answer) as provider, recorder(tape, provider) as proxy:
        assert_broken(proxy)
    with Proxy("replay", tape) as proxy:
        assert_broken(proxy)


def test_a_reset_of_a_body_that_ends_with_its_connection_is_a_cut(tape):
    def answer(call):
        call.wfile.write(
            b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + chat_event("a")
        )
        time.sleep(0.2)
        call.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        socket.close(call.connection.detach())
        call.close_connection = True

    with (
        Provider(answer) as provider,
        recorder(tape, provider) as proxy,
        pytest.raises(http.client.IncompleteRead),
    ):
        proxy.ask()


@pytest.mark.parametrize("coding", CODINGS)
def test_compression_in_both_directions(tape, coding):
    request, stream = json.dumps(chat("hello")).encode(), chat_event("é" * 3_000_00) * 3 + DONE
    packed = CODINGS[coding](stream)

    def answer(call):
        call.stream(in_pieces(packed, random.Random(4)), 200, [SSE, ("content-encoding", coding)])

    sent = CODINGS[coding](request)
    with Provider(answer) as provider, recorder(tape, provider) as proxy:
        live = proxy.ask(body=sent, headers={"content-encoding": coding})
    assert (live.body, live.headers["content-encoding"]) == (packed, coding)
    assert (provider.calls[0].body, provider.calls[0].headers["content-encoding"]) == (sent, coding)
    assert recorded(tape)[0].request.body == request
    with Proxy("replay", tape) as proxy:
        again = proxy.ask(body=request)
    assert (again.body, again.headers["content-encoding"]) == (stream, None)


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd", "unheard-of"])
def test_bodies_that_cannot_be_parsed_are_relayed_and_recorded(tape, coding):
    junk, headers = b"\xff\x00{not what it says" * 9, {"content-encoding": coding}
    with (
        Provider(lambda call: call.reply(junk, 200, headers.items())) as provider,
        recorder(tape, provider) as proxy,
    ):
        assert proxy.ask(body=junk, headers=headers).body == provider.calls[0].body == junk
    with Proxy("replay", tape) as proxy:
        again = proxy.ask(body=junk, headers=headers)
    assert (again.body, again.headers["content-encoding"]) == (junk, coding)


def test_headers_and_redirects(tape):
    long = "v" * 100_000
    answer_headers = [
        ("location", "/elsewhere"),
        ("link", "a"),
        ("link", "b"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
    ]

    def check(response):
        assert (response.status, response.headers["location"]) == (307, "/elsewhere")
        assert response.headers.get_all("link") == ["a", "b"]
        assert "x-hop" not in response.headers

    with (
        Provider(lambda call: call.reply(b"", 307, answer_headers)) as provider,
        recorder(tape, provider) as proxy,
    ):
        connection = proxy.connect()
        connection.putrequest("GET", "/a%2Fb?q=%20+", skip_accept_encoding=True)
        for pair in (
            ("x-a", "1"),
            ("x-a", "2"),
            ("connection", "x-b"),
            ("x-b", "1"),
            ("te", "gzip"),
            ("x-long", long[:60_000]),
            ("x-latin", "é"),
        ):
            connection.putheader(*pair)
        connection.endheaders()
        check(connection.getresponse())
        connection.close()
    [call] = provider.calls
    assert call.path == "/a%2Fb?q=%20+"
    assert [name.lower() for name in call.headers] == ["host", "x-a", "x-a", "x-long", "x-latin"]
    with Proxy("replay", tape) as proxy:
        check(proxy.ask("/a%2Fb?q=%20+", method="GET"))


@pytest.mark.parametrize(
    ("method", "status"), [("DELETE", 204), ("HEAD", 200), ("PUT", 418), ("GET", 304)]
)
def test_any_method_and_status(tape, method, status):
    with (
        Provider(lambda call: call.head(status, length=0)) as provider,
        recorder(tape, provider) as proxy,
    ):
        assert proxy.ask("/files/1", method=method).status == status
    with Proxy("replay", tape) as proxy:
        assert proxy.ask("/files/1", method=method).status == status


def test_multipart_matches_under_another_boundary(tape):
    def upload(proxy, boundary, content):
        body = b"--%s\r\n\r\n%s\r\n--%s--\r\n" % (boundary, content, boundary)
        return proxy.ask(
            "/v1/files",
            body,
            {"content-type": f"multipart/form-data; boundary={boundary.decode()}"},
        ).status

    with Provider() as provider, recorder(tape, provider) as proxy:
        upload(proxy, b"one", b"\x00\xff")
    with Proxy("replay", tape) as proxy:
        assert (upload(proxy, b"another", b"\x00\xff"), upload(proxy, b"one", b"\x00")) == (
            200,
            400,
        )


def test_huge_bodies_and_events_pass(tape):
    request = json.dumps(chat(random.Random(5).randbytes(25_000_000).hex())).encode()
    event = chat_event("x" * 10_000_000)
    with (
        Provider(lambda call: call.stream([event] * 5 + [DONE])) as provider,
        recorder(tape, provider) as proxy,
    ):
        assert proxy.ask(body=request, headers={"expect": "100-continue"}).body == event * 5 + DONE
    with Proxy("replay", tape) as proxy:
        assert proxy.ask(body=request).body == event * 5 + DONE


def test_many_streams_at_once_each_get_their_own_answer(tape):
    streams = 300
    all_open = threading.Barrier(streams)

    def answer(call):
        call.head()
        all_open.wait(60)
        for chunk in (b"data: " + call.body + b"\n\n", DONE, b""):
            call.chunk(chunk)

    def run_through(proxy, order):
        with ThreadPoolExecutor(streams) as pool:
            bodies = pool.map(lambda n: proxy.ask(body={"n": n}).body, order)
        assert list(bodies) == [b'data: {"n": %d}\n\n' % n + DONE for n in order]

    with Provider(answer) as provider, recorder(tape, provider) as proxy:
        run_through(proxy, range(streams))
    with Proxy("replay", tape, "--strict") as proxy:
        run_through(proxy, range(streams)[::-1])
        assert proxy.stop() == 0
