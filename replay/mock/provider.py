"""The built-in provider: deterministic, offline, and steered by ordinary prompts."""

import re
from base64 import b64encode
from dataclasses import replace
from hashlib import blake2b

from ...limits import MIB
from ...transcript.stored import StoredResponses
from ...wire.adapters.base.adapter import Adapter, StoredHistory
from ...wire.adapters.base.composition import client_tools, opaque_id
from ...wire.adapters.base.envelope import Failure
from ...wire.adapters.registry import ADAPTERS
from ...wire.http.exchange import Request, Response
from ...wire.json.exact import dumps
from ...wire.json.shapes import Json, json_object
from ...wire.neutral.model import (
    Conversation,
    Message,
    Part,
    Preferences,
    Stop,
    Text,
    ToolCall,
    ToolKind,
    Turn,
    Usage,
)
from ...wire.provider.errors import envelope_of, provider_error
from ...wire.reader import read_preferences, read_request, turn_adapter
from ...wire.writer import call_id, json_response, response_id, write_response
from . import script, text
from .embeddings import embeddings
from .script import Wanted
from .values import ImpossibleSchema, example

MODEL = "mock"
# Server-side state is forgotten, oldest first, past either of these.
KEPT_RESPONSES = 4096
KEPT_BYTES = 256 * MIB
SLOW_EVENT_MS = 20
_SLOWLY = re.compile(r"\bslowly (?:count|write|say|call)\b", re.I)


class _Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class MockProvider:
    """Answers requests in every protocol, and keeps the responses that later ones may continue."""

    def __init__(self) -> None:
        self._count = 0
        # By response id: the conversation up to and with it, and about how many bytes that is.
        self._kept = StoredResponses[tuple[Conversation, int]](KEPT_RESPONSES, KEPT_BYTES)

    def answer(self, request: Request) -> Response:
        self._count += 1
        # The body is in it so that runs appended to one cassette do not share ids.
        seed = f"{self._count}:{blake2b(request.body).hexdigest()}"
        request_id = opaque_id("req_", seed)
        try:
            if request.method == "POST" and (adapter := turn_adapter(request)):
                return self._take_turn(request, adapter, seed)
            return json_response(request, _other_answer(request), request_id)
        except _Refusal as refusal:
            message = f"retape mock: {refusal}"
            failure = Failure(refusal.status, message, request_id, code=refusal.code)
            return provider_error(request, failure)

    def _take_turn(self, request: Request, adapter: Adapter, seed: str) -> Response:
        asked, preferences = _read(request), read_preferences(request)
        conversation, size = self._continued(asked, adapter.dialect.history)
        try:
            parts = _compose(conversation, preferences, adapter, seed)
        except ImpossibleSchema as error:
            raise _Refusal(400, f"no value can be made for a schema: {error}.") from error
        turn = _finish(parts, conversation, response_id(adapter.name, seed))
        if preferences.stored and turn.id:
            messages = [*conversation.messages, Message("assistant", turn.parts)]
            size += len(request.body)
            self._kept.keep(turn.id, (replace(conversation, messages=messages), size), size)
        response = write_response(request, asked, turn)
        if _SLOWLY.search(script.split_at_prompt(conversation.messages)[1]):
            ends = enumerate(response.chunks, 1)
            response.chunks = [(end, number * SLOW_EVENT_MS) for number, (end, _) in ends]
            response.end_ms = len(response.chunks) * SLOW_EVENT_MS
        return response

    def _continued(
        self, asked: Conversation, history: StoredHistory | None
    ) -> tuple[Conversation, int]:
        if not (asked.previous_id and history):
            return asked, 0
        if not (stored := self._kept.continued_by(asked)):
            message = f"no stored response has the id {asked.previous_id}. Send the whole history."
            raise _Refusal(history.unknown_status, message, history.unknown_code)
        before, size = stored
        whole = replace(asked, messages=before.messages + asked.messages)
        if history.inherits_setup:
            whole.tools = asked.tools or before.tools
            whole.instructions = asked.instructions or before.instructions
        return whole, size


