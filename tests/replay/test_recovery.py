"""Replay follows an agent that falls back, starts over, or meets a fault behind a tool."""

import json
from dataclasses import replace

import pytest
from support.broken_traffic import ANTHROPIC, RESPONSES
from support.stepwise_agent import PROMPT, SCHEMA, STYLES, TOOLS, Agent, runs_in, style_name

from retape.replay.detour import recorded
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.neutral.model import Message, Text, Tool, ToolResult

CHAT = "openai-chat"
FAILED = "The last attempt failed: 500."
every_style = pytest.mark.parametrize("style", STYLES, ids=style_name)


@pytest.fixture
def runs(tmp_path):
    with runs_in(tmp_path) as start:
        yield start


def agent_on(run, style=(CHAT, False), kind=Agent, **options):
    return kind(run.url, run, *style, **options)


def assert_valid(run):
    """What was served in answer to the fault breaks no rule."""
    faulted = {number for number, e in enumerate(run.exchanges, 1) if e.response.faults}
    assert [each for each in run.findings() if each.exchange not in faulted] == []
    assert not run.missed


def is_unique(ids):
    return len(set(filter(None, ids))) == len(list(filter(None, ids)))


@pytest.mark.parametrize("primary", ADAPTERS)
def test_a_fallback_in_another_protocol_stays_there_or_goes_back(runs, primary):
    answer = agent_on(runs(), (primary, False)).finish()
    others = [protocol for protocol in ADAPTERS if protocol != primary]
    for place, (backup, stays) in enumerate((b, s) for b in others for s in (True, False)):
        agent = agent_on(run := runs("500", strict=True), (primary, False))
        assert agent.ask() is None
        agent.protocol, agent.model, agent.stream = backup, "backup", place % 4 < 2
        agent.url += "/_/never-seen"
        agent.step()
        if not stays:
            agent.protocol, agent.model, agent.stream, agent.url = primary, "m", True, run.url
        assert agent.finish() == answer
        assert agent.ran == ["a", "b", "c"]
        assert_valid(run)
        run.raise_for_problems()


@every_style
@pytest.mark.parametrize("streamed", [True, False])
def test_a_broken_answer_is_asked_for_in_the_other_form(runs, style, streamed):
    recorder = agent_on(runs(), style)
    recorder.stream = streamed
    answer = recorder.finish()
    agent = agent_on(run := runs("disconnect@start,on=2"), style)
    agent.stream = streamed
    agent.step()
    agent.ask()
    agent.stream = not streamed
    assert agent.finish() == answer
    assert agent.reading.streamed is not streamed
    assert agent.ran == ["a", "b", "c"]
    assert_valid(run)


@pytest.mark.parametrize(("primary", "backup"), [(RESPONSES, ANTHROPIC), (ANTHROPIC, RESPONSES)])
def test_a_fallback_links_to_its_own_responses(runs, primary, backup):
    answer = agent_on(runs(), (primary, True)).finish()
    run = runs("429")
    agent_on(run, (primary, True)).ask()
    assert agent_on(run, (backup, True)).finish() == answer


def test_another_model_gets_the_recorded_bytes_under_its_own_name(runs):
    recorder = agent_on(runs())
    recorder.ask()
    agent = agent_on(runs("500"))
    agent.ask()
    agent.model = "backup"
    agent.ask()
    assert agent.body == recorder.body.replace(b'"model":"m"', b'"model":"backup"') != recorder.body


@pytest.mark.parametrize(
    ("fault", "change"),
    [
        ("500,on=9", {"model": "backup"}),
        ("500,on=9", {"stream": False}),
        ("500,on=9", {"protocol": ANTHROPIC}),
        ("500,on=9", {"messages": [Message("user", [Text(f"{PROMPT} {FAILED}")])]}),
        ("500", {"instructions": "Be rude."}),
        ("500", {"messages": [Message("user", [Text(f"{PROMPT} and cancel it")])]}),
        ("500", {"model": "backup", "tools": TOOLS[:1]}),
        ("500", {"tools": [replace(TOOLS[0], schema=SCHEMA | {"required": []}), TOOLS[1]]}),
        ("500", {"protocol": ANTHROPIC, "tools": [replace(TOOLS[0], description="?"), TOOLS[1]]}),
        ("500", {"protocol": ANTHROPIC, "tools": [Tool("read", "", {"properties": {}}), TOOLS[1]]}),
    ],
)
def test_no_fault_explains_these(runs, fault, change):
    agent_on(runs()).finish()
    agent = agent_on(runs(fault))
    agent.ask()
    vars(agent).update(change)
    assert (agent.ask(), agent.status) == (None, 400)


