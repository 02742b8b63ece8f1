"""The faults that take more than a line to build."""

from dataclasses import replace

from retape.wire.http.exchange import Exchange, Request, Response
from retape.wire.neutral.model import Reasoning, Tool
from support.broken_traffic import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    PROSE,
    RESPONSES,
    Stream,
    call,
    exchange,
    refused,
    results,
    round_trip,
    said,
    with_request,
    with_response,
)

FIRST, LAST = slice(1), slice(-1, None)
WITH_IDS = FRAGMENTED = (CHAT, RESPONSES, ANTHROPIC)
OPENAI, BLOCKS = (CHAT, RESPONSES), (RESPONSES, ANTHROPIC)
START = {RESPONSES: "response.created", ANTHROPIC: "message_start"}
OPEN = {RESPONSES: "response.output_item.added", ANTHROPIC: "content_block_start"}
CLOSE = {RESPONSES: "response.output_item.done", ANTHROPIC: "content_block_stop"}
INDEX = {RESPONSES: b'"output_index":', ANTHROPIC: b'"index":'}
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
        holder = body["input"][1] if p == RESPONSES else body["messages"][1]["content"][0]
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
    return event.value | {"total_tokens": 5, "totalTokenCount": 5}
