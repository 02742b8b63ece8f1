"""The faults that take more than a line to build."""

import json
from dataclasses import replace

from retape.wire.http.exchange import Exchange, Request, Response
from retape.wire.neutral.model import Reasoning, Tool
from support.broken_traffic import (
    ANTHROPIC,
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    OLLAMA,
    PROSE,
    RESPONSES,
    Stream,
    all_but,
    call,
    exchange,
    other_call,
    refused,
    results,
    round_trip,
    said,
    with_request,
    with_response,
)

FIRST, LAST = slice(1), slice(-1, None)
WITH_IDS = FRAGMENTED = all_but(GEMINI, OLLAMA)
OPENAI, MESSAGES = (CHAT, RESPONSES), (ANTHROPIC, INVOKE)
BLOCKS, LINKED = (
    (RESPONSES, *MESSAGES, CONVERSE, INTERACTIONS),
    (RESPONSES, ANTHROPIC, INTERACTIONS),
)
_BLOCK_EVENTS = {
    RESPONSES: ("response.created", "response.output_item.added", "response.output_item.done"),
    **dict.fromkeys(MESSAGES, ("message_start", "content_block_start", "content_block_stop")),
    CONVERSE: ("messageStart", "contentBlockStart", "contentBlockStop"),
    INTERACTIONS: ("interaction.created", "step.start", "step.stop"),
}
START, OPEN, CLOSE = ({p: names[at] for p, names in _BLOCK_EVENTS.items()} for at in range(3))
THOUGHT = Reasoning("The notes need saving.", "rs_1", "c2lnbmVk")
LEAKS = (
    '<tool_call>\n{"name": "save", "arguments": {"path": "a"}}\n</tool_call>',
    '[TOOL_CALLS]save[ARGS]{"path": "a"}',
    '<function_calls><invoke name="save">',
    "<function=save><parameter=path>a</parameter></function>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>save",
    '```tool_code\nprint(default_api.save(path="a"))\n```',
    '{"name": "save", "parameters": {"path": "a"}}',
)
OPAQUE = Exchange(Request("GET", "http://provider.invalid/health"), Response(200))


def talk(p, **options):
    return Stream(exchange(p, PROSE, **options))


def calling(p, *more, **options):
    return Stream(exchange(p, call(), *more, **options))


def fault(rule, protocols, build):
    return [(rule, protocol, build) for protocol in protocols]


def spliced(p):
    first = Stream(exchange(p, PROSE, call(), turn={"id": "first"}))
    second = calling(p, turn={"id": "second"})
    return first.until("text" if p == GEMINI else "arguments").then(*second.payloads).done()


def cumulative(p):
    stream = calling(p)
    pieces = [event for event in stream.events("arguments") if not event.restated]
    return stream.put(
        "arguments", lambda e: "".join(x.value for x in pieces if x.number <= e.number)
    ).done()


def repeating(**members):
    stream = calling(CHAT)
    delta = stream.payloads[stream.place("arguments")]["choices"][0]["delta"]["tool_calls"][0]
    (delta["function"] if "name" in members else delta).update(members)
    return stream.done()


def late_name(p):
    if p == RESPONSES:
        return calling(p).remove("call-name", FIRST).done()
    return Stream(repeating(name="save")).remove("call-name", FIRST).done()


def restart(p, second_id):
    again = call(second_id)
    return [
        exchange(p, call()),
        refused(exchange(p, history=[said(call()), results(call())]), 503),
        *round_trip(p, [again], said(again), results(again)),
    ]


def retried(p, status, **more):
    return [refused(exchange(p), status, **more), exchange(p, PROSE)]


def loop(p, turns, linked=False, cycle=1):
    history, exchanges = [], []
    for step in range(turns):
        asked = {"messages": history[-1:], "previous_id": f"r{step - 1}"} if linked and step else {}
        made = call(f"call_{step}", f'{{"path":"{step % cycle}"}}')
        exchanges.append(exchange(p, made, history=history, turn={"id": f"r{step}"}, **asked))
        history = [*history, said(made), results(made)]
    return exchanges


def same_id_again(p):
    once = [said(call()), results(call())]
    return [
        exchange(p, call()),
        exchange(p, call(), history=once),
        exchange(p, PROSE, history=once * 2),
    ]


def wrong_role(p):
    def edit(body):
        last = (body.get("messages") or body.get("contents") or body["input"])[-1]
        last["role"] = {CHAT: "user", GEMINI: "model"}.get(p, "tool")

    return with_request(exchange(p, PROSE, history=[said(call()), results(call())]), edit)


def too_soon(p, after):
    sent = exchange(p, PROSE)
    return [
        refused(sent, 429, [("retry-after", "2")], started=100.0),
        replace(sent, started=100 + after),
    ]


def silent(p):
    sent = exchange(p, PROSE)
    chunks = [(end, 90_000.0 if at else 5.0) for at, (end, _) in enumerate(sent.response.chunks)]
    return with_response(sent, chunks=chunks)


def unsigned(p):
    if p == GEMINI:
        first = exchange(p, call(signature="c2lnbmVk"))
        second = exchange(p, PROSE, history=[said(call()), results(call())])
        return [
            first,
            with_request(second, lambda b: b["contents"][1]["parts"][0].pop("thoughtSignature", 0)),
        ]

    def edit(body):
        body["store"] = False
        holder = body["input"][1] if "input" in body else body["messages"][1]["content"][0]
        holder = holder["reasoningContent"]["reasoningText"] if p == CONVERSE else holder
        del holder["encrypted_content" if p == RESPONSES else "signature"]

    first, second = round_trip(p, [THOUGHT, call()], said(THOUGHT, call()), results(call()))
    return [first, with_request(second, edit)]


def without_reasoning(p, by_item_id):
    first, second = round_trip(p, [THOUGHT, call()], said(call()), results(call()))
    item_id = Stream(first).reading.calls[0].call.item_id if by_item_id else None
    edit = (
        (lambda body: body["input"][1].update(id=item_id)) if p == RESPONSES else (lambda _: None)
    )
    return [first, with_request(second, edit)]


def with_schema(p, schema):
    return exchange(p, call(), tools=[Tool("save", "", {"type": "object", **schema})])


def no_output(event):
    event["response"]["output"] = []


def with_total(event):
    return event.value | {"total_tokens": 5, "totalTokenCount": 5, "totalTokens": 5}


def resent_as_text(p):
    def edit(body):
        holder = body["input"][1] if p == INTERACTIONS else body["messages"][1]
        if p != INTERACTIONS:
            holder = (
                holder["tool_calls"][0]["function"]
                if p == OLLAMA
                else holder["content"][0]["toolUse"]
            )
        key = "input" if p == CONVERSE else "arguments"
        holder[key] = json.dumps(holder[key])

    return with_request(exchange(p, PROSE, history=[said(call()), results(call())]), edit)


def split_results(p):
    def edit(body):
        history, key = (body["contents"], "parts") if p == GEMINI else (body["messages"], "content")
        history.append(history[-1] | {key: [history[-1][key].pop()]})

    both = call(), other_call()
    return with_request(exchange(p, PROSE, history=[said(*both), results(*both)]), edit)


def with_bad_checksum(p):
    sent = exchange(p, PROSE)
    end = sent.response.chunks[1][0]
    body = sent.response.body
    return with_response(sent, body=body[: end - 1] + bytes([body[end - 1] ^ 1]) + body[end:])
