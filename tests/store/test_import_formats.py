import base64
import gzip
import io
import json
import random

import brotli
import pytest
import yaml
from support import SHARED, logged_exchanges, needs_shared, retape, traffic_files

from retape.errors import LimitExceeded, RetapeError
from retape.store.cassette import Cassette
from retape.store.files import open_cassette
from retape.store.importers import detect
from retape.store.importers.detect import NotACassette, read_foreign
from retape.store.text.writer import write_text
from retape.wire.http import content_coding
from retape.wire.http.exchange import Ending, Exchange, Request, Response

URL = "https://api.openai.com/v1/chat/completions"
KEY = "sk-proj-" + "Zq7Lm2Xw9" * 6
ASKED = '{"model":"m","messages":[{"role":"user","content":"café\u2028?"}]}'
ANSWER = '{"choices":[{"message":{"content":"oui"}}]}'
JSON = [("content-type", "application/json")]
EXCHANGE = Exchange(
    Request("POST", URL, JSON, ASKED.encode()), Response(200, JSON, ANSWER.encode())
)


def log(**changes):
    headers = {"Content-Type": "application/json", "Connection": "close"}
    row = {"method": "POST", "url": URL, "request_headers": headers, "request_body": ASKED}
    row |= {"status": 200, "response_headers": headers, "response_body": ANSWER}
    return json.dumps(row | changes, ensure_ascii=False) + "\n"


def interaction(body=ANSWER, coding=None, **request):
    headers = {"Content-Type": ["application/json"], "Content-Length": ["3"]}
    coded = headers | ({"Content-Encoding": [coding]} if coding else {})
    return {
        "request": {"method": "POST", "uri": URL, "headers": headers, "body": ASKED} | request,
        "response": {"status": {"code": 200}, "headers": coded, "body": {"string": body}},
    }


def typed(kind, content):
    body = {"type": kind, "content": content}
    return {"status": 200, "headers": interaction()["response"]["headers"], "body": body}


def vcr(*interactions):
    return yaml.dump({"interactions": list(interactions), "version": 1})


def entry(content=None, coding=None, **response):
    headers = [{"name": "Content-Type", "value": "application/json"}]
    pseudo = [{"name": ":authority", "value": "api.openai.com"}]
    coded = headers + ([{"name": "Content-Encoding", "value": coding}] if coding else [])
    request = {"method": "POST", "url": URL, "headers": pseudo + headers}
    content = {"text": ANSWER} if content is None else content
    return {
        "request": request | {"postData": {"text": ASKED}},
        "response": {"status": 200, "headers": coded, "content": content} | response,
    }


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1)


def read(text):
    return read_foreign("f", text.encode()).exchanges


def b64(data):
    return base64.b64encode(data).decode()


ZIPPED = gzip.compress(ANSWER.encode(), mtime=0)
HALVES = ZIPPED[:10], ZIPPED[10:]
ONE = interaction()
OLD_HTTPX = {"content": ANSWER, "status_code": 200, "headers": dict(JSON)}
PARSED = {"parsed_body": json.loads(ANSWER), "status": {"code": 200}, "headers": dict(JSON)}
BEFORE_VCRPY_1 = f"""\
- request: !!python/object:vcr.request.Request
    body: !!python/unicode {json.dumps(ASKED)}
    headers: !!python/object/apply:__builtin__.frozenset
    - - !!python/tuple [Content-Type, application/json]
    host: api.openai.com
    method: POST
    path: /v1/chat/completions
    port: 443
    protocol: https
  response:
    body: {{string: !!python/str '{ANSWER}'}}
    headers: ["Content-Type: application/json\\r\\n"]
    status: {{code: 200, message: OK}}
"""
ISTR = "? !!python/object/new:multidict._multidict.istr [Content-Type]\n      :"
SHAPES = {
    "log": log(),
    "log in base64": log(response_body=None, response_body_base64=b64(ANSWER.encode())),
    "vcr": vcr(ONE),
    "vcr json": json.dumps({"version": 1, "interactions": [ONE]}, indent=4),
    "vcr gzip": vcr(interaction(ZIPPED, "gzip")),
    "vcr brotli": vcr(interaction(brotli.compress(ANSWER.encode()), "br")),
    "vcr gzip with no header": vcr(interaction(ZIPPED)),
    "vcr gzip with a scrubbed header": vcr(interaction(ZIPPED, "**REDACTED**")),
    "vcr decoded gzip": vcr(interaction(ANSWER, "gzip")),
    "vcr decoded brotli": vcr(interaction(ANSWER, "br")),
    "vcr parsed body": vcr(ONE | {"response": PARSED}),
    "cassetter text": vcr(ONE | {"response": typed("text", ANSWER)}),
    "cassetter json": vcr(ONE | {"response": typed("json", json.loads(ANSWER))}),
    "cassetter binary": vcr(ONE | {"response": typed("binary", ZIPPED.hex())}),
    "vcr old httpx": vcr(ONE | {"response": OLD_HTTPX}),
    "vcr two lists": yaml.dump({"requests": [ONE["request"]], "responses": [ONE["response"]]}),
    "vcr before 1.0": BEFORE_VCRPY_1,
    "vcr istr": vcr(interaction(ANSWER, "identity")).replace("Content-Type:", ISTR),
    "har": har(entry()),
    "har decoded": har(entry(coding="br")),
    "har base64": har(entry({"text": b64(ANSWER.encode()), "encoding": "base64"}, "gzip")),
    "har with no type": har(entry({"text": ANSWER, "mimeType": "application/json"}, headers=[])),
    "polly 6": har(entry({"text": json.dumps([*map(b64, HALVES)]), "encoding": "base64"}, "gzip")),
    "polly 4": har(entry({"text": json.dumps([half.hex() for half in HALVES])}, "gzip")),
    "polly 5": har(entry({"text": ANSWER.encode().hex(), "_isBinary": True})),
    "text form": write_text(Cassette("f", [EXCHANGE])),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_however_it_was_saved(shape):
    text = SHAPES[shape]
    saved = [
        text.encode(),
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        f"\n{text}\n \n".replace("\n", "\r\n").encode(),
        gzip.compress(text.encode()),
    ]
    for data in saved:
        assert read_foreign("f", data).exchanges == [EXCHANGE]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (io.BytesIO(b"\xff1"), b"\xff1"),
        (bytearray(b"\xff1"), b"\xff1"),
        (iter([b"\xff", b"1"]), b"\xff1"),
        (
            {"n": 1, "on": "2024-01-01", "p": [0.5, None]},
            b'{"n":1,"on":"2024-01-01","p":[0.5,null]}',
        ),
        (None, b""),
    ],
)
def test_request_bodies_that_vcrpy_stored_as_objects(body, expected):
    request = ONE["request"] | {"body": body}
    assert read(vcr(ONE | {"request": request}))[0].request.body == expected


