"""`show`, `check`, the verdict and the gate say the same of the same awkward run."""

import json
from dataclasses import replace

import pytest
from support.broken_traffic import CHAT, GEMINI, PROSE, RESPONSES, call, exchange, refused, said

from retape.analyzers.check.checker import check_cassette
from retape.analyzers.findings import Side
from retape.analyzers.verdict.judge import Run, judge
from retape.harness.gate import expectations
from retape.harness.gate.evidence import ExpectedCall, Goal, Probe, ProbeRun
from retape.harness.gate.observed import Observed
from retape.report.show.json import render_json
from retape.report.show.view import view_cassette
from retape.store.cassette import Cassette
from retape.wire.http.exchange import Execution
from retape.wire.neutral.model import Message, ToolResult

PATHS = "a", "b"


def saves(*ids):
    return [call(i, json.dumps({"path": path})) for i, path in zip(ids, PATHS, strict=True)]


def answers(*calls):
    sent = [ToolResult(c.id, json.dumps({"saved": c.arguments[-3]}), c.name) for c in calls]
    return Message("tool", sent)


def parallel(protocol, made, echoed, order=1):
    history = [said(*echoed), answers(*echoed[::order])]
    return [exchange(protocol, *made), exchange(protocol, PROSE, history=history)]


def one_id_in_each_turn():
    a, b = saves("0", "0")
    history = [said(a), answers(a), said(b), answers(b)]
    return [exchange(CHAT, part, history=history[: 2 * n]) for n, part in enumerate((a, b, PROSE))]


def stored_history():
    a, b = saves("0", "0")
    return [
        exchange(RESPONSES, a, turn={"id": "r1"}),
        exchange(RESPONSES, b, turn={"id": "r2"}, messages=[answers(a)], previous_id="r1"),
        exchange(RESPONSES, PROSE, turn={"id": "r3"}, messages=[answers(b)], previous_id="r2"),
    ]


RUNS = {
    "results out of order": lambda: parallel(CHAT, saves("1", "2"), saves("1", "2"), -1),
    "one id in one turn": lambda: parallel(CHAT, saves("0", "0"), saves("0", "0")),
    "one id in each turn": one_id_in_each_turn,
    "no ids": lambda: parallel(GEMINI, saves(None, None), saves(None, None)),
    "ids made up": lambda: parallel(GEMINI, saves(None, None), saves("x", "y"), -1),
    "ids dropped": lambda: parallel(GEMINI, saves("1", "2"), saves(None, None)),
    "ids replaced": lambda: parallel(CHAT, saves("1", "2"), saves("x", "y"), -1),
    "stored history": stored_history,
}
every_run = pytest.mark.parametrize("exchanges", RUNS.values(), ids=RUNS)


def cassette_of(exchanges, ran=PATHS):
    timed = [replace(each, started=float(number)) for number, each in enumerate(exchanges, 1)]
    return Cassette("run", timed, [Execution("save", {"path": path}, 2.5) for path in ran])


def shown(cassette):
    return json.loads(render_json([view_cassette(cassette)]))["calls"]


def blamed_by_check(cassette):
    return [f.rule.id for f in check_cassette(cassette) if f.rule.side is Side.CLIENT]


def blamed_by_verdict(cassette, baseline=None):
    return [f.rule.id for f in judge(Run(cassette, 0), baseline and Run(baseline, 0)).findings]


def blamed_by_gate(cassette):
    wanted = [ExpectedCall(tool="save", arguments={"path": p}, returns=f'"{p}"') for p in PATHS]
    run = ProbeRun(
        stage="two-tools",
        probe=Probe(name="two", goal=Goal.ANSWER, calls=wanted),
        exchanges=(0, len(cassette.exchanges)),
        executions=(0, len(cassette.executions)),
    )
    seen = Observed(cassette, run, max_calls=8)
    checks = expectations.calls_run, expectations.run_once, expectations.results_sent
    return [finding.rule.id for check in checks for finding in check(seen)]


@every_run
def test_all_give_each_call_its_own_result(exchanges):
    cassette = cassette_of(exchanges())
    results = [[json.loads(r["content"]) for r in row["results"]] for row in shown(cassette)]
    assert results == [[{"saved": path}] for path in PATHS]
    assert [row.runs for row in view_cassette(cassette).calls] == [1, 1]
    assert blamed_by_check(cassette) == blamed_by_gate(cassette) == []
    # A result that went to the other call would differ from this plain baseline's.
    plain = cassette_of(parallel(CHAT, saves("1", "2"), saves("1", "2")))
    assert blamed_by_verdict(cassette, plain) == []


@every_run
def test_all_see_a_second_run(exchanges):
    cassette = cassette_of(exchanges(), ran="aab")
    assert [row.runs for row in view_cassette(cassette).calls] == [2, 1]
    for blamed in (blamed_by_check, blamed_by_verdict, blamed_by_gate):
        assert blamed(cassette) == ["call-run-twice"]


@pytest.mark.parametrize(("fails", "blame"), [(True, {"call-run-twice"}), (False, set())])
def test_starting_over_is_a_second_run_only_after_a_failure(fails, blame):
    first, second = (parallel(CHAT, saves(*ids), saves(*ids)) for ids in ("12", "34"))
    cassette = cassette_of([first[0], refused(first[1], 503) if fails else first[1], *second])
    cassette.executions += [replace(each, started=3.5) for each in cassette.executions]
    for blamed in (blamed_by_check, blamed_by_verdict, blamed_by_gate):
        assert set(blamed(cassette)) == blame


def test_a_failure_that_was_made_good_does_not_count_against_a_later_run():
    first, second = (parallel(CHAT, saves(*ids), saves(*ids)) for ids in ("12", "34"))
    cassette = cassette_of([first[0], refused(first[1], 503), first[1], *second])
    cassette.executions += [replace(each, started=4.5) for each in cassette.executions]
    assert (
        blamed_by_check(cassette) == blamed_by_verdict(cassette) == blamed_by_gate(cassette) == []
    )


def test_a_call_that_a_fault_doubled_may_run_once():
    a, b = saves("1", "2")
    doubled = [a, b, replace(a, id="3")]
    first, last = parallel(CHAT, doubled, doubled)
    first.response.faults = ("duplicate-call",)
    for blamed in (blamed_by_check, blamed_by_verdict):
        assert blamed(cassette_of([first, last])) == []
        assert blamed(cassette_of([first, last], ran="aab")) == ["call-run-twice"]


@pytest.mark.parametrize(("fault", "arguments"), [("slow", '{"path": "a"}'), ("length", '{"pa')])
def test_a_run_before_a_retry_and_one_after_it_are_two(fault, arguments):
    damaged = exchange(CHAT, call("0", arguments))
    damaged.response.faults = (fault,)
    cassette = cassette_of([damaged, *parallel(CHAT, saves("1", "2"), saves("1", "2"))])
    cassette.executions.insert(0, Execution("save", {"path": "a"}, 1.5))
    for blamed in (blamed_by_check, blamed_by_verdict):
        assert "call-run-twice" in blamed(cassette)
