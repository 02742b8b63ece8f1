import json
import os
import pty
import re
import subprocess

import pytest
from support import (
    RETAPE,
    ROOT,
    SHARED,
    clean_env,
    logged_exchanges,
    needs_shared,
    retape,
    traffic_files,
)

from retape.report.page import Page
from retape.report.show.json import render_json
from retape.report.show.text import render_text
from retape.report.show.view import view_cassette, view_exchange
from retape.report.terminal import inert
from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Ending, Exchange, Execution, Request, Response

URL = "https://api.openai.com/v1/chat/completions"
ESCAPES = "\x1b]0;x\x07\x9b2J\u202e\r"


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def call(call_id, arguments='{"city":"Oslo"}', name="weather"):
    function = {"name": name, "arguments": arguments}
    made = {"index": 0, "id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "tool_calls": [made]}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def exchange(messages, answer, started=None, model="m"):
    finish = "tool_calls" if "tool_calls" in answer else "stop"
    usage = {"prompt_tokens": 1200, "completion_tokens": 7}
    chunks = [
        {"id": "r1", "choices": [{"index": 0, "delta": answer}]},
        {
            "id": "r1",
            "choices": [{"index": 0, "delta": {}, "finish_reason": finish}],
            "usage": usage,
        },
    ]
    response = Response(200, [("content-type", "text/event-stream")], head_ms=5, end_ms=1500)
    for number, data in enumerate([*map(json.dumps, chunks), "[DONE]"], 1):
        response.body += f"data: {data}\n\n".encode()
        response.chunks.append((len(response.body), number * 10.0))
    body = json.dumps({"model": model, "messages": messages, "stream": True}).encode()
    return Exchange(Request("POST", URL, [], body), response, started)


def agent_run():
    asked = [user("Weather in Oslo?")]
    broken = exchange(asked, call("c0", '{"ci'), 100)
    broken.response.body = broken.response.body[: broken.response.chunks[0][0]]
    del broken.response.chunks[1:]
    broken.response.ending, broken.response.faults = Ending.CUT, ("disconnect@first-arg",)
    answered = [*asked, call("c1", '{"city": "Oslo"}'), result("c1", "4 C,\nrain")]
    limited = Response(429, [], b'{"error":{"message":"Slow down"}}')
    opaque = Request("GET", "https://example.com/logo.png")
    exchanges = [
        broken,
        exchange(asked, call("c1"), 102),
        Exchange(exchange(answered, said("")).request, limited, 105),
        exchange(answered, said("Take a coat."), 106),
        Exchange(opaque, Response(200, [("content-type", "image/png")], b"\x89PNG\0"), 108),
    ]
    runs = [Execution("weather", {"city": "Oslo"}, 104, "c1", status="finished", ended=104.25)]
    return Cassette("run.tape", exchanges, [*runs, Execution("log", [], 107)])


def text_of(exchanges, width=None):
    return render_text([view_cassette(Cassette("c", exchanges))], Page(width=width))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("show")
    save_cassette(path / "run.tape", agent_run(), overwrite=False)
    return path


def test_the_listing_is_the_documented_one(folder):
    listing = (ROOT / "docs/show.md").read_text().split("```text\n")[1].split("```")[0]
    assert retape("show", "run.tape", cwd=folder).stdout == listing


def test_one_exchange_whole_with_its_events(folder):
    shown = retape("show", "run.tape", "--exchange", 4, "--events", cwd=folder).stdout
    assert "  > user       Weather in Oslo?\n" in shown
    assert "  > result     4 C,\n               rain [c1]\n" in shown
    assert re.search(r"\n +3 +- +30\.0  \[DONE\] .* 6\n +data: \[DONE\]\n", shown)
    assert re.findall(r"\* ran +(\w+)", shown) == ["log"]


def test_an_exchange_past_the_end_is_an_error(folder):
    done = retape("show", "run.tape", "--exchange", 6, cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the last is 5" in done.stderr


def test_json(folder):
    retape("show", "run.tape", "--format", "json", "--events", "-o", "out.json", cwd=folder)
    document = json.loads((folder / "out.json").read_text())
    first, second, _, _, opaque = document["exchanges"]
    assert list(second.items())[:6] == [
        ("cassette", "run.tape"),
        ("exchange", 2),
        ("method", "POST"),
        ("url", URL),
        ("status", 200),
        ("protocol", "openai-chat"),
    ]
    assert second["turn"]["tool_calls"] == [
        {"id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}
    ]
    rows = [(e["event"], e["ms"], e["response_id"], e["call_id"]) for e in second["events"]]
    assert rows[0] == (1, 10.0, "r1", "c1")
    assert second["events"][2]["length"] == len("[DONE]")
    assert (first["ending"], first["faults"]) == ("cut", ["disconnect@first-arg"])
    assert (opaque["protocol"], opaque["turn"]) == (None, None)
    assert [[r["exchange"] for r in each["results"]] for each in document["calls"]] == [[], [3]]
    assert [(r["tool"], r["exchange"]) for r in document["executions"]] == [
        ("weather", 2),
        ("log", 4),
    ]


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(folder, env, coloured):
    ours, theirs = pty.openpty()
    command = [RETAPE, "show", "run.tape", "--exchange", "5"]
    subprocess.run(command, cwd=folder, env=clean_env(**env), stdout=theirs, check=True)
    shown = os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
    assert b"logo.png" in shown
    assert (b"\x1b[" in shown) == coloured


@pytest.mark.parametrize("volatile", [False, True])
def test_interleaved_conversations_show_each_message_once(volatile):
    histories, exchanges = {"a": [], "b": []}, []
    for turn in range(30):
        for who, history in histories.items():
            preamble = user(f"time {turn}" if volatile else "be brief")
            history.append(user("go on" if turn else f"task {who}"))
            exchanges.append(exchange([preamble, *history], said(f"answer {who}{turn}.")))
            history.append(said(f"answer {who}{turn}."))
    text = text_of(exchanges)
    assert (text.count("go on"), text.count("answer"), text.count("task")) == (58, 60, 2)
    assert re.findall(r"continues  #(\d+)", text) == [str(n) for n in range(1, 59)]
    assert ("1 earlier part changed or left out" in text) == volatile


def test_results_find_their_calls_when_ids_are_reused_or_missing():
    exchanges = [
        exchange([user("a")], call("0")),
        exchange([user("b")], call("0")),
        exchange([user("c")], call(None)),
        exchange([user("a"), call("0"), result("0", "for a")], said("ok")),
        exchange([user("c"), call("made up"), result("made up", "for c")], said("ok")),
        exchange([user("d"), result("stray", "for nobody")], said("ok")),
    ]
    calls = view_cassette(Cassette("c", exchanges)).calls
    assert [(c.exchange, [a.result.content for a in c.results]) for c in calls] == [
        (1, ["for a"]),
        (2, []),
        (3, ["for c"]),
        (None, ["for nobody"]),
    ]


def test_recorded_text_is_inert_everywhere():
    bad = ESCAPES + "\n#9  forged"
    messages = [user(bad), {"role": bad, "content": bad}, result(bad, bad)]
    first = exchange(messages, call(bad, bad, bad), 1, model=bad)
    first.response.faults = (bad,)
    request = Request(bad, bad, [(bad, bad)], bad.encode())
    second = Exchange(request, Response(500, [("content-type", bad)], bad.encode()), 2)
    cassette = Cassette(bad, [first, second], [Execution(bad, bad, 3, bad, bad, status=bad)])
    views = [view_cassette(cassette, events=True)]
    views += [view_exchange(cassette, number, events=True) for number in (1, 2)]
    for shown in (
        render_text(views, Page()),
        render_text(views, Page(width=60)),
        render_json(views),
    ):
        assert inert(shown) == shown
        assert "\n#9" not in shown
    assert json.loads(render_json(views))["calls"][0]["id"] == bad


def test_long_text_is_clipped_and_wrapped_but_whole_on_request():
    cassette = Cassette("c", [exchange([user("word " * 1000)], said("ok"))])
    lines = text_of(cassette.exchanges, width=80).splitlines()
    assert max(map(len, lines)) <= 80
    assert "(+4,700" in "".join(lines)
    assert render_text([view_exchange(cassette, 1)], Page()).count("word") == 1000


def test_arguments_too_deep_for_json_are_given_as_text():
    deep = "[" * 600 + "]" * 600
    view = view_cassette(Cassette("c", [exchange([user("a")], call("1", deep))]))
    (row,) = json.loads(render_json([view]))["exchanges"]
    assert row["turn"]["tool_calls"][0]["arguments"] == deep


@needs_shared
def test_all_real_traffic_shows_and_its_results_find_their_calls():
    for path in [*traffic_files(), *SHARED.glob("cases/*/*.jsonl")]:
        cassette = Cassette("c", logged_exchanges(path))
        views = [view_cassette(cassette, events=True), view_exchange(cassette, 1, events=True)]
        text = render_text(views, Page(width=100))
        assert inert(text) == text
        assert len(json.loads(render_json(views))["exchanges"]) == len(cassette.exchanges) + 1
    for path in SHARED.glob("drift/*.jsonl"):
        (only,) = view_cassette(Cassette("c", logged_exchanges(path))).calls
        assert [sent.attempt.number for sent in only.results] == [only.exchange + 1]
