"""A tool loop in any protocol, whose steps a test puts together."""

import json
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, IncompleteRead
from urllib.parse import urlsplit

import pytest

from retape.api import cassette
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.http.exchange import Response, end_to_end
from retape.wire.neutral.model import Conversation, Message, Text, Tool, ToolResult
from retape.wire.reader import read_response
from retape.wire.writer import write_request
from support.broken_traffic import ANTHROPIC, INTERACTIONS, RESPONSES
from support.provider import Provider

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

    def __init__(self, url, session, protocol, linked, prompt=PROMPT):
        self.url, self.session, self.protocol, self.linked = url, session, protocol, linked
        self.messages, self.previous_id = [Message("user", [Text(prompt)])], None
        self.model, self.instructions, self.tools, self.stream = "m", "", TOOLS, True
        self.ran, self.ids, self.turn_ids = [], [], []

    def ask(self, enough=None):
        """The turn as far as it came, or None for a miss. It hangs up once it has `enough`."""
        conversation = Conversation(
            self.model, self.instructions, self.messages, self.tools, stream=self.stream
        )
        conversation.previous_id = self.previous_id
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
        self.status, self.body = answer.status, body
        reading = read_response(
            request, Response(answer.status, end_to_end(answer.getheaders()), body)
        )
        self.reading = reading
        self.ids += [call.id for call in reading.turn.tool_calls] if reading else []
        self.turn_ids += [reading.turn.id] if reading else []
        return reading and reading.turn

    def run(self, call):
        try:
            path = json.loads(call.arguments)["path"]
            assert call.name in ("read", "write") and isinstance(path, str)
        except (ValueError, KeyError, AssertionError):
            return ToolResult(call.id, "Error: no such call", call.name)
        self.ran.append(path)
        return ToolResult(call.id, f"contents of {path}", call.name)

    def call_shop(self, path, document):
        """The body of the answer to a tool's request, or None for a failure."""
        url, headers = urlsplit(self.url), {"content-type": "application/json"}
        with closing(HTTPConnection(url.netloc, timeout=60)) as connection:
            connection.request("POST", f"{url.path}/_/shop{path}", json.dumps(document), headers)
            try:
                answer = connection.getresponse()
                body = answer.read()
            except (OSError, HTTPException):
                return None
        assert answer.status != 400, body
        return body if answer.status == 200 and b'"error"' not in body else None

    def reply(self, turn, parts, *, keeping=None):
        said = [Message("assistant", turn.parts if keeping is None else keeping)]
        added = Message("tool" if isinstance(parts[0], ToolResult) else "user", parts)
        self.messages = [added] if self.linked else [*self.messages, *said, added]
        self.previous_id = turn.id if self.linked else None

    def step(self):
        """Asks, and runs the calls."""
        turn = self.ask()
        assert turn, self.body
        self.reply(turn, [self.run(call) for call in turn.tool_calls])

    def finish(self):
        """Carries on carefully, and gives the final text."""
        for _ in range(10):
            turn = self.ask()
            assert self.status != 400, self.body
            if turn is None or self.reading.terminal is None or turn.error:
                continue
            if not turn.tool_calls:
                return turn.text
            self.reply(turn, [self.run(call) for call in turn.tool_calls])
        pytest.fail("the loop did not end")


@contextmanager
def runs_in(folder):
    """Gives `start(*faults, **settings)`, which opens the next run. The first one records."""

    def answer(call):
        call.reply(b'{"jsonrpc":"2.0","id":1,"result":{"path":"%s"}}' % call.path.encode())

    def start(*faults, **settings):
        if runs:
            runs[-1].close()
        else:
            settings |= {"mode": "once", "upstream": ["mock", f"shop={shop.url}"]}
        runs.append(cassette(folder / "run.tape", faults=faults, set_environment=False, **settings))
        return runs[-1]

    runs = []
    with Provider(answer) as shop:
        try:
            yield start
        finally:
            for run in runs[-1:]:
                run.close()


def style_name(style):
    return style[0] + "-linked" * style[1]
