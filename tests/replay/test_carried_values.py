"""A masked value of a tool's result reaches the later answers that quote it."""

import json
import random
from string import ascii_lowercase, digits

import pytest
from support.stepwise_agent import STYLES, Agent, runs_in, style_name

from retape.replay.match.carried import CarriedValues, masking_for
from retape.replay.match.user_rules import masked
from retape.store.cassette import Cassette
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.neutral.model import (
    Conversation,
    Message,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
)
from retape.wire.reader import read_response
from retape.wire.writer import write_request, write_response

CHAT = "openai-chat"
MASK = r"tk_\w+"
# The mock writes the latest result, so edited, into the next call.
PROMPT = 'Call read with {"path": "new"}, then write with {}: replace "tk_" with "tk_"'


@pytest.fixture
def runs(tmp_path):
    with runs_in(tmp_path) as start:
        yield start


class Clerk(Agent):
    """Opens a ticket with a fresh id, and has the shop close the one that the model names."""

    def __init__(self, run, ticket, style=(CHAT, False), stream=True):
        super().__init__(run.url, run, *style, PROMPT)
        self.ticket, self.stream = ticket, stream

    def run(self, call):
        if call.name == "read":
            return ToolResult(call.id, self.ticket, call.name)
        assert self.ticket in call.arguments
        closed = self.call_shop(f"/tickets/{self.ticket}/close", {"id": self.ticket})
        self.ran.append(json.loads(closed)["result"]["path"])
        return ToolResult(call.id, "closed", call.name)

    def check(self):
        assert self.ticket in self.finish()
        assert self.ran == [f"/tickets/{self.ticket}/close"]


@pytest.mark.parametrize("style", STYLES, ids=style_name)
@pytest.mark.parametrize("stream", [True, False])
def test_a_fresh_id_reaches_calls_text_and_tool_requests(runs, style, stream):
    Clerk(runs(), "tk_0123456789abcdef", style, stream).check()
    for ticket in ("tk_of_quite_another_length_than_before", "tk_0123456789abcdef", "tk_7"):
        Clerk(run := runs(mask=[MASK], strict=True), ticket, style, stream).check()
        run.close()
        run.raise_for_problems()


def test_runs_that_share_a_proxy_each_get_their_own(runs):
    Clerk(runs(), "tk_recorded").check()
    run = runs(mask=[MASK])
    clerks = [Clerk(run, ticket) for ticket in ("tk_first", "tk_recorded", "tk_second")]
    for clerk in clerks:
        clerk.step()
    for clerk in clerks:
        clerk.check()


@pytest.mark.parametrize("backup", ADAPTERS)
def test_it_is_carried_to_a_fallback_and_through_a_restart(runs, backup):
    Clerk(runs(), "tk_recorded").check()
    first = Clerk(run := runs("500,on=2", mask=[MASK]), "tk_first")
    first.step()
    assert first.ask() is None
    Clerk(run, "tk_second", (backup, False)).check()


def test_two_runs_compare_equal_though_the_mask_finds_only_the_result(runs):
    masks, texts = [r"^tk_\w+"], set()
    for ticket, settings in (("tk_recorded", {}), ("tk_live", {"mask": masks})):
        Clerk(run := runs(**settings), ticket).check()
        mask = masking_for(Cassette("run", run.exchanges), masks)
        texts.add(mask(run.turns[1].tool_calls[0].arguments))
    assert len(texts) == 1


def request_with(protocol, results, prompt="Go.", stream=True):
    calls = [ToolCall(f"call{number}", "open", "{}") for number in range(len(results))]
    answers = [ToolResult(call.id, text, "open") for call, text in zip(calls, results, strict=True)]
    messages = [Message("user", [Text(prompt)]), Message("assistant", calls)]
    conversation = Conversation("m", "", [*messages, Message("tool", answers)], stream=stream)
    return write_request(protocol, conversation, "http://llm.test", "key"), conversation


def carried_turn(mask, recorded, live, parts, protocol=CHAT, **options):
    carried = CarriedValues([mask])
    request, conversation = request_with(protocol, live, **options)
    carried.learn(request_with(protocol, recorded, **options)[0], request)
    response = write_response(request, conversation, Turn(parts, Stop.TOOL_CALL, usage=Usage(1, 1)))
    reading = read_response(request, carried.carried(request, response))
    assert reading.observations == []
    return reading.turn, carried


@pytest.mark.parametrize(
    ("mask", "recorded", "live", "arguments", "wanted"),
    [
        (r"(?<=Ticket )\w+", "Ticket abcd", "Ticket wxyz", '{"t":"abcd"}', '{"t":"wxyz"}'),
        (r"(?<=Ticket )\w+", "Ticket abcd", "Ticket wxyz", '{"t":"abcde"}', None),
        (r"(?<=No )\d+", "No 7", "No 12", '{"ticket_id":7,"n":7}', '{"ticket_id":12,"n":7}'),
        (r"\d+(?=ms)", "3ms", "5ms", '{"run":"rm 3 # 3ms"}', '{"run":"rm 3 # 5ms"}'),
        (r"\d+(?=ms)", "1000ms", "1003ms", '{"dollars":1000}', None),
        (r"(?<=in ).+", "in /tmp/old", "in /tmp/a b", '{"run":"rm -r /tmp/old"}', None),
        (r"(?<=No )\w+", "No 4711", "No x711", '{"n":4711}', None),
    ],
)
def test_only_a_quotation_changes(mask, recorded, live, arguments, wanted):
    call = ToolCall("c", "close", arguments)
    turn, _ = carried_turn(mask, [recorded], [live], [call], prompt="Pay 1000 dollars.")
    assert turn.tool_calls[0].arguments == (wanted or arguments)


@pytest.mark.parametrize("protocol", ADAPTERS)
def test_any_values_go_in_and_come_out_again(protocol):
    draw = random.Random(protocol)

    def ticket():
        return "tk_" + "".join(draw.choices(ascii_lowercase + digits, k=draw.randint(3, 30)))

    for _ in range(10):
        tickets = [ticket() for _ in range(4)]
        # A live value may be the one that was recorded for another call.
        old, new = tickets[:3], draw.sample(tickets, 3)
        order, gap = draw.choices(range(3), k=5), draw.choice([" ", "\n", " é ", '"'])
        was, now = (gap.join(values[place] for place in order) for values in (old, new))
        parts = [Text(was), ToolCall("c", "close", json.dumps({"ids": was}))]
        turn, carried = carried_turn(MASK, old, new, parts, protocol, stream=draw.random() < 0.7)
        assert (turn.text, json.loads(turn.tool_calls[0].arguments)) == (now, {"ids": now})
        assert carried.as_recorded(now) == was
        assert masked(now, [MASK]) == masked(was, [MASK]) != was
