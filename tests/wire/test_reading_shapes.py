"""Shapes that the protocols allow, and that the real traffic happens not to have."""

import json

from support.broken_traffic import ANTHROPIC, CHAT, GEMINI, RESPONSES, call, exchange, fired

from retape.wire.edit.changes import rewrite_arguments
from retape.wire.framing.framer import Framing
from retape.wire.framing.frames import split
from retape.wire.http.exchange import Exchange, Request, Response
from retape.wire.neutral.model import ToolChoice
from retape.wire.reader import event_labels, read_request, read_response

GEMINI_STREAM = "/v1/models/m:streamGenerateContent?alt=sse"


def streamed(path, *payloads):
    body = "".join(f"data: {json.dumps(payload)}\n\n" for payload in payloads).encode()
    return read_response(Request("POST", path), Response(200, [], body))


def chunk(index=0, finish=None, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def part(**members):
    return {"candidates": [{"content": {"parts": [members]}}]}


def test_each_protocol_closes_a_call_at_its_own_event():
    closing = {}
    for protocol in (CHAT, RESPONSES, ANTHROPIC, GEMINI):
        sent = exchange(protocol, call())
        reading = read_response(sent.request, sent.response)
        label = event_labels(reading)[reading.calls[0].done - 1]
        assert label.call_id == "call_a"
        closing[protocol] = (
            reading.calls[0].done == reading.stopped if protocol == CHAT else label.type
        )
    assert closing == {
        CHAT: True,
        RESPONSES: "response.output_item.done",
        ANTHROPIC: "content_block_stop",
        GEMINI: "functionCall",
    }


def test_arguments_that_parse_do_not_finish_a_call():
    whole = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}
    (progress,) = streamed("/v1/chat/completions", chunk(tool_calls=[whole])).calls
    assert (progress.state, progress.done, progress.call.arguments) == ("cancelled", None, "{}")


def test_choices_stay_apart_and_surrogate_halves_join():
    reading = streamed(
        "/v1/chat/completions",
        chunk(1, content="other", finish="length"),
        chunk(content="\ud83d"),
        chunk(content="\ude00", finish="stop"),
    )
    turns = [(turn.text, turn.stop) for turn in (reading.turn, *reading.alternatives)]
    assert turns == [("😀", "complete"), ("other", "truncated")]
    assert reading.observations == []


def test_the_legacy_function_call_needs_no_id():
    made = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    body = {
        "messages": [made, {"role": "function", "name": "f", "content": "1"}],
        "functions": [{"name": "f"}],
        "function_call": {"name": "f"},
    }
    request = Request("POST", "/v1/chat/completions", body=json.dumps(body).encode())
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    answer = {"choices": [{"message": made, "finish_reason": "function_call"}], "usage": usage}
    response = Response(200, [], json.dumps(answer).encode())
    assert read_request(request).tool_choice == ToolChoice("required", ("f",))
    assert [c.name for c in read_response(request, response).turn.tool_calls] == ["f"]
    assert fired(Exchange(request, response)) == []


def test_geminis_partial_arguments_make_one_call():
    def more(*partials):
        return part(function_call={"partial_args": partials, "will_continue": True})

    reading = streamed(
        GEMINI_STREAM,
        part(functionCall={"name": "f", "willContinue": True}),
        more({"jsonPath": "$.a[0].b", "stringValue": "he", "willContinue": True}),
        more(
            {"jsonPath": "$.a[0].b", "stringValue": "llo"}, {"jsonPath": "$.a[1]", "numberValue": 0}
        ),
        more({"jsonPath": "$['c.d']", "nullValue": None}, {"jsonPath": "$.e", "boolValue": False}),
        part(functionCall={}),
    )
    (progress,) = reading.calls
    assert json.loads(progress.call.arguments) == {
        "a": [{"b": "hello"}, 0],
        "c.d": None,
        "e": False,
    }
    assert (progress.opened, progress.done) == (1, 5)


def test_geminis_partial_arguments_can_be_rewritten():
    value = {"jsonPath": "$.a", "stringValue": "old"}
    calls = ({"name": "f", "willContinue": True}, {"partialArgs": [value]})
    body = "".join(f"data: {json.dumps(part(functionCall=each))}\n\n" for each in calls).encode()
    request = Request("POST", GEMINI_STREAM)
    edited = rewrite_arguments(request, Response(200, [], body), lambda a: a.replace("old", "new"))
    assert read_response(request, edited).turn.tool_calls[0].arguments == '{"a":"new"}'


def test_tools_in_the_input_and_in_namespaces_are_offered():
    group = {"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "exec"}]}
    body = {"input": [{"type": "additional_tools", "role": "developer", "tools": [group]}]}
    (tool,) = read_request(Request("POST", "/v1/responses", body=json.dumps(body).encode())).tools
    assert (tool.name, tool.kind, tool.namespace) == ("exec", "custom", "n")


def test_only_model_calls_are_read():
    assert read_request(Request("GET", "/v1/responses/resp_1?stream=true")).fetches
    assert read_request(Request("DELETE", "/v1/responses/resp_1")) is None
    assert read_request(Request("POST", "/v1/messages", body=b"{")) is None
    assert read_response(Request("POST", "/v1/messages"), Response(500, [], b"{}")) is None


def test_aws_events_are_named_by_their_header():
    def message(header, name):
        headers = bytes([len(header)]) + header + b"\x07" + len(name).to_bytes(2) + name
        return (
            (len(headers) + 18).to_bytes(4) + len(headers).to_bytes(4) + b"crc1%s{}crc2" % headers
        )

    body = (
        message(b":event-type", b"messageStop")
        + message(b":exception-type", b"throttlingException")
        + message(b":content-type", b"application/json")
    )
    events = [(event.name, event.data) for event in split(body, Framing.EVENT_STREAM)]
    assert events == [("messageStop", b"{}"), ("throttlingException", b"{}"), ("", b"{}")]


def test_counts_may_be_floats_and_a_computer_call_may_hold_a_batch():
    item = {"type": "computer_call", "call_id": "c", "actions": [{"type": "screenshot"}]}
    usage = {"input_tokens": 20.0, "output_tokens": 9.0}
    body = json.dumps({"status": "completed", "output": [item], "usage": usage}).encode()
    asked = b'{"model":"m","tools":[{"type":"computer"}]}'
    sent = Exchange(Request("POST", "/v1/responses", body=asked), Response(200, [], body))
    turn = read_response(sent.request, sent.response).turn
    assert (turn.usage.input, turn.tool_calls[0].arguments) == (20, '[{"type":"screenshot"}]')
    assert fired(sent) == []
