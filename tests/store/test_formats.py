"""A cassette of each format version that was ever released opens whole. Never change the files."""

import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest
from support import CHAT, ROOT, Proxy, chat, query, retape

from retape.store.files import open_cassette
from retape.store.tape.schema import FORMAT_VERSION
from retape.wire.http.exchange import (
    ChannelMessage,
    Ending,
    Exchange,
    Execution,
    MessageKind,
    Request,
    Response,
)

FORMATS = ROOT / "tests/formats"
WORDS = b" ".join(b"word%d" % number for number in range(900))
OPENING = b'{"model":"m","messages":[{"role":"user","content":"%s"}' % WORDS
ANSWER = 'data: {"a":"é"}\n\ndata: [DONE]\n\n'.encode()


def test_the_current_version_has_a_file():
    assert query(FORMATS / f"version-{FORMAT_VERSION}.tape", "PRAGMA user_version") == [
        (FORMAT_VERSION,)
    ]


def test_version_2():
    tape = FORMATS / "version-2.tape"
    assert sha256(tape.read_bytes()).hexdigest().startswith("6ff4a216f17d0298")
    channel = Exchange(
        Request(
            "GET", "https://api.openai.com/v1/realtime", [("upgrade", "websocket")], b"", "openai"
        ),
        Response(
            101,
            head_ms=5.0,
            end_ms=40.0,
            messages=[
                ChannelMessage(True, MessageKind.TEXT, '{"say":"é"}'.encode(), 10.5),
                ChannelMessage(False, MessageKind.BINARY, b"\x00\xff", 20.0),
                ChannelMessage(False, MessageKind.CLOSE, b"1000 bye", 30.0),
            ],
        ),
        1798761600.5,
    )
    assert list(open_cassette(str(tape)).exchanges) == [channel]
    assert query(tape, "SELECT * FROM messages") == [
        (1, 1, 10.5, "client", "text", '{"say":"é"}'),
        (1, 2, 20.0, "server", "binary", b"\x00\xff"),
        (1, 3, 30.0, "server", "close", "1000 bye"),
    ]


def test_adding_to_version_1_keeps_all_of_it_in_the_current_version(tape):
    shutil.copy(FORMATS / "version-1.tape", tape)
    before = open_cassette(str(FORMATS / "version-1.tape"))
    with Proxy("record", tape, "--append", "--upstream", "mock") as proxy:
        proxy.ask(body=chat("new"))
    after = open_cassette(str(tape))
    assert (after.exchanges[:-1], after.executions) == (before.exchanges[:], before.executions)
    assert query(tape, "PRAGMA user_version") == [(FORMAT_VERSION,)]


def test_version_1():
    tape = FORMATS / "version-1.tape"
    assert sha256(tape.read_bytes()).hexdigest().startswith("0544fb706c4eda1f")
    url, sse = "https://api.openai.com" + CHAT, [("content-type", "text/event-stream")]
    headers = [("authorization", "Bearer [REDACTED]"), ("x-a", "1"), ("x-a", "2")]
    cassette = open_cassette(str(tape))
    assert list(cassette.exchanges) == [
        Exchange(
            Request("POST", url, headers, OPENING + b"]}", "openai"),
            Response(200, sse, ANSWER, [(13, 10.5), (32, 20.0)], 5.0, 21.0),
            1798761600.5,
        ),
        Exchange(
            Request(
                "POST", url, headers, OPENING + b',{"role":"user","content":"more"}]}', "openai"
            ),
            Response(
                200,
                sse,
                b'data: {"a"',
                [(10, 3.0)],
                1.0,
                4.0,
                Ending.CUT,
                ("disconnect@first-arg",),
            ),
            1798761601.0,
        ),
        Exchange(
            Request("PUT", "http://h.test/file?x=1", [], b"\x00\xff"),
            Response(0, ending=Ending.CANCELLED),
        ),
    ]
    assert cassette.executions == [
        Execution(
            "refund",
            {"order": "A17"},
            1798761600.75,
            "call_1",
            "key-1",
            False,
            "finished",
            1798761600.875,
        )
    ]
    assert cassette.meta == {"route:openai": ["https://api.openai.com", "/v1", ""]}
    with Proxy("replay", tape) as proxy:
        assert proxy.ask(body=OPENING + b"]}").body == ANSWER


def test_version_1_matches_though_other_text_is_redacted_now():
    """It has placeholders in an image's tag, in code and in a file's name, and a bare password."""
    key = "-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----"
    texts = [
        "pull docker://alpine:3.19@sha256:c5b1261d6d3e4307",
        "access_token = base64.urlsafe_b64encode(raw)",
        '{"password": "b7Kd02LmQx91"}',
        key.format("MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7Hh2LwTt90Zq8\n" * 3),
    ]
    with Proxy("replay", FORMATS / "version-1-redacted.tape", "--strict") as proxy:
        answers = [proxy.ask(body=chat(text)).body for text in texts]
        answers.append(proxy.ask("/files?key=reports/q1.pdf", method="GET").body)
        assert (answers, proxy.stop()) == ([b"answer %d" % n for n in range(1, 6)], 0)


@pytest.mark.parametrize("replaced", [None, "at rest", "marked as logged"])
def test_version_1_with_the_log_of_a_killed_recorder(tape, replaced):
    shutil.copy(FORMATS / ("version-1.tape" if replaced else "version-1-killed.tape"), tape)
    if replaced == "marked as logged":
        with closing(sqlite3.connect(tape)) as db:
            db.execute("PRAGMA journal_mode = WAL")
    shutil.copy(FORMATS / "version-1-killed.tape-wal", f"{tape}-wal")
    expected = [b"first", b"second"]
    if replaced:
        expected = [
            e.request.body for e in open_cassette(str(FORMATS / "version-1.tape")).exchanges
        ]
    assert [each.request.body for each in open_cassette(str(tape)).exchanges] == expected
    with Proxy("record", tape, "--append", "--upstream", "mock") as proxy:
        proxy.ask(body=chat("new"))
    assert query(tape, "SELECT count(*) FROM exchanges") == [(len(expected) + 1,)]
    assert list(tape.parent.iterdir()) == [tape]


def test_a_report_on_version_1_is_held_to_todays_rules(tape):
    shutil.copy(FORMATS / "version-1-redacted.tape", tape)
    with Proxy("record", tape, "--append", "--upstream", "mock") as proxy:
        proxy.ask(body=chat("new"))
    assert "Zq81mPx4own7" not in retape("show", tape, "--format", "html").stdout
    exported = retape("export", tape).stdout
    assert ("REDACTED" in exported, "Zq81mPx4own7" in exported) == (True, False)
    assert b"Zq81mPx4own7" in tape.read_bytes()
    retape("import", tape, "-o", tape, "--overwrite")
    assert b"Zq81mPx4own7" not in tape.read_bytes()
