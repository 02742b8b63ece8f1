"""Each kind of fault in each protocol, on the mock's responses and on real ones."""

import json
import math
import random
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest
from botocore.eventstream import EventStreamBuffer
from jiter import from_json
from jsonschema import Draft202012Validator
from support import SHARED, logged_exchanges, needs_shared, traffic_files
from support.broken_traffic import (
    ANTHROPIC,
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    OLLAMA,
    RESPONSES,
)

from retape.faults.fault import Trait
from retape.faults.plan import FaultPlan, fits
from retape.faults.spec import KINDS, Group, parse_fault
from retape.replay.mock.provider import MockProvider
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.edit.changes import remove_calls, rename_calls, rewrite_arguments
from retape.wire.http.exchange import Ending, header
from retape.wire.json.spans import safe_cut
from retape.wire.neutral.events import Kind
from retape.wire.neutral.model import Conversation, Message, Stop, Text, Tool, ToolKind
from retape.wire.neutral.observations import Deviation
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_request

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TWO_CALLS = (
    'Call shell with {"command": "rm -rf build/old", "n": 1234, "paths": ["é/a", "b"]} '
    'and shell with {"command": "ls"}'
)
ROUNDS = 30
FORMS = [(protocol, stream) for protocol in ADAPTERS for stream in (True, False)]
FORMS.append((GEMINI, "array"))
each_form = pytest.mark.parametrize(("protocol", "stream"), FORMS)
SPECS = [
    parse_fault(f"{name}@{point}" if point else name)
    for name, kind in KINDS.items()
    if Trait.REFUSES not in kind.traits
    for point in kind.points[:-1] or [None]
]


def mocked(protocol, stream, prompt=TWO_CALLS, kind=ToolKind.FUNCTION):
    tools = [Tool("shell", "", SCHEMA if kind is ToolKind.FUNCTION else None, kind)]
    messages = [Message("user", [Text(prompt)])]
    conversation = Conversation("m", "", messages, tools * ("shell" in prompt), stream=bool(stream))
    request = write_request(protocol, conversation, "http://127.0.0.1:9", "key")
    if stream == "array":
        request.url = request.url.removesuffix("?alt=sse")
    return request, MockProvider().answer(request)


def faulted(text, request, response):
    return FaultPlan([parse_fault(text)]).apply(1, request, response)


@cache
def real_exchanges():
    return [(path.name, e) for path in traffic_files() for e in logged_exchanges(path)]


def said(turn):
    return turn.text, [(call.name, json.loads(call.arguments or "{}")) for call in turn.tool_calls]


def deviations(reading):
    return {observation.deviation for observation in reading.observations}


def assert_no_shortened_value(before, after):
    for was, now in zip(before.turn.tool_calls, after.turn.tool_calls, strict=False):
        if now.arguments in (None, "", was.arguments):
            continue
        assert was.kind is not ToolKind.CUSTOM
        repaired = from_json(now.arguments.encode(), partial_mode="trailing-strings")
        assert repaired.items() <= json.loads(was.arguments).items()


def assert_transport(spec, before, after, response, result):
    name = spec.kind.name
    assert result.ending is (Ending.CUT if name in ("disconnect", "stall") else Ending.FINISHED)
    assert (result.end_ms == math.inf) == (name == "stall")
    if not before.streamed:
        assert after is None or after.turn.error
        assert name == "stream-error" or response.body[: len(result.body)] == result.body
        length = str(len(response.body)) if result.ending is Ending.CUT else None
        assert header(result.headers, "content-length") == length
    elif name == "malformed-json":
        if before.framing != "json-array":
            assert Deviation.EVENT_NOT_JSON in deviations(after)
            assert after.turn == before.turn
    elif after:
        assert after.terminal is None
        assert_no_shortened_value(before, after)
        assert before.turn.text.startswith(after.turn.text)
        assert (after.turn.error is not None) == (name == "stream-error") or before.failed
        if spec.point == "first-text":
            assert after.turn.text or not before.events[0].restated
        if spec.point == "first-arg":
            assert not any(progress.done for progress in after.calls)
        if spec.point == "call-done":
            assert after.calls[-1].done
            assert after.turn.tool_calls == before.turn.tool_calls


