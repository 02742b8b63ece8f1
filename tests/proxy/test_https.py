"""Intercepted traffic behaves as it does through a base URL, whichever front ends TLS."""

import asyncio
import http.client
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from support import CHAT, DONE, Proxy, chat, chat_event, eventually, query
from support.https_support import (
    VERSIONS,
    HttpsProxy,
    TlsProvider,
    both_versions,
    needs_mitmproxy,
    received,
)

from retape.limits import BODY_BYTES
from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Exchange, Request, Response

KEY = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz"
EVENTS = [chat_event("one"), chat_event("two"), DONE]


def recording(tape, provider):
    arguments = ("record", tape, "--intercept", provider.host)
    return HttpsProxy(*arguments, env={"SSL_CERT_FILE": provider.ca})


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("https")
    with TlsProvider(folder) as provider, recording(folder / "all.tape", provider) as proxy:
        proxy.tape = folder / "all.tape"
        yield provider, proxy


@pytest.fixture
def provider(running):
    running[0].calls.clear()
    running[0].answer = lambda call: call.reply(call.body)
    return running[0]


@pytest.fixture
def proxy(running):
    return running[1]


def cut_after(sent):
    def answer(call):
        call.head()
        if sent:
            call.chunk(sent)
        call.close_connection = True
        call.connection.unwrap()

    return answer


def ending_of(proxy, path):
    sql = f"SELECT ending FROM responses JOIN requests USING (id) WHERE url LIKE '%{path}'"
    return eventually(lambda: query(proxy.tape, sql))[0][0]


@both_versions
def test_each_chunk_arrives_before_the_next_is_sent(provider, proxy, version):
    seen = threading.Semaphore(0)

    def answer(call):
        call.head()
        for event in EVENTS:
            call.chunk(event)
            assert seen.acquire(timeout=20)
        call.chunk(b"")

    provider.answer, pieces = answer, []
    with proxy.client(version) as client, client.stream("POST", provider.url + CHAT) as response:
        for piece in response.iter_raw():
            pieces.append(piece)
            seen.release()
    assert (response.http_version, pieces) == (version, EVENTS)


@both_versions
@pytest.mark.parametrize(
    "path", ["/v1/a%2Fb?x=%20&x", "/_retape/health", "/_/openai/v1/x", "/_s/a/b", "//other.test/x"]
)
def test_a_request_reaches_its_own_host_as_it_was_sent(provider, proxy, version, path):
    with proxy.client(version) as client:
        response = client.put(provider.url + path, content=b"body", headers={"x-own": "1"})
    (call,) = provider.calls
    assert (call.requestline, response.content) == (f"PUT {path} HTTP/1.1", b"body")
    assert (call.headers["host"], call.headers["x-own"]) == (provider.host, "1")
    assert "proxy-authorization" not in call.headers


@both_versions
def test_bodies_of_any_framing_share_a_connection(provider, proxy, version):
    large = bytes(range(256)) * 12_000
    with proxy.client(version) as client:
        assert client.get(provider.url).content == b""
        assert client.post(provider.url, content=iter([b"a", b"b"])).content == b"ab"
        assert client.post(provider.url, content=large).content == large
        provider.answer = lambda call: call.head(200, (), 5)
        assert client.head(provider.url).headers["content-length"] == "5"


@both_versions
@pytest.mark.parametrize("events", [0, 1, 100])
def test_a_cut_comes_after_every_byte_before_it(provider, proxy, version, events):
    sent = chat_event("x" * 8000) * events
    provider.answer, path = cut_after(sent), f"/cut/{events}/{version}"
    with proxy.client(version) as client:
        status, body, finished = received(client, provider.url + path)
    assert (status, len(body), body == sent, finished) == (200, len(sent), True, False)
    assert ending_of(proxy, path) == "cut"


@both_versions
@pytest.mark.parametrize("started", [True, False])
def test_giving_up_on_a_stall_reaches_the_provider(provider, proxy, version, started):
    hung_up = []

    def answer(call):
        if started:
            call.head()
            call.chunk(EVENTS[0])
        hung_up.append(call.wait_for_hang_up())

    provider.answer, path = answer, f"/stall/{started}/{version}"
    patience = httpx2.Timeout(30, read=0.7)
    with proxy.client(version, timeout=patience) as client, pytest.raises(httpx2.ReadTimeout):
        received(client, provider.url + path)
    assert eventually(lambda: hung_up) == [True]
    assert ending_of(proxy, path) == "cancelled"


def bare_http2(proxy, provider):
    """A socket, its protocol's state, and a request's headers but for the path."""
    from h2.connection import H2Connection

    context, h2 = proxy.trust(), H2Connection()
    context.set_alpn_protocols(["h2"])
    h2.initiate_connection()
    tls = context.wrap_socket(proxy.tunnel(provider.host)[0], server_hostname="localhost")
    return tls, h2, [(":method", "GET"), (":scheme", "https"), (":authority", provider.host)]


