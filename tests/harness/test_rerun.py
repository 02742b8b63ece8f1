import json

import pytest
from support import Provider, free_port, retape

from retape.errors import RetapeError
from retape.harness.provider import key_for
from retape.store.cassette import Cassette
from retape.store.files import open_cassette
from retape.store.tape.writer import save_cassette
from retape.wire.adapters.registry import PROTOCOLS
from retape.wire.edit.requests import key_header, obstacle, question_digest, retarget
from retape.wire.http.exchange import Exchange, Request, Response
from retape.wire.neutral.model import Conversation, Message, Stop, Text, Turn, Usage
from retape.wire.reader import read_request
from retape.wire.writer import write_request, write_response

OLD, NEW = "https://old.test", "https://new.test"
KEY = "k3y-0123456789abcdefghij"
AZURE = "/openai/deployments/dep/chat/completions?api-version=1"
VERTEX = "/v1/projects/p/locations/l/publishers"


def asking(text, protocol="openai-chat", **settings):
    conversation = Conversation("old", messages=[Message("user", [Text(text)])], **settings)
    request = write_request(protocol, conversation, OLD, "recorded-key-0123456789")
    return Exchange(request, answer_to(request))


def answer_to(request):
    turn = Turn([Text("Yes.")], Stop.COMPLETE, usage=Usage(3, 1))
    return write_response(request, read_request(request), turn)


def answering(call):
    call.reply(answer_to(Request("POST", call.path, body=call.body)).body)


@pytest.fixture
def run(tmp_path):
    def run(exchanges, upstream, *flags, **options):
        save_cassette(tmp_path / "a.tape", Cassette("a", exchanges), overwrite=True)
        arguments = ("rerun", "a.tape", "--upstream", upstream, "-o", "b.tape", *flags)
        return retape(*arguments, cwd=tmp_path, **options)

    return run


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1", "o"),
        ("https://API.anthropic.com:443", "a"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "g"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com:8443/v1", None),
        ("https://api.openai.com.new.test/v1", None),
        ("https://api.openai.com@new.test/v1", None),
        ("mock", None),
    ],
)
def test_a_default_key_is_only_for_its_vendors_host(url, expected):
    environ = {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a", "GOOGLE_API_KEY": " g\n"}
    assert key_for(url, None, environ) == expected


def test_a_missing_key_is_explained_and_a_pasted_one_is_not_printed():
    with pytest.raises(RetapeError, match="Set OPENAI_API_KEY"):
        key_for("https://api.openai.com/v1", None, {"ANTHROPIC_API_KEY": "a"})
    with pytest.raises(RetapeError, match=r"^the variable is not set"):
        key_for(NEW, KEY, {})


@pytest.mark.parametrize(
    ("recorded", "base", "path", "key_in"),
    [
        ("/api/paas/v4/chat/completions", NEW, "/v1/chat/completions", "authorization"),
        ("/api/paas/v4/chat/completions", OLD, "/api/paas/v4/chat/completions", "authorization"),
        ("/v1/responses", NEW + "/api/v4/", "/api/v4/responses", "authorization"),
        ("/v1/messages?beta=true", NEW + "/x", "/x/v1/messages?beta=true", "authorization"),
        (AZURE, NEW + "/openai", AZURE.replace("/dep/", "/m/"), "api-key"),
        (AZURE, "https://x.openai.azure.com", AZURE.replace("/dep/", "/m/"), "api-key"),
        (AZURE, NEW + "/v1", "/v1/chat/completions", "authorization"),
        (
            "/v1alpha/models/g%3AstreamGenerateContent?alt=sse",
            NEW,
            "/v1alpha/models/m:streamGenerateContent?alt=sse",
            "x-goog-api-key",
        ),
        (
            "/v1beta/tunedModels/g:generateContent",
            f"{NEW}{VERTEX}/google",
            f"{VERTEX}/google/models/m:generateContent",
            "authorization",
        ),
        (
            f"{VERTEX}/anthropic/models/c@1:rawPredict",
            OLD,
            f"{VERTEX}/anthropic/models/m:rawPredict",
            "authorization",
        ),
    ],
)
def test_the_base_path_and_the_model_are_swapped(recorded, base, path, key_in):
    request = Request("POST", OLD + recorded, body=b'{"messages":[]}')
    sent = retarget(request, base, "m")
    assert sent.url == "/".join(base.split("/")[:3]) + path
    assert json.loads(sent.body).get("model") == (None if "/m:" in path or "/m/" in path else "m")
    assert key_header(request, sent, KEY)[0][0] == key_in
    assert question_digest(sent) == question_digest(request)


def test_an_anthropic_key_goes_in_the_header_that_the_client_used():
    request = Request("POST", OLD + "/v1/messages", [("x-api-key", "[REDACTED]")], b"{}")
    assert key_header(request, retarget(request, NEW, None), KEY) == [("x-api-key", KEY)]


def test_the_body_keeps_every_byte_but_the_model():
    body = '{ "x": {"model": "é"},\n "n": 1.10, "model" : "old", "big": 123456789012345678901234 }'
    sent = retarget(Request("POST", OLD + "/v1/responses", body=body.encode()), NEW, 'a"\\1')
    assert sent.body.decode() == body.replace('"old"', r'"a\"\\1"')


@pytest.mark.parametrize(
    ("path", "body", "reason", "at_home_too"),
    [
        ("/v1/embeddings", {}, "not a model call", True),
        ("/v1/responses", {"input": "a", "previous_response_id": "r"}, "history", True),
        ("/v1/responses", {"input": "a", "tools": [{"type": "mcp"}]}, "MCP", True),
        ("/v1/responses", {"input": [{"type": "reasoning", "id": "rs_1"}]}, "reasoning", False),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}, "prompt or file", False),
        (
            "/v1beta/models/g:generateContent",
            {"contents": [{"role": "model", "parts": [{"text": "a", "thoughtSignature": "c2ln"}]}]},
            "signatures",
            False,
        ),
        (
            "/v1/messages",
            {
                "messages": [
                    {"role": "assistant", "content": [{"type": "thinking", "signature": "s"}]}
                ]
            },
            "signatures",
            False,
        ),
    ],
)
def test_what_cannot_travel(path, body, reason, at_home_too):
    request = Request("POST", OLD + path, body=json.dumps(body).encode())
    assert reason in obstacle(request, NEW)
    assert bool(obstacle(request, OLD)) == at_home_too


