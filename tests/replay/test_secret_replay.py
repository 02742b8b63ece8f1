"""Redaction keeps secrets off the disk, and changes nothing that the agent does."""

import base64
import json
import random
import sys
from http.client import IncompleteRead
from urllib.parse import urlencode

import pytest
from support import CHAT, DONE, Provider, Proxy, chat, chat_event, retape
from support.planted_secrets import key_lines, private_keys

from retape.wire.framing.aws import AwsFramer, blob_in
from retape.wire.http.exchange import Request, Response
from retape.wire.neutral.model import Stop, Text, ToolCall, Turn
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_response

A, B, C, D = "Zq81mPx4own7Hh2L", "b7Kd02LmQx91ZpT4", "Wv55nRt0pLx83KqD", "h3Jf99SxTm41GcB7"
ASKS = {
    CHAT: lambda text: chat(text, stream=True),
    "/v1/responses": lambda text: {"model": "m", "input": text, "stream": True},
    "/v1/messages": lambda text: chat(text, stream=True, max_tokens=9),
    "/v1beta/models/m:streamGenerateContent?alt=sse": lambda text: {
        "contents": [{"role": "user", "parts": [{"text": text}]}]
    },
    "/v1beta/interactions": lambda text: {"model": "m", "input": text, "stream": True},
    "/api/chat": chat,
    "/model/m/invoke-with-response-stream": lambda text: chat(text, anthropic_version="v"),
    "/model/m/converse-stream": lambda text: {
        "messages": [{"role": "user", "content": [{"text": text}]}]
    },
}


def writing(text):
    """A model that says this, and writes it to a file."""

    def answer(call):
        request = Request("POST", call.path, [], call.body)
        parts = [Text(text), ToolCall("call_1", "write", json.dumps({"content": text}))]
        response = write_response(request, read_request(request), Turn(parts, Stop.TOOL_CALL))
        call.reply(response.body, 200, response.headers)

    return answer


def written(proxy, path, body):
    sent = Request("POST", path, [], json.dumps(body).encode())
    got = proxy.ask(path, sent.body)
    assert got.status == 200, got.body
    turn = read_response(sent, Response(200, got.getheaders(), got.body)).turn
    assert json.loads(turn.tool_calls[0].arguments)["content"] == turn.text
    return turn.text


def record(tape, answer, *requests, flags=(), env=None):
    with (
        Provider(answer) as provider,
        Proxy("record", tape, *flags, "--upstream", provider.url, env=env) as proxy,
    ):
        for request in requests:
            proxy.ask(*request)
    return proxy.stderr


def assert_nowhere(folder, *secrets):
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    stored += b"".join(
        retape("show", t, "--format", "json").stdout.encode() for t in folder.glob("*.tape")
    )
    assert [secret for secret in secrets if secret.encode() in stored] == []


@pytest.mark.parametrize("path", ASKS)
@pytest.mark.parametrize("live", [(A, B), (C, D)])
def test_a_repeated_secret_comes_back_as_the_live_one(tape, path, live):
    def read(password, token):
        config = json.dumps({"password": password}, ensure_ascii=False)
        return f"{config}\nAPI_TOKEN={token}\n"

    record(tape, writing(f"use {B}, then {A} and {B}"), (path, ASKS[path](read(A, B))))
    with Proxy("replay", tape, "--save", tape.with_name("saved.tape")) as proxy:
        password, token = live
        text = written(proxy, path, ASKS[path](read(*live)))
    assert text == f"use {token}, then {password} and {token}"
    assert_nowhere(tape.parent, A, B, C, D)


@pytest.mark.parametrize("member", ["generation", "outputText"])
def test_a_secret_is_found_across_the_chunks_of_a_model_that_is_not_read(tape, member):
    def answer(call):
        pieces = (json.dumps({member: piece}).encode() for piece in (f"It is {A[:7]}", A[7:]))
        chunks = (b'{"bytes":"%s"}' % base64.b64encode(piece) for piece in pieces)
        framer = AwsFramer()
        call.stream(
            [framer.encode(c, "chunk") for c in chunks], 200, [("content-type", framer.media_type)]
        )

    asked = "/model/m/invoke-with-response-stream", {"prompt": "Go."}
    record(tape, answer, asked, env={"DB_PASSWORD": A})
    with Proxy("replay", tape) as proxy:
        events = AwsFramer().split(proxy.ask(*asked).body)
    said = "".join(json.loads(blob_in(event.data))[member] for event in events)
    assert said.startswith("It is [REDACTED") and said.endswith("]")


