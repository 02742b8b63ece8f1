"""JSON-RPC's messages, in streams that are split anywhere."""

import json
import random

import pytest

from retape.replay.match.keys import Matcher
from retape.replay.match.request_ids import readdressed
from retape.wire.framing.sse import EventBuffer, SseFramer
from retape.wire.http.exchange import Request, Response
from retape.wire.mcp.json_rpc import AnswerWatcher

SSE = [("content-type", "text/event-stream")]


def posted(**members):
    message = {"jsonrpc": "2.0", "method": "tools/call"} | members
    return Request("POST", "https://a.test/mcp", [], json.dumps(message).encode())


def pieces(rng, body):
    cuts = sorted(rng.choices(range(len(body) + 1), k=rng.randrange(6)))
    return [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]


def test_events_are_the_same_however_their_stream_is_split():
    rng = random.Random(12)
    for _ in range(2000):
        newline = rng.choice([b"\n", b"\r\n", b"\r"])
        lines = rng.choices([b"data: a", b"data:", b"event: b", b": c", b"", b""], k=12)
        body, buffer = newline.join(lines), EventBuffer()
        fed = [pair for piece in pieces(rng, body) for pair in buffer.feed(piece)]
        assert b"".join(event for _, event in fed) + buffer.rest == body
        whole = [(raw.name, raw.data) for raw in SseFramer().split(body) if raw.whole and raw.data]
        assert [(raw.name, raw.data) for raw, _ in fed if raw.data] == whole


def test_only_the_answer_ends_a_stream():
    rng = random.Random(13)
    before = b'data: {"method":"ping","id":1,"params":{"result":1}}\n\n'
    for _ in range(200):
        watcher, body = AnswerWatcher(), bytearray()
        for piece in pieces(rng, whole := before + b'data: {"id":1,"result":{}}\n\n'):
            body += piece
            watcher.advance(SSE, body)
            assert watcher.reached == (body == whole)


def test_a_key_has_the_method_and_parameters_and_no_bookkeeping():
    def key(request_id, meta, **params):
        return Matcher().key(posted(id=request_id, params={"_meta": meta, **params}))

    usual = key(1, {}, name="a")
    assert key("x", {"progressToken": 9, "traceparent": "00-1"}, name="a") == usual
    others = key(1, {}, name="b"), key(1, {"user": "ann"}, name="a"), key(None, {}, name="a")
    assert usual not in others


@pytest.mark.parametrize("indent", [None, 1])
def test_an_answer_takes_the_live_id_and_nothing_else_changes(indent):
    def stream(request_id, token):
        messages = [
            {"method": "notifications/progress", "params": {"progressToken": token, "total": 1}},
            {"id": 1, "method": "roots/list"},
            {"result": {"id": 1, "é": 1}, "id": request_id},
        ]
        texts = (json.dumps(each, indent=indent, ensure_ascii=False) for each in messages)
        return b"".join(SseFramer().encode(text.encode()) for text in texts)

    recorded = posted(id=1, params={"_meta": {"progressToken": 1}})
    live = {"id": "seven", "params": {"_meta": {"progressToken": 88}}}
    assert readdressed(Response(200, SSE, stream(1, 1)), recorded, live).body == stream("seven", 88)
