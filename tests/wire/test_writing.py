"""What is written reads back the same, with all the features in which four protocols differ."""

import json
import random
from dataclasses import replace

import pytest

from retape.wire.framing.frames import event_ends, framing_of
from retape.wire.neutral.model import (
    Conversation,
    Message,
    Reasoning,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolKind,
    ToolResult,
    Turn,
    Usage,
)
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_request, write_response

PROTOCOLS = "openai-chat", "openai-responses", "anthropic", "gemini"
CHAT, RESPONSES, ANTHROPIC, GEMINI = PROTOCOLS
BASE = "http://127.0.0.1:9"
PIECES = ["word", " ", "\n\n", '"', "\\", "é", "🦜", "\u2028", "data: [DONE]", "\r", "{", "\0"]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 12)))


def arguments(rng):
    values = [text(rng), 2**70, 0.5, None, [True, {"a": text(rng)}]]
    members = {f"k{n}": rng.choice(values) for n in range(rng.randint(0, 3))}
    return json.dumps(members, separators=(",", ":"), ensure_ascii=False)


def call(rng, protocol):
    name = f"id{rng.getrandbits(40)}"
    if protocol in (CHAT, RESPONSES) and rng.random() < 0.3:
        return ToolCall(name, "free", text(rng), ToolKind.CUSTOM)
    signature = rng.choice([None, "c2ln"]) if protocol == GEMINI else None
    return ToolCall(name, rng.choice(["one", "two"]), arguments(rng), signature=signature)


def model_parts(rng, protocol):
    reasoning = Reasoning(
        text(rng), "rs_1" if protocol == RESPONSES else None, None if protocol == CHAT else "c2ln"
    )
    parts = [Text(text(rng))] * rng.randint(0, 1)
    parts += [call(rng, protocol) for _ in range(rng.randint(0 if parts else 1, 3))]
    return [reasoning] * rng.randint(0, 1) + parts


def random_turn(rng, protocol):
    turn = Turn(model_parts(rng, protocol), usage=Usage(rng.randint(1, 99), 7), id="r1", model="m")
    stops = [Stop.COMPLETE, Stop.TRUNCATED, Stop.FILTERED]
    turn.stop = Stop.TOOL_CALL if turn.tool_calls else rng.choice(stops)
    return turn


def result(rng, protocol, answered):
    if protocol == GEMINI:
        return ToolResult(answered.id, arguments(rng), answered.name)
    return ToolResult(answered.id, text(rng), is_error=protocol == ANTHROPIC and rng.random() < 0.3)


def random_conversation(rng, protocol):
    messages = []
    for _ in range(rng.randint(1, 3)):
        turn = Turn(model_parts(rng, protocol))
        messages += [Message("user", [Text(text(rng))]), Message("assistant", turn.parts)]
        messages += [Message("tool", [result(rng, protocol, made)]) for made in turn.tool_calls]
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    strict = protocol != GEMINI and rng.random() < 0.5
    tools = [Tool("one", text(rng), schema, strict=strict), Tool("two", "", schema)]
    choices = [ToolChoice(mode) for mode in ("auto", "none", "required")]
    choices.append(ToolChoice("required", ("two",)))
    if protocol != ANTHROPIC:
        choices += [ToolChoice("required", ("one", "two")), ToolChoice("auto", ("one",))]
    if protocol in (CHAT, RESPONSES):
        tools.append(Tool("free", kind=ToolKind.CUSTOM))
    if protocol == RESPONSES:
        tools.append(Tool("inner", "", schema, namespace="space"))
    stream = rng.random() < 0.5
    return Conversation(
        "m",
        rng.choice(["", text(rng)]),
        messages,
        tools,
        rng.choice(choices),
        stream,
        rng.choice([5, 900 if protocol == ANTHROPIC else None]),
        wants_usage=not (protocol == CHAT and stream and rng.random() < 0.5),
        parallel_calls=protocol not in (CHAT, RESPONSES) or rng.random() < 0.5,
        previous_id=rng.choice([None, "r0"]) if protocol in (RESPONSES, ANTHROPIC) else None,
    )


def flattened(conversation):
    """Protocols differ in how they group parts into messages, and in the role of a result."""
    parts = [
        Message("tool" if isinstance(part, ToolResult) else message.role, [part])
        for message in conversation.messages
        for part in message.parts
    ]
    inferred = dict.fromkeys(("hidden_history", "hidden_tools", "needs_signatures"), False)
    return replace(conversation, messages=parts, **inferred)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_written_conversation_reads_back(protocol):
    rng = random.Random(protocol)
    for _ in range(200):
        conversation = random_conversation(rng, protocol)
        request = write_request(protocol, conversation, BASE, "key")
        assert flattened(read_request(request)) == flattened(conversation)


@pytest.mark.parametrize("stream", [False, True, "array"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_written_turn_reads_back(protocol, stream):
    rng = random.Random(protocol)
    conversation = Conversation("m", stream=bool(stream))
    request = write_request(protocol, conversation, BASE, "key")
    if stream == "array":
        request.url = request.url.removesuffix("?alt=sse")
    for _ in range(100):
        turn = random_turn(rng, protocol)
        response = write_response(request, conversation, turn)
        assert read_response(request, response).turn == turn
        ends = event_ends(response.body, framing_of(request, response))
        assert response.chunks == [(end, 0) for end in ends]


@pytest.mark.parametrize(
    ("protocol", "base", "path"),
    [
        (CHAT, "", "/v1/chat/completions"),
        (CHAT, "/v1/", "/v1/chat/completions"),
        (CHAT, "/api/paas/v4", "/api/paas/v4/chat/completions"),
        (CHAT, "/v1beta/openai/", "/v1beta/openai/chat/completions"),
        (CHAT, "/deployments/d?api-version=1", "/deployments/d/chat/completions?api-version=1"),
        (RESPONSES, "/_/openai", "/_/openai/v1/responses"),
        (ANTHROPIC, "/v1", "/v1/messages"),
        (ANTHROPIC, "/api/anthropic", "/api/anthropic/v1/messages"),
        (GEMINI, "", "/v1/models/m:generateContent"),
        (GEMINI, "/v1beta", "/v1beta/models/m:generateContent"),
    ],
)
def test_the_url_is_the_one_that_the_sdk_would_call(protocol, base, path):
    request = write_request(protocol, Conversation("m"), BASE + base, "key")
    assert (request.url, request.endpoint.protocol) == (BASE + path, protocol)
