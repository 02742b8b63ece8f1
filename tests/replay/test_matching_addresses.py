"""A request never gets the answer of one that went to another place, or as someone else."""

import json
from contextlib import contextmanager

import pytest
from support import CHAT, Provider, Proxy, chat

from retape.wire.http.exchange import Request

KEY, OTHER_KEY = "Zq81mPx4own7Hh2LwTt90abc", "b7Kd02LmQx91ZpT4vRw8Yn3c"
UUID, OTHER_UUID = "550e8400-e29b-41d4-a716-446655440000", "7c9e6679-7425-40de-944b-e07fc1f90ae7"


def send(proxy, path, headers=None):
    body = chat("a") if path.partition("?")[0].endswith(("completions", "responses")) else b""
    response = proxy.ask(path, body, headers, "POST" if body else "GET")
    return int(response.body.split()[1]) if response.status == 200 else response.body.decode()


@contextmanager
def replaying(tape, *requests, upstreams=("{}",), env=None):
    """The provider's answers are numbered in the order of `requests`."""
    with Provider() as first, Provider() as second:
        second.calls = first.calls
        flags = [
            word for u in upstreams for word in ("--upstream", u.format(first.url, second.url))
        ]
        with Proxy("record", tape, *flags, env=env) as proxy:
            for request in requests:
                send(proxy, *([request] if isinstance(request, str) else request))
    with Proxy("replay", tape) as proxy:
        yield proxy


@pytest.mark.parametrize(
    ("recorded", "asked", "difference"),
    [
        ("/f?key=reports/q1.pdf", "/f?key=payroll.csv", "payroll.csv"),
        ("/f?project_key=ABC", "/f?project_key=XYZ", "XYZ"),
        ("/f?token=ETH", "/f?token=BTC", "BTC"),
        ("/f?account_key=ACME", "/f?account_key=GLOBEX", "GLOBEX"),
        ("/v1beta/files?key=reports/q1.pdf", "/v1beta/files?key=payroll.csv", "payroll.csv"),
        (f"/f?syncToken={KEY}", f"/f?syncToken={OTHER_KEY}", OTHER_KEY),
        ("/f?include_password=true", "/f?include_password=false", "false"),
        ("/projects/billing" + CHAT, "/projects/legal" + CHAT, "legal"),
        ("/proxy/openai" + CHAT, "/proxy/anthropic" + CHAT, "anthropic"),
        ("/f?key=a", "/f", "the query"),
        ("/f", "/f?key=a", "the query"),
        (f"/f?key={UUID}", f"/f?key={OTHER_UUID}", "the query"),
        (f"/f?key=a&api_key={KEY}", f"/f?key=b&api_key={KEY}", "key=b"),
        ("/forms/ann/responses", "/forms/bob/responses", "bob"),
        ("/models/meta/a" + CHAT, "/models/qwen/b" + CHAT, "qwen"),
        ("/agents/billing" + CHAT, "/agents/legal" + CHAT, "legal"),
        ("/agents/billing" + CHAT, CHAT, "billing"),
        (CHAT, "/agents/legal" + CHAT, "legal"),
    ],
)
def test_another_address_is_a_miss_that_names_it(tape, recorded, asked, difference):
    with replaying(tape, recorded) as proxy:
        assert difference in send(proxy, asked)
        assert send(proxy, recorded) == 1
    assert UUID.encode() not in tape.read_bytes()


@pytest.mark.parametrize(
    ("recorded", "asked"),
    [
        (f"/f?api_key={KEY}", "/f?api_key=test"),
        ("/f?access_token=a", "/f"),
        (f"/f?token={KEY}", f"/f?token={OTHER_KEY}"),
        (f"/f?X-Amz-Signature={KEY}", f"/f?X-Amz-Signature={OTHER_KEY}"),
        ("/f?key=from-the-environment", "/f?key=dummy"),
        (CHAT + "?key=a", CHAT + "?key=b"),
        ("/v1beta/models?key=a", "/v1beta/models?key=b"),
    ],
)
def test_a_real_credential_may_vary(tape, recorded, asked):
    with replaying(tape, recorded, env={"MAPS_KEY": "from-the-environment"}) as proxy:
        assert send(proxy, asked) == 1


