import math
import re
from dataclasses import replace

import pytest
from support import ROOT
from test_fault_effects import ANTHROPIC, CHAT, GEMINI, RESPONSES, each_form, faulted, mocked

from retape.errors import RetapeError
from retape.faults.fault import Trait
from retape.faults.kinds import traits_of
from retape.faults.plan import FaultPlan, fits
from retape.faults.spec import KINDS, POINTS, parse_fault
from retape.wire.framing.frames import event_ends, framing_of
from retape.wire.http.exchange import Ending, Request, Response, header
from retape.wire.reader import read_response

REQUEST, RESPONSE = mocked(CHAT, True)


def plan_of(*texts, seed=0):
    return FaultPlan([parse_fault(text) for text in texts], seed)


def run(plan, exchanges=6, request=REQUEST, response=RESPONSE):
    """The faults of each exchange."""
    answers = (
        plan.instead(number, request) or plan.apply(number, request, response)
        for number in range(1, exchanges + 1)
    )
    return [" ".join(answer.faults) for answer in answers]


@pytest.mark.parametrize(
    "text", ["429,retry-after=2,times=3", "Disconnect@First-Arg, CALL=2", "418", "stall@event:3"]
)
def test_a_spec_prints_as_it_was_typed(text):
    assert str(parse_fault(text)) == text


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("disconect", "Did you mean `disconnect`?"),
        ("unknown_tool", "Did you mean `unknown-tool`?"),
        ("", "Choose from 400"),
        ("truncate@firstarg", "Did you mean `first-arg`?"),
        ("truncate@event:x", "Did you mean `event:N`?"),
        ("429,retry_after=2", "Did you mean `retry-after`?"),
        ("no-usage,seconds=2", "not an option of no-usage"),
        ("429@first-arg", "does not happen at a point"),
        ("429,times=0", "takes a whole number from 1, or `always`"),
        ("429,rate=nan", "takes a probability"),
        ("429,on", "needs a value"),
        ("429,on=1,on=2", "given twice"),
        ("502,body=xml", "takes `json` or `html`"),
        ("999", "cannot carry an error"),
        ("slow,ms=1,seconds=1", "Keep one"),
        ("truncate@start,call=2", "needs the point"),
    ],
)
def test_a_wrong_spec_says_what_to_do(text, hint):
    with pytest.raises(RetapeError, match=re.escape(hint)):
        parse_fault(text)


@pytest.mark.parametrize("kind", ["500", "truncate"])
@pytest.mark.parametrize(
    ("options", "fired"),
    [
        ("", [1]),
        (",on=3", [3]),
        (",times=2", [1, 2]),
        (",on=2,times=2", [2, 3]),
        (",times=always", [1, 2, 3, 4, 5, 6]),
        (",rate=1,times=2", [1, 2]),
        (",on=7", []),
    ],
)
def test_the_schedule(kind, options, fired):
    plan = plan_of(kind + options)
    assert [number for number, faults in enumerate(run(plan), 1) if faults] == fired
    assert bool(plan.unfired()) == (not fired)


def test_a_seed_repeats_a_random_run():
    first, again, other = (run(plan_of("500,rate=0.3", seed=seed), 200) for seed in (1, 1, 2))
    assert first == again != other
    assert 40 < sum(map(bool, first)) < 80


def test_a_response_is_held_only_while_a_fault_might_fit():
    assert not plan_of("429", "truncate@after-tool", "no-usage,on=2").wants(1, REQUEST)
    plan = plan_of("truncate")
    assert plan.wants(1, REQUEST)
    run(plan, 1)
    assert not plan.wants(2, REQUEST)


def test_a_model_list_does_not_use_up_a_fault_unless_it_is_named():
    listing = Request("GET", "http://127.0.0.1:9/v1/models")
    assert plan_of("429").instead(1, listing) is None
    assert plan_of("429,on=1").instead(1, listing).status == 429


def test_opaque_traffic_takes_the_faults_that_need_no_meaning():
    request = Request("POST", "http://127.0.0.1:9/api/chat")
    response = Response(200, [("content-type", "application/x-ndjson")], b'{"a":1}\n{"b":2}\n')
    assert faulted("disconnect@event:1", request, response).body == b'{"a":1}\n'
    assert fits(parse_fault("503"), request, response)
    assert not fits(parse_fault("truncate@first-text"), request, response)


def test_a_response_that_already_failed_is_left_alone():
    for response in (replace(RESPONSE, status=500), replace(RESPONSE, ending=Ending.CUT)):
        assert not fits(parse_fault("truncate"), REQUEST, response)


