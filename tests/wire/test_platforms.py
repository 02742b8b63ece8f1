"""What is particular to Bedrock, Ollama and Interactions, in the shapes that their docs give."""

import json
from dataclasses import replace

import pytest
from support.broken_traffic import (
    CONVERSE,
    INTERACTIONS,
    INVOKE,
    OLLAMA,
    PROSE,
    Stream,
    call,
    exchange,
    fired,
    with_request,
)

from retape.faults.plan import FaultPlan
from retape.faults.spec import parse_fault
from retape.wire.adapters.registry import adapter_at
from retape.wire.edit.changes import remove_calls
from retape.wire.edit.requests import obstacle
from retape.wire.framing.aws import AwsFramer
from retape.wire.http.exchange import Exchange, Request, Response, header
from retape.wire.http.retries import is_sdk_retry
from retape.wire.reader import read_request, read_response, turn_protocol

BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com"
MESSAGES = {"messages": [{"role": "user", "content": "Hi"}]}


def post(url, **body):
    return Request("POST", url, [], json.dumps(body).encode())


@pytest.mark.parametrize(
    ("sent", "protocol"),
    [
        (post("/model/m/invoke", anthropic_version="v", **MESSAGES), "anthropic"),
        (post("/model/m/invoke", anthropic_version="v", prompt='Human: "messages"'), None),
        (post("/model/amazon.nova/invoke", schemaVersion="messages-v1", **MESSAGES), None),
        (post("/model/arn:aws:bedrock:r:1:inference-profile/p/converse", **MESSAGES), CONVERSE),
        (post("/model/m/count-tokens"), None),
        (post("/api/chat", model="m", **MESSAGES), OLLAMA),
        (post("/api/generate", model="m", prompt="Hi"), OLLAMA),
        (post("/api/generate", model="m", keep_alive=0), None),
        (post("/api/chat", model="m", messages=[]), None),
        (post("/api/chat", room="lobby", **MESSAGES), None),
        (post("/api/chat", model="m", trigger="submit-message", **MESSAGES), None),
        (post("/v1beta/interactions", model="m", input="Hi"), INTERACTIONS),
        (post("/v1/interactions", customer=7, note="Called."), None),
        (Request("GET", "/v1beta/interactions/v1_a"), INTERACTIONS),
        (Request("GET", "/v1/interactions/7"), None),
        (Request("DELETE", "/v1beta/interactions/v1_a"), None),
    ],
)
def test_a_path_alone_makes_no_model_call(sent, protocol):
    assert turn_protocol(sent) == protocol


@pytest.mark.parametrize(
    ("url", "protocol", "adapter"),
    [
        (BEDROCK, None, CONVERSE),
        (BEDROCK, "anthropic", INVOKE),
        (f"{BEDROCK}/openai/v1", None, "openai-chat"),
        ("http://localhost:11434", None, "openai-chat"),
        ("http://localhost:11434", "anthropic", "anthropic"),
    ],
)
def test_the_host_chooses_the_envelope(url, protocol, adapter):
    assert adapter_at(url, protocol).name == adapter


def test_a_request_is_not_sent_in_an_envelope_that_the_provider_lacks():
    assert "another form" in obstacle(exchange(INVOKE).request, "https://api.anthropic.com")
    assert "another form" in obstacle(exchange("anthropic").request, BEDROCK)
    assert obstacle(exchange(INVOKE).request, BEDROCK) is None


def test_bedrock_names_no_wait_and_its_sdks_number_their_attempts():
    sent = exchange(CONVERSE).request
    assert not header(FaultPlan([parse_fault("429")]).instead(1, sent).headers, "retry-after")
    attempts = ["attempt=1", "attempt=1; max=5", "ttl=20270101T000000Z; attempt=2; max=5"]
    tries = [replace(sent, headers=[("amz-sdk-request", each)]) for each in attempts]
    assert list(map(is_sdk_retry, tries)) == [False, False, True]


def converse_stream(*events):
    body = b"".join(AwsFramer().encode(json.dumps(data).encode(), name) for name, data in events)
    return replace(exchange(CONVERSE), response=Response(200, [], body))