@every_style
@pytest.mark.parametrize("note", ["none", "in the prompt", "a message", "in the instructions"])
def test_a_restarted_task_is_served_under_new_ids(runs, style, note):
    answer = agent_on(runs(), style).finish()
    first = agent_on(run := runs("500,on=3"), style)
    first.step(), first.step(), first.ask()
    agent = agent_on(run, style, prompt=f"{FAILED} {PROMPT}" if note == "in the prompt" else PROMPT)
    agent.messages += [Message("user", [Text(FAILED)])] * (note == "a message")
    agent.instructions = FAILED * (note == "in the instructions")
    assert agent.finish() == answer
    assert agent.ran == ["a", "b", "c"]
    assert is_unique(first.ids + agent.ids) and is_unique(first.turn_ids + agent.turn_ids)
    if style == (RESPONSES, True):
        assert f'"previous_response_id":"{agent.turn_ids[-2]}"'.encode() in agent.body


def test_a_tool_may_say_that_a_restarted_task_has_run_it_already(runs):
    answer = agent_on(runs()).finish()
    first = agent_on(run := runs("500,on=2"))
    first.step(), first.ask()
    agent = agent_on(run)
    turn = agent.ask()
    agent.reply(turn, [ToolResult(call.id, "Done before.") for call in turn.tool_calls])
    assert agent.finish() == answer
    assert agent.ran == ["c"]


@pytest.mark.parametrize("kept", ["nothing", "the call", "the call as text"])
def test_a_broken_call_may_be_reported_by_the_user(runs, kept):
    answer = agent_on(runs()).finish()
    agent = agent_on(runs("malformed-args"))
    turn = agent.ask()
    said = {"nothing": [], "the call": turn.parts, "the call as text": [Text(repr(turn.parts))]}
    agent.reply(turn, [Text("Please fix your JSON.")], keeping=said[kept])
    assert agent.finish() == answer
    assert agent.ran == ["a", "b", "c"]


def test_a_call_that_ran_as_meant_despite_its_damage_does_not_come_again(runs):
    answer = agent_on(runs()).finish()
    agent = agent_on(runs("malformed-args,on=2"))
    agent.step()
    turn = agent.ask()
    agent.reply(turn, [ToolResult(turn.tool_calls[0].id, "contents of c")])
    assert agent.ask().text == answer


def test_a_correction_may_come_before_the_closing_system_message(runs):
    context = Message("system", [Text("The folder is clean.")])
    recorder = agent_on(runs())
    recorder.messages.append(context)
    answer = recorder.finish()
    agent = agent_on(runs("disconnect@first-arg"))
    agent.messages.append(context)
    agent.ask()
    agent.messages = [Message("user", [Text(PROMPT + "\n"), Text("You were cut off.")]), context]
    assert agent.finish() == answer


def test_a_prompt_may_name_the_model_that_is_fallen_back_on(runs):
    def on(model, agent):
        agent.model, agent.instructions = model, f"Be brief.\nYou are {model}."
        return agent

    answer = on("large", agent_on(runs())).finish()
    agent = on("large", agent_on(runs("500")))
    agent.ask()
    on("small", agent).step()
    agent.messages.append(Message("system", [Text("The model is now small.")]))
    assert on("large", agent).finish() == answer


