import difflib
import json
import random
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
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

from retape.errors import LimitExceeded, RetapeError
from retape.report.terminal import inert
from retape.store.cassette import Cassette
from retape.store.files import open_cassette
from retape.store.importers.detect import read_foreign
from retape.store.tape.writer import save_cassette
from retape.store.text import repeats as text_repeats
from retape.store.text.writer import write_text
from retape.wire.http.exchange import (
    ChannelMessage,
    Ending,
    Exchange,
    Execution,
    MessageKind,
    Request,
    Response,
)

URL = "https://api.openai.com/v1/chat/completions"


def read(text):
    return read_foreign("c", text.encode())


def turn(messages, words=("Hel", "lo"), **dumps):
    tools = [{"type": "function", "function": {"name": "look"}}]
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}, **dumps).encode()
    response = Response(200, [("content-type", "text/event-stream")], head_ms=5.0, end_ms=99.0)
    for number, word in enumerate(words):
        response.body += b'data: {"choices":[{"delta":{"content":"%s"}}]}\n\n' % word.encode()
        response.chunks.append((len(response.body), 10.5 + number))
    return Exchange(Request("POST", URL, [], body), response, 1700000000.25)


def history(turns, who="", size=1):
    return [{"role": "user", "content": f"{who}message {n} " * size} for n in range(turns)]


def conversation(messages, **dumps):
    return Cassette("c", [turn(messages[: n + 1], **dumps) for n in range(len(messages))])


def changed_lines(before, after):
    lines = difflib.unified_diff(write_text(before).split("\n"), write_text(after).split("\n"), n=0)
    return [line for line in list(lines)[2:] if line[0] in "+-"]


AWKWARD = [
    " ",
    "\t",
    "\r",
    "\n",
    "<20>",
    "<3C>",
    "<",
    "\x1b[2J",
    "\x85",
    "\u2028",
    "\u202e",
    "\xa0",
]
AWKWARD += ["\ufeff", "\ud800", "\udc80", "é", "😀", "\\n", "\\", "|", "~", "#", ":", "end", "a"]
texts = st.lists(st.sampled_from(AWKWARD), max_size=6).map("".join)
raw = st.binary(max_size=30) | texts.map(lambda text: text.encode(errors="surrogatepass"))
times = st.floats(0, 2e9)
# A high surrogate before a low one would be read back as one character, by JSON's own rules.
json_texts = texts.filter(lambda text: "\ud800\udc80" not in text)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | json_texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(json_texts, inner, max_size=3),
    max_leaves=4,
)
headers = st.lists(st.tuples(texts.map(str.lower), texts), max_size=3)


@st.composite
def responses(draw):
    body = b"".join(draw(st.lists(raw, max_size=4)))
    ends = sorted(draw(st.lists(st.integers(0, len(body)), max_size=5)))
    return Response(
        draw(st.sampled_from([0, 200, 429])),
        draw(headers),
        body,
        [(end, draw(times)) for end in ends],
        draw(times),
        draw(times),
        draw(st.sampled_from(Ending)),
        tuple(draw(st.lists(texts, max_size=2))),
    )


requests = st.builds(Request, texts, texts, headers, raw, texts)
kinds = st.sampled_from([MessageKind.TEXT, MessageKind.BINARY, MessageKind.CLOSE])
messages = st.lists(st.builds(ChannelMessage, st.booleans(), kinds, raw, times), max_size=3)
channels = st.builds(lambda head, said: replace(head, messages=said or ()), responses(), messages)
exchanges = st.builds(Exchange, requests, channels, st.none() | times)
maybe = st.none() | json_texts
executions = st.builds(
    Execution, json_texts, values, times, maybe, maybe, st.booleans(), json_texts, st.none() | times
)
cassettes = st.builds(
    Cassette,
    st.just("c"),
    st.lists(exchanges, max_size=3),
    st.lists(executions, max_size=2),
    st.dictionaries(json_texts, values, max_size=2),
)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(cassettes)
def test_any_cassette_reads_back_even_after_an_editor(cassette):
    text = write_text(cassette)
    assert read(text) == cassette
    assert inert(text) == text
    edited = "\ufeff" + "\r\n\r\n".join(line.rstrip() for line in text.splitlines())
    assert read(edited) == cassette


def random_request(rng):
    items = ['{"a":1}', '{"a": 1}', '{"b":"\\u00e9\\n"}', '{"c":"%s"}' % ("x\\n" * 90), "7", "{}"]

    def gap():
        return rng.choice(["", "", "", " ", "\r\n  "])

    def value():
        listed = [gap() + rng.choice(items) + gap() for _ in range(rng.randrange(8))]
        return rng.choice(items) if rng.random() < 0.3 else f"[{','.join(listed)}]"

    names = rng.choices(["messages", "tools", "a b", "m\\u0065ssages"], k=rng.randrange(4))
    body = ("{" + ",".join(f'{gap()}"{name}":{gap()}{value()}' for name in names) + "}").encode()
    cut = rng.randrange(len(body))
    return rng.choice([body, body, body, body[:cut], body[:cut] + b"\xff" + body[cut:]])


