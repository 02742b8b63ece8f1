"""Healthy exchanges in every protocol, and the means to break them one way at a time."""

import json
from dataclasses import replace

from retape.analyzers.check.checker import Options, check_cassette
from retape.store.cassette import Cassette
from retape.wire.adapters.base.envelope import Failure
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.edit.draft import View
from retape.wire.framing.framer import Framing
from retape.wire.http.exchange import Exchange, Response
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
from retape.wire.stream.events import EventFormat
from retape.wire.writer import write_request, write_response

CHAT, RESPONSES, ANTHROPIC, GEMINI = "openai-chat", "openai-responses", "anthropic", "gemini"
CONVERSE, INVOKE = "bedrock-converse", "bedrock-invoke"
OLLAMA, INTERACTIONS = "ollama", "gemini-interactions"
ALL = tuple(ADAPTERS)
OVER_SSE = [name for name in ALL if Framing.SSE in ADAPTERS[name].envelope.framings]
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "lines": {"type": "integer"}},
    "required": ["path"],
    "additionalProperties": False,
}
TOOLS = [Tool("save", "", SCHEMA), Tool("tidy", "", {"type": "object", "properties": {}})]
# Whether reasoning must be signed depends on the model.
MODELS = {CONVERSE: "anthropic.claude-5", INTERACTIONS: "gemini-3"}
USER = Message("user", [Text("Save my notes.")])
PROSE = Text("The notes are saved, and there is nothing more to do.")


def all_but(*protocols):
    return [protocol for protocol in ALL if protocol not in protocols]


def call(call_id="call_a", arguments='{"path":"notes/today.txt","lines":3}', name="save", **more):
    return ToolCall(call_id, name, arguments, **more)


def other_call():
    return call("call_b", '{"path":"notes/yesterday.txt"}')


def said(*parts):
    return Message("assistant", list(parts))


def results(*calls):
    return Message("tool", [ToolResult(c.id, '{"saved":true}', c.name) for c in calls])


def exchange(protocol, *parts, history=(), turn=None, **asked):
    """A request after `history`, and the response that holds `parts`."""
    asked = {"tools": TOOLS, "stream": True, "messages": [USER, *history], **asked}
    conversation = Conversation(MODELS.get(protocol, "model-3"), **asked)
    stop = Stop.TOOL_CALL if any(isinstance(p, ToolCall) for p in parts) else Stop.COMPLETE
    answer = replace(Turn(list(parts), stop, usage=Usage(40, 12)), **(turn or {}))
    request = write_request(protocol, conversation, "http://provider.invalid", None)
    return Exchange(request, write_response(request, conversation, answer))


def round_trip(protocol, parts, *history, **asked):
    return [exchange(protocol, *parts), exchange(protocol, PROSE, history=history, **asked)]


def with_response(sent, **changes):
    return replace(sent, response=replace(sent.response, **{"chunks": [], **changes}))


def refused(sent, status, headers=(), body=b'{"error":{"message":"Not now."}}', started=None):
    return Exchange(sent.request, Response(status, list(headers), body), started)


def with_request(sent, edit):
    body = json.loads(sent.request.body)
    edit(body)
    return replace(sent, request=replace(sent.request, body=json.dumps(body).encode()))


def swapped(sent, old, new, count=-1):
    view = View(sent.request, sent.response)
    if view.framing is not Framing.EVENT_STREAM:
        assert old in sent.response.body
        return with_response(sent, body=sent.response.body.replace(old, new, count))
    texts = b"\n".join(raw.data for raw in view.raw)
    assert old in texts
    events = zip(texts.replace(old, new, count).split(b"\n"), view.raw, strict=True)
    return with_response(sent, body=b"".join(view.format.encode_data(d, e.name) for d, e in events))


class Stream:
    """A response's payloads, to edit and frame again."""

    def __init__(self, sent):
        self.sent = sent
        self.reading = read_response(sent.request, sent.response)
        self.payloads = list(self.reading.payloads)
        pairs = zip(self.payloads, self.reading.raw, strict=True)
        self.names = {id(payload): raw.name for payload, raw in pairs}

    def events(self, kind):
        return [event for event in self.reading.events if event.kind == kind]

    def holder(self, event):
        holder = self.reading.payloads[event.number - 1]
        for step in event.path[:-1]:
            holder = holder[step]
        return holder

    def put(self, kind, value, which=slice(None)):
        for event in self.events(kind)[which]:
            self.holder(event)[event.path[-1]] = value(event) if callable(value) else value
        return self

    def remove(self, kind, which=slice(None)):
        for event in self.events(kind)[which]:
            del self.holder(event)[event.path[-1]]
        return self

    def place(self, what):
        """Of the first event of a neutral kind, or of a protocol's type."""
        types = [self.names.get(id(p)) or (p or {}).get("type") for p in self.payloads]
        return types.index(what) if what in types else self.events(what)[0].number - 1

    def edit(self, what, change):
        change(self.payloads[self.place(what)])
        return self

    def drop(self, what):
        del self.payloads[self.place(what)]
        return self

    def copy(self, what, after=None):
        self.payloads.insert(self.place(after or what) + 1, dict(self.payloads[self.place(what)]))
        return self

    def until(self, what):
        del self.payloads[self.place(what) + 1 :]
        return self

    def then(self, *payloads):
        self.payloads += payloads
        return self

    def encoded(self, stream, payload):
        if isinstance(payload, Failure):
            return stream.encode_error(payload)
        if payload is None:
            return b"data: [DONE]\n\n"
        name = self.names.get(id(payload)) or stream.envelope.event_name(payload)
        return stream.encode_data(json.dumps(payload, separators=(",", ":")).encode(), name)

    def done(self, renumber=True, **changes):
        if not self.reading.streamed:
            return with_response(self.sent, body=json.dumps(self.payloads[0]).encode(), **changes)
        for number, payload in enumerate(self.payloads if renumber else ()):
            if isinstance(payload, dict) and "sequence_number" in payload:
                payload["sequence_number"] = number
        stream = EventFormat(self.reading.framing, self.reading.adapter.envelope)
        pieces = [self.encoded(stream, payload) for payload in self.payloads]
        return with_response(self.sent, body=b"".join(pieces), **changes)


def findings(exchanges, executions=(), **options):
    exchanges = exchanges if isinstance(exchanges, list) else [exchanges]
    return check_cassette(Cassette("test", exchanges, list(executions)), Options(**options))


def fired(*arguments, **options):
    return [finding.rule.id for finding in findings(*arguments, **options)]
