"""What every adapter in the registry must do, in each of its framings. A new one needs no edit."""

import ast
import base64
import copy
import json
import random
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from botocore.eventstream import EventStreamBuffer
from support import logged_exchanges, needs_shared, traffic_files

import retape
from retape.replay.mock.provider import MockProvider
from retape.store.redact.redactor import Redactor
from retape.wire.adapters.base.envelope import EventWrapper, Failure
from retape.wire.adapters.registry import ADAPTERS, PROTOCOLS, adapter_at
from retape.wire.edit import changes, points
from retape.wire.edit.draft import View
from retape.wire.edit.interruptions import error_bytes, malformed_bytes
from retape.wire.edit.requests import key_header, obstacle, retarget
from retape.wire.framing.aws import blob_in
from retape.wire.framing.framer import Framing
from retape.wire.http.endpoints import locate
from retape.wire.http.exchange import Exchange
from retape.wire.neutral.events import Kind
from retape.wire.neutral.model import (
    Conversation,
    Message,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
)
from retape.wire.neutral.observations import Deviation
from retape.wire.provider.errors import error_response, provider_error
from retape.wire.reader import read_error, read_request, read_response
from retape.wire.stream.end_watcher import EndWatcher
from retape.wire.writer import write_request, write_response

ROOT = Path(retape.__file__).parent
BASE = "http://127.0.0.1:9"
TOOLS = [Tool(name, "Does it.", {"type": "object", "properties": {}}) for name in ("one", "two")]
# The text and the arguments hold what would end a stream, if they were not inside a value.
TEXT = 'Café 🦜 says "message_stop",\n\ndata: [DONE]\n\nand then some more words follow it.'
DECOYS = {"type": "response.completed", "finishReason": "STOP", "done": True, "n": 2**70}
CALLS = [
    ToolCall("call_a", "one", json.dumps(DECOYS, separators=(",", ":"))),
    ToolCall("call_b", "two", '{"path":"/old/é"}'),
]
TURN = Turn([Text(TEXT), *CALLS], Stop.TOOL_CALL, usage=Usage(11, 7))


class Base64Events(EventWrapper):
    def wrap(self, name, data):
        return "chunk", b'{"bytes":"%s"}' % base64.b64encode(data)

    def unwrap(self, name, data):
        return "", blob_in(data)


FORMS = [
    *(
        (name, framing, adapter.envelope.wrapper)
        for name, adapter in ADAPTERS.items()
        for framing in (Framing.WHOLE, *adapter.envelope.framings)
    ),
    # A dialect must work in framings and wrappers that are not its own.
    ("anthropic", Framing.EVENT_STREAM, Base64Events()),
    ("gemini", Framing.NDJSON, None),
]
STREAMS = [form for form in FORMS if form[1] is not Framing.WHOLE]
each_adapter = pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=ADAPTERS)


def over(forms):
    ids = [f"{name}-{framing}" for name, framing, _ in forms]
    return pytest.mark.parametrize("written", forms, ids=ids, indirect=True)


def asking(text="Go.", **settings):
    return Conversation("m", "Be brief.", [Message("user", [Text(text)])], TOOLS, **settings)


@pytest.fixture
def written(request, monkeypatch):
    """Gives a function that writes a turn in this form, as a view of the response."""
    name, framing, wrapper = request.param
    envelope = copy.copy(ADAPTERS[name].envelope)
    vars(envelope).update(wrapper=wrapper, stream_framing=lambda _: framing)
    monkeypatch.setitem(ADAPTERS, name, replace(ADAPTERS[name], envelope=envelope))
    locate.cache_clear()

    def write(turn=TURN):
        conversation = asking(stream=framing is not Framing.WHOLE)
        sent = write_request(name, conversation, BASE, "key")
        view = View(sent, write_response(sent, conversation, turn))
        assert view.framing is framing or view.response.status != 200
        return view

    yield write
    locate.cache_clear()


def said(turn):
    return turn.text, [(call.name, call.arguments) for call in turn.tool_calls], turn.stop


def sound(view, response):
    """The turn of a response, which must have no flaw in its events, framing or chunks."""
    reading = read_response(view.request, response)
    assert reading.observations == [] and reading.terminal
    assert response.chunks[-1][0] == len(response.body)
    check_framing(reading.framing, response.body)
    return reading.turn


def check_framing(framing, body):
    """Other people's parsers, which raise at a wrong length, checksum or bracket."""
    if framing is Framing.EVENT_STREAM:
        buffer = EventStreamBuffer()
        buffer.add_data(body)
        assert sum(message.prelude.total_length for message in buffer) == len(body)
    elif framing is not Framing.SSE:
        for document in body.splitlines() if framing is Framing.NDJSON else [body]:
            json.loads(document)


