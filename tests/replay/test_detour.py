"""After a fault, replay answers requests that were never recorded, and only those."""

import pytest
from support import eventually
from support.sdk_loops import mock_proxies
from support.stepwise_agent import PROMPT, STYLES, Agent, style_name

from retape.wire.http.exchange import Response
from retape.wire.neutral.model import Message, Text, ToolResult
from retape.wire.reader import read_response


def has_text(request, body):
    reading = read_response(request, Response(200, [("content-type", "")], body))
    return reading and reading.turn.text


@pytest.fixture(scope="module", params=STYLES, ids=style_name)
def under(request):
    """Gives an agent on a replay with some faults. `under.answer` is the recorded final text."""
    with mock_proxies() as open_run:
        recorder = Agent(*open_run(), *request.param)
        answer, cassettes = recorder.finish(), [recorder.session.cassette()]

        def start(*faults):
            return Agent(*open_run(*faults, cassettes=cassettes), *request.param)

        start.answer = answer
        yield start


@pytest.mark.parametrize(
    "faults",
    [
        ["disconnect@first-arg,times=2", "truncate@after-tool", "500,on=5"],
        ["unknown-tool,times=2"],
        ["invalid-args", "unknown-tool,on=3"],
    ],
    ids="+".join,
)
def test_a_retry_or_a_repair_leads_back_to_the_recording(under, faults):
    agent = under(*faults)
    assert agent.finish() == under.answer
    assert sorted(agent.ran) == ["a", "b", "c"]
    ids = list(filter(None, agent.ids))
    assert len(set(ids)) == len(ids)
    assert agent.session.outcome().problems == []


@pytest.mark.parametrize("second", ["contents of a", "See above."])
def test_a_duplicate_result_is_set_aside(under, second):
    agent = under("duplicate-call")
    turn = agent.ask()
    *calls, copy = turn.tool_calls
    agent.reply(turn, [*map(agent.run, calls), ToolResult(copy.id, second, copy.name)])
    assert agent.finish() == under.answer
    assert agent.ran == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("truncate@first-arg,call=2", "Not yet."), ("disconnect@call-done", "Please resend that.")],
)
def test_a_call_that_the_agent_declines_comes_again(under, fault, words):
    agent = under(fault)
    turn = agent.ask()
    results = [
        agent.run(each.call)
        if each.done and "first-arg" in fault
        else ToolResult(each.call.id, words, each.call.name)
        for each in agent.reading.calls
    ]
    agent.reply(turn, results)
    assert agent.finish() == under.answer
    assert agent.ran == ["a", "b", "c"]


def test_a_quirk_does_not_use_up_the_recording(under):
    agent = under("no-call-id")
    agent.ask()
    assert agent.finish() == under.answer
    assert agent.session.outcome().problems == []


# A provider that stores the history would refuse a result for only one of two calls.
@pytest.mark.parametrize(
    "under", [s for s in STYLES if not s[1]], ids=lambda s: s[0], indirect=True
)
def test_only_a_call_whose_result_is_in_the_history_is_withheld(under):
    agent = under("disconnect@call-done")
    turn = agent.ask()
    first = turn.tool_calls[0]
    agent.reply(turn, [agent.run(first)], keeping=[first])
    assert agent.finish() == under.answer
    assert agent.ran == ["a", "b", "c"]


def test_starting_over_gets_the_calls_again_under_new_ids(under):
    agent = under("500,on=2")
    start = agent.messages
    turn = agent.ask()
    agent.reply(turn, [agent.run(call) for call in turn.tool_calls])
    assert (agent.ask(), agent.status) == (None, 500)
    agent.messages, agent.previous_id = start, None
    assert agent.finish() == under.answer
    assert agent.ran == ["a", "b", "a", "b", "c"]
    ids = list(filter(None, agent.ids))
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize("fault", ["truncate@first-text", "stall@first-text,seconds=10"])
def test_a_partial_answer_and_a_request_to_continue(under, fault):
    agent = under(fault)
    for _ in range(2):
        turn = agent.ask()
        agent.reply(turn, [agent.run(call) for call in turn.tool_calls])
    turn = agent.ask(enough=has_text if "stall" in fault else None)
    assert turn.text and turn.text != under.answer
    eventually(lambda: len(agent.session.cassette().exchanges) == 3)
    agent.reply(turn, [Text("Well?")])
    assert agent.finish() == under.answer
    assert agent.session.outcome().problems == []


@pytest.mark.parametrize(
    ("fault", "words"), [("truncate@first-text", "Now try again."), ("no-done,on=3", "Delete it.")]
)
def test_a_new_message_after_a_whole_answer_is_a_miss(under, fault, words):
    agent = under(fault)
    while (turn := agent.ask()).text != under.answer:
        if turn.tool_calls:
            agent.reply(turn, [agent.run(call) for call in turn.tool_calls])
    agent.reply(turn, [Text(words)])
    assert (agent.ask(), agent.status) == (None, 400)


@pytest.mark.parametrize(
    "change", ["result", "error", "swap", "prompt", "new message", "later result"]
)
def test_a_change_that_the_fault_does_not_explain_is_still_a_miss(under, change):
    agent = under("disconnect@first-arg")
    agent.ask()
    if change == "prompt":
        agent.messages = [Message("user", [Text(PROMPT + " now")])]
    elif change == "new message":
        agent.messages.append(Message("user", [Text("And delete it all.")]))
    else:
        turn = agent.ask()
        if change == "later result":
            agent.reply(turn, [agent.run(call) for call in turn.tool_calls])
            turn = agent.ask()
        results = [agent.run(call) for call in turn.tool_calls]
        if change == "swap":
            results[0].content, results[1].content = results[1].content, results[0].content
        else:
            results[0].content = "other" if change == "result" else "Error: disk full"
        agent.reply(turn, results)
    assert (agent.ask(), agent.status) == (None, 400)
