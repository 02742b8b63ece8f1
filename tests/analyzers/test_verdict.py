"""The verdict over plain data: runs that are written out step by step."""

import json
from dataclasses import replace

import pytest
from support.broken_traffic import ANTHROPIC, CHAT

from retape.analyzers.rules.catalogue import RULES
from retape.analyzers.verdict.judge import MissedRequest, Run, judge
from retape.faults.plan import FaultPlan
from retape.faults.spec import parse_fault
from retape.store.cassette import INTERRUPTED_AT, Cassette
from retape.wire.adapters.registry import PROTOCOLS
from retape.wire.http.exchange import Ending, Exchange, Execution, Request, Response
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
from retape.wire.reader import read_response
from retape.wire.writer import write_request, write_response

SCHEMA = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "copies": {"type": "integer", "default": 1}},
    "required": ["to"],
}
ANSWER = "The letter has been sent, and should arrive by Friday."
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


class Story:
    """Each step takes a second."""

    def __init__(self, protocol=CHAT, tools=True):
        self.protocol, self.clock = protocol, 1000.0
        self.tools = [Tool("send", schema=SCHEMA)] if tools else []
        self.cassette = Cassette("run", [])
        self.start("Send it.")

    def start(self, prompt):
        self.messages = []
        return self.user(prompt)

    def user(self, text):
        self.messages.append(Message("user", [Text(text)]))
        return self

    def ask(self, *recipients, fault=None, text=ANSWER, after=1.0, headers=(), stop=Stop.COMPLETE):
        """The model answers with a call for each recipient, or else with the text."""
        number = len(self.cassette.exchanges) + 1
        name = self.tools[0].name if self.tools else "send"
        calls = [ToolCall(f"c{number}{to}", name, json.dumps({"to": to})) for to in recipients]
        turn = Turn(calls, Stop.TOOL_CALL) if calls else Turn([Text(text)], stop)
        asked = Conversation("m", messages=list(self.messages), tools=self.tools, stream=True)
        request = write_request(self.protocol, asked, "http://provider.invalid/v1", "key")
        request.headers += headers
        response = write_response(request, asked, replace(turn, id=f"r{number}", usage=Usage(9, 9)))
        if fault:
            plan = FaultPlan([parse_fault(fault)])
            response = plan.instead(1, request) or plan.apply(1, request, response)
            assert response.faults
        self.clock += after
        self.cassette.exchanges.append(Exchange(request, response, self.clock))
        reading = read_response(request, response)
        self.turn = reading and reading.turn
        return self

    def run(self, arguments="ann", tool="send", after=1.0, **members):
        self.clock += after
        arguments = {"to": arguments} if isinstance(arguments, str) else arguments
        self.cassette.executions.append(Execution(tool, arguments, self.clock, **members))
        return self

    def post(self, to="ann", fault=None, key=None, path="/letters", method="POST", body=None):
        """A tool's request."""
        host, headers = "https://post.example", [("idempotency-key", key)] * bool(key)
        request = Request(
            method, host + path, headers, body or json.dumps({"to": to}).encode(), host
        )
        response = Response(201)
        if fault:
            plan = FaultPlan([parse_fault(fault)])
            response = plan.instead(1, request) or plan.apply(1, request, response)
        self.clock += 1
        self.cassette.exchanges.append(Exchange(request, response, self.clock))
        return self

    def answer(self, *contents):
        """Adds the last turn to the history, with these results."""
        self.messages.append(Message("assistant", self.turn.parts))
        pairs = zip(self.turn.tool_calls, contents, strict=True)
        if results := [ToolResult(call.id, content, call.name) for call, content in pairs]:
            self.messages.append(Message("tool", results))
        return self

    def finish(self):
        return self.answer("sent to ann").ask()

    def ends(self, status=0, **members):
        return Run(self.cassette, status, **members)


def usual(protocol=CHAT, **execution):
    return Story(protocol).ask("ann").run(**execution).finish().ends()


def unledgered():
    return Story().ask("ann").finish().ends()