def test_python_tags_run_nothing(tmp_path):
    call = f"!!python/object/apply:os.mkdir ['{tmp_path}/ran']"
    assert read(f"{vcr(ONE)}extra: {call}\n") == [EXCHANGE]
    with pytest.raises(RetapeError, match="interaction 1: a body is neither"):
        read(vcr(interaction("HERE")).replace("HERE", call))
    assert not (tmp_path / "ran").exists()


def test_har_times_order_and_failures():
    timings = {"blocked": 1, "dns": -1, "connect": 20, "ssl": 15, "send": 2, "wait": 100}
    late = entry() | {
        "startedDateTime": "2025-01-01T01:00:02+01:00",
        "time": 150,
        "timings": timings,
    }
    refused = entry({}, status=0) | {"startedDateTime": "2025-01-01T00:00:00.5Z"}
    aborted = entry({}, _error="net::ERR_ABORTED") | {"startedDateTime": "2025-01-01T00:00:01Z"}
    socket = entry() | {"request": {"method": "GET", "url": "wss://example.com"}}
    found = read(har(late, socket, refused, aborted))
    assert [(e.started - 1735689600, e.response.status, e.response.ending) for e in found] == [
        (0.5, 0, Ending.CUT),
        (1, 200, Ending.CANCELLED),
        (2, 200, Ending.FINISHED),
    ]
    assert (found[2].response.head_ms, found[2].response.end_ms) == (123, 150)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (log() + "\n" + log(request_body=KEY)[:-30], "log: line 3: the JSON breaks at column"),
        (log(request_body=KEY)[:-30], "line 1: the JSON breaks"),
        (log() + log(status=KEY), "line 2: `status` is not a whole number"),
        (log().replace("response_body", "responsebody"), "`response_body` is missing"),
        (log(response_body_base64=KEY), "not valid base64"),
        (vcr(ONE) + f"x: '{KEY}", "the YAML breaks at line"),
        (vcr(ONE) + vcr(ONE), "same key twice"),
        (vcr(ONE, {"request": ONE["request"]}), "interaction 2: `response` is missing"),
        (vcr(interaction(ZIPPED[:-9], "gzip")), "gzip body is cut short"),
        (yaml.dump({"requests": [ONE["request"]], "responses": []}), "1 requests but 0"),
        ("# note\n" + log(), "line 1: the JSON breaks"),
        (har(entry()).replace("postData", "x"), "entry 1: the request's body was left out"),
        (har(entry())[:-40], "HAR file: the JSON breaks at line"),
        (har(entry(), entry({"size": 90})), "entry 2: the model's answer was left out"),
        (har(entry() | {"startedDateTime": KEY}), "ISO 8601"),
    ],
    ids=lambda value: value[:30],
)
def test_damage_is_placed_and_not_quoted(text, message):
    with pytest.raises(RetapeError, match=message) as caught:
        read(text)
    assert str(caught.value).startswith("f is a damaged")
    assert KEY[8:20] not in str(caught.value)


