"""Which observed functions count as a tool, given when they started and on what."""

import json
from dataclasses import replace

import pytest

from retape.store.cassette import INTERRUPTED_AT, Cassette
from retape.transcript.executions import tie_executions
from retape.transcript.run import Transcript
from retape.wire.http.exchange import Exchange, Execution, Request, Response

A, B, OTHER = {"order": "A17", "dollars": 4}, {"order": "B2", "dollars": 5}, {"pattern": "x"}


def tied(executions, usual=(), calls=(A,), faults=(), meta=None):
    """The calls arrive at 10 s, and their results are sent at 20 s."""
    asked = [
        {"id": f"c{n}", "function": {"name": "refund", "arguments": json.dumps(arguments)}}
        for n, arguments in enumerate(calls)
    ]
    turn = {"role": "assistant", "tool_calls": asked}
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in asked]
    exchanges = []
    for started, history, said in ((10, [], turn), (20, [turn, *results], {"content": "Done."})):
        body = {
            "messages": [{"role": "user", "content": "Go."}, *history],
            "tools": [{"type": "function", "function": {"name": "refund"}}],
        }
        answer = {"choices": [{"message": said, "finish_reason": "stop"}]}
        request = Request("POST", "https://api.openai.com/v1/chat/completions")
        response = Response(
            200, [("content-type", "application/json")], json.dumps(answer).encode()
        )
        request.body, response.faults = json.dumps(body).encode(), faults
        exchanges.append(Exchange(request, response, started))
    transcript = Transcript(Cassette("run", exchanges, executions, meta or {}))
    list(transcript.read())
    return tie_executions(transcript, usual)


def saw(function, started, ended=None, arguments=A, clue="name"):
    run = Execution("refund", arguments, started, status="finished", ended=ended or started + 0.1)
    return replace(run, function=function, clue=clue)


def functions(runs):
    return [run.execution.function for run in runs]


@pytest.mark.parametrize(
    ("executions", "counted"),
    [
        ([saw("f", 11)], ["f"]),
        ([saw("early", 9)], []),
        ([saw("late", 21)], []),
        ([saw("unrelated", 11, arguments=OTHER)], []),
        ([saw("outer", 11, 14), saw("inner", 12)], ["inner"]),
        ([saw("f", 11, 14), saw("sdk", 12, clue="library")], ["f"]),
        ([saw("f", 11, 14), saw("busy", 12), saw("busy", 5, arguments=OTHER)], ["f"]),
        ([saw("f", 5, arguments=B), saw("f", 11)], ["f", "f"]),
        ([saw("sdk", 11, clue="library")], ["sdk"]),
        ([saw("sdk", 5, arguments=B, clue="library"), saw("sdk", 11, clue="library")], []),
        ([saw("sdk", 11, arguments={"q": "A17"}, clue="library")], []),
        ([saw("f", 11, arguments={"order": "A17", "cents": 400})], ["f"]),
        ([saw("f", 11, arguments={"q": "A17"}), saw("f", 12, arguments=OTHER)], []),
        ([Execution("mcp__shop__refund", A, 11), saw("f", 12)], [None]),
        ([saw("f", 11, 14), Execution("refund", {}, 12)], [None]),
    ],
)
def test_a_baseline_confirms(executions, counted):
    runs = tied(executions)
    assert functions(runs) == counted and {run.tool for run in runs} <= {"refund"}


def test_a_librarys_function_must_run_for_every_call_and_the_agents_own_need_not():
    assert not tied([saw("sdk", 11, clue="library")], calls=(A, B))
    assert functions(tied([saw("f", 11)], calls=(A, B))) == ["f"]


def test_what_the_baseline_dismissed_stays_dismissed():
    usual = tied([saw("outer", 11, 14), saw("inner", 12)])
    assert not tied([saw("outer", 11)], usual)
    retried = [saw("outer", 11, 14), saw("inner", 12), saw("inner", 13)]
    assert functions(tied(retried, usual)) == ["inner", "inner"]


def test_a_fallback_counts_and_a_new_wrapper_does_not():
    usual = tied([saw("f", 11)])
    assert functions(tied([saw("f", 11), saw("fallback", 12)], usual)) == ["f", "fallback"]
    assert functions(tied([saw("wrapper", 11, 14), saw("f", 12)], usual)) == ["f"]


def test_garbled_arguments_after_a_fault_are_no_conversion():
    garbled = [saw("f", 11, arguments=A | {"dollars": 44})]
    [run] = tied(garbled, tied([saw("f", 11)]), faults=("rechunk",))
    assert not run.faithful
    assert not tied(garbled, faults=("rechunk",))


def test_a_function_may_do_without_an_argument_and_have_a_fresh_one():
    usual = tied([saw("f", 11, arguments={"order": "A17", "now": 1})])
    for order, faithful in (("A17", True), ("A1", False)):
        [run] = tied([saw("f", 11, arguments={"order": order, "now": 2})], usual, faults=("slow",))
        assert run.faithful is faithful


def test_an_interrupt_in_a_wrapper_comes_during_the_run():
    executions = [saw("outer", 11, 14), saw("inner", 13), saw("outer", 15, 17), saw("inner", 16)]
    runs = tied(executions, meta={INTERRUPTED_AT: 12})
    assert [run.execution.started for run in runs] == [11, 16]