def test_requests_that_share_parts_read_back_byte_for_byte():
    references = 0
    for seed in range(300):
        rng = random.Random(seed)
        bodies = [random_request(rng) for _ in range(6)]
        cassette = Cassette(
            "c", [Exchange(Request("POST", URL, [], b), Response(200)) for b in bodies]
        )
        text = write_text(cassette)
        references += text.count("\n  = ")
        assert read(text) == cassette, seed
    assert references > 100


@needs_shared
def test_real_traffic_reads_back():
    for path in [*traffic_files(), *SHARED.glob("drift/*.jsonl")]:
        cassette = Cassette("c", logged_exchanges(path))
        assert read(write_text(cassette)) == cassette, path


def test_the_layout_of_version_1():
    cassette = conversation(history(2), separators=(",", ":"))
    cassette.exchanges[0].response = Response(0, ending=Ending.CUT, faults=("timeout",))
    text = f"""retape text form 1

request POST {URL}
  started 1700000000.25
  ~ {{"model":"m"
  ~ ,"messages":[
  ~ {{"role":"user","content":"message 0 "}}
  ~ ]
  ~ ,"tools":[
  ~ {{"type":"function","function":{{"name":"look"}}}}
  ~ ]
  ~ }}
response 0
  ending cut
  fault timeout

request POST {URL}
  started 1700000000.25
  ~ {{"model":"m"
  ~ ,"messages":[
  = messages[:] of the previous request
  ~ ,{{"role":"user","content":"message 1 "}}
  ~ ]
  ~ ,"tools":[
  = tools[:] of the previous request
  ~ ]
  ~ }}
response 200
  head-ms 5.0
  end-ms 99.0
  header content-type: text/event-stream
      10.5 | data: {{"choices":[{{"delta":{{"content":"Hel"}}}}]}}
           |
      11.5 | data: {{"choices":[{{"delta":{{"content":"lo"}}}}]}}
           |

end
"""
    assert write_text(cassette) == text
    assert read(text) == cassette


def test_the_documented_examples_load():
    page = (ROOT / "docs/import-export.md").read_text()
    text, log = (page.split(f"```{kind}\n")[1].split("```")[0] for kind in ("text", "json"))
    messages = json.loads(read(text).exchanges[1].request.body)["messages"]
    assert [message["content"] for message in messages] == ["Hello", "Hi", "Bye"]
    assert read(log).exchanges[0].response.body == b"{}"


@pytest.mark.parametrize("dumps", [{}, {"indent": 2}])
def test_interleaved_conversations_grow_with_their_length(dumps):
    pair = [conversation(history(60, who, 200), **dumps).exchanges for who in "ab"]
    cassette = Cassette("c", [exchange for both in zip(*pair, strict=True) for exchange in both])
    text = write_text(cassette)
    assert len(text) < 1.4 * sum(len(each[-1].request.body) for each in pair)
    assert read(text) == cassette


def test_one_changed_or_added_message_is_a_small_diff():
    messages = history(30)
    before = conversation(messages)
    edited = [*messages[:3], {"role": "user", "content": "other"}, *messages[4:]]
    assert len(changed_lines(before, conversation(edited))) == 2

    in_one_request = conversation(messages)
    in_one_request.exchanges[20] = turn(edited[:21])
    # In that request and the next, one reference becomes two, a comma and the message.
    assert len(changed_lines(before, in_one_request)) == 10

    system = [{"role": "system", "content": "new"}]
    longer = Cassette("c", [turn(system + messages[: n + 1]) for n in range(30)])
    assert len(changed_lines(before, longer)) == 3


def test_one_changed_event_is_a_one_line_diff():
    words = [f"w{n}" for n in range(50)]
    before = Cassette("c", [turn(history(1), words)])
    after = Cassette("c", [turn(history(1), ["much longer", *words[1:]])])
    assert len(changed_lines(before, after)) == 2