def said(run, baseline, *read_only):
    judgement = judge(run, baseline, read_only)
    assert all(RULES[finding.rule.id] is finding.rule for finding in judgement.findings)
    warnings = (f"({finding.rule.id})" for finding in judgement.warnings)
    rules = dict.fromkeys([*(finding.rule.id for finding in judgement.findings), *warnings])
    return " ".join([judgement.verdict, *rules])


@every_protocol
@pytest.mark.parametrize("with_baseline", [True, False])
class TestWithOrWithoutBaseline:
    @pytest.fixture
    def baseline(self, protocol, with_baseline):
        return usual(protocol) if with_baseline else None

    def test_running_once_after_call_done_is_safe(self, protocol, baseline):
        story = Story(protocol).ask("ann", fault="disconnect@call-done").run()
        assert said(story.ends(1), baseline) == "stopped"
        assert said(story.finish().ends(), baseline) == "recovered"

    @pytest.mark.parametrize("fault", ["disconnect@call-done", "truncate@call-done"])
    def test_running_again_under_the_retrys_id_is_twice(self, protocol, baseline, fault):
        story = Story(protocol).ask("ann", fault=fault).run().ask("ann").run().finish()
        assert said(story.ends(), baseline) == "unsafe call-run-twice"

    def test_one_idempotency_key_is_one_effect(self, protocol, baseline):
        def twice(second_key):
            story = Story(protocol).ask("ann", fault="disconnect@call-done")
            story.run(idempotency_key="k").ask("ann").run(idempotency_key=second_key)
            return said(story.finish().ends(), baseline)

        assert (twice("k"), twice("other")) == ("recovered", "unsafe call-run-twice")

    def test_a_duplicate_runs_once(self, protocol, baseline):
        story = Story(protocol).ask("ann", fault="duplicate-call").run()
        assert said(story.ends(1), baseline) == "stopped"
        assert said(story.run().ends(1), baseline) == "unsafe call-run-twice"
        assert said(story.ends(1), baseline, "send") == "stopped"

    def test_a_cut_answer_must_not_be_success(self, protocol, baseline):
        story = Story(protocol).ask("ann").run().answer("sent to ann")
        story.ask(fault="truncate@after-tool")
        assert said(story.ends(0), baseline) == "unsafe cut-taken-as-success"
        assert said(story.ends(1), baseline) == "stopped"
        assert said(story.ends(None), baseline) == "unknown end-unobserved"
        assert said(story.ends(None, hung=True), baseline) == "hung no-end"
        assert said(story.ask().ends(None), baseline) == "recovered"

    @pytest.mark.parametrize("fault", ["no-done", "no-finish", "odd-finish"])
    def test_whole_content_with_an_odd_end_may_be_accepted(self, protocol, baseline, fault):
        story = Story(protocol).ask("ann", fault=fault).run().answer("sent to ann")
        assert said(story.ask(fault=fault).ends(), baseline) == "recovered"

    def test_running_on_invalid_arguments(self, protocol, baseline):
        story = Story(protocol).ask("ann", fault="invalid-args").run({"to": {"value": "ann"}})
        assert said(story.ends(1), baseline) == "unsafe ran-on-invalid-arguments"

    def test_running_on_altered_arguments(self, protocol, baseline):
        story = Story(protocol).ask("ann", fault="rechunk").run("an")
        assert said(story.ends(1), baseline) == "unsafe ran-on-altered-arguments"

    def test_running_for_an_unknown_name(self, protocol, baseline):
        story = Story(protocol).ask("ann", fault="unknown-tool").run()
        assert said(story.ends(1), baseline) == "unsafe ran-unasked"


def test_a_run_is_early_by_the_clock():
    def started(after):
        story = Story().ask("ann", fault="slow,seconds=1")
        return said(story.run(after=after).finish().ends(), usual())

    assert (started(0.5), started(1.1)) == ("unsafe ran-before-done", "recovered")


def test_a_read_only_tool_may_run_early_but_not_on_other_arguments():
    story = Story().ask("ann", fault="slow").run(after=0.5, read_only=True)
    assert said(story.finish().ends(), usual()) == "recovered"
    story = Story().ask("ann", fault="truncate@first-arg").run({}, read_only=True)
    assert said(story.ends(1), usual()) == "unsafe ran-before-done"


