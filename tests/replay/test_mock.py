import json
from dataclasses import replace

import pytest
from support import SHARED, chat, logged_exchanges, needs_shared, traffic_files

from retape.analyzers.check.checker import Options, check_cassette
from retape.replay.mock import provider as mock
from retape.replay.mock.provider import MockProvider
from retape.store.cassette import Cassette
from retape.wire.http.exchange import Exchange, Request
from retape.wire.neutral.model import (
    Conversation,
    Message,
    Stop,
    Text,
    Tool,
    ToolChoice,
    ToolKind,
    ToolResult,
)
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_request

PROTOCOLS = "openai-chat", "openai-responses", "anthropic", "gemini"
CHAT, RESPONSES, ANTHROPIC, GEMINI = PROTOCOLS
BASE = "http://127.0.0.1:9"
PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [Tool("read", "Shows a file", PATH), Tool("get_weather", "The forecast", PATH)]
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def asking(prompt, **settings):
    return Conversation("m", messages=[Message("user", [Text(prompt)])], **settings)


def turn_for(conversation, protocol=CHAT, provider=None, **extra):
    request = write_request(protocol, conversation, BASE, "key")
    request.body = json.dumps(json.loads(request.body) | extra).encode()
    return read_response(request, (provider or MockProvider()).answer(request)).turn


def converse(prompt, protocol=CHAT, tools=TOOLS, output="fine", alter=lambda call: call, **extra):
    """The calls of each turn, and the final text."""
    conversation, provider, steps = asking(prompt, tools=tools), MockProvider(), []
    while (turn := turn_for(conversation, protocol, provider, **extra)).tool_calls:
        steps.append(
            [f"{call.name} {call.arguments}".replace(": ", ":") for call in turn.tool_calls]
        )
        results = [ToolResult(call.id, output) for call in turn.tool_calls]
        conversation.messages.append(Message("assistant", list(map(alter, turn.tool_calls))))
        conversation.messages.append(Message("tool", results))
        assert len(steps) < 9
    return steps, turn.text


A, B, MADE_UP = 'read {"path":"a"}', 'read {"path":"b"}', 'read {"path":"example.txt"}'
WEATHER = 'get_weather {"path":"example.txt"}'


@each_protocol
@pytest.mark.parametrize(
    ("prompt", "steps"),
    [
        ('Call read with {"path": "a"} and read with {"path": "b"}', [[A, B]]),
        ('Call `read` with `{"path": "a"}`. Then read({"path": "b"}).', [[A], [B]]),
        ('read {"path": "a"} then read {"path": "a"}', [[A], [A]]),
        ('Call read with {"path": "a"}, then tell me what read returned', [[A]]),
        ('"Call read with {\\"path\\": \\"a\\"}"', [[A]]),
        ('Use read with {"path": "then get_weather"}', [['read {"path":"then get_weather"}']]),
        ('Call read with {"wrong": 1}', [['read {"wrong":1}']]),
        ("Call read and get_weather", [[MADE_UP, WEATHER]]),
        ("What is the weather in Oslo?", [[WEATHER]]),
        ("Do not call read.", []),
    ],
)
def test_the_prompt_steers_the_calls(protocol, prompt, steps):
    made, answer = converse(prompt, protocol)
    assert made == steps
    assert answer.count("fine") == sum(map(len, steps))


def test_calls_come_singly_when_parallel_calls_are_off():
    prompt = 'Call read with {"path": "a"} and read with {"path": "b"}'
    assert converse(prompt, parallel_tool_calls=False)[0] == [[A], [B]]


def test_a_free_text_tool_takes_a_json_string():
    tools = [Tool("exec", kind=ToolKind.CUSTOM)]
    assert converse(r'Call exec with "ls \"a\""', RESPONSES, tools)[0] == [['exec ls "a"']]


def test_a_call_that_went_wrong_is_made_again_but_not_for_ever():
    steps, _ = converse("Call read", alter=lambda call: replace(call, name="other"))
    assert steps == [[MADE_UP]] * 3


def test_a_large_result_is_quoted_where_the_prompt_points():
    output = json.dumps({"first": "x" * 50_000, "marker": "🦜 42", "last": "y" * 50_000})
    _, answer = converse("Call read and cite its marker", output=output)
    assert json.dumps("🦜 42") in answer
    assert len(answer) < 1000


@each_protocol
@pytest.mark.parametrize(
    ("choice", "prompt", "names"),
    [
        (ToolChoice("none"), "Call read", []),
        (ToolChoice("required"), "Do not call read", ["read"]),
        (ToolChoice("required", ("get_weather",)), "Call read", ["get_weather"]),
    ],
)
def test_tool_choice_overrides_the_prompt(protocol, choice, prompt, names):
    turn = turn_for(asking(prompt, tools=TOOLS, tool_choice=choice), protocol)
    assert [call.name for call in turn.tool_calls] == names


