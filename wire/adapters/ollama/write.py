"""Writes Ollama's requests and responses."""

from collections.abc import Iterator

from ...json.shapes import Json, present
from ...neutral.model import (
    Conversation,
    Message,
    Part,
    Reasoning,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Turn,
)
from ..base.composition import (
    NO_PARAMETERS,
    arguments_object,
    client_tools,
    declaration,
    stop_reason,
    usage_object,
    words,
)
from ..base.envelope import CREATED_AT

ID_PREFIX = ""
CALL_ID_PREFIX = "call_"
SIGNS_CALLS = False
COUNTERS = ("prompt_eval_count", "eval_count", "")
STOP_REASONS = {
    Stop.COMPLETE: "stop",
    Stop.TRUNCATED: "length",
    Stop.TOOL_CALL: "stop",
    Stop.FILTERED: "stop",
}


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text)


def request_body(conversation: Conversation) -> Json:
    system, limit, choice = (
        conversation.instructions,
        conversation.max_tokens,
        conversation.tool_choice,
    )
    # The protocol has no tool choice, so it offers only the tools that may be called.
    tools = [
        {"type": "function", "function": declaration(tool, parameters=tool.schema or NO_PARAMETERS)}
        for tool in client_tools(conversation)
        if choice.mode != "none" and (not choice.names or tool.name in choice.names)
    ]
    messages = [Message("system", [Text(system)])] if system else []
    return present(
        model=conversation.model,
        messages=[m for message in messages + conversation.messages for m in _messages(message)],
        tools=tools or None,
        options=None if limit is None else {"num_predict": limit},
        stream=conversation.stream,
    )


def _messages(message: Message) -> Iterator[Json]:
    others: list[Part] = [part for part in message.parts if not isinstance(part, ToolResult)]
    for part in message.parts:
        if isinstance(part, ToolResult):
            names = present(tool_name=part.name, tool_call_id=part.call_id)
            yield {"role": "tool", "content": part.content, **names}
    if others:
        yield message_of(others) | {"role": message.role}


def message_of(parts: list[Part], first_index: int = 0) -> Json:
    turn = Turn(parts)
    calls = [_call(call, index) for index, call in enumerate(turn.tool_calls, first_index)]
    return present(
        role="assistant",
        content=turn.text,
        thinking=turn.reasoning or None,
        tool_calls=calls or None,
    )


def _call(call: ToolCall, index: int) -> Json:
    function = {"index": index, "name": call.name, "arguments": arguments_object(call)}
    return present(id=call.id, function=function)


def line(model: str | None, message: Json, *, chat: bool) -> Json:
    """A line that is not the last. For generate, it spreads the message out."""
    said = present(response=message.get("content"), thinking=message.get("thinking"))
    body = {"message": message} if chat else said
    return {"model": model, "created_at": CREATED_AT, **body, "done": False}


def _last(asked: Json, turn: Turn, parts: list[Part]) -> Json:
    ending = present(done=True, done_reason=stop_reason(turn, STOP_REASONS))
    counts = usage_object(turn.usage, *COUNTERS[:2]) or {}
    return line(turn.model, message_of(parts), chat="messages" in asked) | ending | counts


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    return _last(asked, turn, turn.parts)


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    calls = 0
    for part in turn.parts:
        pieces: list[Part] = [part] if isinstance(part, ToolCall) else []
        if isinstance(part, Text | Reasoning):
            pieces = [type(part)(word) for word in words(part.text)]
        for piece in pieces:
            yield line(turn.model, message_of([piece], calls), chat="messages" in asked)
        calls += isinstance(part, ToolCall)
    if turn.error is None:
        yield _last(asked, turn, [])
