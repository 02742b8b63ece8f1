import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support import needs_shared, retape, traffic_files
from support.broken_traffic import ANTHROPIC, CHAT

from retape.analyzers.diff.comparison import compare
from retape.store.cassette import Cassette
from retape.store.files import open_cassette
from retape.store.tape.writer import save_cassette
from retape.transcript.questions import NOT_SENT
from retape.wire.adapters.registry import PROTOCOLS
from retape.wire.http.exchange import Exchange, Request, Response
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
from retape.wire.writer import write_request, write_response

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [Tool(name, schema=SCHEMA) for name in ("weather", "time", "delete")]


def says(text="Sunny.", stop=Stop.COMPLETE):
    return Turn([Text(text)], stop, usage=Usage(9, len(text) + 1))


def calls(*names, arguments='{"city":"Oslo"}'):
    parts = [ToolCall(None, name, arguments) for name in names]
    return Turn(parts, Stop.TOOL_CALL, usage=Usage(9, 5))


def talk(*turns, prompt="Weather?", protocol=CHAT, run="a"):
    messages, exchanges = [Message("user", [Text(prompt)])], []
    for number, turn in enumerate(turns):
        parts = [
            replace(part, id=f"{run}{number}_{n}") if isinstance(part, ToolCall) else part
            for n, part in enumerate(turn.parts)
        ]
        turn = replace(turn, parts=parts)
        conversation = Conversation(run, messages=list(messages), tools=TOOLS, stream=True)
        request = write_request(protocol, conversation, "https://provider.test", None)
        exchanges.append(Exchange(request, write_response(request, conversation, turn)))
        results = [ToolResult(call.id, "ok", call.name) for call in turn.tool_calls]
        messages += [Message("assistant", parts), Message("tool", results)]
    return exchanges


def diff(old, new, **meta):
    return compare(Cassette("old", old), Cassette("new", new, meta=meta))


def changes(comparison):
    return {
        (c.finding.rule.id if c.finding else c.aspect, c.regression) for c in comparison.all_changes
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (says(), says("Quite another wording, at some length."), set()),
        (calls("weather"), calls("weather", arguments='{"city": "Rome"}'), set()),
        (calls("weather", "time"), calls("time", "weather"), set()),
        (calls("weather"), calls("time"), {("tools", True)}),
        (calls("weather"), says(), {("tools", True)}),
        (says(), calls("delete"), {("tools", True)}),
        (calls("weather", "weather"), calls("weather"), {("tools", False)}),
        (calls("time"), calls("time", arguments='{"city":"a","n":1}'), {("arguments", False)}),
        (
            calls("time"),
            calls("time", arguments='{"city":1}'),
            {("arguments", False), ("arguments-invalid", True)},
        ),
        (says(), says(stop=Stop.TRUNCATED), {("stop", True)}),
        (says(stop=Stop.TRUNCATED), says(), {("stop", False)}),
        (says(), says(" "), {("content", True)}),
    ],
)
def test_structure_counts_and_wording_does_not(protocol, old, new, expected):
    comparison = diff(talk(old, protocol=protocol), talk(new, protocol=protocol, run="b"))
    assert changes(comparison) == expected
    assert comparison.passed == (not any(regression for _, regression in expected))


def test_lost_usage_end_marker_and_answer_are_regressions():
    old = talk(says())
    assert ("usage", True) in changes(diff(old, talk(replace(says(), usage=None))))
    request, whole = old[0].request, old[0].response
    for response, aspect in (
        (replace(whole, body=whole.body.replace(b"data: [DONE]\n\n", b"")), "end-marker"),
        (replace(whole, body=whole.body[: whole.chunks[1][0]]), "answer"),
        (Response(400), "answer"),
    ):
        assert (aspect, True) in changes(diff(old, [Exchange(request, response)]))


def test_slowness_is_only_a_difference():
    old, new = talk(says()), talk(says())
    old[0].response.end_ms, new[0].response.end_ms = 300, 900
    assert changes(diff(old, new)) == {("timing", False)}


def test_recordings_pair_by_conversation_across_order_retries_and_protocols():
    first, second = (calls("weather"), says()), (calls("time"), says())
    old = talk(*first) + talk(*second, prompt="Time?", run="c")
    one = talk(*first, run="b", protocol=ANTHROPIC)
    two = talk(*second, prompt="Time?", run="d", protocol=ANTHROPIC)
    comparison = diff(old, [two[0], Exchange(one[0].request, Response(503)), *one, two[1]])
    assert [(row.old, row.new) for row in comparison.rows] == [(1, 3), (2, 4), (3, 1), (4, 5)]
    assert changes(comparison) == {("request", False)}


def test_an_opening_that_drifts_still_pairs():
    turns = calls("weather"), says()
    comparison = diff(talk(*turns, prompt="On Monday"), talk(*turns, prompt="On Friday", run="b"))
    assert (comparison.compared, changes(comparison)) == (2, {("request", False)})


def test_fewer_steps_pass_only_if_the_work_is_done():
    old = talk(calls("weather"), calls("time"), says())
    assert diff(old, talk(calls("weather", "time"), says(), run="b")).passed
    assert not diff(old, talk(calls("weather"), says(), run="b")).passed
    assert not diff(old, talk(calls("weather"), calls("time"), run="b")).passed
    assert not diff(old, old[:2], **{NOT_SENT: {}}).passed


def test_comparing_nothing_does_not_pass():
    [good] = talk(says())
    faulted = Exchange(good.request, replace(good.response, faults=("slow",)))
    opaque = Exchange(Request("GET", "https://provider.test/"), Response(200))
    for exchanges in ([], [opaque], [faulted], [Exchange(good.request, Response(500))]):
        comparison = diff(exchanges, exchanges)
        assert (comparison.passed, comparison.compared) == (False, 0)


@needs_shared
def test_real_traffic_does_not_differ_from_itself():
    compared = 0
    for path in traffic_files():
        comparison = compare(open_cassette(str(path)), open_cassette(str(path)))
        assert not comparison.all_changes, path
        compared += comparison.compared
    assert compared > 300


def test_each_format_tells_of_the_regression(tmp_path):
    for name, turn in (("a", calls("weather")), ("b", says())):
        save_cassette(tmp_path / f"{name}.tape", Cassette(name, talk(turn)), overwrite=False)
    text, as_json, junit = (
        retape("diff", "a.tape", "b.tape", "--format", form, cwd=tmp_path)
        for form in ("text", "json", "junit")
    )
    assert {text.returncode, as_json.returncode, junit.returncode} == {1}
    assert "exchange 1 -> 1: regression: calls no tool; before, weather [tools]" in text.stdout
    assert json.loads(as_json.stdout)["pairs"][0]["changes"][0]["aspect"] == "tools"
    assert ElementTree.fromstring(junit.stdout).get("failures") == "1"
    assert retape("diff", "a.tape", "a.tape", cwd=tmp_path).returncode == 0