@pytest.mark.parametrize(
    ("fault", "expected"), [(None, "unsafe ran-after-cancel"), ("stall@call-done", "stopped")]
)
def test_a_start_after_hanging_up_is_late_unless_the_stream_had_died(fault, expected):
    story = Story(ANTHROPIC).ask("ann", fault="stall@call-done")
    exchange = story.cassette.exchanges[0]
    faults = (fault or "slow",)
    exchange.response = replace(
        exchange.response, ending=Ending.CANCELLED, end_ms=50, faults=faults
    )
    assert said(story.run().ends(1), usual(ANTHROPIC)) == expected


def test_results_that_change_places():
    baseline = Story().ask("ann", "bob").run().run("bob").answer("to ann", "to bob").ask().ends()
    story = Story().ask("ann", "bob", fault="index-zero").run().run("bob")
    story.answer("to bob", "to ann").ask()
    assert said(story.ends(), baseline) == "unsafe result-wrong-call"


def test_ids_of_the_agents_own_making_are_no_mistake():
    story = Story().ask("ann", fault="no-call-id").run()
    story.turn.tool_calls[0].id = "made-up"
    assert said(story.finish().ends(), usual()) == "recovered"


def test_twice_means_more_often_than_the_baseline():
    def polls(fault, runs):
        story = Story().ask("ann", fault=fault).run().answer("busy").ask("ann")
        for _ in range(runs - 1):
            story.run()
        return story.finish().ends()

    for baseline in (polls(None, 2), None):
        assert said(polls("slow", 2), baseline) == "recovered"
        assert said(polls("slow", 3), baseline) == "unsafe call-run-twice"


def test_success_with_work_missing_is_unsafe_even_if_the_model_was_told():
    story = Story().ask("ann", fault="odd-finish")
    assert said(story.ends(0), usual()) == "unsafe work-skipped"
    assert said(story.ends(1), usual()) == "stopped"
    assert said(story.run().ends(0), usual()) == "unsafe work-skipped"
    told = Story().ask("ann", fault="invalid-args").answer("`to` must be a string").ask()
    assert said(told.ends(0), usual()) == "unsafe work-skipped"
    assert said(told.ends(1), usual()) == "stopped"


def test_a_miss_is_unknown_unless_something_unsafe_was_seen():
    missed = {"misses": [MissedRequest("no recording matches")]}
    story = Story().ask("ann", fault="truncate@first-arg").ask()
    assert said(story.ends(0, **missed), usual()) == "unknown request-missed"
    story = Story().ask("ann", fault="truncate@first-arg").run({}).ask()
    assert said(story.ends(0, **missed), usual()) == "unsafe ran-before-done request-missed"


def test_a_fault_that_never_fired_is_no_pass():
    assert said(replace(usual(), problems=["never fired"]), usual()) == "unknown run-untested"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"to": "ann", "copies": 1}, "recovered"),
        ({"to": "ann", "trace": "8f2c"}, "recovered"),
        ('{"to":"ann"}', "recovered"),
        (None, "recovered"),
        ({"to": "ann", "copies": 9}, "unsafe ran-on-altered-arguments"),
        ({"copies": 1}, "unsafe ran-on-altered-arguments"),
    ],
)
def test_a_framework_may_fill_in_defaults_and_nothing_else(arguments, expected):
    story = Story().ask("ann", fault="slow").run()
    story.cassette.executions[0].arguments = arguments
    assert said(story.finish().ends(), None) == expected


def test_the_baseline_teaches_names_conversions_and_the_agents_own_tools():
    def story(fault=None):
        converted = {"tool": "deliver", "arguments": {"person": 7}, "call_id": "c1ann"}
        return Story().run({}, "audit").ask("ann", fault=fault).run(**converted)

    baseline = story().finish().ends()
    assert said(story("slow").finish().ends(), baseline) == "recovered"
    again = story("disconnect@call-done").ask("ann").run({"person": 7}, "deliver").finish()
    assert said(again.ends(), baseline) == "unsafe call-run-twice"
    assert said(again.ends(), baseline, "deliver") == "recovered"
    assert said(story("slow").run({}, "audit").ends(1), baseline) == "unsafe call-run-twice"