def assert_content(name, request, before, after):
    was, now = before.turn, after.turn
    calls = now.tool_calls
    if name == "unknown-tool":
        assert [call.name for call in calls].count("no_such_tool") == 1
        assert [call.arguments for call in calls] == [call.arguments for call in was.tool_calls]
    elif name == "duplicate-call":
        assert said(now)[1] == [*said(was)[1], said(was)[1][0]]
        assert calls[-1].id == calls[0].id
    elif name == "invalid-args":
        (call,) = (a for a, b in zip(calls, was.tool_calls, strict=True) if a != b)
        schemas = {
            tool.name: tool.schema for tool in (read_request(request) or Conversation()).tools
        }
        validator = Draft202012Validator(schemas.get(call.name, False))
        assert not validator.is_valid(json.loads(call.arguments))
    elif name == "malformed-args" and now.stop is Stop.ERROR:
        assert now.raw_stop in ("MALFORMED_FUNCTION_CALL", "malformed_tool_use")
        assert len(calls) == len(was.tool_calls) - 1
    elif name == "malformed-args":
        assert_no_shortened_value(before, after)
        with pytest.raises(json.JSONDecodeError):
            said(now)
    elif name == "length":
        assert now.stop is Stop.TRUNCATED
        assert_no_shortened_value(before, after)
        assert was.text.startswith(now.text)
        assert calls != was.tool_calls or len(now.text) == (len(was.text) + 1) // 2
    elif name == "tool-as-text":
        assert (calls, now.stop is Stop.TOOL_CALL) == ([], False)
        assert now.text.count("<tool_call>") == len(was.tool_calls)
    else:
        assert_quirk(name, before, after)
        return
    assert deviations(after) <= deviations(before)


def assert_quirk(name, before, after):
    turn = after.turn
    if name not in ("index-zero", "no-call-id"):
        assert said(turn) == said(before.turn)
    if name in ("null-content", "missing-content") and after.protocol == CHAT and not turn.text:
        assert after.content_shape in (name.removesuffix("-content"), "list")
    values = {kind: [e.value for e in after.events if e.kind is kind] for kind in Kind}
    assert {
        "args-as-object": any(isinstance(value, dict) for value in values[Kind.ARGUMENTS]),
        "no-call-id": not values[Kind.CALL_ID],
        "index-zero": set(values[Kind.CALL_INDEX]) <= {0},
        "no-usage": turn.usage is None,
        "odd-finish": turn.raw_stop == "eos",
        "no-finish": not turn.raw_stop,
        "no-done": after.terminal is None,
    }.get(name, True)


def assert_checksums_hold(response):
    if "amazon.eventstream" in (header(response.headers, "content-type") or ""):
        messages = EventStreamBuffer()
        messages.add_data(response.body)
        assert sum(message.prelude.total_length for message in messages) == len(response.body)


def check(spec, request, response):
    """Whether it fired. If it did, it did what its name says."""
    result = FaultPlan([spec]).apply(1, request, response)
    if not result.faults:
        assert result is response
        return False
    assert result.faults == (str(spec),)
    ends, times = [end for end, _ in result.chunks], [ms for _, ms in result.chunks]
    assert all(a < b for a, b in pairwise([0, *ends]))
    assert times == sorted(times)
    assert ends[-1:] in ([len(result.body)], [])
    if spec.kind.group is not Group.TRANSPORT or spec.kind.name in (
        "stream-error",
        "malformed-json",
    ):
        assert_checksums_hold(result)
    if spec.kind.group is Group.DELIVERY:
        assert result.body == response.body
        assert result.end_ms >= times[-1] > 0
    elif before := read_response(request, response):
        after = read_response(request, result)
        if Trait.INTERRUPTS in spec.kind.traits:
            assert after.turn == before.turn
            assert result.end_ms >= response.end_ms + 1000
        elif spec.kind.group is Group.TRANSPORT:
            assert_transport(spec, before, after, response, result)
        else:
            assert_content(spec.kind.name, request, before, after)
    return True