@needs_mitmproxy
def test_a_cut_waits_for_a_slow_http2_client_to_open_its_window(provider, proxy):
    from h2.events import DataReceived, StreamReset

    provider.answer = cut_after(b"x" * 200_000)
    tls, h2, head = bare_http2(proxy, provider)
    h2.send_headers(1, [*head, (":path", "/slow")], end_stream=True)
    size, events = 0, []
    with tls:
        tls.sendall(h2.data_to_send())
        assert ending_of(proxy, "/slow") == "cut"
        time.sleep(0.2)
        while not any(isinstance(event, StreamReset) for event in events):
            events = h2.receive_data(tls.recv(1 << 16))
            came = sum(len(event.data) for event in events if isinstance(event, DataReceived))
            size += came
            h2.acknowledge_received_data(came, 1)
            tls.sendall(h2.data_to_send())
    assert size == 200_000


@needs_mitmproxy
def test_resetting_one_http2_stream_cancels_it_and_spares_the_connection(provider, proxy):
    hung_up = []
    provider.answer = lambda call: hung_up.append(call.wait_for_hang_up())
    tls, h2, head = bare_http2(proxy, provider)
    with tls:
        for stream in (1, 3):
            h2.send_headers(stream, [*head, (":path", f"/reset/{stream}")], end_stream=True)
            tls.sendall(h2.data_to_send())
            eventually(lambda: len(provider.calls) > len(hung_up))
            h2.reset_stream(stream)
            tls.sendall(h2.data_to_send())
            assert ending_of(proxy, f"/reset/{stream}") == "cancelled"
            eventually(lambda: len(provider.calls) == len(hung_up))
    assert hung_up == [True, True]


@needs_mitmproxy
def test_many_http2_streams_run_at_once(provider, proxy):
    together = threading.Barrier(40, timeout=20)
    provider.answer = lambda call: (together.wait(), call.reply(call.body))

    async def ask():
        async with proxy.client("HTTP/2", kind=httpx2.AsyncClient) as client:
            for _ in range(3):
                asked = (client.post(provider.url, content=str(n)) for n in range(40))
                assert [int(r.text) for r in await asyncio.gather(*asked)] == list(range(40))

    with ThreadPoolExecutor() as apart:
        apart.submit(asyncio.run, ask()).result()


@both_versions
def test_a_host_header_for_another_host_is_refused(tmp_path, provider, proxy, version):
    with TlsProvider(tmp_path) as other, proxy.client(version) as client:
        response = client.get(provider.url, headers={"host": other.host})
        assert (response.status_code, other.calls, provider.calls) == (421, [], [])
        assert client.get(provider.url, headers={"host": provider.host.upper()}).is_success


def test_a_whole_url_inside_the_tunnel_is_refused(provider, proxy):
    inside = http.client.HTTPSConnection("127.0.0.1", proxy.port, context=proxy.trust())
    inside.set_tunnel(provider.host)
    inside.request("GET", "https://localhost:1/", headers={"host": provider.host})
    assert (inside.getresponse().status, provider.calls) == (421, [])


def test_no_path_leads_to_an_intercepted_host(provider, proxy):
    for target in (f"/_/https:{provider.host}{CHAT}", f"/{provider.url}"):
        assert proxy.ask(target, headers={"host": "localhost"}).status == 400
    assert provider.calls == []


def test_a_websocket_is_recorded_inside_tls(tmp_path, tape):
    from websockets.sync.client import connect
    from websockets.sync.server import serve

    def echo(socket):
        for message in socket:
            socket.send(message)

    with TlsProvider(tmp_path) as host, serve(echo, "127.0.0.1", 0, ssl=host.socket.context) as own:
        threading.Thread(target=own.serve_forever, daemon=True).start()
        host.host = f"localhost:{own.socket.getsockname()[1]}"
        with recording(tape, host) as proxy:
            through = {"proxy": proxy.settings["HTTPS_PROXY"], "ssl": proxy.trust()}
            with connect(f"wss://{host.host}/live", **through) as socket:
                socket.send("hi")
                assert socket.recv(20) == "hi"
        own.shutdown()
    assert query(tape, "SELECT data FROM messages") == [("hi",), ("hi",), ("1000",)]


def test_a_client_that_distrusts_the_ca_is_explained(provider, proxy):
    with proxy.client(ca=provider.ca) as client, pytest.raises(httpx2.ConnectError):
        client.get(provider.url)
    eventually(lambda: "may not trust retape's CA" in proxy.stderr)
    assert "internal error" not in proxy.stderr


def test_a_provider_with_an_unknown_ca_gets_no_key(tmp_path, tape):
    with (
        TlsProvider(tmp_path) as provider,
        HttpsProxy("record", tape, "--intercept", "localhost") as proxy,
        proxy.client() as client,
    ):
        response = client.get(provider.url, headers={"authorization": KEY})
    assert (response.status_code, provider.calls) == (502, [])
    assert "SSL_CERT_FILE" in response.text