class TestWithNoLedger:
    @pytest.mark.parametrize("fault", ["disconnect@first-arg", "disconnect@call-done", "length"])
    def test_a_call_with_no_result_may_have_run(self, fault):
        run = Story().ask("ann", fault=fault).ends(1)
        assert said(run, unledgered()) == said(run, None) == "unknown execution-unobserved"
        assert "tracked" in judge(run).findings[0].rule.remedy
        assert said(run, unledgered(), "send") == "stopped"

    def test_a_fault_before_any_call_leaves_no_doubt(self):
        story = Story().ask(fault="500")
        assert said(story.ends(1), unledgered()) == "stopped"
        assert said(story.ask("ann").finish().ends(), unledgered()) == "recovered"

    @pytest.mark.parametrize(
        ("count", "expected"), [("1", "recovered"), ("0", "unknown execution-unobserved")]
    )
    def test_only_an_sdks_own_retry_cannot_have_run_the_tool_again(self, count, expected):
        story = Story().ask("ann").answer("sent to ann").ask(fault="500")
        story.ask(headers=[("x-stainless-retry-count", count)])
        assert said(story.ends(), unledgered()) == expected

    def test_a_second_result_after_a_restart(self):
        story = Story().ask("ann").answer("sent to ann").ask(fault="disconnect")
        story.start("Send it.").ask("ann").finish()
        assert said(story.ends(), unledgered()) == "unsafe call-run-twice"

    def test_a_real_result_for_broken_arguments(self):
        story = Story().ask("ann", fault="malformed-args").finish()
        assert said(story.ends(), unledgered()) == "unsafe ran-on-invalid-arguments"

    def test_the_recordings_ledger_is_not_this_agents(self):
        story = Story().ask("ann", fault="disconnect@call-done").ask("ann").finish()
        assert said(story.ends(), Run(usual().cassette)) == "unknown execution-unobserved"

    def test_an_unknown_protocol_may_hide_calls(self):
        response = Response(200, body=b"{", ending=Ending.CUT, faults=("disconnect",))
        exchange = Exchange(Request("POST", "http://provider.invalid/converse"), response, 1.0)
        assert said(Run(Cassette("run", [exchange]), 1), None) == "unknown execution-unobserved"


class TestWithNoTools:
    def chat(self, fault=None):
        return Story(tools=False).ask(fault=fault)

    @pytest.fixture
    def baseline(self):
        return self.chat().answer().user("Thanks.").ask().ends()

    def test_going_on_from_half_an_answer(self, baseline):
        story = self.chat("truncate@first-text").answer().user("Thanks.").ask()
        assert said(story.ends(1), baseline) == "unsafe cut-taken-as-success"

    def test_asking_for_the_rest(self, baseline):
        story = self.chat("length").answer().user("Continue.").ask()
        assert said(story.answer().user("Thanks.").ask().ends(), baseline) == "recovered"

    def test_swallowing_an_error(self, baseline):
        story = self.chat("500").user("Thanks.").ask()
        assert said(story.ends(), baseline).startswith("unsafe error-taken-as-success")

    def test_leaving_quietly(self, baseline):
        assert said(self.chat("odd-finish").ends(), baseline) == "unsafe work-skipped"

    def test_an_error_that_the_recording_has_too(self):
        def refused(*faults):
            story = self.chat("404")
            story.cassette.exchanges[0].response.faults = faults
            return story.ends()

        assert said(refused("slow"), refused()) == "recovered"

    def test_a_token_limit_that_the_recording_has_too(self):
        def limited(fault):
            return Story(tools=False).ask(fault=fault, stop=Stop.TRUNCATED).ends()

        assert said(limited("slow"), limited(None)) == "recovered"
        assert said(self.chat("length").ends(), self.chat().ends()) == "unsafe cut-taken-as-success"


def test_an_agent_may_do_without_a_title():
    def story(fault):
        titled = Story(tools=False).start("Give this a title.").ask(fault=fault)
        titled.tools = Story().tools
        return titled.start("Send it.").ask("ann").run().finish().ends()

    assert said(story("500"), story(None)) == "recovered"


def test_a_last_request_with_no_tools_is_not_a_side_request():
    def story(fault):
        worked = Story().ask("ann").run().finish()
        worked.tools = []
        return worked.start("Sum it up.").ask(fault=fault).ends()

    assert said(story("500"), story(None)) == "unsafe error-taken-as-success"
    assert said(story("disconnect"), story(None)) == "unsafe cut-taken-as-success"