def end_found(request, response, cuts):
    """How many bytes had come when the recorder took the response for finished."""
    watcher, body = EndWatcher(request), bytearray()
    for cut in cuts:
        body += response.body[len(body) : cut]
        if watcher.advance(response.headers, body):
            return cut
    return None


@each_adapter
@pytest.mark.parametrize("stream", [False, True])
def test_a_request_reads_back(adapter, stream):
    conversation = asking(TEXT, stream=stream, max_tokens=50)
    results = [Message("tool", [ToolResult(call.id, '{"a":1}', call.name)]) for call in CALLS]
    conversation.messages += [Message("assistant", TURN.parts), *results]
    request = write_request(adapter.name, conversation, BASE, "key")
    read = read_request(request)
    assert request.endpoint.adapter is adapter
    for setting in ("model", "instructions", "tools", "stream", "max_tokens", "observations"):
        assert getattr(read, setting) == getattr(conversation, setting)
    parts = [part for message in read.messages for part in message.parts]
    assert said(Turn(parts))[:2] == (TEXT + TEXT, said(TURN)[1])
    assert [part.content for part in parts if isinstance(part, ToolResult)] == ['{"a":1}'] * 2


@over(FORMS)
@pytest.mark.parametrize("turn", [TURN, Turn([Text(TEXT)], Stop.TRUNCATED, usage=Usage(1, 2))])
def test_a_turn_reads_back_and_a_skim_agrees(written, turn):
    view = written(turn)
    read = sound(view, view.response)
    assert (said(read), read.usage) == (said(turn), turn.usage)
    assert read_response(view.request, view.response, skim=True).turn == read
    if not view.reading.adapter.dialect.contract.ids_optional:
        assert read.tool_calls == turn.tool_calls


@over(FORMS)
def test_edits_change_only_what_they_name(written):
    view = written()
    request, response = view.request, view.response
    text, (first, second), stop = said(TURN)
    moved = changes.rewrite_arguments(request, response, lambda old: old.replace("/old", "/newer"))
    assert said(sound(view, moved)) == (text, [first, ("two", '{"path":"/newer/é"}')], stop)
    assert said(sound(view, changes.remove_calls(request, response, [0]))) == (text, [second], stop)
    bare = changes.remove_calls(request, response, [0, 1])
    assert said(sound(view, bare)) == (text, [], Stop.COMPLETE)
    added = changes.with_part(view, ToolCall("call_c", "one", "{}"))
    assert said(sound(view, added)) == (text, [first, second, ("one", "{}")], stop)
    renamed = sound(view, changes.rename_calls(request, response, {"call_a": "call_z"}))
    ids = [call.id for call in view.reading.turn.tool_calls]
    assert [call.id for call in renamed.tool_calls] == [ids[0] and "call_z", ids[1]]


@over(FORMS)
def test_a_secret_is_redacted_across_events(written):
    secret = "sk-proj-" + "".join(random.Random(1).choices("abcdefXYZ0123456789", k=90))
    view = written(Turn([Text(f"The key is {secret} now.")], Stop.COMPLETE, usage=Usage(1, 2)))
    stored = Redactor().exchange(Exchange(view.request, view.response)).response
    assert re.fullmatch(r"The key is \S*REDACTED\S* now\.", sound(view, stored).text)


@over(STREAMS)
def test_the_end_is_found_however_the_bytes_are_split(written):
    view, rng = written(), random.Random(1)
    size, terminal = len(view.response.body), view.raw[view.reading.terminal - 1]
    earliest = end_found(view.request, view.response, range(1, size + 1))
    assert terminal.end - 4 <= earliest <= terminal.end
    for count in (0, 1, 5, 50, 500) * 10:
        cuts = [*sorted(rng.sample(range(1, size), min(count, size - 1))), size]
        found = end_found(view.request, view.response, cuts)
        assert found == next(cut for cut in cuts if cut >= earliest), cuts


@over(STREAMS)
@pytest.mark.parametrize("find", [points.first_text, lambda view: points.call_done(view, 0)])
def test_a_stream_can_be_interrupted(written, find):
    point = find(written())
    view, at = point.view, point.view.end_of(point.events)
    assert said(sound(view, view.response)) == said(TURN)
    head, tail = view.response.body[:at], view.response.body[at:]
    assert end_found(view.request, view.response, [at]) is None

    failed = head + error_bytes(point, 429, "slow down")
    check_framing(view.framing, failed)
    turn = read_response(view.request, replace(view.response, body=failed)).turn
    assert (turn.stop, turn.error) == (Stop.ERROR, "slow down")

    broken = replace(view.response, body=head + malformed_bytes(point)[0] + tail)
    seen = [each.deviation for each in read_response(view.request, broken).observations]
    assert Deviation.EVENT_NOT_JSON in seen


