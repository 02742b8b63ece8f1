"""Hosts, routes, the CA and the flags. None of it opens a connection, or needs mitmproxy."""

import random
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import certifi
import pytest
import trustme
from support import CHAT, ROOT, clean_env, retape

from retape.errors import RetapeError
from retape.harness.process.interception import _bypassed
from retape.proxy.routes import MOCK_ORIGIN, recording_routes, replay_routes
from retape.proxy.transports.https import authority
from retape.proxy.transports.https.authority import CA_VARIABLES, users_authority
from retape.proxy.transports.https.hosts import (
    HostPort,
    intercepted_hosts,
    parse_address,
    parse_intercept,
)
from retape.proxy.transports.server import Server
from retape.store.cassette import Cassette
from retape.wire.hosts import PROVIDER_HOSTS
from retape.wire.http.exchange import Exchange, Request, Response

OPENAI, GROQ, OWN = "https://api.openai.com", "https://api.groq.com", "https://llm.test:8443"
LOCAL = "http://127.0.0.1:9"


@pytest.mark.parametrize(
    ("upstreams", "environ", "asked", "reached"),
    [
        ([], {}, OPENAI, OPENAI),
        ([], {}, GROQ, GROQ),
        ([], {"OPENAI_BASE_URL": "https://gateway.test/v1"}, OPENAI, OPENAI),
        ([], {"OPENAI_BASE_URL": LOCAL}, OPENAI, OPENAI),
        (["openai=https://gateway.test"], {}, OPENAI, OPENAI),
        (["https://gateway.test"], {}, OPENAI, OPENAI),
        (["https://ann:pw@llm.test:8443/api/v4"], {}, OWN, OWN),
        ([f"openai={LOCAL}"], {}, OPENAI, LOCAL),
        ([f"anthropic={LOCAL}"], {}, OPENAI, OPENAI),
        (["openai=mock"], {}, GROQ, GROQ),
        ([LOCAL], {}, GROQ, LOCAL),
        ([LOCAL], {}, OWN, OWN),
        (["mock"], {}, OPENAI, MOCK_ORIGIN),
        (["mock"], {}, OWN, MOCK_ORIGIN),
    ],
)
def test_only_a_stand_in_takes_an_intercepted_hosts_place(upstreams, environ, asked, reached):
    route, target = recording_routes(upstreams, environ).pick(asked + CHAT)
    assert (route.origin, route.resolve(target), route.userinfo) == (reached, reached + CHAT, "")


@pytest.mark.parametrize(
    ("target", "intercepted"),
    [
        ("API.OpenAI.com.:443", True),
        ("shop.openai.azure.com:443", True),
        ("europe-west4-aiplatform.googleapis.com:443", True),
        ("a.corp.test:8443", True),
        ("named.test:8443", True),
        ("imported.test:443", True),
        ("named.test:443", False),
        ("api.openai.com:80", False),
        ("api.openai.com.other.test:443", False),
        ("auth.openai.com:443", False),
        ("oauth2.googleapis.com:443", False),
        ("bedrock-runtime.bucket.s3.amazonaws.com:443", False),
    ],
)
def test_which_hosts_are_intercepted(target, intercepted):
    cassettes = [
        Cassette("c", [Exchange(Request("GET", "https://imported.test/a"), Response(200))])
    ]
    named = ["*.corp.test", " HTTPS://Named.test:8443/v1"]
    hosts = intercepted_hosts(named, replay_routes(cassettes), cassettes)
    assert any(host.covers(parse_address(target)) for host in hosts) == intercepted