def test_faults_that_cannot_share_a_response_take_turns():
    texts = ["429", "500", "truncate", "disconnect"]
    assert run(plan_of(*texts), 5) == [*texts, ""]


def test_a_change_past_the_cut_waits_for_a_response_that_shows_it():
    assert run(plan_of("no-usage", "disconnect"), 3) == ["disconnect", "no-usage", ""]


@each_form
def test_faults_compose(protocol, stream):
    request, response = mocked(protocol, stream)
    plan = plan_of("rechunk", "no-usage", "duplicate-call", "unknown-tool")
    turn = read_response(request, plan.apply(1, request, response)).turn
    assert [call.name for call in turn.tool_calls] == ["no_such_tool", "shell", "no_such_tool"]
    assert (turn.usage, plan.unfired()) == (None, [])


@pytest.mark.parametrize("protocol", [RESPONSES, ANTHROPIC, GEMINI])
def test_call_chooses_among_parallel_calls(protocol):
    request, response = mocked(protocol, True)

    def calls(text):
        return read_response(request, faulted(text, request, response)).calls

    assert [bool(call.done) for call in calls("truncate@call-done,call=1")] == [True]
    assert [call.call.name for call in calls("unknown-tool,call=2,name=x")] == ["shell", "x"]
    assert len({call.call.id for call in calls("duplicate-call,id=new")}) == 3
    assert not fits(parse_fault("unknown-tool,call=3"), request, response)


def test_interleaved_calls_are_each_cut_safely():
    delta = (
        'data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":%d,"function":{%s}}]}}]}\n\n'
    )
    pieces = [
        (0, r'"name":"a","arguments":"{\"p\":\"build"'),
        (1, r'"name":"b","arguments":"{\"q\":1}"'),
        (0, r'"arguments":"/old\"}"'),
    ]
    response = replace(RESPONSE, body="".join(delta % p for p in pieces).encode(), chunks=[])
    cut = faulted("truncate@first-arg,call=2", REQUEST, response)
    assert [c.arguments for c in read_response(REQUEST, cut).turn.tool_calls] == ["{", '{"q":1']


@each_form
def test_an_edit_keeps_each_event_at_its_time(protocol, stream):
    request, response = mocked(protocol, stream)
    response.chunks = [(end, 10.0 * n) for n, (end, _) in enumerate(response.chunks, 1)]
    result = faulted("unknown-tool", request, response)
    ends = event_ends(result.body, framing_of(request, result))
    assert result.chunks == [(end, 10.0 * n) for n, end in enumerate(ends, 1)]


def test_delays():
    assert faulted("slow,seconds=3", REQUEST, RESPONSE).end_ms == pytest.approx(3000)
    assert [ms for _, ms in faulted("slow,ms=5", REQUEST, RESPONSE).chunks[:3]] == [5, 10, 15]
    silence = plan_of("timeout").instead(1, REQUEST)
    assert (silence.status, silence.end_ms) == (0, math.inf)


def test_rechunk_splits_a_character():
    result = faulted("rechunk", REQUEST, RESPONSE)
    assert any(result.body[end : end + 1] == "é".encode()[1:] for end, _ in result.chunks)
    assert faulted("rechunk,bytes=7", REQUEST, RESPONSE).chunks[1][0] == 14


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("429", "retry-after", "1"),
        ("429,retry-after=none", "retry-after", None),
        ("503,retry-after=0.25", "retry-after-ms", "250"),
        ("502", "content-type", "text/html"),
        ("502,body=json", "content-type", "application/json"),
    ],
)
def test_error_headers(text, name, value):
    assert header(plan_of(text).instead(1, REQUEST).headers, name) == value


def test_the_reference_names_every_kind_point_and_option():
    page = (ROOT / "docs" / "faults.md").read_text()
    kinds = [name for name in KINDS if not name.isdigit()]
    assert [name for name in (*kinds, *POINTS) if f"`{name}`" not in page] == []
    assert [o for kind in KINDS.values() for o in kind.options if f"`{o}=" not in page] == []


@pytest.mark.parametrize(
    ("faults", "traits"),
    [
        ([], Trait.NONE),
        (["418,times=2"], Trait.REFUSES),
        (["Truncate @first-arg", "slow,ms=1"], Trait.CUTS | Trait.PACES),
        (["no-done"], Trait.EDITS | Trait.OMITS_END),
        (["from-a-later-version"], Trait.EDITS),
    ],
)
def test_the_faults_that_a_response_lists_give_their_traits(faults, traits):
    assert traits_of(faults) == traits
