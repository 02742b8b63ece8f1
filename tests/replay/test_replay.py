import json
import time

import pytest
from support import CHAT, DONE, Provider, Proxy, chat, chat_event, query, retape

from retape.replay.pacing import paced
from retape.wire.http.exchange import Response


def record(tape, *requests, answer=None, base=""):
    with (
        Provider(answer) as provider,
        Proxy("record", tape, "--upstream", provider.url + base) as proxy,
    ):
        for request in requests:
            proxy.ask(*request) if isinstance(request, tuple) else proxy.ask(body=request)
    return tape


def test_equal_requests_play_in_order_and_then_the_last_repeats(tape):
    with Proxy("replay", record(tape, chat("a"), chat("b"), chat("a"))) as proxy:
        assert [proxy.ask(body=chat(p)).body[-1:] for p in "baaab"] == [
            b"2",
            b"1",
            b"3",
            b"3",
            b"2",
        ]
        assert proxy.stop() == 0


@pytest.mark.parametrize(
    ("prompts", "complaint"),
    [("ab", None), ("abb", "more than once: exchange 2"), ("b", "not played: exchange 1")],
)
def test_strict(tape, prompts, complaint):
    with Proxy("replay", record(tape, chat("a"), chat("b")), "--strict") as proxy:
        for prompt in prompts:
            proxy.ask(body=chat(prompt))
        assert proxy.stop() == (1 if complaint else 0)
    assert (complaint or "2 replayed") in proxy.stderr


def test_a_recording_replays_through_any_base_url(tape):
    record(
        tape, (CHAT + "?b=2&a=1", b'{"x": 1, "y": [2]}'), ("/v1/embeddings", b"e"), base="/api/v4"
    )
    with Proxy("replay", tape) as proxy:
        for base in ("/v1", "/api/v4", "/_/openai/v1", "/_/other/api/v4"):
            assert (
                proxy.ask(base + "/chat/completions?a=1&key=k&b=2", b'{"y":[2],"x":1}').body
                == b"answer 1"
            )
            assert proxy.ask(base + "/embeddings", b"e").body == b"answer 2"
        assert proxy.ask(CHAT + "?a=2&b=2", b'{"y":[2],"x":1}').status == 400
        assert proxy.ask("/v1/moderations", b"e").status == 400


def test_the_route_breaks_ties(tape):
    with (
        Provider() as provider,
        Proxy(
            "record", tape, "--upstream", f"a={provider.url}", "--upstream", f"b={provider.url}"
        ) as proxy,
    ):
        for route in "ab":
            proxy.ask(f"/_/{route}{CHAT}", chat("same"))
    with Proxy("replay", tape) as proxy:
        assert [proxy.ask(f"/_/{route}{CHAT}", chat("same")).body for route in "bba"] == [
            b"answer 2",
            b"answer 2",
            b"answer 1",
        ]


@pytest.mark.parametrize(
    ("path", "field", "kind"),
    [
        (CHAT, "type", "invalid_request_error"),
        ("/v1/messages", "type", "invalid_request_error"),
        ("/v1/models/m:generateContent", "status", "INVALID_ARGUMENT"),
    ],
)
def test_a_miss_is_explained_in_the_protocols_shape_and_fails_the_run(tape, path, field, kind):
    record(tape, (path, chat("other")), (path, chat("a", "b", "c", "it is cold")))
    with Proxy("replay", tape) as proxy:
        response = proxy.ask(path, chat("a", "b", "c", "it is warm\x1b]0;x\x07\x9b"))
        assert proxy.stop() == 1
    error = json.loads(response.body)["error"]
    assert (response.status, error[field]) == (400, kind)
    for text in (error["message"], proxy.stderr):
        for expected in (
            "exchange 2",
            "messages[3].content",
            "it is cold",
            "it is warm",
            f"retape record {tape} --append --upstream http://",
        ):
            assert expected in text
    assert not set("\x1b\x07\x9b") & set(proxy.stderr)


def test_speed_keeps_chunks_and_gaps(tape):
    pieces = [chat_event("a")[:9], chat_event("a")[9:], DONE]
    record(tape, b"", answer=lambda call: call.stream(pieces, gap=0.3))
    [(last_ms,)] = query(tape, "SELECT max(ms) FROM events")
    with Proxy("replay", tape, "--speed", 2) as proxy:
        began = time.monotonic()
        with proxy.open() as response:
            assert list(iter(response.read1, b"")) == pieces
        assert time.monotonic() - began >= last_ms / 2000 - 0.002
    with Proxy("replay", tape) as proxy, proxy.open() as response:
        assert response.read1() == b"".join(pieces)


@pytest.mark.parametrize(
    ("recorded", "speed", "retried", "expected"),
    [
        ("30", None, True, {"retry-after": "0", "retry-after-ms": "1"}),
        ("Sat, 02 Jan 2027 00:00:00 GMT", None, False, {"retry-after": "0", "retry-after-ms": "1"}),
        ("30", 4, True, {"retry-after": "7", "retry-after-ms": "7500"}),
        ("30", 1, True, {"retry-after": "30"}),
        ("3600", None, False, {"retry-after": "3600"}),
    ],
)
def test_a_recorded_retry_after_is_not_waited_out(recorded, speed, retried, expected):
    assert (
        dict(paced(Response(429, [("retry-after", recorded)]), speed, retried=retried).headers)
        == expected
    )


def test_a_saved_miss_is_evidence_and_not_a_recording(tape, tmp_path):
    for source, options in (
        (record(tape, chat("a")), ("--save", tmp_path / "saved.tape")),
        (tmp_path / "saved.tape", ()),
    ):
        with Proxy("replay", source, *options) as proxy:
            assert [proxy.ask(body=chat(p)).status for p in "ab"] == [200, 400]
            assert proxy.stop() == 1
    assert query(tmp_path / "saved.tape", "SELECT status FROM exchanges") == [(200,), (400,)]


def test_a_folder_means_its_cassettes(tmp_path):
    record(tmp_path / "a b.tape", chat("a"))
    record(tmp_path / "inner" / "b#?.tape", chat("b"))
    (tmp_path / "notes.json").write_text("{}")
    with Proxy("replay", tmp_path) as proxy:
        assert [proxy.ask(body=chat(p)).status for p in "ab"] == [200, 200]
    (tmp_path / "empty").mkdir()
    assert "holds no cassettes" in retape("replay", tmp_path / "empty").stderr


def test_odd_but_legal_json_never_makes_different_requests_match(tape):
    values = [
        b"18446744073709551616",
        b"18446744073709551617",
        b'"\\ud800"',
        b'"\\ud801"',
        b'"\\\\ud800"',
        b'{"a":1,"a":2}',
        b'{"a":2}',
        b'{"a":2,"a":1}',
    ]
    values += [
        b"0.1",
        b"0.10000000000000000001",
        b"1e999",
        b"2e999",
        b"true",
        b"1",
        b"9" * 5000,
        b"[" * 5000 + b"]" * 5000,
    ]
    bodies = [b'{"v":%s}' % value for value in values]
    with Proxy("replay", record(tape, *bodies)) as proxy:
        for number, body in reversed(list(enumerate(bodies, 1))):
            assert proxy.ask(body=body).body == b"answer %d" % number
        assert proxy.ask(body=b'{"v":%s}' % (b"[" * 900 + b"]" * 900)).status == 400
        assert proxy.stop() == 1
