"""The promises that a cassette makes."""

import http.client
import json
import random
import resource
import signal
import sqlite3
import sys
import threading
from contextlib import closing, suppress

import pytest
from support import DONE, Provider, Proxy, chat, chat_event, eventually, query, retape

from retape.store.cassette import Cassette
from retape.store.files import open_cassette
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Ending, Exchange, Execution, Request, Response

GEMINI = "/v1/models/m:streamGenerateContent"
ASK = "import os, urllib.request as u; u.urlopen(os.environ['OPENAI_BASE_URL'] + '/x', b'new')"


def saved(path, *bodies):
    exchanges = [
        Exchange(Request("POST", "http://h.test/x", [], body), Response(200, [], body))
        for body in bodies
    ]
    save_cassette(path, Cassette("", exchanges), overwrite=False)
    return path


def requests_in(tape):
    return [exchange.request.body for exchange in open_cassette(str(tape)).exchanges]


def test_everything_reads_back(tape):
    rng = random.Random(6)
    blocks = [rng.randbytes(rng.randrange(6000)) for _ in range(8)]
    exchanges = [
        Exchange(
            Request(
                "POST",
                "http://h.test/é",
                [("a", "1"), ("a", "\udcff")],
                b"".join(rng.choices(blocks, k=n % 9)),
                "r",
            ),
            Response(
                200,
                [("b", "2")],
                b"\0" + blocks[n % 8],
                [(1, 0.5)],
                0.25,
                9.0,
                rng.choice(list(Ending)),
                ("slow",),
            ),
            1.5 + n,
        )
        for n in range(60)
    ]
    executions = [Execution("t", {"n": 2**70}, 1.0, "c", "k", True, "finished", 2.0)]
    save_cassette(tape, Cassette("", exchanges, executions, {"a": [1]}), overwrite=False)
    cassette = open_cassette(str(tape))
    assert (list(cassette.exchanges), cassette.executions, cassette.meta) == (
        exchanges,
        executions,
        {"a": [1]},
    )


def test_plain_sql_lists_exchanges_events_and_requests(tape):
    events, request = [chat_event("é"), b": ping\n\n", DONE], chat("é" * 9000)
    with (
        Provider(lambda call: call.stream(events, gap=0.1)) as provider,
        Proxy("record", tape, "--upstream", provider.url) as proxy,
    ):
        proxy.ask(body=request)
    assert query(tape, "SELECT exchange, method, status, events FROM exchanges") == [
        (1, "POST", 200, 3)
    ]
    rows = query(tape, "SELECT event, raw, ms FROM events WHERE exchange = 1")
    assert [row[:2] for row in rows] == [(n, event.decode()) for n, event in enumerate(events, 1)]
    assert rows[0][2] < rows[2][2]
    assert query(tape, "SELECT body FROM request_bodies") == [(json.dumps(request),)]
    assert [path.name for path in tape.parent.iterdir()] == [tape.name]


@pytest.mark.parametrize("shape", ["messages", "one string", "volatile head"])
def test_a_cassette_grows_with_the_conversation(tape, shape):
    rng = random.Random(7)
    turns = [rng.randbytes(2000).hex() for _ in range(100)]
    bodies = {
        "messages": lambda n: chat(*turns[:n], tools=[turns[0]]),
        "one string": lambda n: {"prompt": " ".join(turns[:n])},
        "volatile head": lambda n: {"id": n, **chat(*turns[:n])},
    }[shape]
    requests = [json.dumps(bodies(n)).encode() for n in range(1, 101)]
    exchanges = [Exchange(Request("POST", "/", [], body), Response(200)) for body in requests]
    save_cassette(tape, Cassette("", exchanges), overwrite=False)
    assert len(requests[-1]) > 400_000
    assert tape.stat().st_size < 1_500_000
    assert requests_in(tape) == requests


