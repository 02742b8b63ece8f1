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
from support import CHAT, ROOT, clean_env

from retape.errors import RetapeError
from retape.harness.process.environment import agent_settings
from retape.proxy.hosts import HostPolicy, HostRules, parse_address, parse_pattern
from retape.proxy.network import CA_VARIABLES
from retape.proxy.routes import MOCK_ORIGIN, recording_routes, replay_routes
from retape.proxy.setup import Live, Replay, Setup
from retape.proxy.transports.forward import certificates
from retape.proxy.transports.forward.authority import users_authority
from retape.proxy.transports.server import Server
from retape.store.cassette import Cassette
from retape.store.redact.placeholders import PLACEHOLDER_KEY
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
        (["mock"], {}, LOCAL, LOCAL),
    ],
)
def test_only_a_stand_in_takes_an_intercepted_hosts_place(upstreams, environ, asked, reached):
    route, target = recording_routes(upstreams, environ).pick(asked + CHAT, to_model=True)
    assert (route.origin, route.resolve(target), route.userinfo) == (reached, reached + CHAT, "")


def test_the_mock_leaves_a_tools_request_to_its_own_host():
    assert recording_routes(["mock"], {}).pick(OWN + "/pay")[0].origin == OWN


def recorded(*urls, route=""):
    return Cassette("c", [Exchange(Request("GET", u, route=route), Response(200)) for u in urls])


@pytest.mark.parametrize(
    ("target", "usually", "if_others_are_live"),
    [
        ("API.OpenAI.com.:443", "RECORD", "RECORD"),
        ("europe-west4-aiplatform.googleapis.com:443", "RECORD", "RECORD"),
        ("api.openai.com.other.test:443", "RECORD", "LIVE"),
        ("db.corp.test:5432", "LIVE", "LIVE"),
        ("llm.corp.test:443", "RECORD", "RECORD"),
        ("stats.test:443", "IGNORE", "IGNORE"),
        ("o1.ingest.us.sentry.io:443", "IGNORE", "LIVE"),
        ("169.254.169.254:80", "IGNORE", "LIVE"),
        ("127.0.0.1:5432", "LOCAL", "LIVE"),
        ("127.0.0.1:8443", "RECORD", "RECORD"),
        ("localhost:7001", "RECORD", "RECORD"),
        ("localhost:7002", "LOCAL", "LIVE"),
    ],
)
def test_what_becomes_of_each_host(target, usually, if_others_are_live):
    cassettes = [
        recorded("http://localhost:7001/imported"),
        recorded("http://localhost:7002/mcp", route="http:localhost:7002"),
    ]
    named = ["llm.corp.test", " HTTPS://LocalHost:8443/v1"]
    for others, expected in (([], usually), (["*"], if_others_are_live)):
        rules = HostRules(named, ["*.corp.test", *others], ["stats.test"])
        policy = HostPolicy(rules, replay_routes(cassettes), cassettes)
        assert policy.treatment(parse_address(target)).name == expected