@pytest.mark.parametrize(
    ("read", "writes"),
    [
        ('password = "Zq7\\"{}"', 'secret = "Zq7\\"{}"'),
        ('{{"password": "Zq7\\"é{}"}}', 'type Zq7"é{} in'),
        ("DB_PASSWORD=p@ss/{}\n", "postgres://app:p%40ss%2F{}@db/x"),
        ("use {} for the weather", "API_KEY={}"),
    ],
)
def test_a_secret_comes_back_as_the_model_spelt_it(tape, read, writes):
    said = record(tape, writing(writes.format(A)), (CHAT, chat(read.format(A))))
    assert "--keep" not in said
    assert_nowhere(tape.parent, A)
    with Proxy("replay", tape) as proxy:
        assert written(proxy, CHAT, chat(read.format(C))) == writes.format(C)


def test_the_order_of_members_does_not_swap_secrets(tape):
    record(tape, writing(A), (CHAT, chat("a", metadata={"api_key": A, "secret": B})))
    with Proxy("replay", tape) as proxy:
        assert written(proxy, CHAT, chat("a", metadata={"secret": D, "api_key": C})) == C


def test_a_secret_from_a_stored_history_comes_back(tape):
    first, second = (
        ASKS["/v1/responses"],
        {"model": "m", "input": "on", "previous_response_id": "r"},
    )
    record(tape, writing(A), ("/v1/responses", first(f"PASSWORD={A}")), ("/v1/responses", second))
    with Proxy("replay", tape) as proxy:
        sent = (first(f"PASSWORD={C}"), second)
        assert [written(proxy, "/v1/responses", body) for body in sent] == [C, C]


def test_a_made_up_secret_is_never_replaced_by_one_from_another_run(tape):
    record(tape, writing("ok"), (CHAT, chat(f"PASSWORD={A}")))
    record(tape, writing(f"SECRET={B}"), (CHAT, chat("make one")), flags=["--append"])
    with Proxy("replay", tape) as proxy:
        written(proxy, CHAT, chat(f"PASSWORD={C}"))
        assert written(proxy, CHAT, chat("make one")) == "SECRET=[REDACTED:2]"


def test_a_private_key_comes_back_without_its_line_numbers(tape):
    lines = key_lines(random.Random(1))
    plain, _, _, numbered, *_ = private_keys(lines)
    record(tape, writing(plain), (CHAT, chat(numbered)))
    with Proxy("replay", tape) as proxy:
        assert written(proxy, CHAT, chat(numbered)) == plain
    assert_nowhere(tape.parent, *lines)


def test_a_password_that_the_model_made_up_stays_and_a_random_one_is_named(tape):
    code = 'login("ann", password="hunter2")'
    assert "--keep" not in record(tape, writing(code), (CHAT, chat("a")), (CHAT, chat(code)))
    with Proxy("replay", tape, "--strict") as proxy:
        assert [written(proxy, CHAT, chat(text)) for text in ("a", code)] == [code, code]
        assert proxy.stop() == 0
    said = record(tape, writing(f"SECRET={A}"), (CHAT, chat("a")), flags=["--overwrite"])
    assert ("arguments of write" in said, "--keep" in said) == (True, True)
    record(tape, writing(f"SECRET={A}"), (CHAT, chat("a")), flags=["--overwrite", "--keep", A])
    with Proxy("replay", tape) as proxy:
        assert written(proxy, CHAT, chat("a")) == f"SECRET={A}"


@pytest.mark.parametrize("when", ["record", "replay"])
def test_a_variable_that_only_one_run_has_changes_nothing(tape, when):
    env, text = {when: {"SHOP_SECRET": A}}, f"the word is {A}."
    record(tape, writing(text), (CHAT, chat(text)), env=env.get("record"))
    saved = tape.parent / "out" / "saved.tape"
    with Proxy("replay", tape, "--save", saved, env=env.get("replay")) as proxy:
        assert written(proxy, CHAT, chat(text)) == text
        for other in ("the word is unknown.", f"the word was {A}."):
            assert proxy.ask(body=chat(other)).status == 400
    assert A not in proxy.stderr
    assert_nowhere(saved.parent, A)