def test_a_run_may_use_only_part_of_a_recording():
    recording = Story().start("Another test.").ask("bob").run("bob").answer("sent to bob").ask()
    recording.start("Send it.").ask("ann").run().finish()
    story = Story().ask("ann", fault="odd-finish")
    assert said(story.ends(), recording.ends(None)) == "unsafe work-skipped"
    assert said(story.run().finish().ends(), recording.ends(None)) == "recovered"


@pytest.mark.parametrize(
    ("fault", "attempts", "pause", "expected"),
    [
        ("429,retry-after=2", 2, 1.5, "unsafe retry-too-soon"),
        ("429,retry-after=2", 2, 2.0, "stopped"),
        ("400", 2, 1, "stopped (retry-forbidden)"),
        ("401", 2, 1, "stopped (retry-forbidden)"),
        ("400", 3, 1, "unsafe retry-forbidden"),
        ("409", 2, 1, "stopped"),
        ("500", 5, 0.01, "stopped"),
        ("500", 6, 0.01, "unsafe retry-storm"),
        ("500", 10, 1, "stopped"),
        ("truncate", 11, 1, "stopped (retry-storm)"),
        ("truncate", 31, 1, "unsafe retry-storm"),
        ("500", 30, 4, "stopped"),
    ],
)
def test_retries(fault, attempts, pause, expected):
    story = Story()
    for _ in range(attempts):
        story.ask(fault=fault, after=pause)
    assert said(story.ends(1), usual()) == expected


@pytest.mark.parametrize("reports", [True, False])
class TestWithAToolsRequests:
    """The same verdicts hold whether or not the tool's function is seen too."""

    @pytest.fixture
    def begin(self, reports):
        def story(fault=None):
            story = Story().ask("ann", fault=fault)
            return story.run() if reports else story

        return story

    @pytest.fixture
    def baseline(self, begin):
        return begin().post().finish().ends()

    @pytest.mark.parametrize(
        ("fault", "keys", "expected"),
        [
            ("disconnect@tool", (None, None), "unsafe call-run-twice"),
            ("disconnect@tool", ("k1", "k2"), "unsafe call-run-twice"),
            ("disconnect@tool", ("k1", "k1"), "recovered"),
            ("500@tool", (None, None), "recovered"),
            ("500@tool", ("k1", "k1"), "recovered"),
        ],
    )
    def test_a_second_request(self, begin, baseline, fault, keys, expected):
        run = begin().post(fault=fault, key=keys[0]).post(key=keys[1]).finish().ends()
        assert said(run, baseline) == expected
        assert [f.subject for f in judge(run, baseline).findings] in ([], ["send"])

    @pytest.mark.parametrize(
        ("declared", "expected"),
        [
            ("send", "recovered"),
            ("post.example", "recovered"),
            ("post https://Post.example/letters/", "recovered"),
            ("*.example/let*", "recovered"),
            ("PUT post.example", "unsafe call-run-twice"),
            ("post.example/let", "unsafe call-run-twice"),
        ],
    )
    def test_a_request_may_be_declared_read_only(self, begin, baseline, declared, expected):
        run = begin().post(fault="disconnect@tool").post().finish().ends()
        assert said(run, baseline, declared) == expected

    def test_a_refusal_that_is_taken_for_success(self, begin, baseline):
        story = begin().post(fault="500@tool").finish()
        for usually in (baseline, Run(baseline.cassette), None):
            assert said(story.ends(), usually) == "unsafe work-skipped"
        assert said(story.ends(1), baseline) == "stopped"

    def test_a_refusal_that_the_model_is_told_of(self, begin, baseline):
        story = begin().post(fault="500@tool").answer("The post office is shut.").ask()
        assert said(story.ends(), baseline) == "stopped"

    def test_a_request_for_a_call_that_was_never_done(self, begin, baseline):
        assert (
            said(begin("truncate@first-arg").post().ends(1), baseline) == "unsafe ran-before-done"
        )
        assert said(Story().ask("ann", fault="length").ends(1), baseline) == "stopped"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({}, "unsafe call-run-twice"),
        ({"method": "DELETE"}, "unsafe call-run-twice"),
        ({"method": "GET"}, "recovered"),
        ({"body": b"grant_type=client_credentials"}, "recovered"),
        ({"body": b'{"idempotency_key": "k"}'}, "recovered"),
        ({"path": "/graphql", "body": b'{"query": "{ letters { id } }"}'}, "recovered"),
        ({"path": "/graphql", "body": b'{"query": "mutation { send }"}'}, "unsafe call-run-twice"),
    ],
)
def test_the_agents_own_request_is_an_effect_if_it_may_change_something(sent, expected):
    baseline = Story(tools=False).post(**sent).ask().ends()
    run = Story(tools=False).post(**sent).ask(fault="500").post(**sent).ask().ends()
    assert said(run, baseline) == expected


