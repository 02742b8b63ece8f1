import pytest
from support.broken_traffic import CONVERSE, exchange

from retape.errors import RetapeError
from retape.proxy.routes import recording_routes, refuse_shared_upstream, replay_routes
from retape.store.cassette import Cassette
from retape.wire.http.endpoints import locate

PROXY = "http://127.0.0.1:1"
OPENAI = ("OPENAI_BASE_URL", "/chat/completions")
ANTHROPIC = ("ANTHROPIC_BASE_URL", "/v1/messages")
GEMINI = ("GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m:generateContent")
OLLAMA = ("OLLAMA_HOST", "/api/chat")
BEDROCK = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "/model/m/converse")


def resolved(routes, target):
    route, rest = routes.pick(target)
    return route.resolve(rest)


@pytest.mark.parametrize(
    ("upstreams", "environ", "sdk", "url"),
    [
        ([], {}, OPENAI, "https://api.openai.com/v1/chat/completions"),
        ([], {}, ANTHROPIC, "https://api.anthropic.com/v1/messages"),
        ([], {}, GEMINI, "https://generativelanguage.googleapis.com" + GEMINI[1]),
        (
            [],
            {"OPENAI_BASE_URL": "http://gw.test/api/"},
            OPENAI,
            "http://gw.test/api/chat/completions",
        ),
        ([], {"OPENAI_BASE_URL": "http://gw.test"}, OPENAI, "http://gw.test/chat/completions"),
        (
            [],
            {"OPENAI_API_BASE": "http://gw.test/v1"},
            OPENAI,
            "http://gw.test/v1/chat/completions",
        ),
        (
            [],
            {"OPENAI_BASE_URL": "http://gw.test/v1"},
            ANTHROPIC,
            "https://api.anthropic.com/v1/messages",
        ),
        (
            [],
            {"ANTHROPIC_BASE_URL": "http://gw.test/v1"},
            ANTHROPIC,
            "http://gw.test/v1/v1/messages",
        ),
        (["http://h.test"], {}, OPENAI, "http://h.test/v1/chat/completions"),
        (["http://h.test/v1/"], {}, OPENAI, "http://h.test/v1/chat/completions"),
        (["http://h.test/v1"], {}, ANTHROPIC, "http://h.test/v1/messages"),
        (["http://h.test/v1beta"], {}, GEMINI, "http://h.test" + GEMINI[1]),
        (["http://h.test/openai"], {}, OPENAI, "http://h.test/openai/v1/chat/completions"),
        (["http://h.test/api/paas/v4"], {}, OPENAI, "http://h.test/api/paas/v4/chat/completions"),
        (
            ["http://h.test/v1beta/openai"],
            {},
            OPENAI,
            "http://h.test/v1beta/openai/chat/completions",
        ),
        (["anthropic=http://h.test/v1/a/b"], {}, ANTHROPIC, "http://h.test/v1/a/b/v1/messages"),
        (["anthropic=http://h.test"], {}, OPENAI, "https://api.openai.com/v1/chat/completions"),
        (["http://a.test", "Gemini=http://b.test"], {}, GEMINI, "http://b.test" + GEMINI[1]),
    ],
)
def test_where_each_sdk_is_led(upstreams, environ, sdk, url):
    routes = recording_routes(upstreams, environ)
    variable, suffix = sdk
    assert resolved(routes, routes.base_urls(PROXY)[variable].removeprefix(PROXY) + suffix) == url


@pytest.mark.parametrize(
    ("upstreams", "led"),
    [
        ([], {}),
        (["https://openrouter.ai/api/v1"], {}),
        (["http://127.0.0.1:8080"], {}),
        (["mock"], {OLLAMA: "http://mock.invalid", BEDROCK: "http://mock.invalid"}),
        (["http://localhost:11434/v1"], {OLLAMA: "http://localhost:11434"}),
        (["ollama=http://gpu.test:11434/api"], {OLLAMA: "http://gpu.test:11434"}),
        (["bedrock=https://gateway.test/aws"], {BEDROCK: "https://gateway.test/aws"}),
    ],
)
def test_ollama_and_bedrock_are_led_only_where_the_run_is_for_them(upstreams, led):
    routes = recording_routes(upstreams, {})
    urls = routes.base_urls(PROXY)
    found = {
        sdk: resolved(routes, urls[sdk[0]].removeprefix(PROXY) + sdk[1]).removesuffix(sdk[1])
        for sdk in (OLLAMA, BEDROCK)
        if sdk[0] in urls
    }
    assert found == led


def test_a_replay_leads_the_sdks_whose_calls_an_import_holds():
    routes = replay_routes([Cassette("imported", [exchange(CONVERSE)])])
    assert routes.base_urls(PROXY).keys() & {OLLAMA[0], BEDROCK[0]} == {BEDROCK[0]}


@pytest.mark.parametrize(
    ("upstream", "target", "path"),
    [
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/api/paas/v4", "/v1/models?a=b", "/api/paas/v4/models?a=b"),
        ("/api/paas/v4", "/_/openai/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/api/chat", "/api/chat"),
        ("/api/anthropic", "/v1/messages", "/api/anthropic/v1/messages"),
        ("", "/a%2Fb//c?x=%20", "/a%2Fb//c?x=%20"),
    ],
)
def test_paths_that_people_type(upstream, target, path):
    routes = recording_routes([f"https://h.test{upstream}"], {})
    assert resolved(routes, target) == f"https://h.test{path}"


@pytest.mark.parametrize("target", ["/v1/chat/completions", "/_/other/v1/messages"])
def test_the_upstream_is_never_guessed(target):
    with pytest.raises(RetapeError, match="never guesses"):
        recording_routes([], {}).pick(target)


@pytest.mark.parametrize(
    "url", ["localhost:11434", "ftp://h.test", "http://h.test:x", "http://h.test?key=1"]
)
def test_a_bad_upstream_is_explained(url):
    with pytest.raises(RetapeError, match="not a base URL"):
        recording_routes([url], {})


def test_a_bare_upstream_does_not_get_several_vendors_keys():
    keys = {"OPENAI_API_KEY": "a", "ANTHROPIC_AUTH_TOKEN": "b"}
    with pytest.raises(RetapeError, match=r"--upstream openai=https://h\.test/v1"):
        refuse_shared_upstream(recording_routes(["https://h.test"], {}), keys)
    for upstream in ("http://localhost:1", "mock", "openai=https://h.test"):
        refuse_shared_upstream(recording_routes([upstream], {}), keys)


@pytest.mark.parametrize(
    ("path", "protocol", "operation"),
    [
        (
            "/openai/deployments/d/chat/completions",
            "openai-chat",
            "/deployments/d/chat/completions",
        ),
        ("/api/v1/responses/resp_1", "openai-responses", "/responses/resp_1"),
        ("/api/anthropic/v1/messages", "anthropic", "/messages"),
        (
            "/v1/projects/p/publishers/anthropic/models/m:streamRawPredict",
            "anthropic",
            "/models/m:streamRawPredict",
        ),
        (
            "/v1/projects/p/publishers/google/models/m%3AgenerateContent",
            "gemini",
            "/models/m:generateContent",
        ),
        ("/v1/threads/t/messages", None, "/v1/threads/t/messages"),
    ],
)
def test_protocols_are_known_by_path(path, protocol, operation):
    endpoint = locate(f"https://h.test{path}?x=1")
    assert (endpoint.protocol, endpoint.operation) == (protocol, operation)
