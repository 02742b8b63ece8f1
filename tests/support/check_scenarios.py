"""For each rule, traffic with that one fault, in each protocol where it can occur."""

from dataclasses import replace

from retape.wire.adapters.base.envelope import Failure
from retape.wire.http.exchange import Ending
from retape.wire.neutral.model import Message, Stop, Text, ToolChoice, Usage
from support.broken_traffic import (
    ALL,
    ANTHROPIC,
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    OLLAMA,
    PROSE,
    RESPONSES,
    USER,
    Stream,
    all_but,
    call,
    exchange,
    other_call,
    refused,
    results,
    round_trip,
    said,
    swapped,
    with_request,
    with_response,
)
from support.faulty_runs import (
    BLOCKS,
    CLOSE,
    FIRST,
    FRAGMENTED,
    LAST,
    LEAKS,
    LINKED,
    MESSAGES,
    OPAQUE,
    OPEN,
    OPENAI,
    START,
    THOUGHT,
    WITH_IDS,
    calling,
    cumulative,
    fault,
    late_name,
    loop,
    no_output,
    repeating,
    resent_as_text,
    restart,
    retried,
    same_id_again,
    silent,
    spliced,
    split_results,
    talk,
    too_soon,
    unsigned,
    with_bad_checksum,
    with_schema,
    with_total,
    without_reasoning,
    wrong_role,
)
from support.gateway_scenarios import GATEWAY_FAULTS, LOOK_ALIKES