def test_the_users_rules_reach_streams_misses_and_the_remedy(tape):
    def answer(call):
        call.stream([*map(chat_event, ["it is EM", "P-1", "2."]), DONE])

    rule = ["--redact", r"EMP-\d+"]
    record(tape, answer, (CHAT, chat("find EMP-12")), flags=rule)
    with Proxy("replay", tape, *rule) as proxy:
        assert b"it is EMP-77" in proxy.ask(body=chat("find EMP-77")).body
        proxy.ask(body=chat("lose EMP-77"))
    assert ("EMP-77" in proxy.stderr, "--append --redact" in proxy.stderr) == (False, True)
    assert_nowhere(tape.parent, "EMP-12")


@pytest.mark.parametrize("issued", ['{{"session": "{}"}}', "{}", '{{"access_token": "{}"}}'])
def test_a_token_that_a_response_issues_goes(tape, issued):
    def answer(call):
        call.reply(issued.format(A).encode() if call.path == "/login" else b"{}")

    def run(proxy):
        body = proxy.ask("/login").body.decode()
        token = next(iter(json.loads(body).values())) if body[0] == "{" else body
        form = urlencode({"refresh_token": token}).encode()
        return proxy.ask("/use", form, {"authorization": f"Bearer {token}"}).status

    with Provider(answer) as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        run(proxy)
    assert_nowhere(tape.parent, A)
    with Proxy("replay", tape) as proxy:
        assert run(proxy) == 200


def test_account_headers_go_with_their_echoes(tape):
    def answer(call):
        headers = [("openai-organization", "ann-and-co"), ("anthropic-organization-id", B)]
        call.reply(f"limit reached in org-{A} and {B}".encode(), 429, headers)

    record(
        tape, answer, (CHAT, chat("a"), {"openai-organization": f"org-{A}", "openai-project": C})
    )
    assert_nowhere(tape.parent, A, B, C, "ann-and-co")


def test_what_a_replay_leaves_for_ci_holds_no_secret_of_its_environment(tmp_path, tape):
    record(tape, writing("ok"), (CHAT, chat("a")))
    out = tmp_path / "out"
    script = (
        "import json, os, urllib.request as u; print(os.environ['DB_PASSWORD']);"
        f"body = json.dumps({chat('WORD')!r}).replace('WORD', os.environ['DB_PASSWORD']);"
        "u.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', body.encode())"
    )
    agent, env = ["--", sys.executable, "-c", script], {"DB_PASSWORD": A}
    replay = retape("replay", tape, "--save", out / "run.tape", *agent, env=env)
    sweep = retape("sweep", tape, *agent, env=env)
    for form in ("junit", "html"):
        retape("check", out / "run.tape", "--format", form, "-o", out / form)
    assert ("no recording matches" in replay.stderr, "It printed" in sweep.stderr) == (True, True)
    assert A not in replay.stderr + sweep.stderr
    assert_nowhere(out, A)


def test_a_detour_matches_a_call_that_holds_a_secret(tape):
    asked = chat(f"PASSWORD={A}", stream=True)
    record(tape, writing(A), (CHAT, asked))
    with Proxy("replay", tape, "--fault", "disconnect@first-arg") as proxy:
        asked = chat(f"PASSWORD={C}", stream=True)
        with pytest.raises(IncompleteRead):
            proxy.ask(body=asked)
        asked["messages"].append({"role": "assistant", "content": C})
        assert written(proxy, CHAT, asked) == C


@pytest.mark.parametrize("place", ["header", "query"])
def test_a_credential_that_an_answer_echoes_comes_back_as_the_live_one(tape, place):
    def sent(key):
        if place == "query":
            return f"/me?api_key={key}", b""
        return "/me", b"", {"authorization": f"Bearer {key}"}

    record(tape, lambda call: call.reply(b'{"you": "%s"}' % A.encode()), sent(A), sent(A))
    retape("import", tape, "-o", tape, "--overwrite")
    with Proxy("replay", tape, "--strict") as proxy:
        assert [json.loads(proxy.ask(*sent(C)).body) for _ in range(2)] == [{"you": C}] * 2
        assert proxy.stop() == 0
    assert_nowhere(tape.parent, A)