@pytest.mark.parametrize(
    ("path", "last", "length"),
    [
        ("/v1/chat/completions", DONE, None),
        ("/v1/messages", b'event: message_stop\ndata: {"type": "message_stop"}\n\n', None),
        ("/v1/responses", b'data: {"type":"response.completed"}\r\n\r\n', None),
        (
            "/v1/models/m:streamGenerateContent",
            b'data: {"candidates": [{"finishReason": "STOP"}]}\r\n',
            None,
        ),
        ("/opaque", b"sized", 5),
    ],
)
def test_an_exchange_is_committed_before_the_client_sees_its_end(tape, path, last, length):
    go_on = threading.Event()

    def answer(call):
        call.head(length=length)
        go_on.wait(20)
        for byte in last:
            (call.wfile.write if length else call.chunk)(bytes([byte]))
        call.wait_for_hang_up()

    with (
        Provider(answer) as provider,
        Proxy("record", tape, "--upstream", provider.url) as proxy,
        proxy.open(path) as response,
    ):
        go_on.set()
        assert response.read(len(last)) == last
        proxy.stop(signal.SIGKILL)
    [exchange] = open_cassette(str(tape)).exchanges
    assert (exchange.response.body, exchange.response.ending) == (last, "finished")


@pytest.mark.parametrize(
    ("path", "event"),
    [
        (GEMINI, {"candidates": [{"finishReason": "FINISH_REASON_UNSPECIFIED"}]}),
        (GEMINI, {"candidates": [{"content": {"parts": [{"args": {"finishReason": "STOP"}}]}}]}),
        ("/v1/messages", {"content_block": {"input": {"type": "message_stop"}}}),
        ("/v1/responses", {"response": {"metadata": {"type": "response.completed"}}}),
    ],
)
def test_a_stream_that_only_mentions_its_end_is_cancelled(tape, path, event):
    def answer(call):
        call.head()
        call.chunk(b"data: %s\r\n\r\n" % json.dumps(event).encode())
        call.wait_for_hang_up()

    with Provider(answer) as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        with proxy.open(path) as response:
            response.read1()
        eventually(lambda: "#1" in proxy.stderr)
    assert query(tape, "SELECT ending FROM exchanges") == [("cancelled",)]


def test_a_copy_without_the_log_soon_has_every_exchange(tape, tmp_path):
    def copy_is_whole():
        with suppress(FileNotFoundError):
            (tmp_path / "copy.tape").write_bytes(tape.read_bytes())
            return requests_in(tmp_path / "copy.tape") == [b"kept"]

    with Provider() as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        proxy.ask(body=b"kept")
        eventually(copy_is_whole)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy.tape", "run.tape"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_streams_in_flight_are_kept_as_cut(tape, number):
    def answer(call):
        call.head()
        call.chunk(chat_event("a"))
        call.wait_for_hang_up()

    with (
        Provider(answer) as provider,
        Proxy("record", tape, "--upstream", provider.url) as proxy,
        proxy.open() as response,
    ):
        response.read1()
        assert proxy.stop(number) == 0
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    assert query(tape, "SELECT ending, events FROM exchanges") == [("cut", 1)]
    assert [path.name for path in tape.parent.iterdir()] == [tape.name]


def test_a_full_disk_fails_the_run_and_leaves_no_quiet_gap(tape):
    def cap_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    ended = []
    with (
        Provider(lambda call: call.stream([chat_event("x" * 50_000), DONE])) as provider,
        Proxy("record", tape, "--upstream", provider.url, preexec_fn=cap_file_size) as proxy,
    ):
        with suppress(http.client.HTTPException, OSError):
            while len(ended) < 50 and proxy.ask(body=b"%d" % len(ended)).status == 200:
                ended.append(b"%d" % len(ended))
        assert proxy.process.wait(30) == 2
    assert "cannot write" in proxy.stderr
    assert "Traceback" not in proxy.stderr
    assert 0 < len(ended) < 50
    assert requests_in(tape) == ended


def test_an_unwritable_path_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    result = retape("record", tmp_path / "file" / "a.tape", "--", "true")
    assert (result.returncode, "cannot write" in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )


def test_a_second_recorder_is_refused(tape):
    with Provider() as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        for flag in ("--append", "--overwrite"):
            result = retape("record", tape, flag, "--", "true")
            assert (result.returncode, "another retape" in result.stderr) == (2, True)
        proxy.ask(body=b"kept")
    assert requests_in(tape) == [b"kept"]


def test_record_refuses_an_existing_cassette(tape):
    before = saved(tape, b"old").read_bytes()
    result = retape("record", tape, "--", "true")
    assert (result.returncode, "--overwrite" in result.stderr, tape.read_bytes()) == (
        2,
        True,
        before,
    )