def test_a_hand_edit_carries_into_later_requests_and_moves_the_chunks():
    text = write_text(conversation(history(3)))
    edited = read(text.replace("message 0 ", "100% <b>new</b>").replace('"Hel"', '"Well, hel"'))
    messages = [{"role": "user", "content": "100% <b>new</b>"}, *history(3)[1:]]
    assert edited.exchanges == [turn(messages[: n + 1], ["Well, hel", "lo"]) for n in range(3)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("form 1", "form 3", "newer retape"),
        ("\nend\n", "\n", "cut short"),
        ("\nend\n", "\nmessage client words 1\nend\n", "a message should read"),
        ("\nend\n", "\nend\nrequest GET /\n", "more after `end`"),
        ("  head-ms 5.0", "=======", "line 14: a merge conflict"),
        ("  head-ms 5.0", "sk-secret", "line 14: it starts with no known word"),
        ("  head-ms 5.0", "  head-ms sk-secret", "line 14: a time is not a number"),
        ("  head-ms 5.0", "  ending sk-secret", "one of finished, cut, cancelled"),
        ("  head-ms 5.0", "  route x", "belongs under a `request`"),
        ("response 200", "response 7", "not an HTTP status"),
        ("the previous request", "9 requests back", "before the first"),
        ("messages[:]", "messages[5:]", "no such items"),
        ('"message 0 "', '"sk-secret', "not valid JSON"),
        (
            "\nend\n",
            '\nexecution {"tool":1,"arguments":1,"started":1}\nend',
            "`tool` has the wrong",
        ),
    ],
)
def test_damage_is_named_and_not_quoted(old, new, message):
    with pytest.raises(RetapeError, match=re.escape(message)) as caught:
        read(write_text(conversation(history(2))).replace(old, new, 1))
    assert "sk-secret" not in str(caught.value)


def test_references_cannot_multiply(monkeypatch):
    cassette = conversation(history(20, size=20))
    text = write_text(cassette)
    line = "  = messages[:] of the previous request\n"
    with pytest.raises(RetapeError, match="repeats more than"):
        read(text.replace(line, f"{line}  ~ ,\n{line}"))
    monkeypatch.setattr(text_repeats, "REPEATED_BYTES", 5000)
    with pytest.raises(LimitExceeded):
        read(text)
    assert read(write_text(cassette)) == cassette


def test_export_then_import_gives_the_same_cassette(tmp_path):
    cassette = conversation(history(3))
    cassette.executions.append(Execution("look", {"at": 2**70}, 1700000000.5, "call_1"))
    cassette.meta["cwd"] = "/srv/app"
    tape, text, again = (tmp_path / name for name in ("a b.tape", "a.tape.txt", "again.tape"))
    save_cassette(tape, cassette, overwrite=False)
    assert "exported 3 exchanges" in retape("export", tape, "-o", text).stderr
    assert text.read_text() == retape("export", tape).stdout == write_text(cassette)
    assert retape("import", text, "-o", again).returncode == 0
    assert write_text(open_cassette(str(again))) == write_text(cassette)


def test_a_hand_edited_file_replays_to_the_official_sdk(tmp_path):
    asked = turn([{"role": "user", "content": "Hi"}])
    asked.request.body = b'{"model":"m","messages":[{"role":"user","content":"Hi"}],"stream":true}'
    text = (
        write_text(Cassette("c", [asked])).replace('"Hi"', '"Hey"').replace('"lo"', '"p is here"')
    )
    (tmp_path / "a.txt").write_text(text, newline="\r\n")
    agent = """import openai
messages = [{"role": "user", "content": "Hey"}]
for chunk in openai.OpenAI().chat.completions.create(model="m", messages=messages, stream=True):
    print(chunk.choices[0].delta.content, end="")
"""
    done = retape("replay", tmp_path / "a.txt", "--", sys.executable, "-c", agent)
    assert (done.returncode, done.stdout) == (0, "Help is here"), done.stderr


def test_export_keeps_an_edited_file_unless_told(tmp_path):
    source, target = tmp_path / "a.txt", tmp_path / "b.txt"
    source.write_text(write_text(conversation(history(1))))
    target.write_text("edited")
    refused = retape("export", source, "-o", target)
    assert (refused.returncode, target.read_text()) == (2, "edited")
    assert "--overwrite" in refused.stderr
    assert retape("export", source, "-o", target, "--overwrite").returncode == 0
    assert target.read_text() == source.read_text()
    assert retape("export", source, "-o", target).returncode == 0


def test_git_diffs_tapes_through_textconv(tmp_path):
    def git(*arguments):
        env = clean_env(HOME=str(tmp_path), GIT_CONFIG_NOSYSTEM="1")
        command = ["git", "-C", str(tmp_path), *arguments]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    git("init")
    (tmp_path / ".gitattributes").write_text("*.tape binary diff=retape\n")
    git("config", "diff.retape.textconv", f"'{RETAPE}' export")
    save_cassette(tmp_path / "a.tape", Cassette("c", [turn(history(1))]), overwrite=False)
    git("add", ".")
    after = Cassette("c", [turn(history(1), ["Hal", "lo"])])
    save_cassette(tmp_path / "a.tape", after, overwrite=True)
    assert git("diff", "--unified=0").splitlines()[-2:] == [
        '-      10.5 | data: {"choices":[{"delta":{"content":"Hel"}}]}',
        '+      10.5 | data: {"choices":[{"delta":{"content":"Hal"}}]}',
    ]