def test_only_the_base_url_may_vary(tape):
    paths = ["/team/v4/agents/a/chat/completions", "/team/v4/agents/b/chat/completions"]
    with replaying(tape, *paths, "/team/v4/chat/completions", upstreams=["{}/team/v4"]) as proxy:
        for base in ("/team/v4", "/v1", "/_/openai/v1"):
            asked = [f"{base}{agent}/chat/completions" for agent in ("", "/agents/b", "/agents/a")]
            assert [send(proxy, path) for path in asked] == [3, 2, 1]
        for base in ("", "/openai/v1", "/api/paas/v4", "/v1/projects/p/locations/l"):
            assert send(proxy, base + "/chat/completions") == 3


@pytest.mark.parametrize("prod", ["prod={1}", "prod={0}/prod"])
def test_the_host_counts_for_other_traffic(tape, prod):
    upstreams = ["staging={0}/staging", prod]
    with replaying(tape, "/_/staging/balance", "/_/staging" + CHAT, upstreams=upstreams) as proxy:
        assert "the upstream" in send(proxy, "/_/prod" + CHAT)
        assert "no recording" in send(proxy, "/_/prod/balance")
        assert [send(proxy, base + "/balance") for base in ("/_/staging", "")] == [1, 1]


def test_two_vendors_never_answer_for_each_other(tape):
    upstreams = ["openai={0}", "anthropic={1}"]
    sent = [
        "/_/openai/v1/models",
        "/_/anthropic/v1/files",
        "/_/openai/v1/files",
        "/_/openai" + CHAT,
    ]
    with replaying(tape, *sent, upstreams=upstreams) as proxy:
        for path in ("/_/anthropic/v1/models", "/_/gemini/v1/models", "/v1/files"):
            assert "the upstream" in send(proxy, path)
        assert "the upstream" in send(proxy, "/_/anthropic" + CHAT)
        assert [send(proxy, path) for path in reversed(sent)] == [4, 3, 2, 1]


def test_an_import_replays_through_its_own_vendors_route(tmp_path):
    urls = ["https://api.openai.com/v1/models", "https://api.anthropic.com/v1/models"]
    urls += ["https://api.openai.com/v1/files", "https://h.test/v1/voices"]
    row = {"method": "GET", "request_headers": {}, "request_body": "", "status": 200}
    rows = [
        row | {"url": url, "response_headers": {}, "response_body": f"answer {number}"}
        for number, url in enumerate(urls, 1)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with Proxy("replay", tmp_path / "log.jsonl") as proxy:
        paths = ["/_/anthropic/v1/models", "/_/openai/v1/models", "/_/openai/v1/voices"]
        assert [send(proxy, path) for path in paths] == [2, 1, 4]
        assert "the upstream" in send(proxy, "/_/anthropic/v1/files")


def test_append_asks_each_upstream_itself(tape):
    with Provider() as a, Provider() as b:
        named = ["--upstream", f"a={a.url}", "--upstream", f"b={b.url}"]
        for flags, paths in (
            (named, ["/_/a/balance", "/_/a" + CHAT]),
            (named, ["/_/b/balance", "/_/b" + CHAT, "/_/a/balance", "/_/a" + CHAT]),
            (["--upstream", f"{a.url}/one/v1"], ["/v1/rates", "/v1/fees"]),
            (["--upstream", f"{b.url}/two/v1"], ["/v1/rates"]),
        ):
            with Proxy("record", tape, "--append", *flags) as proxy:
                for path in paths:
                    send(proxy, path)
    assert [call.path for call in a.calls] == ["/balance", CHAT, "/one/v1/rates", "/one/v1/fees"]
    assert [call.path for call in b.calls] == ["/balance", CHAT, "/two/v1/rates"]
    with Proxy("replay", tape) as proxy:
        assert [send(proxy, path) for path in ("/v1/rates", "/v1/fees")] == [3, 4]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("range", "bytes=0-9", "bytes=10-19"),
        ("accept", "text/csv", "application/json"),
        ("anthropic-beta", None, "files-api"),
        ("x-tenant", "ann", "bob"),
        ("cookie", "tenant=ann", "tenant=bob"),
        ("x-tenant-key", "ann", "bob"),
        ("openai-project", "proj_" + KEY, "proj_" + OTHER_KEY),
        ("authorization", "Bearer " + KEY, "Bearer " + OTHER_KEY),
    ],
)
def test_headers_break_ties(tape, name, first, second):
    def headers(value, run):
        return {"x-trace": run + str(value)} | ({name: value} if value else {})

    sent = [("/f", headers(value, "old")) for value in (first, second, first)]
    with replaying(tape, *sent) as proxy:
        order = (second, second, first, first)
        assert [send(proxy, "/f", headers(value, "new")) for value in order] == [2, 2, 1, 3]