def _other_answer(request: Request) -> Json:
    """A token count, a model list or embeddings."""
    if request.endpoint.path.endswith("/embeddings"):
        if vectors := embeddings(json_object(request.body) or {}):
            return vectors
        raise _Refusal(400, "embeddings need an `input`, and `dimensions` from 1 to 3072.")
    envelope = envelope_of(request)
    counted = envelope.token_count(request, lambda asking: text.input_tokens(_read(asking)))
    if document := counted or envelope.model_list(request, MODEL):
        return document
    titles = ", ".join(dict.fromkeys(adapter.dialect.title for adapter in ADAPTERS.values()))
    raise _Refusal(
        404,
        f"{request.method} {request.endpoint.path} is not served. "
        f"The mock answers {titles}, embeddings, token counts and model lists.",
    )


def _read(request: Request) -> Conversation:
    conversation = read_request(request)
    if conversation is None or json_object(request.body) is None:
        raise _Refusal(400, "the request's body is not JSON in the shape of its protocol.")
    if not (conversation.messages or conversation.previous_id or conversation.instructions):
        raise _Refusal(400, "the request has no messages.")
    if conversation.max_tokens is not None and conversation.max_tokens < 1:
        raise _Refusal(400, "the token limit must be at least 1.")
    return conversation


def _compose(
    conversation: Conversation, preferences: Preferences, adapter: Adapter, seed: str
) -> list[Part]:
    before, prompt, since = script.split_at_prompt(conversation.messages)
    results = script.results_in(since)
    due = _calls_due(conversation, prompt, [call for call, _ in results])
    signature = b64encode(blake2b(seed.encode(), digest_size=48).digest()).decode()
    writer = adapter.dialect.codec.writer
    parts: list[Part] = []
    if preferences.reasoning:
        plan = f"I will call {due[0].tool.name}." if due else "I can answer now."
        parts.append(writer.reasoning(plan, signature))
    if results:
        due = [script.with_edit(wanted, prompt, results[-1][1].content) for wanted in due]
    elif due and (numbers := text.counted(prompt)):
        parts.append(Text(numbers))
    for index, wanted in enumerate(due if conversation.parallel_calls else due[:1]):
        tool, signed = wanted.tool, index == 0 and writer.SIGNS_CALLS
        call = ToolCall(
            call_id(adapter.name, seed, index), tool.name, _arguments(wanted), tool.kind
        )
        parts.append(
            replace(call, signature=signature if signed else None, namespace=tool.namespace)
        )
    if due:
        return parts
    said = text.reply(prompt, [conversation.instructions, *text.texts_in(before)], results)
    if preferences.output_schema is not None:
        # An empty schema is how a request asks for any JSON at all.
        schema = preferences.output_schema
        said = dumps(example(schema) if schema else {"answer": said}).decode()
    return [*parts, Text(said)]


def _calls_due(
    conversation: Conversation, prompt: str, answered: list[ToolCall | None]
) -> list[Wanted]:
    choice = conversation.tool_choice
    offered = client_tools(conversation)
    allowed = [tool for tool in offered if not choice.names or tool.name in choice.names]
    provided = len(offered) < len(conversation.tools)
    if choice.mode == "required" and not allowed and not provided:
        raise _Refusal(400, "the tool choice requires a tool that the request does not offer.")
    if choice.mode == "none" or not allowed:
        return []
    named = script.steps_named(prompt, offered)
    steps = [[wanted for wanted in step if wanted.tool in allowed] for step in named or ()]
    if named is None:
        steps = [[Wanted(script.best_fit(prompt, allowed))]]
    due = script.still_due(steps, answered)
    if due or choice.mode != "required":
        return due
    return [Wanted(script.best_fit(prompt, allowed))]


def _arguments(wanted: Wanted) -> str:
    if wanted.arguments is not None:
        return wanted.arguments
    if wanted.tool.kind is ToolKind.CUSTOM:
        return "example"
    return dumps(example(wanted.tool.schema)).decode()


def _finish(parts: list[Part], conversation: Conversation, name: str) -> Turn:
    limit = conversation.max_tokens
    turn = Turn(parts, id=name, model=conversation.model or MODEL)
    turn.stop = Stop.TOOL_CALL if turn.tool_calls else Stop.COMPLETE
    spent = sum(text.tokens(text.text_of(part)) for part in parts)
    if (kept := text.within(parts, limit)) is not None:
        turn.parts, turn.stop, spent = kept, Stop.TRUNCATED, limit
    turn.usage = Usage(text.input_tokens(conversation), spent)
    return turn