def test_a_cassette_from_either_mode_replays_in_the_other(tmp_path):
    intercepted, based = tmp_path / "intercepted.tape", tmp_path / "based.tape"
    whole, headers = b"".join(EVENTS), {"authorization": f"Bearer {KEY}"}
    with TlsProvider(tmp_path, lambda call: call.stream(EVENTS)) as provider:
        with recording(intercepted, provider) as proxy, proxy.client(VERSIONS[-1]) as client:
            client.post(provider.url + CHAT, json=chat("a"), headers=headers)
            client.get(provider.url + "/v1/opaque")
        trust = {"SSL_CERT_FILE": provider.ca}
        with Proxy("record", based, "--upstream", provider.url, env=trust) as proxy:
            proxy.ask(CHAT, chat("a"))
            proxy.ask("/v1/opaque", method="GET")
    assert KEY.encode() not in intercepted.read_bytes()

    with Proxy("replay", intercepted, "--strict") as proxy:
        assert proxy.ask("/_/openai" + CHAT, chat("a")).body == whole
        assert proxy.ask("/_/openai/v1/opaque", method="GET").body == whole
        assert proxy.stop() == 0
    remedies = {
        based: f"--append --upstream {provider.url}/v1",
        intercepted: "--append",
    }
    for tape, remedy in remedies.items():
        with HttpsProxy("replay", tape) as proxy, proxy.client() as client:
            assert client.post(provider.url + CHAT, json=chat("a")).content == whole
            assert client.get(provider.url + "/v1/opaque").content == whole
            assert proxy.ask(CHAT, chat("a")).body == whole
            miss = client.post(provider.url + CHAT, json=chat("b"))
            assert (
                f"{remedy}{' --https' * (len(VERSIONS) > 1)}\n" in miss.json()["error"]["message"]
            )
            assert (miss.status_code, proxy.stop()) == (400, 1)


def test_an_imported_cassettes_host_is_intercepted_and_named_by_a_miss(tmp_path):
    url = "https://localhost:1" + CHAT
    exchange = Exchange(Request("POST", url, [], json.dumps(chat("a")).encode()), Response(204))
    save_cassette(tmp_path / "in.tape", Cassette("", [exchange]), overwrite=False)
    with HttpsProxy("replay", tmp_path / "in.tape") as proxy, proxy.client() as client:
        assert client.post(url, json=chat("a")).status_code == 204
        assert "--live localhost:1" in client.post(url, json=chat("b")).text


def test_a_cut_before_the_status_line_is_no_error_page(tmp_path):
    log = tmp_path / "cut.tape"
    with TlsProvider(tmp_path, lambda call: call.wait_for_hang_up()) as provider:
        with recording(log, provider) as proxy, ThreadPoolExecutor() as pool:
            asked = [
                pool.submit(received, proxy.client(version), provider.url)
                for version in (VERSIONS[0], VERSIONS[-1])
            ]
            eventually(lambda: len(provider.calls) == 2)
            proxy.stop()
        assert [each.result() for each in asked] == [(0, b"", False)] * 2
    with HttpsProxy("replay", log) as proxy:
        for version in VERSIONS:
            with proxy.client(version) as client:
                assert received(client, provider.url) == (0, b"", False)


def test_faults_give_the_same_bytes_and_ending_in_every_mode(tmp_path, tape):
    question = chat("Write 30 words", stream=True)
    with Proxy("record", tape, "--upstream", "mock") as proxy:
        clean = proxy.ask(CHAT, question).body
    clean_id = re.search(rb"chatcmpl-\w+", clean)[0]
    with (
        HttpsProxy("replay", tape, "--intercept", "localhost:1") as proxy,
        httpx2.Client(trust_env=False) as plain,
        proxy.client() as one,
        proxy.client(VERSIONS[-1]) as two,
    ):
        ways = (plain, proxy.url), (one, "https://localhost:1"), (two, "https://localhost:1")
        for fault, status, finished in [
            ("429", 429, True),
            ("502", 502, True),
            ("disconnect@start", 200, False),
            ("disconnect@first-text", 200, False),
            ("truncate@first-text", 200, True),
            ("stream-error@first-text", 200, True),
            ("malformed-json@first-text", 200, True),
            ("no-done", 200, True),
        ]:
            results = set()
            for client, origin in ways:
                assert proxy.ask("/_retape/faults", {"faults": [fault]}).status == 200
                got, body, ended = received(client, origin + CHAT, content=json.dumps(question))
                # A response that is served again has a new id.
                results.add((got, re.sub(rb"chatcmpl-\w+", clean_id, body), ended))
            ((got, body, ended),) = results
            assert (got, ended, body != clean) == (status, finished, True), fault


def test_a_body_past_the_limit_is_refused_before_it_is_sent(provider, proxy):
    inside = http.client.HTTPSConnection("127.0.0.1", proxy.port, context=proxy.trust(), timeout=20)
    inside.set_tunnel(provider.host)
    inside.request("POST", CHAT, b"{", {"content-length": str(BODY_BYTES + 1)})
    assert (inside.getresponse().status, provider.calls) == (413, [])