@over(FORMS)
def test_a_failed_turn_reads_back(written):
    view = written(Turn([Text("Hi")], Stop.ERROR, error="broke"))
    if view.response.status == 200:
        assert (*said(view.reading.turn), view.reading.turn.error) == ("Hi", [], "error", "broke")
        assert view.reading.streamed
    else:
        assert (view.response.status, read_error(view.response)) == (500, "broke")


@each_adapter
@pytest.mark.parametrize("status", [400, 401, 404, 429, 500, 529])
def test_an_error_reads_back(adapter, status):
    request = write_request(adapter.name, asking(), BASE, "key")
    theirs = provider_error(request, Failure(status, "no", "req_1", retry_after=2))
    for response in (theirs, error_response(request, status, "no")):
        assert (response.status, read_error(response)) == (status, "no")
    assert {("retry-after", "2"), (adapter.envelope.request_id_header, "req_1")} < {*theirs.headers}


@each_adapter
def test_the_mock_completes_a_tool_loop(adapter):
    mock, conversation, turns = MockProvider(), asking("Call two.", stream=True), []
    for _ in range(2):
        request = write_request(adapter.name, conversation, BASE, None)
        turns.append(turn := read_response(request, mock.answer(request)).turn)
        results = [ToolResult(call.id, '{"n":42}', call.name) for call in turn.tool_calls]
        conversation.messages += [Message("assistant", turn.parts), Message("tool", results)]
    assert [call.name for call in turns[0].tool_calls] == ["two"]
    assert "42" in turns[1].text and turns[1].stop is Stop.COMPLETE


@each_adapter
def test_a_request_goes_to_another_provider_and_model(adapter):
    home = adapter.envelope.vendor.base_url
    assert adapter_at(home, adapter.protocol) is adapter
    recorded = write_request(adapter.name, asking(), home, None)
    assert not dict(recorded.headers).keys() & {"authorization", "x-goog-api-key", "x-api-key"}
    assert obstacle(recorded, BASE) is None
    sent = retarget(recorded, BASE, "other")
    assert sent.url.startswith(BASE) and sent.endpoint.adapter is adapter
    assert read_request(sent) == replace(read_request(recorded), model="other")
    assert "secret" in key_header(recorded, sent, "secret")[0][1]


@needs_shared
def test_the_grammars_agree_with_the_readers_on_real_streams():
    checked = 0
    for exchange in (each for path in traffic_files() for each in logged_exchanges(path)):
        reading = read_response(exchange.request, exchange.response)
        if not (reading and reading.streamed):
            continue
        ends = [raw.end for raw in reading.raw]
        found = end_found(exchange.request, exchange.response, ends)
        if not reading.alternatives:
            ended = [event.number for event in reading.events if event.kind is Kind.END]
            assert found == (ends[ended[0] - 1] if ended else None)
        keys = reading.adapter.dialect.grammar.fragment_keys
        for event in reading.events:
            if event.kind in (Kind.TEXT, Kind.ARGUMENTS) and changes.is_delta(event):
                assert event.path[-1].endswith(keys)
        checked += 1
    assert checked > 100


def test_recognising_a_path_loads_no_reader_or_writer():
    script = "import sys; from retape.wire.http.endpoints import locate; locate('/v1/messages')"
    loaded = subprocess.check_output([sys.executable, "-I", "-c", f"{script}; print(*sys.modules)"])
    assert b"adapters.registry" in loaded
    assert not re.findall(rb"retape\S*\.(?:request|response|write|edit|neutral)\b", loaded)


def protocols_named(path):
    """The protocols' names in a module's strings, and the adapters' folders in its imports."""
    folders = {each.parent.name for each in ROOT.glob("wire/adapters/*/__init__.py")} - {"base"}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Constant) and node.value in (*ADAPTERS, *PROTOCOLS):
            yield node.value
        elif isinstance(node, ast.ImportFrom):
            yield from folders & {*(node.module or "").split("."), *(a.name for a in node.names)}


def test_only_an_adapters_folder_names_its_protocol():
    packages = [init.parent for init in ROOT.glob("*/__init__.py")]
    naming = {
        path.relative_to(ROOT).as_posix()
        for package in packages
        for path in package.rglob("*.py")
        if any(protocols_named(path))
    }
    outside = {name for name in naming if not re.match(r"wire/adapters/(?!base/)\w+/", name)}
    # Some vendors have their protocol's name, and so has the program `gemini`.
    programs = {f"harness/agents/{name}.py" for name in ("gemini_cli", "programs", "shim")}
    assert outside == {"wire/adapters/registry.py", "wire/hosts.py", *programs}