def test_another_encoding_is_refused_and_not_guessed():
    with pytest.raises(RetapeError, match="line 1: the text is not valid UTF-8"):
        read_foreign("f", log().encode("cp1252", errors="ignore"))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x89PNG\r\n\x00\xff",
        b'{"name": "app", "url": "x", "log": {"level": 1}}',
        b'{"interactions": [{"request": {"path": "/"}}]}',
        b"requests:\n  cpu: 1\nports:\n- protocol: TCP\n",
        b"{% not yaml",
    ],
)
def test_unrelated_files_are_not_cassettes(data):
    with pytest.raises(NotACassette):
        read_foreign("f", data)


def test_mutated_files_give_a_cassette_or_a_message():
    rng = random.Random(1)
    scraps = [
        b"",
        b"[]",
        b"{}",
        b"null",
        b"1e999",
        b'"',
        b"\n",
        b"- ",
        b"*a",
        b"&a ",
        b"\xff",
        b"-1",
    ]
    outcomes = set()
    for _ in range(4000):
        data = bytearray(rng.choice(list(SHAPES.values())).encode())
        start = rng.randrange(len(data))
        data[start : start + rng.choice([0, 1, 5, 20])] = rng.choice(scraps)
        try:
            outcomes.add(bool(read_foreign("f", bytes(data)).exchanges))
        except RetapeError:
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}


def test_alias_bombs_and_deep_nesting_are_refused():
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
    with pytest.raises(LimitExceeded, match=r"f: line \d+: YAML aliases"):
        read(f"{vcr(ONE)}a0: &a0 x\n{levels}")
    deep = "[" * 500_000
    for text in (f"{vcr(ONE)}x: {deep}", f'{log()}{{"x": {deep}', f'{{"log": {{"entries": {deep}'):
        with pytest.raises(LimitExceeded, match="nested"):
            read(text)


def test_decompression_bombs_are_refused(monkeypatch):
    for module in (content_coding, detect):
        monkeypatch.setattr(module, "BODY_BYTES", 1 << 20)
    large, fits = (gzip.compress(b" " * size) for size in (2 << 20, 1 << 19))
    bombs = [vcr(interaction(large, "gzip")), vcr(*[interaction(fits, "gzip")] * 9)]
    for data in (large, *map(str.encode, bombs)):
        with pytest.raises(LimitExceeded, match=r"^f: .*limit"):
            read_foreign("f", data)


@needs_shared
def test_real_exchange_logs():
    for path in traffic_files():
        assert read_foreign("f", path.read_bytes()).exchanges == logged_exchanges(path)


@needs_shared
def test_real_cassettes_hold_what_their_logs_hold():
    def meaning(body):
        return json.loads(body) if body[:1] == b"{" else body

    traffic = SHARED / "traffic"
    sources = [json.loads(line) for line in (traffic / "sources.jsonl").read_text().splitlines()]
    logs = {row["path"]: traffic / row["file"] for row in sources}
    table = [line.split("`") for line in (traffic / "README.md").read_text().splitlines()]
    pairs = [(row[1], logs[row[3]]) for row in table if len(row) == 5 and row[3] in logs]
    assert len(pairs) >= 7
    for name, logged in pairs:
        ours = read_foreign(name, (traffic / "vcr" / name).read_bytes()).exchanges
        for got, expected in zip(ours, logged_exchanges(logged), strict=True):
            assert meaning(got.request.body) == meaning(expected.request.body), name
            assert meaning(got.response.body) == meaning(expected.response.body), name


@needs_shared
def test_real_samples_import_as_folders(tmp_path):
    folders = [SHARED / "traffic" / name for name in ("vcr", "more-samples")]
    done = retape("import", *folders, "-o", tmp_path / "all.tape")
    assert "imported 23 exchanges from 13 files" in done.stderr


def test_import_joins_redacts_and_keeps_an_existing_cassette(tmp_path):
    (tmp_path / "a.yaml").write_text(vcr(interaction(gzip.compress(f"no {KEY}".encode()), "gzip")))
    (tmp_path / "b.log").write_text(log(request_headers={"Authorization": f"Bearer {KEY}"}))
    arguments = ["import", "a.yaml", "b.log", "-o", "c.tape"]
    assert "imported 2 exchanges from 2 files" in retape(*arguments, cwd=tmp_path).stderr
    written = (tmp_path / "c.tape").read_bytes()
    assert KEY.encode() not in written
    assert open_cassette(str(tmp_path / "c.tape")).exchanges[1].response == EXCHANGE.response
    refused = retape(*arguments, cwd=tmp_path)
    assert (refused.returncode, (tmp_path / "c.tape").read_bytes()) == (2, written)
    assert retape(*arguments, "--overwrite", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("text", [log() + "{", vcr()])
def test_a_failed_import_writes_nothing(tmp_path, text):
    (tmp_path / "a").write_text(text)
    done = retape("import", "a", "-o", "c.tape", cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