@pytest.mark.parametrize("kept", [[], ["Say one."], ["Say one.", "Sorry, no luck."]])
def test_a_chat_goes_on_without_the_turn_that_failed(runs, kept):
    recorder = agent_on(runs(), prompt="Say one.")
    recorder.tools = []
    recorder.reply(recorder.ask(), [Text("Say two.")])
    answer = recorder.ask().text
    agent = agent_on(runs("500"), prompt="Say one.")
    agent.tools = []
    agent.ask()
    said = [Message(role, [Text(t)]) for role, t in zip(("user", "assistant"), kept, strict=False)]
    agent.messages = [*said, Message("user", [Text("Say two.")])]
    assert agent.ask().text == answer


def test_a_prompt_may_hold_what_became_of_another_conversation(runs):
    def pipeline(run):
        writer = agent_on(run, prompt="Count to 20.")
        writer.tools = []
        draft = writer.ask().text
        return draft, agent_on(run, prompt=f"Here is a draft: {draft}\n{PROMPT}").finish()

    draft, answer = pipeline(runs())
    cut, again = pipeline(runs("truncate@first-text"))
    assert cut != draft and again == answer


class Shopper(Agent):
    """Its tools post to the shop, and hand the model whatever goes wrong."""

    tries, requests, mcp = 1, 1, False

    def run(self, call):
        path = json.loads(call.arguments)["path"]
        self.ran.append(path)
        done = all(
            any(self.post(path, part) for _ in range(self.tries)) for part in range(self.requests)
        )
        return ToolResult(call.id, f"contents of {path}" if done else "No luck.", call.name)

    def post(self, path, part):
        asked = {"name": "shop", "arguments": {"path": path, "part": part}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}
        return self.call_shop("/orders", message if self.mcp else asked) is not None


def shopper_on(run, style=(CHAT, False), **habits):
    agent = agent_on(run, style, Shopper)
    vars(agent).update(habits)
    return agent


# The exchanges are: the model, a, b, the model, c, the model.
@every_style
@pytest.mark.parametrize("mcp", [False, True], ids=["http", "mcp"])
def test_a_refused_call_comes_again_and_one_that_had_its_effect_never(runs, style, mcp):
    answer = shopper_on(runs(), style, mcp=mcp).finish()
    for faults, ran in [
        (["500,on=2"], "abac"),
        (["500,on=5"], "abcc"),
        (["disconnect@start,on=3"], "abc"),
        (["500,on=2", "disconnect@start,on=3"], "abac"),
        (["disconnect@start,on=2", "500,on=3"], "abbc"),
        (["500,on=5", "disconnect@start,on=7"], "abcc"),
        (["500,on=5", "500,on=7", "500,on=9"], "abccc"),
    ]:
        agent = shopper_on(run := runs(*faults, strict=True), style, mcp=mcp)
        assert agent.finish() == answer
        assert "".join(agent.ran) == ran, faults
        assert is_unique(agent.ids)
        run.close()
        run.raise_for_problems()


@pytest.mark.parametrize("mcp", [False, True], ids=["http", "mcp"])
@pytest.mark.parametrize("fault", ["500,on=2", "disconnect@start,on=2"])
def test_a_tool_may_retry_its_request(runs, fault, mcp):
    answer = shopper_on(runs(), mcp=mcp).finish()
    agent = shopper_on(run := runs(fault, strict=True), tries=2, mcp=mcp)
    assert (agent.finish(), agent.ran) == (answer, ["a", "b", "c"])
    run.close()
    run.raise_for_problems()


@pytest.mark.parametrize(("fault", "ran"), [("500,on=4", "abbc"), ("500,on=5", "abc")])
def test_a_call_that_was_refused_halfway_does_not_come_again(runs, fault, ran):
    answer = shopper_on(runs(), requests=2).finish()
    agent = shopper_on(runs(fault), requests=2)
    assert (agent.finish(), "".join(agent.ran)) == (answer, ran)