def test_overwrite_leaves_other_files_alone(tmp_path):
    (tmp_path / "agent.py").write_text("precious")
    assert retape("record", tmp_path / "agent.py", "--overwrite", "--", "true").returncode == 2
    assert (tmp_path / "agent.py").read_text() == "precious"


@pytest.mark.parametrize(
    ("status", "then", "replaced"), [(200, "", True), (200, "; exit(3)", False), (401, "", False)]
)
def test_overwrite_replaces_only_after_success(tape, status, then, replaced):
    saved(tape, b"old")
    script = f"import contextlib\nwith contextlib.suppress(OSError): {ASK}{then}"
    with Provider(lambda call: call.reply(b"", status)) as provider:
        result = retape(
            "record",
            tape,
            "--overwrite",
            "--upstream",
            provider.url,
            "--",
            sys.executable,
            "-c",
            script,
        )
    files = {path.name: requests_in(path) for path in tape.parent.iterdir()}
    assert files == (
        {"run.tape": [b"new"]} if replaced else {"run.tape": [b"old"], "run.tape.new": [b"new"]}
    )
    assert ("run.tape.new" in result.stderr) != replaced


def test_overwrite_after_a_crash_is_not_spoilt_by_the_old_log(tape):
    with Provider() as provider:
        for body, number in ((b"old", signal.SIGKILL), (b"new", signal.SIGTERM)):
            with Proxy("record", tape, "--overwrite", "--upstream", provider.url) as proxy:
                proxy.ask(body=body)
                proxy.stop(number)
            assert requests_in(tape) == [body]
    assert [path.name for path in tape.parent.iterdir()] == [tape.name]


def test_append_sends_only_new_and_used_up_requests_upstream(tape):
    with Provider() as provider:
        for prompts, answers in (("a", [1]), ("aba", [1, 2, 3]), ("aab", [1, 3, 2])):
            with Proxy("record", tape, "--append", "--upstream", provider.url) as proxy:
                assert [proxy.ask(body=chat(p)).body for p in prompts] == [
                    b"answer %d" % n for n in answers
                ]
    assert query(tape, "SELECT exchange FROM exchanges") == [(1,), (2,), (3,)]
    assert [path.name for path in tape.parent.iterdir()] == [tape.name]


def test_reading_changes_nothing(tape):
    before = saved(tape, b"a").read_bytes(), tape.stat().st_mtime_ns, tape.parent.stat().st_mtime_ns
    with Proxy("replay", tape) as proxy:
        assert proxy.ask("/x", b"a").body == b"a"
    assert (tape.read_bytes(), tape.stat().st_mtime_ns, tape.parent.stat().st_mtime_ns) == before


def set_pragma(path, pragma):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA {pragma}")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(b"\x89PNG\r\n"), "not a cassette"),
        (lambda path: set_pragma(path, "application_id = 7"), "not a cassette"),
        (lambda path: set_pragma(path, "user_version = 99"), "newer retape"),
        (
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
            "Git LFS pointer",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n")), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"rotting", b"rotten!")),
            "damaged",
        ),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tape, spoil, message):
    spoil(saved(tape, b"rotting"))
    result = retape("export", tape)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (
        2,
        True,
        False,
    ), result.stderr


def test_damage_that_shows_during_a_replay_fails_it(tape):
    with (
        Provider(lambda call: call.reply(b"rotting")) as provider,
        Proxy("record", tape, "--upstream", provider.url) as proxy,
    ):
        proxy.ask()
    tape.write_bytes(tape.read_bytes().replace(b"rotting", b"rotten!"))
    with Proxy("replay", tape) as proxy:
        assert b"damaged" in proxy.ask().body
        assert eventually(proxy.process.poll) == 2


@pytest.mark.parametrize(("finished", "ending"), [(1, "cancelled"), (2, "finished")])
def test_a_gemini_stream_ends_with_its_last_candidate(tape, finished, ending):
    def answer(call):
        call.head()
        call.chunk(b'data: {"candidates": [{"finishReason": "STOP"}]}\n\n' * finished)
        call.wait_for_hang_up()

    with Provider(answer) as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        with proxy.open(GEMINI, {"generationConfig": {"candidateCount": 2}}) as response:
            response.read1()
        eventually(lambda: "#1" in proxy.stderr)
    assert query(tape, "SELECT ending FROM exchanges") == [(ending,)]