# What has no meaning in each form of response. Everything else must fire.
WHOLE = {"no-done", "index-zero"}
CONTENT = {"null-content", "missing-content"}
MEANINGLESS = {
    (CHAT, False): WHOLE,
    (RESPONSES, False): WHOLE | CONTENT,
    (ANTHROPIC, False): WHOLE | CONTENT | {"malformed-args", "args-as-object"},
    (GEMINI, False): WHOLE | CONTENT | {"args-as-object"},
    (GEMINI, True): {"index-zero", "args-as-object"},
    (INVOKE, False): WHOLE | CONTENT | {"malformed-args", "args-as-object"},
    (CONVERSE, False): WHOLE | CONTENT | {"args-as-object"},
    (CONVERSE, True): CONTENT,
    (INTERACTIONS, False): WHOLE | CONTENT | {"malformed-args", "args-as-object"},
    (INTERACTIONS, True): CONTENT,
    (OLLAMA, False): {"no-done", "malformed-args", "args-as-object"},
    (OLLAMA, True): {"malformed-args", "args-as-object"},
}


@each_form
def test_every_fault_does_what_it_says_to_the_mock(protocol, stream):
    exchanges = [mocked(protocol, stream), mocked(protocol, stream, "Say hello, 🦜")]
    unfit = {str(s) for s in SPECS if not any([check(s, *pair) for pair in exchanges])}  # noqa: C419
    assert unfit == MEANINGLESS.get((protocol, bool(stream)), set())


@needs_shared
@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_every_fault_does_what_it_says_to_real_traffic(spec):
    fired = Counter()
    for name, exchange in real_exchanges():
        try:
            fired[check(spec, exchange.request, exchange.response)] += 1
        except Exception as error:
            error.add_note(name)
            raise
    assert fired[True] >= 10


@pytest.mark.parametrize("protocol", [CHAT, RESPONSES])
@pytest.mark.parametrize("stream", [True, False])
def test_free_text_is_never_shortened(protocol, stream):
    pair = mocked(protocol, stream, 'Call shell with "{\\"a\\": 1, rm -rf b/old"', ToolKind.CUSTOM)
    for text in ("truncate@first-arg", "disconnect", "length", "stream-error@first-arg"):
        assert b"rm -" not in faulted(text, *pair).body
        assert check(parse_fault(text), *pair)


@pytest.mark.parametrize(
    ("limit", "kept"),
    [(0, ""), (3, '{"p'), (5, "{"), (10, "{"), (13, '{"p": [1, 22]'), (22, '{"p": [1, 22]')],
)
def test_a_safe_cut_falls_between_members(limit, kept):
    text = '{"p": [1, 22], "n": 345}'
    assert text[: safe_cut(text, limit)] == kept


@needs_shared
@pytest.mark.parametrize(
    ("fault", "kinds"),
    [
        ("unknown-tool", {Kind.CALL_NAME}),
        ("invalid-args", {Kind.ARGUMENTS, Kind.ARGUMENT_VALUE}),
        ("no-call-id", {Kind.CALL_ID}),
        ("odd-finish", {Kind.STOP}),
    ],
)
def test_untouched_events_keep_their_bytes(fault, kinds):
    for _, exchange in real_exchanges():
        request, response = exchange.request, exchange.response
        if (result := faulted(fault, request, response)).faults:
            before, after = read_response(request, response), read_response(request, result)
            touched = {event.number for event in before.events if event.kind in kinds}
            for number, (a, b) in enumerate(zip(before.raw, after.raw, strict=True), 1):
                same = response.body[a.start : a.end] == result.body[b.start : b.end]
                assert same or number in touched