def test_converse_may_skip_indexes_share_one_and_send_its_usage_first():
    def delta(content):
        return "contentBlockDelta", {"contentBlockIndex": 2, "delta": content}

    sent = converse_stream(
        ("messageStart", {"role": "assistant"}),
        ("contentBlockStop", {"contentBlockIndex": 1}),
        delta({"reasoningContent": {"text": "Hm."}}),
        delta({"reasoningContent": {"signature": "c2ln"}}),
        delta({"text": "Yes."}),
        delta({"citation": {"title": "Notes"}}),
        ("contentBlockStop", {"contentBlockIndex": 2}),
        ("metadata", {"usage": {"inputTokens": 0, "cacheReadInputTokens": 9, "outputTokens": 2}}),
        ("messageStop", {"stopReason": "end_turn"}),
    )
    turn = read_response(sent.request, sent.response).turn
    assert (turn.reasoning, turn.text, fired(sent)) == ("Hm.", "Yes.", [])


@pytest.mark.parametrize("result", [{}, {"tool_call_id": "lost"}, {"tool_name": "save"}])
def test_ollama_pairs_a_result_by_whatever_it_has(result):
    made = {"function": {"name": "save", "arguments": {"path": "a"}}}
    history = [
        {"role": "assistant", "tool_calls": [made, made]},
        *[{"role": "tool", "content": "Saved.", **result}] * 2,
    ]
    assert (
        fired(with_request(exchange(OLLAMA, PROSE), lambda b: b["messages"].extend(history))) == []
    )


def test_ollamas_sdk_spells_a_union_with_commas():
    def edit(body):
        body["tools"][0]["function"]["parameters"]["properties"]["lines"]["type"] = (
            "string, integer"
        )

    assert fired(with_request(exchange(OLLAMA, call()), edit)) == []


def interaction(**members):
    usage = {"total_input_tokens": 4, "total_output_tokens": 2}
    return Response(200, [], json.dumps({"id": "v1_a", "usage": usage, **members}).encode())


def test_a_call_that_an_agent_ran_itself_is_not_the_clients():
    def step(call_id):
        return {"type": "function_call", "id": call_id, "name": call_id, "arguments": {}}

    sent = post("/v1beta/interactions", agent="helper", input="Go.")
    steps = [step("read"), {"type": "function_result", "call_id": "read"}, step("ask")]
    response = interaction(status="requires_action", steps=steps)
    assert [each.name for each in read_response(sent, response).turn.tool_calls] == ["ask"]
    assert fired(Exchange(sent, response)) == []
    assert b'"ask"' not in remove_calls(sent, response, [0]).body


def test_a_background_interaction_is_pending_until_it_is_fetched():
    started = post("/v1beta/interactions", model="m", input="Go.", background=True)
    steps = [
        {"type": "user_input", "content": [{"type": "text", "text": "Go."}]},
        {"type": "model_output", "content": [{"type": "text", "text": "Gone."}]},
    ]
    fetch = Request("GET", "/v1beta/interactions/v1_a")
    done = Exchange(fetch, interaction(status="completed", steps=steps))
    assert fired([Exchange(started, interaction(status="in_progress")), done]) == []
    assert read_response(fetch, done.response).turn.text == "Gone."


@pytest.mark.parametrize(("path", "found"), [("notes/today.txt", []), ("b", ["call-mismatch"])])
def test_a_terminal_event_may_list_the_steps_again(path, found):
    step = {"type": "function_call", "id": "call_a", "name": "save"}
    steps = [step | {"arguments": {"path": path, "lines": 3}}]
    stream = Stream(exchange(INTERACTIONS, call()))
    sent = stream.edit("end", lambda event: event["interaction"].update(steps=steps)).done()
    assert fired(sent) == found
    assert b"call_a" not in remove_calls(sent.request, sent.response, [0]).body


@pytest.mark.parametrize(
    "given",
    [
        "Hi",
        {"type": "text", "text": "Hi"},
        [{"type": "text", "text": "Hi"}],
        [{"type": "user_input", "content": [{"type": "text", "text": "Hi"}]}],
        [{"role": "user", "content": "Hi"}],
    ],
)
def test_each_form_of_input_is_the_users_message(given):
    (message,) = read_request(post("/v1beta/interactions", model="m", input=given)).messages
    assert (message.role, [part.text for part in message.parts]) == ("user", ["Hi"])