@pytest.mark.parametrize("text", ["", "*", "*.com", "http://a.test", "a b", "a:0", "a,b", "u@a"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(RetapeError, match="--intercept takes"):
        parse_intercept(text)


def test_an_address_reads_back_as_itself():
    rng, parsed = random.Random(6), 0
    for _ in range(5000):
        text = "".join(rng.choices(["a", "B", ".", ":", "443", "7", "[::1]", "/", "@", "\n"], k=4))
        if address := parse_address(text, 443):
            assert parse_address(str(address), 443) == address
            assert not set(str(address)) & set("/@\n")
            parsed += 1
    assert parsed > 100


@pytest.mark.parametrize(
    ("listed", "kept"),
    [
        ("*", ""),
        ("db.corp, 10.*", "db.corp,10.*,"),
        (".openai.com,*.anthropic.com,googleapis.com:443,a.openai.azure.com,com", ""),
        ("auth.openai.com,ai.com", "auth.openai.com,ai.com,"),
    ],
)
def test_no_proxy_loses_only_what_would_hide_a_provider(listed, kept):
    hosts = intercepted_hosts([], recording_routes([], {}), [])
    assert _bypassed({"NO_PROXY": listed}, hosts, Server()) == kept + "127.0.0.1,localhost,::1"


def test_an_intercepted_loopback_name_leaves_no_proxy():
    assert _bypassed({}, [HostPort("127.0.0.1")], Server(port=7)) == "localhost,::1,127.0.0.1:7"


def bundle_for(environ):
    with users_authority(environ) as made:
        return made.bundle.read_text()


def test_runs_that_start_together_share_one_private_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        (bundle,) = set(pool.map(bundle_for, [{"HOME": str(tmp_path)}] * 8))
    folder = tmp_path / ".local/share/retape"
    assert [path.stat().st_mode & 0o777 for path in (folder, folder / "ca.key")] == [0o700, 0o600]
    assert "PRIVATE" not in bundle
    assert bundle != bundle_for({"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path / "data")})


@pytest.mark.parametrize("environ", [{}, {"HOME": "/dev/null"}, {"XDG_DATA_HOME": "relative"}])
def test_without_a_home_the_ca_lasts_for_one_run(environ):
    with users_authority(environ) as made:
        assert made.bundle.parent.stat().st_mode & 0o777 == 0o700
    assert not made.bundle.parent.exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda key: key.chmod(0o640), "not yours alone"),
        (lambda key: key.write_text(""), "damaged"),
    ],
)
def test_a_spoiled_key_is_not_used(tmp_path, spoil, message):
    environ = {"XDG_DATA_HOME": str(tmp_path)}
    bundle_for(environ)
    spoil(tmp_path / "retape/ca.key")
    with pytest.raises(RetapeError, match=message):
        bundle_for(environ)


def test_a_ca_near_its_end_is_replaced(tmp_path, monkeypatch):
    environ = {"XDG_DATA_HOME": str(tmp_path)}
    with monkeypatch.context() as patch:
        patch.setattr(authority, "_CA_LIFE", timedelta(days=30))
        old = bundle_for(environ)
    assert old != bundle_for(environ) == bundle_for(environ)


def test_the_bundle_holds_the_roots_that_the_command_had(tmp_path):
    def roots(text):
        return set(ssl.create_default_context(cadata=text).get_ca_certs(binary_form=True))

    own, filed = trustme.CA(), trustme.CA()
    saved = own.cert_pem.bytes().replace(b"\n", b"\r\n") + own.private_key_pem.bytes()
    (tmp_path / "own.pem").write_bytes(b"\xef\xbb\xbf" + saved)
    (tmp_path / "certs").mkdir()
    filed.cert_pem.write_to_path(tmp_path / "certs/0a1b.0")
    public = roots(Path(certifi.where()).read_text().encode("ascii", "ignore").decode())
    private = roots((own.cert_pem.bytes() + filed.cert_pem.bytes()).decode())
    environ = {"SSL_CERT_DIR": str(tmp_path / "certs"), "CURL_CA_BUNDLE": str(tmp_path / "gone")}

    added = bundle_for(environ | {"NODE_EXTRA_CA_CERTS": str(tmp_path / "own.pem")})
    assert roots(added) > public | private
    assert "PRIVATE" not in added
    replaced = roots(bundle_for(environ | {"SSL_CERT_FILE": str(tmp_path / "own.pem")}))
    assert len(replaced - private) == 1 and replaced > private


def test_without_mitmproxy_the_flag_says_what_to_install(tape):
    hidden = "import sys; sys.modules['mitmproxy'] = None; from retape.cli.main import main; main()"
    argv = [sys.executable, "-c", hidden, "record", tape, "--https", "--", "echo", "ran"]
    result = subprocess.run(argv, env=clean_env(), capture_output=True, text=True, cwd=tape.parent)
    assert (result.returncode, result.stdout, list(tape.parent.iterdir())) == (2, "", [])
    assert "Install retape[https]" in result.stderr
    assert ("Python 3.12 or newer" in result.stderr) == (sys.version_info < (3, 12))


def test_intercept_needs_https_unless_it_is_only_a_setting():
    words = ("replay", ROOT / "cassettes/weather.tape")
    flagged = retape(*words, "--intercept", "llm.test", "--", "echo", "ran")
    assert (flagged.returncode, "Pass both" in flagged.stderr) == (2, True)
    env = {"RETAPE_INTERCEPT": "llm.test", "RETAPE_HTTPS": "1"}
    assert retape(*words, "--no-https", "--", "echo", "ran", env=env).stdout == "ran\n"


def test_the_manual_names_every_host_and_ca_variable():
    page = (ROOT / "docs/https.md").read_text()
    assert [name for name in (*PROVIDER_HOSTS, *CA_VARIABLES) if f"`{name}`" not in page] == []