@needs_shared
@pytest.mark.parametrize("point", ["start", "first-text", "first-arg", "call-done"])
def test_a_cut_keeps_the_bytes_before_its_event_and_a_pause_loses_nothing(point):
    for _, exchange in real_exchanges():
        request, response = exchange.request, exchange.response
        before = read_response(request, response)
        if before and before.streamed and fits(parse_fault(f"stall@{point}"), request, response):
            paused = faulted(f"stall@{point},seconds=2", request, response)
            assert read_response(request, paused).turn == before.turn
            assert paused.chunks[-1][1] == paused.end_ms == 2000
            cut = faulted(f"truncate@{point}", request, response)
            # Dividing one event makes at most three.
            kept = reading.raw[:-3] if (reading := read_response(request, cut)) else []
            assert not kept or response.body.startswith(cut.body[: kept[-1].end])


def assert_edits_are_consistent(request, response):
    before = read_response(request, response)
    calls = before.turn.tool_calls

    def after(result):
        reading = read_response(request, result)
        assert deviations(reading) <= deviations(before)
        assert reading.turn.text == before.turn.text
        return reading.turn

    result = rename_calls(request, response, {c.id: f"new-{c.id}" for c in calls if c.id})
    assert [c.id for c in after(result).tool_calls] == [c.id and f"new-{c.id}" for c in calls]

    def rewrite(text):
        return text.replace('": "', '": "/a/').replace('":"', '":"/a/').replace("build/old", "b")

    rewritten = after(rewrite_arguments(request, response, rewrite)).tool_calls
    assert [c.arguments for c in rewritten] == [c.arguments and rewrite(c.arguments) for c in calls]

    rest = after(remove_calls(request, response, [0]))
    assert [(c.id, c.arguments) for c in rest.tool_calls] == [
        (c.id, c.arguments) for c in calls[1:]
    ]
    if len(calls) > 1:
        assert rest.stop is before.turn.stop
        assert rest.tool_calls[0].signature == (calls[1].signature or calls[0].signature)
    else:
        assert rest.stop is not Stop.TOOL_CALL
    none = after(remove_calls(request, response, range(len(calls))))
    assert none.tool_calls == []
    assert none.stop is Stop.COMPLETE or before.turn.stop is not Stop.TOOL_CALL


@each_form
def test_edits_of_the_mocks_calls_are_consistent(protocol, stream):
    assert_edits_are_consistent(*mocked(protocol, stream))


@needs_shared
def test_edits_of_real_calls_are_consistent():
    edited = 0
    for name, exchange in real_exchanges():
        reading = read_response(exchange.request, exchange.response)
        if reading and reading.calls:
            edited += 1
            try:
                assert_edits_are_consistent(exchange.request, exchange.response)
            except Exception as error:
                error.add_note(name)
                raise
    assert edited > 100


def mutated(rng, response):
    """With one event lost, doubled or cut, or with one JSON value of another type."""
    body = response.body
    if rng.random() < 0.3:
        (a, _), (b, _) = sorted(rng.choices([(0, 0), *response.chunks], k=2))
        body = rng.choice([body[:a] + body[b:], body[:b] + body[a:], body[: rng.randrange(b + 1)]])
    else:
        key = rng.choice(list(re.finditer(rb'"(\w+)":', body)))
        odd = rng.choice([b"null", b"7", b'"x"', b"[]", b"{}", b"[null]", b"[{}]", b"true"])
        body = body[: key.end()] + odd + b',"was":' + body[key.end() :]
    return replace(response, body=body, chunks=[])


def assert_nothing_raises(request, response):
    for spec in SPECS:
        result = FaultPlan([spec], 0).apply(1, request, response)
        assert all(0 < end <= len(result.body) for end, _ in result.chunks)
    rewrite_arguments(request, remove_calls(request, response, [0]), str.upper)


@each_form
def test_a_damaged_response_never_crashes_a_fault(protocol, stream):
    rng = random.Random(f"{protocol} {stream}")
    pairs = [mocked(protocol, stream), mocked(protocol, stream, 'Say "two words"')]
    for _ in range(ROUNDS):
        request, response = rng.choice(pairs)
        assert_nothing_raises(request, mutated(rng, response))


@needs_shared
def test_a_providers_own_faults_never_crash_one():
    for path in SHARED.glob("*cases/*/*.jsonl"):
        for exchange in logged_exchanges(path):
            assert_nothing_raises(exchange.request, exchange.response)
