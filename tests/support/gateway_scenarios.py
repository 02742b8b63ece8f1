"""Faults that gateways and self-hosted servers are known for, and healthy traffic like them."""

import json
from dataclasses import replace

from retape.wire.neutral.model import Text, Usage
from support.broken_traffic import (
    ALL,
    ANTHROPIC,
    CHAT,
    GEMINI,
    OVER_SSE,
    PROSE,
    RESPONSES,
    call,
    exchange,
    refused,
    swapped,
    with_request,
    with_response,
)
from support.faulty_runs import (
    FRAGMENTED,
    LEAKS,
    OPEN,
    OPENAI,
    THOUGHT,
    calling,
    fault,
    loop,
    repeating,
    talk,
)

UNBLOCKED = (CHAT, ANTHROPIC, GEMINI)
OVERLOADED = {"error": {"message": "Overloaded."}}


def choice(payload):
    return payload["choices"][0]


def without(stream, what, holder, key):
    return stream.edit(what, lambda payload: holder(payload).pop(key)).done()


def ending_in(p, tail):
    cut = talk(p).until("text").done()
    return with_response(cut, body=cut.response.body + tail)


def restating(p, pieces):
    stream = talk(p)
    first = stream.events("text")[0]
    copies = []
    for piece in pieces:
        stream.holder(first)[first.path[-1]] = piece
        copies.append(json.loads(json.dumps(stream.payloads[first.number - 1])))
    stream.put("text", "")
    stream.payloads[first.number - 1 : first.number] = copies
    return stream.done()


def dated(p, seconds):
    def at(second):
        return ("date", f"Sat, 02 Jan 2027 10:00:{second:02} GMT")

    sent = exchange(p, PROSE)
    return [
        refused(sent, 429, [("retry-after", "20"), at(0)]),
        with_response(sent, headers=[*sent.response.headers, at(seconds)]),
    ]