@pytest.mark.parametrize("change", ["both results", "a later result", "an earlier result"])
def test_a_fault_behind_a_tool_explains_one_result_of_its_own_turn(runs, change):
    shopper_on(runs()).finish()
    agent = shopper_on(runs("500,on=5" if change == "an earlier result" else "500,on=2"), tries=2)
    agent.step()
    if change != "both results":
        agent.step()
    results = [part for m in agent.messages for part in m.parts if isinstance(part, ToolResult)]
    for result in {"a later result": results[2:], "both results": results}.get(change, results[:1]):
        result.content = "other"
    assert (agent.ask(), agent.status) == (None, 400)


@pytest.mark.parametrize(("fault", "posts"), [("500,on=2", 2), ("disconnect@start,on=2", 1)])
def test_a_call_may_be_text_and_its_result_a_reply(runs, fault, posts):
    def act(run):
        agent = agent_on(run, prompt='Say "Action: refund A17".')
        agent.tools = []
        while (turn := agent.ask()).text.startswith("Action"):
            agent.ran.append(done := agent.call_shop("/refunds", {"order": "A17"}))
            agent.reply(turn, [Text('Say "Refunded".' if done else "No luck.")])
        return turn.text, len(agent.ran)

    assert act(runs()) == ("Refunded", 1)
    assert act(runs(fault)) == ("Refunded", posts)


def test_a_fault_on_the_request_itself_explains_no_result(runs):
    agent_on(runs()).finish()
    agent = agent_on(runs("500,on=2"))
    agent.step(), agent.ask()
    agent.messages[-1].parts[0].content = "other"
    assert (agent.ask(), agent.status) == (None, 400)


class Supervisor(Agent):
    """Each tool is a sub-agent, whose failure or partial answer becomes the result."""

    def run(self, call):
        path = json.loads(call.arguments)["path"]
        prompt = f'Call write with {{"path": "{path}"}}'
        helper = Agent(self.url, self.session, self.protocol, self.linked, prompt)
        while (turn := helper.ask()) and turn.tool_calls and helper.reading.terminal:
            helper.reply(turn, list(map(helper.run, turn.tool_calls)))
        self.ran += helper.ran
        return ToolResult(call.id, turn.text if turn else "The helper gave up.", call.name)


@every_style
def test_a_sub_agent_is_called_again_only_if_it_had_done_nothing(runs, style):
    answer = agent_on(runs(), style, Supervisor).finish()
    for fault, ran in [
        ("500,on=2", "bac"),
        ("disconnect@first-arg,on=4", "abc"),
        ("500,on=3", "abc"),
        ("truncate@first-text,on=5", "abc"),
    ]:
        agent = agent_on(runs(fault), style, Supervisor)
        assert (agent.finish(), "".join(agent.ran)) == (answer, ran), fault


def test_a_detour_in_a_long_run_reads_only_the_recordings_near_it(runs, monkeypatch):
    def chat(agent, turns):
        for number in range(turns):
            agent.reply(agent.ask(), [Text(f"Say {number}.")])

    recorder = agent_on(runs(), prompt="Say hello.")
    recorder.tools = []
    chat(recorder, 100)
    agent = agent_on(runs("500,on=61"), prompt="Say hello.")
    agent.tools = []
    chat(agent, 60)
    read, question_of = [], recorded.question_of
    monkeypatch.setattr(recorded, "question_of", lambda *a: read.append(1) or question_of(*a))
    agent.ask()
    agent.protocol = ANTHROPIC
    assert agent.ask().text == recorder.messages[121].parts[0].text
    assert len(read) < 25


def test_a_miss_that_is_retried_in_other_shapes_is_reported_once(runs):
    agent_on(runs()).finish()
    agent = agent_on(run := runs(), prompt="Something else.")
    moved = [Message("user", [Text("Some context."), Text("Something else.")])]
    for change in ({}, {"model": "backup"}, {"protocol": ANTHROPIC}, {"messages": moved}):
        vars(agent).update(change)
        agent.ask()
    assert b"no recording matches POST /chat/completions" in agent.body
    agent_on(run, prompt="A third thing.").ask()
    with pytest.raises(Exception, match="Something else") as failure:
        run.raise_for_problems()
    assert str(failure.value).count("no recording matches") == 2
    assert "backup" not in str(failure.value) and "A third thing" in str(failure.value)