@pytest.mark.parametrize("text", ["", "*", "*.com", "ftp://a.test", "a b", "a:0", "a,b", "u@a"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(RetapeError, match="--intercept takes"):
        parse_pattern(text, "--intercept")


@pytest.mark.parametrize(
    ("upstreams", "environ", "reached"),
    [
        ([], {}, "https://api.anthropic.com/v1/messages"),
        (["anthropic=https://gw.test/claude"], {}, "https://gw.test/claude/v1/messages"),
        ([], {"ANTHROPIC_BASE_URL": "https://gw.test/v1"}, "https://gw.test/v1/messages"),
        ([], {"ANTHROPIC_BASE_URL": "https://gw.test/own"}, "https://gw.test/own/messages"),
    ],
)
def test_a_client_that_expects_the_version_in_its_base_url(upstreams, environ, reached):
    routes = recording_routes(upstreams, environ)
    route, target = routes.pick(routes.base_urls("")["ANTHROPIC_BASE_URL"] + "/messages")
    assert route.resolve(target) == reached


def settings_for(environ, upstreams=None, cassettes=(), **hosts):
    mode = Replay(cassettes) if upstreams is None else Live(recording_routes(upstreams, environ))
    setup = Setup(mode, hosts=HostRules(**hosts), environ=environ)
    return agent_settings(setup, setup.routes(), Server())


VERTEX = {"GOOGLE_GENAI_USE_VERTEXAI": "True"}


@pytest.mark.parametrize(
    ("given", "withheld"),
    [
        ({"environ": {"AZURE_OPENAI_API_KEY": "k"}, "upstreams": []}, ""),
        ({"environ": {}, "live": ["api.openai.com"]}, "OPENAI_BASE_URL OPENAI_API_BASE"),
        ({"environ": VERTEX}, "GOOGLE_GEMINI_BASE_URL"),
        ({"environ": VERTEX | {"GOOGLE_GENAI_USE_ENTERPRISE": "0"}}, ""),
        ({"environ": VERTEX, "upstreams": [f"gemini={OWN}"]}, ""),
        ({"environ": VERTEX | {"GOOGLE_GEMINI_BASE_URL": OWN}, "upstreams": []}, ""),
    ],
)
def test_a_variable_that_would_misdirect_every_client_is_withheld(given, withheld):
    settings = settings_for(**given)
    names = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL")
    assert [name for name in names if name not in settings] == withheld.split()


def test_a_variable_that_outranks_the_base_url_is_pointed_too():
    environ = {"ANTHROPIC_API_BASE": "https://gw.test"}
    for upstreams in (None, ["mock"], [f"anthropic={OWN}"]):
        settings = settings_for(environ, upstreams)
        assert settings["ANTHROPIC_API_BASE"] == settings["ANTHROPIC_BASE_URL"]
    assert "ANTHROPIC_API_BASE" not in settings_for(environ, [])


def test_every_providers_key_is_replaced_unless_its_host_is_live():
    providers = [
        "ANTHROPIC_FOUNDRY_API_KEY",
        "AZURE_AI_API_KEY",
        "AI_GATEWAY_API_KEY",
        "FIREWORKS_AI_TOKEN",
        "LITELLM_PROXY_API_KEY",
        "LITELLM_MASTER_KEY",
        "OR_API_KEY",
        "TOGETHERAI_API_KEY",
        "PORTKEY_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "HELICONE_API_KEY",
        "PERPLEXITYAI_API_KEY",
    ]
    others = [
        "STRIPE_API_KEY",
        "GITHUB_TOKEN",
        "OPENAI_MAX_TOKENS",
        "AZURE_STORAGE_KEY",
        "GROQ_API_KEY",
    ]
    settings = settings_for(dict.fromkeys([*providers, *others], "real"), live=["api.groq.com"])
    assert {settings.get(name) for name in providers} == {PLACEHOLDER_KEY}
    assert not settings.keys() & others


def test_an_address_reads_back_as_itself():
    rng, parsed = random.Random(6), 0
    for _ in range(5000):
        text = "".join(rng.choices(["a", "B", ".", ":", "443", "7", "[::1]", "/", "@", "\n"], k=4))
        if address := parse_address(text, 443):
            assert parse_address(str(address), 443) == address
            assert not set(str(address)) & set("/@\n")
            parsed += 1
    assert parsed > 100


def bundle_for(environ):
    with users_authority(environ) as made:
        return made.bundle(environ).read_text()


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
        assert made.folder.stat().st_mode & 0o777 == 0o700
    assert not made.folder.exists()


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
        patch.setattr(certificates, "_CA_LIFE", timedelta(days=30))
        old = bundle_for(environ)
    next(tmp_path.glob("retape/bundle-*")).unlink()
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


def test_with_no_folder_to_write_in_a_replay_still_serves_its_base_urls(tmp_path):
    script = "import tempfile; tempfile.tempdir = '/dev/null'; import retape.__main__"
    argv = [sys.executable, "-c", script, "replay", ROOT / "cassettes/weather.tape", "--"]
    result = subprocess.run(
        [*argv, "printenv", "OPENAI_BASE_URL"],
        env=clean_env(XDG_DATA_HOME=""),
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert result.stdout.startswith("http://") and "only base URLs" in result.stderr


def test_a_launch_with_its_bundle_at_hand_imports_no_cryptography():
    argv = [sys.executable, "-X", "importtime", "-m", "retape", "replay", "cassettes/weather.tape"]
    options = {"env": clean_env(), "capture_output": True, "text": True, "cwd": ROOT}
    _, second = (subprocess.run([*argv, "--", "true"], **options).stderr for _ in range(2))
    assert ("aiohttp" in second, "cryptography" in second) == (True, False)


def test_the_manual_names_every_host_and_ca_variable():
    page = (ROOT / "docs/network.md").read_text()
    assert [name for name in (*PROVIDER_HOSTS, *CA_VARIABLES) if f"`{name}`" not in page] == []