def test_a_rerun_pairs_with_its_source_around_what_was_left_out(run, tmp_path):
    refused = Exchange(asking("retried").request, Response(429, faults=("429",)))
    stateful = asking("more", "openai-responses", previous_id="resp_1")
    each = [asking("hello", protocol, stream=True) for protocol in PROTOCOLS]
    done = run([stateful, refused, asking("retried"), *each], "mock", "--model", "m", "--jobs", 3)
    assert done.returncode == 0
    assert "not sent: exchange 1: it depends on history" in done.stderr
    assert f"Sent {len(each) + 1} requests; 1 could not be sent; 1 retry left out" in done.stderr
    report = json.loads(retape("diff", "a.tape", "b.tape", "--format=json", cwd=tmp_path).stdout)
    pairs = [(pair["old"], pair["new"]) for pair in report["pairs"]]
    assert pairs == [(1, None), *((new + 2, new) for new in range(1, len(each) + 2))]
    assert (report["passed"], report["new"]["models"]) == (True, ["m"])
    assert report["compared"] == len(each) + 1


@pytest.mark.parametrize("named", [True, False])
def test_only_the_named_key_is_sent_and_it_is_not_stored(run, tmp_path, named):
    exchange = asking("hello")
    exchange.request.url += "?key=recorded-key-0123456789"
    exchange.request.headers += [("openai-organization", "org"), ("cookie", "a=b")]
    flags = ("--api-key-env", "MINE") if named else ()
    with Provider(answering) as provider:
        done = run([exchange], provider.url, *flags, env={"MINE": KEY, "OPENAI_API_KEY": "other"})
    [call] = provider.calls
    assert (done.returncode, call.path, call.body) == (
        0,
        "/v1/chat/completions",
        exchange.request.body,
    )
    assert call.headers["authorization"] == (f"Bearer {KEY}" if named else None)
    assert not {"openai-organization", "cookie"} & set(call.headers)
    assert KEY.encode() not in (tmp_path / "b.tape").read_bytes()


def test_a_rate_limit_is_waited_out_and_a_refusal_is_recorded(run, tmp_path):
    def answer(call):
        if len(call.server.calls) == 1:
            call.reply(b"{}", 429, [("retry-after", "0")])
        elif b"second" in call.body:
            call.reply(b'{"error":{"message":"no tools here"}}', 400)
        else:
            answering(call)

    with Provider(answer) as provider:
        done = run([asking("first"), asking("second")], provider.url)
    assert (done.returncode, len(provider.calls)) == (1, 3)
    assert "failed: exchange 2: 400: no tools here" in done.stderr
    saved = open_cassette(str(tmp_path / "b.tape")).exchanges
    assert [exchange.response.status for exchange in saved] == [200, 400]


def test_a_run_that_cannot_be_made_is_exit_2_and_leaves_no_cassette(run, tmp_path):
    source = [asking("first"), asking("second")]
    with Provider(lambda call: call.reply(b"{}", 401)) as locked:
        refused = run(source, locked.url)
    with Provider(lambda call: call.wait_for_hang_up()) as mute:
        silent = run(source, mute.url, "--timeout", "0.2")
    for done, cause in (
        (refused, "--api-key-env"),
        (silent, "--timeout"),
        (run(source, f"http://127.0.0.1:{free_port()}"), "no answer from"),
        (run([Exchange(Request("GET", OLD), Response(200))], "mock"), "no request of a.tape"),
        (run(source, "mock", "-o", "a.tape", "--overwrite"), "being rerun"),
    ):
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert len(locked.calls) == 1
    assert not (tmp_path / "b.tape").exists()