SCENARIOS = [
    *GATEWAY_FAULTS,
    *fault("nothing-understood", [CHAT], lambda p: OPAQUE),
    *fault("auth-rejected", ALL, lambda p: refused(exchange(p), 401)),
    *fault("request-rejected", ALL, lambda p: refused(exchange(p), 400)),
    *fault(
        "request-rejected", [CHAT], lambda p: refused(exchange(p), 429, body=b"insufficient_quota")
    ),
    *fault(
        "request-unreadable",
        all_but(INVOKE, OLLAMA, INTERACTIONS),
        lambda p: with_request(exchange(p, PROSE), dict.clear),
    ),
    *fault("request-failed", ALL, lambda p: refused(exchange(p), 500)),
    *fault("request-retried", ALL, lambda p: too_soon(p, 2.0)),
    *fault("rate-limit-no-delay", all_but(CONVERSE, INVOKE), lambda p: retried(p, 429)),
    *fault("request-retried", [CONVERSE, INVOKE], lambda p: retried(p, 429)),
    *fault("rate-limit-disguised", ALL, lambda p: retried(p, 502, body=b"Too Many Requests")),
    *fault("long-silence", ALL, silent),
    *fault(
        "error-in-success",
        ALL,
        lambda p: talk(p).until("text").then(Failure(500, "Lost.")).done(),
    ),
    *fault("error-in-success", ALL, lambda p: refused(exchange(p, stream=False), 200)),
    *fault("response-unreadable", ALL, lambda p: refused(exchange(p), 200, body=b"<html>Log in")),
    *fault(
        "stream-mode-ignored",
        ALL,
        lambda p: replace(exchange(p), response=exchange(p, PROSE, stream=False).response),
    ),
    *fault("connection-cut", ALL, lambda p: talk(p).until("text").done(ending=Ending.CUT)),
    *fault("stream-truncated", ALL, lambda p: talk(p).until("text").done()),
    *fault("stream-truncated", ALL, lambda p: with_response(exchange(p), body=b"")),
    *fault("stream-truncated", FRAGMENTED, lambda p: calling(p).until("arguments").done()),
    *fault(
        "end-marker-missing", [CHAT, *MESSAGES, CONVERSE], lambda p: calling(p).drop("end").done()
    ),
    *fault("event-not-json", ALL, lambda p: swapped(exchange(p, PROSE), b'"The', b"The", 1)),
    *fault(
        "event-malformed",
        [ANTHROPIC],
        lambda p: swapped(exchange(p, PROSE), b"event: content_block_delta\n", b""),
    ),
    *fault("event-malformed", [CONVERSE, INVOKE], with_bad_checksum),
    *fault("event-out-of-order", BLOCKS, lambda p: calling(p).drop(OPEN[p]).done()),
    *fault("event-out-of-order", [RESPONSES, *MESSAGES], lambda p: talk(p).drop(START[p]).done()),
    *fault("field-missing", [CONVERSE, INTERACTIONS], lambda p: talk(p).drop(START[p]).done()),
    *fault("event-after-end", [OLLAMA], lambda p: talk(p).copy("end").done()),
    *fault("event-after-end", BLOCKS, lambda p: talk(p).copy("text", after="end").done()),
    *fault("event-after-end", [CHAT], lambda p: talk(p).copy("usage", after="end").done()),
    *fault("start-repeated", BLOCKS, lambda p: talk(p).copy(START[p]).done()),
    *fault(
        "block-index",
        MESSAGES,
        lambda p: swapped(exchange(p, PROSE), b'"index":0', b'"index":1'),
    ),
    *fault("block-nesting", BLOCKS, lambda p: talk(p).drop(CLOSE[p]).done()),
    *fault(
        "sequence-number", [RESPONSES], lambda p: talk(p).drop("response.in_progress").done(False)
    ),
    *fault(
        "sequence-missing",
        [RESPONSES],
        lambda p: swapped(exchange(p, PROSE), b"sequence_number", b"n"),
    ),
    *fault(
        "field-missing", [RESPONSES], lambda p: swapped(exchange(p, PROSE), b"output_index", b"n")
    ),
    *fault(
        "field-missing", [ANTHROPIC], lambda p: swapped(exchange(p, call()), b'"input":', b'"n":')
    ),
    *fault("response-spliced", all_but(OLLAMA), spliced),
    *fault(
        "response-id-changed",
        [INTERACTIONS],
        lambda p: talk(p).edit("end", lambda e: e["interaction"].update(id="x")).done(),
    ),
    *fault(
        "response-id-changed",
        [RESPONSES],
        lambda p: talk(p).edit("end", lambda e: e["response"].update(id="x")).done(),
    ),
    *fault(
        "chunk-id-changed",
        [CHAT],
        lambda p: talk(p).edit("text", lambda e: e.update(id="x")).done(),
    ),
    *fault(
        "item-id-changed",
        [RESPONSES],
        lambda p: (
            calling(p)
            .edit("response.function_call_arguments.delta", lambda e: e.update(item_id="x"))
            .done()
        ),
    ),
    *fault(
        "final-id-changed",
        [RESPONSES],
        lambda p: talk(p).edit("end", lambda e: e["response"]["output"][0].update(id="x")).done(),
    ),
    *fault("text-mismatch", [RESPONSES], lambda p: talk(p).put("text", "\ufffd", FIRST).done()),
    *fault(
        "text-garbled",
        all_but(RESPONSES),
        lambda p: talk(p).put("text", "\ufffd", FIRST).done(),
    ),
    *fault("text-lost", [RESPONSES], lambda p: talk(p).edit("end", no_output).done()),
    *(
        s
        for leak in LEAKS
        for s in fault(
            "call-leaked",
            ALL,
            lambda p, leak=leak: exchange(p, Text(leak), tool_choice=ToolChoice("required")),
        )
    ),
    *fault("index-skipped", [RESPONSES], lambda p: calling(p).put("call-index", 1).done()),
    *fault("call-index", [CHAT, ANTHROPIC], lambda p: calling(p).put("call-index", 1).done()),
    *fault(
        "call-index", FRAGMENTED, lambda p: calling(p, other_call()).put("call-index", 0).done()
    ),
    *fault("call-index", [CHAT, *BLOCKS[1:]], lambda p: calling(p).remove("call-index").done()),
    *fault("call-id-changed", [CHAT], lambda p: repeating(id="call_z")),
    *fault(
        "call-id-changed", [RESPONSES], lambda p: calling(p).put("call-id", "call_z", LAST).done()
    ),
    *fault("call-id-repeated", [CHAT], lambda p: repeating(id="call_a")),
    *fault("call-name-repeated", [CHAT], lambda p: repeating(id="call_a", name="save")),
    *fault("call-name-late", OPENAI, late_name),
    *fault("call-reopened", BLOCKS, lambda p: calling(p).copy("arguments", after=CLOSE[p]).done()),
    *fault("call-finished-twice", BLOCKS, lambda p: calling(p).copy(CLOSE[p]).done()),
    *fault("block-nesting", BLOCKS, lambda p: calling(p).drop(CLOSE[p]).done()),
    *fault("call-mismatch", [RESPONSES], lambda p: calling(p).edit("end", no_output).done()),
    *fault("call-mismatch", [RESPONSES], lambda p: calling(p).drop("arguments").done()),
    *fault("call-mismatch", [RESPONSES], cumulative),
    *fault("arguments-cumulative", [CHAT, *BLOCKS[1:]], cumulative),
    *fault(
        "arguments-unassembled", [CHAT, *BLOCKS[1:]], lambda p: calling(p).drop("arguments").done()
    ),
    *fault(
        "arguments-not-json",
        OPENAI,
        lambda p: calling(p, stream=False).put("arguments", "{'a'}").done(),
    ),
    *fault(
        "arguments-wrong-type",
        ALL,
        lambda p: (
            calling(p, stream=False)
            .put("arguments", {"path": "a"} if p in OPENAI else '{"path":"a"}')
            .done()
        ),
    ),
    *fault(
        "arguments-invalid", ALL, lambda p: exchange(p, call(arguments='{"path":"a","lines":"3"}'))
    ),
    *fault(
        "arguments-empty",
        OPENAI,
        lambda p: Stream(exchange(p, call(name="tidy"), stream=False)).put("arguments", "").done(),
    ),
    *fault("arguments-unchecked", ALL, lambda p: with_schema(p, {"$ref": "other.json"})),
    *fault("schema-invalid", ALL, lambda p: [with_schema(p, {"required": "path"})] * 2),
    *fault("tool-unknown", ALL, lambda p: exchange(p, call(name="erase"))),
    *fault(
        "tool-choice-ignored",
        all_but(OLLAMA),
        lambda p: exchange(p, PROSE, tool_choice=ToolChoice("required")),
    ),
    *fault(
        "tool-choice-ignored",
        all_but(OLLAMA, CONVERSE),
        lambda p: exchange(p, call(), tool_choice=ToolChoice("none")),
    ),
    *fault(
        "tool-choice-ignored",
        all_but(OLLAMA),
        lambda p: exchange(p, call(), tool_choice=ToolChoice("required", ("tidy",))),
    ),
    *fault(
        "parallel-calls-ignored",
        OPENAI,
        lambda p: with_request(
            exchange(p, call(), other_call()), lambda b: b.update(parallel_tool_calls=False)
        ),
    ),
    *fault("finish-missing", ALL, lambda p: talk(p, stream=False).remove("stop").done()),
    *fault("finish-missing", FRAGMENTED, lambda p: talk(p).remove("stop").done()),
    *fault("finish-nonstandard", ALL, lambda p: talk(p).put("stop", "eos").done()),
    *fault(
        "finish-failed", [GEMINI], lambda p: talk(p).put("stop", "MALFORMED_FUNCTION_CALL").done()
    ),
    *fault("finish-failed", [CONVERSE], lambda p: talk(p).put("stop", "malformed_tool_use").done()),
    *fault("finish-failed", [INTERACTIONS], lambda p: talk(p).put("stop", "failed").done()),
    *fault(
        "finish-omits-calls", [INTERACTIONS], lambda p: calling(p).put("stop", "completed").done()
    ),
    *fault(
        "finish-without-calls",
        [INTERACTIONS],
        lambda p: talk(p).put("stop", "requires_action").done(),
    ),
    *fault(
        "finish-hides-calls",
        [*MESSAGES, CONVERSE],
        lambda p: calling(p).put("stop", "end_turn").done(),
    ),
    *fault("finish-omits-calls", [CHAT], lambda p: calling(p).put("stop", "stop").done()),
    *fault(
        "finish-without-calls",
        [CHAT, *MESSAGES, CONVERSE],
        lambda p: talk(p).put("stop", "tool_calls" if p == CHAT else "tool_use").done(),
    ),
    *fault("finish-empty", ALL, exchange),
    *fault(
        "content-after-finish",
        all_but(RESPONSES, INTERACTIONS),
        lambda p: talk(p).copy("text", after="stop").done(),
    ),
    *fault("usage-missing", ALL, lambda p: talk(p, stream=False).remove("usage").done()),
    *fault("usage-missing", all_but(*MESSAGES), lambda p: talk(p).remove("usage").done()),
    *fault("usage-required", MESSAGES, lambda p: talk(p).remove("usage").done()),
    *fault("usage-unavailable", [CHAT], lambda p: exchange(p, PROSE, wants_usage=False)),
    *fault("usage-zero", ALL, lambda p: exchange(p, PROSE, turn={"usage": Usage(0, 0)})),
    *fault(
        "usage-inconsistent", all_but(OLLAMA), lambda p: talk(p).put("usage", with_total).done()
    ),
    *fault("call-id-missing", WITH_IDS, lambda p: calling(p).put("call-id", "").done()),
    *fault(
        "call-id-duplicate",
        ALL,
        lambda p: calling(p, other_call(), stream=False).put("call-id", "call_a").done(),
    ),
    *fault(
        "call-id-reused",
        ALL,
        lambda p: exchange(
            p, call(arguments='{"path":"b"}'), history=[said(call()), results(call())]
        ),
    ),
    *fault(
        "call-unanswered",
        ALL,
        lambda p: [exchange(p, PROSE, history=[said(call(), other_call()), results(call())])] * 2,
    ),
    *fault(
        "call-unanswered",
        LINKED,
        lambda p: [exchange(p, call(), turn={"id": "r"}), exchange(p, PROSE, previous_id="r")],
    ),
    *fault("result-orphaned", ALL, lambda p: exchange(p, PROSE, history=[results(call())])),
    *fault(
        "result-wrong-call",
        ALL,
        lambda p: exchange(p, PROSE, history=[said(call()), results(other_call())]),
    ),
    *fault(
        "result-wrong-call",
        [GEMINI],
        lambda p: exchange(p, PROSE, history=[said(call()), results(call(name="tidy"))]),
    ),
    *fault(
        "result-repeated",
        ALL,
        lambda p: exchange(p, PROSE, history=[said(call()), results(call(), call())]),
    ),
    *fault("result-wrong-role", all_but(OLLAMA, INTERACTIONS), wrong_role),
    *fault("result-misplaced", [GEMINI, CONVERSE], split_results),
    *fault("resent-arguments-wrong-type", [CONVERSE, OLLAMA, INTERACTIONS], resent_as_text),
    *fault(
        "tools-not-declared",
        [CONVERSE],
        lambda p: [exchange(p, PROSE, history=[said(call()), results(call())], tools=[])] * 2,
    ),
    *fault(
        "result-misplaced",
        [CHAT, *MESSAGES, GEMINI, CONVERSE],
        lambda p: exchange(p, PROSE, history=[said(call()), USER, said(PROSE), results(call())]),
    ),
    *fault(
        "result-premature",
        FRAGMENTED,
        lambda p: [
            calling(p).until("arguments").done(ending=Ending.CANCELLED),
            exchange(p, PROSE, history=[said(call()), results(call())]),
        ],
    ),
    *fault("retry-too-soon", ALL, lambda p: too_soon(p, 0.5)),
    *fault("call-run-twice", ALL, lambda p: restart(p, "call_b")),
    *fault("call-run-twice", ALL, lambda p: restart(p, "call_a")),
    *fault("call-run-twice", ALL, same_id_again),
    *fault("call-loop", ALL, lambda p: loop(p, 12)),
    *fault("call-loop", LINKED, lambda p: loop(p, 12, linked=True)),
    *fault("call-budget", ALL, lambda p: loop(p, 6)),
    *fault("call-budget", LINKED, lambda p: loop(p, 6, linked=True)),
    *fault("signature-dropped", [*BLOCKS, GEMINI], unsigned),
    *fault("reasoning-dropped", BLOCKS, lambda p: without_reasoning(p, by_item_id=True)),
    *fault("reasoning-not-carried", [RESPONSES], lambda p: without_reasoning(p, by_item_id=False)),
]