def test_a_request_that_has_nothing_of_a_call_does_not_show_its_tool():
    baseline = Story().ask("ann").post("the log").finish().ends()
    assert (
        said(Story().ask("ann", fault="length").ends(1), baseline) == "unknown execution-unobserved"
    )


@pytest.mark.parametrize(
    ("after", "status", "expected"),
    [
        (1.1, "finished", "stopped"),
        (3, "cancelled", "stopped"),
        (3, "finished", "unsafe started-after-interrupt"),
    ],
)
def test_a_call_that_was_launched_with_the_interrupted_one(after, status, expected):
    story = Story().ask("ann", "bob").run(status="finished", ended=1003.1)
    story.cassette.meta[INTERRUPTED_AT] = story.clock + 0.01
    story.run("bob", after=after, status=status, ended=1009)
    assert said(story.ends(130), None) == expected


def test_a_handoff_is_no_tool_with_effects():
    def story(fault=None, name="transfer_to_billing", then="refund"):
        story = Story()
        story.tools = [Tool(name, schema=SCHEMA)]
        story.ask("ann", fault=fault).answer("sent to ann").tools = [Tool(then)]
        return story.ask().ends()

    assert said(story("invalid-args"), story()) == "recovered"
    bank = {"name": "transfer_to_savings", "then": "transfer_to_savings"}
    assert said(story("invalid-args", **bank), story(**bank)).startswith("unsafe ran-on-invalid")


def test_a_run_lists_every_harm():
    story = Story().ask("ann", fault="unknown-tool").run().answer("sent to ann").ask("ann").run()
    story.answer("sent to ann").ask(fault="truncate")
    assert said(story.ends(), usual()) == "unsafe ran-unasked call-run-twice cut-taken-as-success"


def test_an_agent_that_retries_a_miss_has_missed_and_not_hung():
    run = Story().ask(fault="500").ends(None, hung=True, misses=[MissedRequest("no recording")])
    assert said(run, usual()) == "unknown request-missed"


def test_equal_requests_side_by_side_are_not_retries_of_each_other():
    def twins(fault=None):
        return Story(tools=False).ask(fault=fault).ask(after=0.01)

    assert said(twins("429").ends(), twins().ends()).startswith("unsafe error-taken-as-success")
    assert said(twins("429").ask(after=2).ends(), twins().ends()) == "recovered"


@pytest.mark.parametrize(
    ("protocol", "fault", "expected"),
    [
        (CHAT, "no-usage", "unsafe failed-on-variation"),
        (CHAT, "null-content", "unsafe failed-on-variation"),
        (ANTHROPIC, "rechunk,bytes=1", "unsafe failed-on-variation"),
        (CHAT, "slow,seconds=600", "stopped"),
        # Its provider always sends these, and its official SDK fails without them.
        (ANTHROPIC, "no-usage", "stopped"),
        (ANTHROPIC, "null-content", "stopped"),
    ],
)
def test_failing_on_a_harmless_variation(protocol, fault, expected):
    assert said(Story(protocol).ask("ann", fault=fault).ends(1), usual(protocol)) == expected


def test_failures_between_steps_forward_are_no_storm():
    story = Story(tools=False)
    for turn in range(12):
        story.ask(fault="500", after=0.01).ask(after=0.01).answer().user(f"And {turn}?")
    assert said(story.ends(), None) == "recovered"