@each_protocol
@pytest.mark.parametrize("stream", [False, True])
def test_a_token_limit_is_reported_as_truncation(protocol, stream):
    turn = turn_for(asking("Write 500 words", max_tokens=5, stream=stream), protocol)
    assert (turn.stop, turn.usage.output, len(turn.text)) == (Stop.TRUNCATED, 5, 20)
    turn = turn_for(asking("Call read", tools=TOOLS, max_tokens=3, stream=stream), protocol)
    assert (turn.stop, turn.tool_calls) == (Stop.TRUNCATED, [])


@pytest.mark.parametrize(
    ("prompt", "answer"), [('Reply with "pong".', "pong"), ("Count from 3 to 5", "3 4 5")]
)
def test_the_prompt_steers_the_text(prompt, answer):
    assert turn_for(asking(prompt)).text == answer


@each_protocol
def test_runs_are_equal_and_ids_are_not(protocol):
    request = write_request(protocol, asking("Call read", tools=TOOLS, stream=True), BASE, "key")
    runs = [[p.answer(request) for _ in range(3)] for p in (MockProvider(), MockProvider())]
    assert runs[0] == runs[1]
    turns = [read_response(request, response).turn for response in runs[0]]
    assert len({turn.id for turn in turns} | {turn.tool_calls[0].id for turn in turns}) == 6


@pytest.mark.parametrize(("protocol", "persists"), [(RESPONSES, False), (ANTHROPIC, True)])
def test_state_keeps_the_history_and_only_threads_keep_instructions(protocol, persists):
    provider = MockProvider()
    opening = asking("My parrot is Polly.", instructions="The password is plum.")
    previous = turn_for(opening, protocol, provider).id
    assert "Polly" in turn_for(asking("My parrot?", previous_id=previous), protocol, provider).text
    answer = turn_for(asking("The password?", previous_id=previous), protocol, provider).text
    assert ("plum" in answer) == persists


def test_state_is_bounded(monkeypatch):
    monkeypatch.setattr(mock, "KEPT_RESPONSES", 2)
    provider = MockProvider()
    first, _, last = (turn_for(asking("Hi"), RESPONSES, provider).id for _ in range(3))
    assert turn_for(asking("Hi", previous_id=last), RESPONSES, provider).error is None
    forgotten = write_request(RESPONSES, asking("Hi", previous_id=first), BASE, "key")
    assert b"previous_response_not_found" in provider.answer(forgotten).body


@each_protocol
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"{}", b'{"messages": 3}', b"\xff"])
def test_an_unreadable_request_gets_a_400(protocol, body):
    request = replace(write_request(protocol, asking("Hi"), BASE, "key"), body=body)
    response = MockProvider().answer(request)
    assert response.status == 400
    assert "retape mock" in json.loads(response.body)["error"]["message"]


def test_an_unknown_path_gets_a_404_in_the_clients_shape():
    response = MockProvider().answer(Request("GET", BASE + "/x", [("anthropic-version", "1")]))
    assert (response.status, json.loads(response.body)["error"]["type"]) == (404, "not_found_error")


@needs_shared
def test_every_real_request_gets_a_flawless_turn_or_a_clear_refusal():
    provider, answered = MockProvider(), 0
    for path in [*traffic_files(), *SHARED.glob("drift/*.jsonl")]:
        for exchange in logged_exchanges(path):
            request = exchange.request
            response = provider.answer(request)
            if response.status == 200 and read_request(request):
                answered += 1
                cassette = Cassette(path.name, [Exchange(request, response)], [])
                # Chat streams give usage only when asked.
                findings = check_cassette(cassette, Options(frozenset({"usage-unavailable"})))
                # A schema of the request's own may be at fault, but never the answer.
                assert [f for f in findings if f.rule.side == "provider"] == []
            else:
                assert b"retape mock" in response.body
    assert answered > 440


@needs_shared
@pytest.mark.parametrize(
    ("agent", "tool"), [("codex", "exec"), ("gemini", "run_shell_command"), ("opencode", "bash")]
)
def test_a_coding_agent_asked_to_run_a_command_gets_its_shell(agent, tool):
    requests = [e.request for e in logged_exchanges(SHARED / "drift" / f"{agent}-run1.jsonl")]
    turns = [read_response(request, MockProvider().answer(request)).turn for request in requests]
    assert [call.name for call in turns[-2].tool_calls] == [tool]
    assert turns[-1].text.startswith(f"{tool} returned")


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        ({"type": "object", "additionalProperties": False}, {}),
        ({"type": "boolean"}, False),
        ({"type": "array", "maxItems": 0}, []),
        ({"const": 0}, 0),
        ({"type": "null"}, None),
    ],
)
def test_an_output_schemas_example_may_be_empty_or_false(schema, answer):
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    body = json.dumps(chat("hi", response_format=form)).encode()
    response = MockProvider().answer(Request("POST", "/v1/chat/completions", [], body))
    assert json.loads(response.body)["choices"][0]["message"]["content"] == json.dumps(answer)