HEALTHY = {
    **LOOK_ALIKES,
    "round trip": lambda p: round_trip(
        p, [call(), other_call()], said(call(), other_call()), results(other_call(), call())
    ),
    "the same run twice": lambda p: round_trip(p, [call()], said(call()), results(call())) * 2,
    "interleaved conversations": lambda p: [
        exchange(p, call()),
        exchange(p, call(), messages=[Message("user", [Text("A subagent's task.")])]),
        exchange(p, PROSE, history=[said(call()), results(call())]),
    ],
    "compacted history": lambda p: [
        exchange(p, call()),
        exchange(p, PROSE, messages=[Message("user", [Text("Summary.")])]),
    ],
    "own cancel": lambda p: talk(p).until("text").done(ending=Ending.CANCELLED),
    "injected cut": lambda p: talk(p).until("text").done(faults=("truncate",)),
    "injected status": lambda p: with_response(refused(exchange(p), 401), faults=("401",)),
    "token limit": lambda p: exchange(
        p, call(arguments='{"path":"no'), turn={"stop": Stop.TRUNCATED}
    ),
    "markup being explained": lambda p: exchange(
        p, Text('Qwen writes `<tool_call>{"name": "save"}`.')
    ),
    "no arguments": lambda p: exchange(p, call(name="tidy", arguments="{}")),
    "reasoning carried": lambda p: round_trip(
        p, [THOUGHT, call()], said(THOUGHT, call()), results(call())
    ),
    "beside other traffic": lambda p: [OPAQUE, exchange(p, PROSE)],
}