def hosted_shell(p):
    items = [
        {"type": "shell_call", "call_id": "c", "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "c", "output": []},
    ]
    return with_request(exchange(p, PROSE), lambda body: body.get("input", []).extend(items))


def cached_input(p):
    if p != ANTHROPIC:
        return exchange(p, PROSE)
    counts = {"input_tokens": 0, "cache_read_input_tokens": 900}
    return talk(p).put("usage", lambda event: event.value | counts).done()


def cut_at_the_limit(p):
    made = call(arguments='{"path":"no')
    return exchange(p, made, max_tokens=12)


GATEWAY_FAULTS = [
    *fault("request-failed", ALL, lambda p: [refused(exchange(p), 503)] * 3),
    *fault("retry-too-soon", ALL, lambda p: dated(p, 3)),
    *fault("request-retried", ALL, lambda p: dated(p, 20)),
    *fault("call-loop", ALL, lambda p: loop(p, 12, cycle=2)),
    *fault("error-in-success", ALL, lambda p: ending_in(p, json.dumps(OVERLOADED).encode())),
    *fault("error-in-success", [CHAT], lambda p: ending_in(p, b'error: {"message":"Full"}\n\n')),
    *fault(
        "error-in-success",
        [CHAT],
        lambda p: talk(p).until("text").then({"object": "error", "message": "No."}, None).done(),
    ),
    *fault("end-too-early", [CHAT], lambda p: talk(p).copy("text", after="end").done()),
    *fault("event-not-json", [GEMINI], lambda p: talk(p).then(None).done()),
    *fault(
        "event-not-json",
        OPENAI,
        lambda p: swapped(exchange(p, PROSE), b"\n\n", b"\n\ndata:\n\n", 1),
    ),
    *fault("event-malformed", [CHAT], lambda p: without(talk(p), "stop", choice, "delta")),
    *fault("event-malformed", [CHAT], lambda p: without(talk(p), "text", choice, "index")),
    *fault("event-malformed", [CHAT], lambda p: without(talk(p), "usage", lambda e: e, "choices")),
    *fault("event-malformed", [CHAT], lambda p: swapped(exchange(p, PROSE), b'.chunk"', b'"')),
    *fault(
        "event-malformed",
        [CHAT],
        lambda p: talk(p, stream=False).edit("text", lambda e: e["choices"].clear()).done(),
    ),
    *fault(
        "event-malformed",
        [ANTHROPIC],
        lambda p: without(talk(p), OPEN[p], lambda e: e["content_block"], "text"),
    ),
    *fault(
        "event-malformed",
        [ANTHROPIC],
        lambda p: without(talk(p), "message_start", lambda e: e["message"], "content"),
    ),
    *fault(
        "event-malformed",
        [RESPONSES],
        lambda p: without(talk(p), OPEN[p], lambda e: e["item"], "content"),
    ),
    *fault(
        "event-malformed",
        [RESPONSES],
        lambda p: without(calling(p), OPEN[p], lambda e: e["item"], "arguments"),
    ),
    *fault(
        "content-type-wrong",
        OVER_SSE,
        lambda p: with_response(exchange(p, PROSE), headers=[("content-type", "application/json")]),
    ),
    *fault(
        "choices-unasked",
        [CHAT],
        lambda p: talk(p).edit("text", lambda e: choice(e).update(index=1)).done(),
    ),
    *fault(
        "block-nesting",
        [RESPONSES],
        lambda p: calling(p).drop("response.function_call_arguments.done").done(),
    ),
    *fault(
        "block-nesting",
        [RESPONSES],
        lambda p: calling(p).until("response.created").then(calling(p).payloads[-1]).done(),
    ),
    *fault(
        "item-id-changed",
        [RESPONSES],
        lambda p: (
            calling(p).edit("end", lambda e: e["response"]["output"][0].update(id="x")).done()
        ),
    ),
    *fault(
        "call-index",
        [CHAT],
        lambda p: calling(p).put("call-index", lambda e: e.number, slice(1, None)).done(),
    ),
    *fault("call-type-changed", [CHAT], lambda p: repeating(type=None)),
    *fault(
        "call-type-missing", [CHAT], lambda p: swapped(exchange(p, call()), b'"type":', b'"n":')
    ),
    *fault("call-name-missing", ALL, lambda p: calling(p).remove("call-name").done()),
    *fault(
        "call-unfinished",
        [GEMINI],
        lambda p: swapped(exchange(p, call()), b'"args":', b'"willContinue":true,"args":'),
    ),
    *fault("finish-hides-truncation", FRAGMENTED, cut_at_the_limit),
    *fault(
        "finish-hides-calls", [ANTHROPIC], lambda p: calling(p).put("stop", "tool_calls").done()
    ),
    *fault(
        "finish-nonstandard",
        [CHAT],
        lambda p: talk(p).edit("text", lambda e: choice(e).update(finish_reason="")).done(),
    ),
    *fault("finish-nonstandard", [RESPONSES], lambda p: talk(p).put("stop", "in_progress").done()),
    *fault("finish-empty", ALL, lambda p: exchange(p, THOUGHT)),
    *fault(
        "signature-missing",
        [ANTHROPIC],
        lambda p: swapped(exchange(p, THOUGHT, call()), THOUGHT.signature.encode(), b""),
    ),
    *fault("call-leaked", ALL, lambda p: exchange(p, Text('[save(path="a")]'))),
    *fault("call-leaked", ALL, lambda p: exchange(p, replace(THOUGHT, text=LEAKS[0]))),
    *fault("token-leaked", ALL, lambda p: exchange(p, Text(LEAKS[0]), call())),
    *fault("token-leaked", ALL, lambda p: exchange(p, Text("Saved.<|im_end|>"))),
    *fault(
        "text-repeated", UNBLOCKED, lambda p: restating(p, ["All ", "All is ", "All is saved now."])
    ),
    *fault(
        "text-repeated",
        UNBLOCKED,
        lambda p: restating(p, ["All is ", "saved now.", "All is saved now."]),
    ),
    *fault("usage-zero", ALL, lambda p: exchange(p, PROSE, turn={"usage": Usage(0, 12)})),
    *fault(
        "usage-inconsistent",
        [CHAT],
        lambda p: (
            talk(p)
            .put("usage", lambda e: e.value | {"prompt_tokens_details": {"cached_tokens": 99}})
            .done()
        ),
    ),
]

LOOK_ALIKES = {
    "a hosted shell's output sent back": hosted_shell,
    "a spoken answer": lambda p: swapped(
        exchange(CHAT, Text("x"), stream=False), b'"content":"x"', b'"audio":{"id":"a"}'
    ),
    "all input cached": cached_input,
    "a template token being explained": lambda p: exchange(p, Text("It ends at `<|im_end|>`.")),
    "a refrain": lambda p: exchange(p, Text("Row, row your boat. " * 4)),
    "a call planned in reasoning": lambda p: exchange(p, replace(THOUGHT, text=LEAKS[0]), call()),
}
