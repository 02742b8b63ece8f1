"""After a fault, replay answers requests that were never recorded, and only those."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection, IncompleteRead
from urllib.parse import urlsplit

import pytest
from support import eventually
from support.broken_traffic import ANTHROPIC, INTERACTIONS, RESPONSES
from support.sdk_loops import mock_proxies

from retape.wire.adapters.registry import ADAPTERS
from retape.wire.http.exchange import Response, end_to_end
from retape.wire.neutral.model import Conversation, Message, Text, Tool, ToolResult
from retape.wire.reader import read_response
from retape.wire.writer import write_request

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [Tool("read", "", SCHEMA), Tool("write", "", SCHEMA)]
PROMPT = 'Call read with {"path": "a"} and read with {"path": "b"}, then write with {"path": "c"}'
STYLES = [
    *((protocol, False) for protocol in ADAPTERS),
    (RESPONSES, True),
    (ANTHROPIC, True),
    (INTERACTIONS, True),
]


class Agent:
    """Each step of a tool loop, for a test to put together."""

    def __init__(self, url, session, protocol, linked):
        self.url, self.session, self.protocol, self.linked = url, session, protocol, linked
        self.messages, self.previous_id = [Message("user", [Text(PROMPT)])], None
        self.ran, self.ids = [], []

    def ask(self, enough=None):
        """The turn as far as it came, or None for a miss. It hangs up once it has `enough`."""
        conversation = Conversation(
            "m", "", self.messages, TOOLS, stream=True, previous_id=self.previous_id
        )
        request = write_request(self.protocol, conversation, self.url, "key")
        if self.linked and self.protocol == ANTHROPIC and not self.previous_id:
            request.body = json.dumps(
                json.loads(request.body) | {"thread": {"type": "create"}}
            ).encode()
        connection = HTTPConnection(host := urlsplit(self.url).netloc, timeout=60)
        connection.request("POST", request.url.partition(host)[2], request.body)
        with closing(connection), connection.getresponse() as answer:
            body = b""
            with suppress(IncompleteRead):
                while not (enough and enough(request, body)) and (chunk := answer.read1()):
                    body += chunk
        self.status = answer.status
        reading = read_response(
            request, Response(answer.status, end_to_end(answer.getheaders()), body)
        )
        self.reading = reading
        self.ids += [call.id for call in reading.turn.tool_calls] if reading else []
        return reading and reading.turn

    def run(self, call):
        try:
            path = json.loads(call.arguments)["path"]
            assert call.name in ("read", "write") and isinstance(path, str)
        except (ValueError, KeyError, AssertionError):
            return ToolResult(call.id, "Error: no such call", call.name)
        self.ran.append(path)
        return ToolResult(call.id, f"contents of {path}", call.name)

    def reply(self, turn, parts, *, keeping=None):
        said = [Message("assistant", turn.parts if keeping is None else keeping)]
        added = Message("tool" if isinstance(parts[0], ToolResult) else "user", parts)
        self.messages = [added] if self.linked else [*self.messages, *said, added]
        self.previous_id = turn.id if self.linked else None

    def finish(self):
        """Carries on carefully, and gives the final text."""
        for _ in range(10):
            turn = self.ask()
            assert self.status != 400, self.session.outcome().misses
            if turn is None or self.reading.terminal is None or turn.error:
                continue
            if not turn.tool_calls:
                return turn.text
            self.reply(turn, [self.run(call) for call in turn.tool_calls])
        pytest.fail("the loop did not end")


def has_text(request, body):
    reading = read_response(request, Response(200, [("content-type", "")], body))
    return reading and reading.turn.text


@pytest.fixture(scope="module", params=STYLES, ids=lambda style: style[0] + "-linked" * style[1])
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