def test_headers_that_say_nothing_keep_the_recorded_order(tape):
    def headers(number, key):
        return {
            "x-stainless-retry-count": str(number),
            "x-run": key + str(number),
            "x-api-key": key,
        }

    sent = [(CHAT, headers(n, key)) for n, key in enumerate((KEY, OTHER_KEY, KEY))]
    with replaying(tape, *sent) as proxy:
        assert [send(proxy, CHAT, headers(n, "dummy")) for n in (2, 1, 0)] == [1, 2, 3]


def test_secrets_break_ties_too(tape):
    sent = [("/login", {"password": word}) for word in ("Right9pass", "Wrong7pass")]
    sent += [(f"/f?token={key}",) for key in (KEY, OTHER_KEY)]
    with Provider() as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        answers = [proxy.ask(*request).body for request in sent]
    with Proxy("replay", tape) as proxy:
        assert [proxy.ask(*request).body for request in reversed(sent)] == answers[::-1]


def test_another_range_is_a_miss(tape):
    with replaying(tape, ("/f", {"range": "bytes=0-9"})) as proxy:
        assert "bytes=5-9" in send(proxy, "/f", {"range": "bytes=5-9"})


@pytest.mark.parametrize(
    ("method", "path", "body", "protocol"),
    [
        ("POST", "/messages/?session_id=1", {"jsonrpc": "2.0", "method": "ping"}, None),
        ("POST", "/v1/messages", {"method": "tools/call", "params": {"input": 1}}, None),
        ("POST", "/v1/messages", {"to": "bob", "text": "hi"}, None),
        ("GET", "/v1/messages", None, None),
        ("POST", "/forms/ann/responses", {"model": "Civic", "year": 2020}, None),
        ("GET", "/forms/ann/responses/7", None, None),
        ("POST", "/team/responses", {"model": "m", "input": "hi"}, "openai-responses"),
        ("GET", "/team/responses/resp_1", None, "openai-responses"),
        ("POST", "/responses", {"input": "hi"}, "openai-responses"),
        ("POST", "/messages", chat("hi"), "anthropic"),
    ],
)
def test_a_paths_ending_does_not_make_a_model_call(method, path, body, protocol):
    data = json.dumps(body).encode() if body else b""
    assert Request(method, "https://h.test" + path, [], data).endpoint.protocol == protocol


def test_an_operation_that_only_a_header_names_gets_no_other_ones_answer(tape):
    def ask(proxy, operation):
        return proxy.ask("/", b'{"Key": 1}', {"x-amz-target": f"DynamoDB.{operation}"}).status

    with Provider() as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        ask(proxy, "GetItem")
    with Proxy("replay", tape) as proxy:
        assert (ask(proxy, "GetItem"), ask(proxy, "DeleteItem")) == (200, 400)
