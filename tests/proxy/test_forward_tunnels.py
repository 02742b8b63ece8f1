"""What becomes of the hosts that are not recorded, and of the user's own proxy."""

import socket
from base64 import b64encode

import httpx2
import psutil
import pytest
from support import CHAT, ROOT, Provider, chat, free_port, query, retape
from support.https_support import CorporateProxy, ForwardProxy, TlsProvider

WEATHER = ROOT / "cassettes/weather.tape"
HEALTH = b"GET /_retape/health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def test_tls_on_loopback_is_tunnelled_untouched(tmp_path, tape):
    with (
        TlsProvider(tmp_path, lambda call: call.reply(call.body)) as host,
        ForwardProxy(
            "record", tape, "--live", "localhost:1", env={"SSL_CERT_FILE": host.ca}
        ) as proxy,
    ):
        # With the host's own CA alone, and then with the bundle that a command gets.
        for ca in (host.ca, None):
            with proxy.client(ca=ca) as client:
                assert client.post(host.url, content=b"x" * 3_000_000).content == b"x" * 3_000_000
        assert proxy.tunnel("localhost:1")[1].startswith("HTTP/1.1 502 retape: cannot")
        assert proxy.stop() == 0
    assert not tape.exists()


def test_a_tunnel_needs_the_password_and_keeps_early_bytes(tape):
    with Provider() as host, ForwardProxy("record", tape, "--live", host.url) as proxy:
        target = host.url.removeprefix("http://")
        assert proxy.tunnel(target, password=False, early=HEALTH)[1].startswith("HTTP/1.1 407")
        for bad in ("localhost", "localhost:0", "*.localhost:443", "a@localhost:1"):
            assert " 400 " in proxy.tunnel(bad)[1], bad
        assert host.calls == []
        client, _ = proxy.tunnel(target, early=HEALTH)
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read().endswith(b"answer 1")


def test_the_users_proxy_carries_recorded_and_tunnelled_hosts(tmp_path, tape):
    names = ("llm.localhost", "other.localhost", "localhost")
    with TlsProvider(tmp_path, names=names) as host, CorporateProxy(host.server_port) as theirs:
        env = {"HTTPS_PROXY": f"http://ann:p%40ss@{theirs.address}", "NODE_EXTRA_CA_CERTS": host.ca}
        live = ("--live", "other.localhost", "--live", "third.localhost")
        with (
            ForwardProxy("record", tape, "--intercept", names[0], *live, env=env) as proxy,
            proxy.client() as client,
        ):
            assert client.get("https://llm.localhost/a").text == "answer 1"
            assert client.get("https://other.localhost/b").text == "answer 2"
            theirs.status = 403
            with pytest.raises(httpx2.ProxyError, match=r"the proxy 127\.0\.0\.1 answered 403"):
                client.get("https://third.localhost/")
        with ForwardProxy(
            "record", tmp_path / "b.tape", env=env | {"NO_PROXY": "localhost"}
        ) as proxy:
            assert proxy.client().get(host.url).text == "answer 3"
    assert [head.split()[1] for head in theirs.heads] == [
        f"{name}.localhost:443" for name in ("llm", "other", "third")
    ]
    assert all(b64encode(b"ann:p@ss").decode() in head for head in theirs.heads)
    assert query(tape, "SELECT url FROM requests") == [("https://llm.localhost/a",)]


def test_the_base_url_is_still_served_to_a_client_that_sends_it_through_the_proxy():
    with ForwardProxy("replay", WEATHER) as proxy, proxy.client() as client:
        assert client.get(proxy.url + "/_retape/health").json() == {"status": "ok"}
        inside, _ = proxy.tunnel(f"localhost:{proxy.port}", early=HEALTH)
        assert inside.recv(100).startswith(b"HTTP/1.1 200")


def test_on_loopback_only_a_model_call_is_recorded_unless_the_host_is_named(tape, tmp_path):
    def answers(*arguments):
        with ForwardProxy(*arguments) as proxy, proxy.client() as client:
            asked = [client.post(host.url + CHAT, json=chat("a")), client.get(host.url + "/rows")]
            assert client.head(host.url + "/rows").headers["content-length"] == "8"
        return [int(response.text.split()[1]) for response in asked]

    def answer(call):
        call.head(200, (), 8) if call.command == "HEAD" else call.reply(
            b"answer %d" % len(host.calls)
        )

    with Provider(answer) as host:
        assert answers("record", tape) == [1, 2]
        assert answers("replay", tape) == [1, 4]
        assert answers("record", tmp_path / "all.tape", "--intercept", host.url) == [6, 7]
    assert answers("replay", tmp_path / "all.tape") == [6, 7]


def test_a_local_event_stream_passes_as_it_comes_and_a_dead_server_looks_dead(tape):
    def answer(call):
        call.head()
        call.chunk(b"data: 1\n\n")
        call.wait_for_hang_up()

    with Provider(answer) as host, ForwardProxy("record", tape) as proxy, proxy.client() as client:
        with client.stream(
            "GET", host.url + "/sse", headers={"accept": "text/event-stream"}
        ) as got:
            assert next(got.iter_raw()) == b"data: 1\n\n"
        with pytest.raises(httpx2.TransportError):
            client.get(f"http://127.0.0.1:{free_port()}")
    assert not tape.exists()


def test_there_is_one_port_and_open_tunnels_end_with_it(tape):
    with Provider() as host, ForwardProxy("record", tape, "--intercept", "localhost:1") as proxy:
        targets = host.url.removeprefix("http://"), "localhost:1"
        tunnels = [proxy.tunnel(target)[0] for target in targets]
        sockets = psutil.Process(proxy.process.pid).net_connections("all")
        assert [s.laddr for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", proxy.port)]
        assert proxy.stop() == 0
        assert [tunnel.recv(1) for tunnel in tunnels] == [b"", b""]
    assert "Traceback" not in proxy.stderr


def test_retape_is_not_its_own_proxy(tape):
    port = free_port()
    env = {"HTTPS_PROXY": f"http://retape:secret@localhost:{port}"}
    result = retape("record", tape, "--port", port, env=env)
    assert (result.returncode, "retape itself" in result.stderr) == (2, True)
    assert "secret" not in result.stderr
