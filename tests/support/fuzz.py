"""Targets that must take any bytes. `make fuzz` runs them under atheris.

python tests/support/fuzz.py TARGET [libFuzzer's flags]
"""

import gzip
import json
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path

instrumented = nullcontext()
if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["retape"])

with instrumented:
    from retape.analyzers.check.checker import check_cassette
    from retape.errors import RetapeError
    from retape.faults.plan import FaultPlan
    from retape.faults.spec import KINDS, parse_fault
    from retape.replay.match.keys import Matcher
    from retape.replay.mock.provider import MockProvider
    from retape.report.show.json import render_json
    from retape.report.show.view import view_cassette
    from retape.store.cassette import Cassette
    from retape.store.importers import har, plain_yaml, vcr  # noqa: F401 (otherwise loaded late)
    from retape.store.importers.detect import read_foreign
    from retape.store.redact.redactor import Redactor
    from retape.store.text.writer import write_text
    from retape.wire.adapters.registry import ADAPTERS
    from retape.wire.framing import sse
    from retape.wire.http.exchange import Exchange, Execution, Request, Response
    from retape.wire.neutral.model import Conversation, Message, Text, Tool
    from retape.wire.stream.end_watcher import EndWatcher
    from retape.wire.writer import write_request

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def healthy_exchanges():
    for protocol in ADAPTERS:
        for prompt, stream in (
            ("Call read", True),
            ("Call read", False),
            ("Do not call read", True),
        ):
            messages = [Message("user", [Text(prompt)])]
            conversation = Conversation(
                "m", "Be brief.", messages, [Tool("read", "", SCHEMA)], stream=stream
            )
            request = write_request(protocol, conversation, "https://h.test", "key")
            yield Exchange(request, MockProvider().answer(request), 1.0)


HEALTHY = list(healthy_exchanges())


def sse_parser(data):
    """The recorder finds the end in arriving bytes wherever the parser finds it in all of them."""
    watcher, step = EndWatcher(HEALTHY[0].request), len(data) % 7 + 1
    for end in range(step, len(data) + step, step):
        watcher.advance([("content-type", "text/event-stream")], bytearray(data[:end]))
    events = sse.SseFramer().split(data)
    ends = [event.whole for event in events if (event.data or b"").startswith(b"[DONE]")]
    assert watcher.reached if any(ends) else bool(ends) or not watcher.reached


def adapters(data):
    """The first byte picks the protocol and a fault. A NUL parts the request from the response."""
    choice = int.from_bytes(data[:1])
    model, (sent, _, answer) = HEALTHY[choice % len(HEALTHY)], data[1:].partition(b"\0")
    request = Request("POST", model.request.url, [], sent)
    exchange = Redactor().exchange(Exchange(request, Response(200, model.response.headers, answer)))
    cassette = Cassette("fuzz", [exchange, exchange])
    check_cassette(cassette)
    json.loads(render_json([view_cassette(cassette, events=True)]))
    Matcher().key(exchange.request)
    MockProvider().answer(request)
    kind = list(KINDS)[len(data) % len(KINDS)]
    with suppress(RetapeError):
        FaultPlan([parse_fault(kind)], 0).apply(1, request, exchange.response)


def importers(data):
    with suppress(RetapeError):
        cassette = Redactor().cassette(read_foreign("fuzz", data))
        again = read_foreign("fuzz", write_text(cassette).encode())
        assert list(again.exchanges) == list(cassette.exchanges)


def fault_specs(data):
    try:
        spec = parse_fault(data.decode(errors="surrogateescape"))
    except RetapeError:
        return
    assert str(parse_fault(str(spec))) == str(spec)
    plan, exchange = FaultPlan([spec], 0), HEALTHY[len(data) % len(HEALTHY)]
    plan.instead(1, exchange.request) or plan.apply(1, exchange.request, exchange.response)


def importable_files():
    cassette = Cassette("", HEALTHY[:2], [Execution("read", {"path": "a"}, 2.0)], {"a": 1})
    sent = {"method": "POST", "url": "https://h.test/v1/messages"}
    log = sent | {
        "request_headers": {},
        "request_body": "{}",
        "status": 200,
        "response_headers": {"a": "b"},
        "response_body": "x",
    }
    content = {"text": "eA==", "encoding": "base64", "mimeType": "text/plain"}
    entry = {
        "startedDateTime": "2027-01-02T00:00:00Z",
        "request": sent | {"headers": [{"name": "a", "value": "b"}], "postData": {"text": "{}"}},
        "response": {"status": 200, "headers": [], "content": content},
        "timings": {"wait": 1, "receive": 2},
    }
    vcr = (
        b"interactions:\n- request: &a {method: POST, uri: 'https://h.test/', body: '{}',\n"
        b"    headers: {a: [b]}}\n  response:\n    status: {code: 200}\n    headers: {}\n"
        b"    body: {string: !!binary eA==}\n"
    )
    har = json.dumps({"log": {"entries": [entry]}}).encode()
    return [
        write_text(cassette).encode(),
        json.dumps(log).encode(),
        har,
        vcr,
        gzip.compress(vcr, mtime=0),
    ]


SEEDS = {
    sse_parser: [b"\xef\xbb\xbfevent: a\r\nid: 1\rdata: b\n\n: c\r\n\r\ndata: [DONE]\n\n"],
    adapters: [b"%c%s\0%s" % (n, e.request.body, e.response.body) for n, e in enumerate(HEALTHY)],
    importers: importable_files(),
    fault_specs: [
        *(kind.encode() for kind in KINDS),
        b"429,retry-after=2,times=3",
        b"stall@event:2,seconds=1.5,rate=0.5",
        b"disconnect@call-done,call=1,on=1,times=always",
    ],
}

if __name__ == "__main__":
    target = globals()[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], target)
        atheris.Fuzz()
