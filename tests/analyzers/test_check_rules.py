"""Every rule fires on its fault alone, and stays quiet on healthy look-alikes."""

import json
from collections import Counter

import pytest
from support import ROOT, SHARED, logged_exchanges, needs_shared, traffic_files
from support.broken_traffic import (
    ALL,
    CHAT,
    PROSE,
    RESPONSES,
    call,
    exchange,
    findings,
    fired,
    refused,
    results,
    said,
)
from support.check_scenarios import HEALTHY, SCENARIOS
from support.faulty_runs import OPAQUE, loop, restart

from retape.analyzers.check.checker import Checker, check_run
from retape.analyzers.rules.catalogue import CHECK_RULES
from retape.report.rule_list import rules_markdown
from retape.store.cassette import Cassette
from retape.transcript.run import Transcript
from retape.wire.http.exchange import Execution
from retape.wire.neutral.observations import Deviation

# What else is true of a scenario's traffic, for another cause.
ALSO = {
    "call-run-twice": {"request-retried", "call-id-reused"},
    "request-failed": {"request-retried"},
    "retry-too-soon": {"request-retried"},
}


@pytest.mark.parametrize(("rule", "protocol", "build"), SCENARIOS)
def test_one_cause_gives_one_finding(rule, protocol, build):
    options = {"max_calls": 4} if rule == "call-budget" else {}
    found = fired(build(protocol), **options)
    assert [other for other in found if other not in ALSO.get(rule, ())] == [rule]


@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_traffic_has_no_finding(name, protocol):
    assert fired(HEALTHY[name](protocol)) == []


def test_every_rule_is_fired_by_a_test():
    # That one needs two cassettes, and has the test below.
    assert {rule for rule, _, _ in SCENARIOS} | {"cassette-skipped"} == set(CHECK_RULES)
    assert set(Deviation) <= set(CHECK_RULES)


def test_other_traffic_fails_a_run_only_when_it_is_all_there_is():
    other, _ = check_run([Cassette("a", [OPAQUE]), Cassette("b", [exchange(CHAT, PROSE)])])
    assert [finding.rule.id for finding in other.findings] == ["cassette-skipped"]
    assert fired([]) == ["nothing-understood"]


def test_the_page_of_rules_is_current():
    assert (ROOT / "docs/rules.md").read_text() == rules_markdown()


def test_an_error_keeps_its_status_and_request_id():
    (finding,) = findings(refused(exchange(CHAT), 403, [("x-request-id", "req_7")]))
    assert finding.message == 'status 403 (request id req_7): "Not now."'


@pytest.mark.parametrize("protocol", ALL)
def test_retrying_with_the_result_is_no_second_run(protocol):
    follow_up = exchange(protocol, PROSE, history=[said(call()), results(call())])
    run = [exchange(protocol, call()), refused(follow_up, 503), follow_up]
    assert fired(run * 2) == ["request-retried"] * 2


@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.parametrize("status", [0, 400, 401, 404, 408, 429, 500, 502])
def test_a_cassette_of_failed_requests_has_an_error(protocol, status):
    found = findings([refused(exchange(protocol), status)] * 2)
    assert [f.exchange for f in found if f.severity == "error"][-1:] == [2]


@pytest.mark.parametrize(
    ("message", "area"),
    [
        ("Missing `reasoning_content` field in the assistant message", "state"),
        ("Invalid `signature` in `thinking` block", "state"),
        ("`tool_use` ids must be unique", "correlation"),
        ("Invalid 'messages[1].tool_calls[0].id': string too long", "correlation"),
        ("Invalid schema for function 'save'", "tool-schema"),
        ("Unsupported parameter: 'reasoning_effort'", "error"),
    ],
)
def test_a_refusal_takes_the_area_of_its_message(message, area):
    body = json.dumps({"error": {"message": message}}).encode()
    (finding,) = findings(refused(exchange(CHAT), 400, body=body))
    assert (finding.rule.id, finding.rule.area) == ("request-rejected", area)


@pytest.mark.parametrize("linked", [False, True])
def test_by_default_only_a_loop_has_a_budget(linked):
    assert fired(loop(RESPONSES, 30, linked, cycle=3)) == ["call-loop", "call-budget"]
    assert fired(loop(RESPONSES, 30, linked, cycle=30)) == []


def run_of(**more):
    return Execution("save", {"lines": 3, "path": "notes/today.txt"}, 0.0, **more)


@pytest.mark.parametrize(
    ("ledger", "twice"),
    [
        ([run_of(), run_of()], True),
        ([run_of()], False),
        ([run_of(idempotency_key="k"), run_of(idempotency_key="k")], False),
        ([run_of(read_only=True), run_of(read_only=True)], False),
    ],
)
def test_the_ledger_overrules_the_wire(ledger, twice):
    assert ("call-run-twice" in fired(restart(CHAT, "call_b"), ledger)) == twice


def test_the_ledger_shows_a_second_run_that_the_wire_cannot():
    assert fired(exchange(CHAT, call()), [run_of(), run_of()]) == ["call-run-twice"]


def test_calls_move_as_far_as_the_evidence_goes():
    calls = call(), call("call_b", '{"path":"b"}'), call("call_c", "{}")
    transcript = Transcript(Cassette("a", [exchange(CHAT, *calls)], [run_of(call_id="call_a")]))
    Checker(transcript).run()
    assert [one.progress.state for one in transcript.calls] == ["executed", "validated", "done"]


@needs_shared
def test_every_reference_case_gets_its_verdict():
    cases = list(map(json.loads, (SHARED / "cases/index.jsonl").read_bytes().splitlines()))
    more = map(json.loads, (SHARED / "more-cases/index.jsonl").read_bytes().splitlines())
    wanted = (case for case in more if case["file"].startswith(("bedrock", "ollama")))
    cases += (case | {"file": f"../more-cases/{case['file']}"} for case in wanted)
    for case in cases:
        found = findings(logged_exchanges(SHARED / "cases" / case["file"]))
        errors = [f for f in found if f.severity == "error"]
        worst = errors or [f for f in found if f.severity == "warning"]
        expected = [] if case["verdict"] == "clean" else [(case["verdict"], case["area"])]
        assert [(f.severity, f.rule.area) for f in worst] == expected, case["file"]
    assert len(cases) >= 61


@needs_shared
def test_real_traffic_raises_only_the_alarms_that_were_read_and_found_true():
    paths = [*traffic_files(), *SHARED.glob("drift/*.jsonl")]
    run = check_run(Cassette(path.name, logged_exchanges(path)) for path in paths)
    alarms = Counter(f.rule.id for result in run for f in result.findings if f.severity != "info")
    assert alarms == {
        "request-rejected": 18,
        "rate-limit-no-delay": 3,
        "request-failed": 1,
        "error-in-success": 3,
        "arguments-empty": 2,
        # Vertex gives arguments to a tool that allows none.
        "arguments-invalid": 8,
        "finish-missing": 11,
        "finish-failed": 1,
        "call-id-missing": 1,
        "call-name-repeated": 1,
        "final-id-changed": 1,
        "usage-zero": 1,
    }