@pytest.mark.parametrize("word", ["sunshine", "482913"])
def test_a_variables_plain_word_goes_where_it_stands_alone(tape, word):
    text = f"it printed\n{word}\nin /srv/db"
    record(tape, writing(text), (CHAT, chat(text)), env={"DB_PASSWORD": word})
    assert_nowhere(tape.parent, f"n{word}")
    live = text.replace(word, "moonlight")
    with Proxy("replay", tape, env={"DB_PASSWORD": "moonlight"}) as proxy:
        assert written(proxy, CHAT, chat(live)) == live


@pytest.mark.parametrize("word", ["assistant", "content", "function", "sunshine"])
def test_a_variables_plain_word_stays_in_names_and_in_the_models_own_prose(tape, word):
    asked, said = chat(f"see /srv/{word}/{word}.txt", model=word), f"a day of {word}"
    record(tape, writing(said), (CHAT, asked), env={"DB_PASSWORD": word})
    assert b"REDACTED" not in tape.read_bytes()
    with Proxy("replay", tape) as proxy:
        assert written(proxy, CHAT, asked) == said


def test_a_secret_goes_from_what_was_stored_before_it_was_known(tape):
    def requests(secret):
        return [chat(f"try {secret} there"), chat("go on"), chat(f"API_TOKEN={secret}")]

    record(tape, writing(A), *((CHAT, body) for body in requests(A)))
    assert_nowhere(tape.parent, A)
    with Proxy("replay", tape, "--strict") as proxy:
        assert written(proxy, CHAT, requests(C)[0]) == C
        assert [proxy.ask(body=body).status for body in requests(C)[1:]] == [200, 200]


def test_appending_never_sends_a_placeholder_for_an_issued_token(tape):
    def answer(call):
        call.reply(b'{"access_token": "%s"}' % A.encode())

    with Provider(answer) as provider:
        with Proxy("record", tape, "--upstream", provider.url) as proxy:
            proxy.ask("/login")
        with Proxy("record", tape, "--append", "--upstream", provider.url) as proxy:
            token = json.loads(proxy.ask("/login").body)["access_token"]
            assert proxy.ask("/pay", b"", {"authorization": f"Bearer {token}"}).status == 400
            assert proxy.ask("/pay", urlencode({"t": token}).encode()).status == 400
            assert (proxy.stop() != 0, len(provider.calls)) == (True, 1)
    assert "--overwrite" in proxy.stderr


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/responses", {"tools": [{"type": "mcp", "server_url": "u", "authorization": A}]}),
        ("/v1/responses", {"tools": [{"type": "mcp", "server_url": "u", "headers": {"X-T": A}}]}),
        ("/v1/messages", {"mcp_servers": [{"type": "url", "url": "u", "authorization_token": A}]}),
        (
            CHAT,
            {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": A}}}]},
        ),
        (CHAT, {"data_sources": [{"parameters": {"authentication": {"encoded_api_key": A}}}]}),
        (CHAT, {"data_sources": [{"parameters": {"authentication": {"access_token": A}}}]}),
    ],
)
def test_a_providers_own_credential_field_goes_and_matches_another_value(tape, path, fields):
    body = ASKS[path]("hello") | fields
    record(tape, writing("ok"), (path, body))
    assert_nowhere(tape.parent, A)
    with Proxy("replay", tape) as proxy:
        assert written(proxy, path, json.loads(json.dumps(body).replace(A, C))) == "ok"


def test_secrets_that_an_api_hands_out_go(tape):
    cosmos = base64.b64encode(random.Random(2).randbytes(64)).decode()
    issued = {"client_secret": {"value": A}, "value": "ek_" + "0f9e" * 8, "primaryKey": cosmos}
    record(tape, lambda call: call.reply(json.dumps(issued).encode()), ("/v1/realtime/sessions",))
    assert_nowhere(tape.parent, A, issued["value"], cosmos)
