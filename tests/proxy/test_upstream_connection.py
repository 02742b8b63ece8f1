"""How a recording proxy reaches its upstream: TLS, the user's own proxy, and no answer."""

import json
import ssl
import time

import pytest
import trustme
from support import CHAT, Provider, Proxy, chat, free_port, recorder, retape
from support.https_support import TlsProvider


def test_an_upstream_that_is_down_is_a_clear_502(tape):
    with Proxy("record", tape, "--upstream", f"http://127.0.0.1:{free_port()}") as proxy:
        response = proxy.ask("/v1/messages", chat("a"))
    assert response.status == 502
    assert "no answer from http://127.0.0.1" in json.loads(response.body)["error"]["message"]


def test_retape_is_not_its_own_upstream(tape):
    port = free_port()
    result = retape(
        "record",
        tape,
        "--port",
        port,
        env={"OPENAI_BASE_URL": f"http://localhost:{port}/_/openai/v1"},
    )
    assert (result.returncode, "retape itself" in result.stderr, tape.exists()) == (2, True, False)


def test_tls_is_verified_against_the_users_own_ca(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Provider(tls=context) as provider:
        for variable, status in (
            ("UNRELATED", 502),
            ("SSL_CERT_FILE", 200),
            ("NODE_EXTRA_CA_CERTS", 200),
        ):
            with recorder(
                tmp_path / f"{variable}.tape", provider, env={variable: str(tmp_path / "ca.pem")}
            ) as proxy:
                response = proxy.ask()
            assert response.status == status
            assert (b"SSL_CERT_FILE" in response.body) == (status == 502)


def test_a_slow_client_loses_nothing_when_a_tls_provider_closes_abruptly(tape, tmp_path):
    body = bytes(8_000_000)

    def answer(call):
        call.reply(body)
        call.close_connection = True

    with (
        TlsProvider(tmp_path, answer) as provider,
        recorder(tape, provider, env={"SSL_CERT_FILE": provider.ca}) as proxy,
    ):
        for _ in range(6):
            with proxy.open() as response:
                time.sleep(0.1)
                assert len(response.read()) == len(body)


@pytest.mark.parametrize("bypassed", [False, True])
def test_the_users_own_proxy_is_honoured(tape, bypassed):
    with Provider() as provider, Provider() as forward_proxy:
        env = {
            "HTTP_PROXY": forward_proxy.url,
            "no_proxy": "127.0.0.1" if bypassed else "other.test",
        }
        with recorder(tape, provider, env=env) as proxy:
            proxy.ask()
    assert [call.path for call in forward_proxy.calls] == (
        [] if bypassed else [provider.url + CHAT]
    )
    assert len(provider.calls) == bypassed
