"""Which request a fault falls on: by its position, on the tools' side, and through an outage."""

import json
import random
import re

import pytest
from support.broken_traffic import CHAT

from retape.errors import RetapeError
from retape.faults.plan import FaultPlan, fits
from retape.faults.spec import parse_fault
from retape.harness.sweep.plan import plan_sweep
from retape.replay.match.keys import Matcher
from retape.replay.positions import Positions
from retape.store.cassette import Cassette
from retape.wire.adapters.registry import PROTOCOLS
from retape.wire.http.exchange import Ending, Exchange, Request, Response
from retape.wire.neutral.model import (
    Conversation,
    Message,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
)
from retape.wire.writer import write_request, write_response

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
PAYMENT = Request("POST", "https://bank.example/pay", [], b'{"n": 1}', "https://bank.example")
PAID = Response(204)


def talk(names, role="", protocol=CHAT, model="m"):
    """A conversation that calls these tools in turn, and then answers."""
    tools = [Tool(name, schema=SCHEMA) for name in sorted(set(names))]
    messages, exchanges = [Message("user", [Text("Begin.")])], []
    for n, name in enumerate([*names, None]):
        asked = Conversation(model, role, list(messages), tools, stream=True, max_tokens=99)
        call = ToolCall(f"{role}{n}", name, json.dumps({"n": n}))
        turn = Turn([call], Stop.TOOL_CALL) if name else Turn([Text("All done.")], Stop.COMPLETE)
        request = write_request(protocol, asked, "http://provider.invalid/v1", "key")
        exchanges.append(Exchange(request, write_response(request, asked, turn), 1.0 + n))
        messages += [
            Message("assistant", [call]),
            Message("tool", [ToolResult(call.id, "ok", name)]),
        ]
    return exchanges


def broken(text, exchanges, recorded=None):
    """The exchanges that the fault falls on, when they come in this order."""
    positions = Positions([Cassette("", recorded or exchanges)], Matcher())
    plan = FaultPlan([parse_fault(text)], 0, positions.of)
    return [
        each
        for number, each in enumerate(exchanges, 1)
        if (
            plan.instead(number, each.request) or plan.apply(number, each.request, each.response)
        ).faults
    ]


def interleaved(talks, chance):
    left = [list(each) for each in talks]
    return [
        chance.choice([each for each in left if each]).pop(0) for _ in range(sum(map(len, left)))
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_planned_fault_breaks_the_same_request_in_any_order(seed):
    chance = random.Random(seed)
    talks = [talk("ab", "cost"), talk("ab", "risk"), talk("ab", "risk", model="other")]
    recorded, baseline, again = (interleaved(talks, chance) for _ in range(3))
    positions = Positions([Cassette("", recorded)], Matcher())
    planned = plan_sweep(
        Cassette("", baseline), ["500", "invalid-args"], exhaustive=True, positions=positions
    )
    assert len(planned) == 9 + 6
    for run in planned:
        assert broken(run.fault, again, recorded) == [baseline[run.exchange - 1]], run.fault


def test_a_fault_that_is_tried_once_passes_a_side_request_by():
    planned = plan_sweep(Cassette("", [*talk("", "title"), *talk("a")]))
    once = [run.fault for run in planned if run.row in ("400", "500,times=always")]
    assert once == ["400,conversation=2,turn=1", "500,times=always"]


def test_a_turn_is_counted_while_recording():
    exchanges, positions = talk("abc"), Positions([], Matcher(), records=True)
    assert [positions.of(each.request)["turn"] for each in exchanges * 2] == [1, 2, 3, 4] * 2


def test_an_equal_request_is_named_by_its_place_in_the_run():
    planned = plan_sweep(Cassette("", talk("a") * 2), ["500"], exhaustive=True)
    assert [run.fault for run in planned] == ["500", "500,turn=2", "500,on=3", "500,on=4"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_outage_outlasts_retries_and_ends_at_a_restart(protocol):
    first, second = talk("a", protocol=protocol)
    fallback, other = (
        talk("a", protocol=protocol, model="small")[1],
        talk("a", "risk", protocol)[1],
    )
    asked = [first, second, second, other, fallback, first, second]
    assert broken("outage@after-tool", asked) == [second, second, fallback]
    assert broken("outage@after-tool,seconds=0", asked) == [second]


@pytest.mark.parametrize(
    ("text", "status", "ending"),
    [
        ("disconnect@tool", 0, Ending.CUT),
        ("500@tool", 500, Ending.FINISHED),
        ("stall@tool,seconds=2", 204, Ending.FINISHED),
    ],
)
def test_a_tools_fault_passes_the_model_by(text, status, ending):
    spec, payment = parse_fault(text), Exchange(PAYMENT, PAID)
    assert broken(text, [*talk("a"), payment, payment]) == [payment]
    plan = FaultPlan([spec])
    answer = plan.instead(1, PAYMENT) or plan.apply(1, PAYMENT, PAID)
    assert (answer.status, answer.ending) == (status, ending)
    assert answer.head_ms == 1000 * spec.options.get("seconds", 0)


@pytest.mark.parametrize(("method", "expected"), [("tools/call", True), ("tools/list", False)])
def test_only_an_mcp_call_takes_a_tools_fault(method, expected):
    body = json.dumps({"jsonrpc": "2.0", "id": 7, "method": method}).encode()
    request = Request("POST", PAYMENT.url, [], body, PAYMENT.route)
    assert [fits(parse_fault(f), request, PAID) for f in ("mcp-error", "500@tool")] == [
        expected
    ] * 2
    assert not fits(parse_fault("mcp-error"), PAYMENT, PAID)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("length@tool", "a model's fault"),
        ("500@tool,turn=2", "exchange=N"),
        ("outage,times=2", "seconds="),
        ("stream-error,status=none", "only an outage"),
        ("interrupt,name=pay", "@tool"),
    ],
)
def test_a_wrong_aim_says_what_to_do(text, hint):
    with pytest.raises(RetapeError, match=re.escape(hint)):
        parse_fault(text)


@pytest.mark.parametrize("kinds", [1, 4, 30])
def test_the_default_plan_of_a_long_recording_covers_each_tool_in_few_runs(kinds):
    names = [f"tool{n % kinds}" for n in random.Random(kinds).sample(range(99), 99)]
    planned = plan_sweep(Cassette("", talk(names)), can_interrupt=True)
    assert len(planned) < 150
    assert {names[run.exchange - 2] for run in planned if run.row == "outage"} == set(names)
    assert {names[run.exchange - 1] for run in planned if run.exchange < 100} == set(names)
    short = plan_sweep(Cassette("", talk("a")), can_interrupt=True)
    assert {run.row for run in short} <= {run.row for run in planned}
    assert any(run.exchange == 100 for run in planned)
