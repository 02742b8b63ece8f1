"""Writes OpenAI Chat Completions requests and responses."""

from collections.abc import Iterator

from ...json.shapes import Json, present
from ...neutral.model import (
    Conversation,
    Message,
    Reasoning,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolKind,
    ToolResult,
    Turn,
)
from ..base.composition import (
    client_tools,
    declaration,
    fragments,
    stop_reason,
    usage_object,
    words,
)
from ..base.envelope import CREATED

ID_PREFIX = "chatcmpl-"
CALL_ID_PREFIX = "call_"
SIGNS_CALLS = False
COUNTERS = ("prompt_tokens", "completion_tokens", "total_tokens")
STOP_REASONS = {
    Stop.COMPLETE: "stop",
    Stop.TRUNCATED: "length",
    Stop.TOOL_CALL: "tool_calls",
    Stop.FILTERED: "content_filter",
}


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text)


def request_body(conversation: Conversation) -> Json:
    system = conversation.instructions
    messages = [{"role": "system", "content": system}] if system else []
    messages += [written for message in conversation.messages for written in _messages(message)]
    tools = [_tool(tool) for tool in client_tools(conversation)]
    with_usage = conversation.stream and conversation.wants_usage
    return present(
        model=conversation.model,
        messages=messages,
        tools=tools or None,
        tool_choice=_tool_choice(conversation) if tools else None,
        parallel_tool_calls=None if conversation.parallel_calls else False,
        max_completion_tokens=conversation.max_tokens,
        stream=conversation.stream or None,
        stream_options={"include_usage": True} if with_usage else None,
    )


def _messages(message: Message) -> Iterator[Json]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_call_id": part.call_id, "content": part.content}
    if message.role == "assistant":
        yield _assistant(Turn(message.parts))
    elif texts := [part.text for part in message.parts if isinstance(part, Text)]:
        content = texts[0] if len(texts) == 1 else [{"type": "text", "text": t} for t in texts]
        yield {"role": "user" if message.role == "tool" else message.role, "content": content}


def _assistant(turn: Turn) -> Json:
    calls = [call_object(call, call.arguments or "") for call in turn.tool_calls]
    return {
        "role": "assistant",
        "content": turn.text or (None if calls else ""),
        **present(reasoning_content=turn.reasoning or None, tool_calls=calls or None),
    }


def _kind(kind: ToolKind) -> tuple[str, str]:
    """A call's type, and the key of its arguments."""
    return ("custom", "input") if kind is ToolKind.CUSTOM else ("function", "arguments")


def call_object(call: ToolCall, arguments: str) -> Json:
    kind, key = _kind(call.kind)
    # Gemini's OpenAI-compatible endpoint wants its signature back here.
    extra = {"google": {"thought_signature": call.signature}} if call.signature else None
    return present(id=call.id, type=kind, extra_content=extra) | {
        kind: {"name": call.name, key: arguments}
    }


def _tool(tool: Tool) -> Json:
    kind, _ = _kind(tool.kind)
    return {
        "type": kind,
        kind: declaration(tool, parameters=tool.schema, strict=tool.strict or None),
    }


def _tool_choice(conversation: Conversation) -> Json | str | None:
    choice = conversation.tool_choice
    if not choice.names:
        return None if choice.mode == "auto" else choice.mode
    kinds = {tool.name: _kind(tool.kind)[0] for tool in conversation.tools}
    named: list[Json] = [
        {"type": (kind := kinds.get(name, "function")), kind: {"name": name}}
        for name in choice.names
    ]
    if choice.mode == "required" and len(named) == 1:
        return named[0]
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.mode, "tools": named}}


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    choice = {
        "index": 0,
        "message": _assistant(turn) | {"refusal": None},
        "logprobs": None,
        "finish_reason": stop_reason(turn, STOP_REASONS),
    }
    return _completion(turn, "chat.completion", [choice]) | present(
        usage=usage_object(turn.usage, *COUNTERS)
    )


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    opens_with_call = turn.tool_calls and not turn.text
    yield _chunk(turn, {"role": "assistant", "content": None if opens_with_call else ""})
    for part in turn.parts:
        if isinstance(part, Text | Reasoning):
            key = "content" if isinstance(part, Text) else "reasoning_content"
            yield from (_chunk(turn, {key: word}) for word in words(part.text))
    for index, call in enumerate(turn.tool_calls):
        yield from (_chunk(turn, delta) for delta in call_deltas(call, index))
    if turn.error is not None:
        return
    yield _chunk(turn, {}, stop_reason(turn, STOP_REASONS))
    if conversation.wants_usage and turn.usage:
        yield _completion(turn, "chat.completion.chunk", []) | {
            "usage": usage_object(turn.usage, *COUNTERS)
        }


def call_deltas(call: ToolCall, index: int) -> Iterator[Json]:
    kind, key = _kind(call.kind)
    yield {"tool_calls": [{"index": index} | call_object(call, "")]}
    for fragment in fragments(call.arguments):
        yield {"tool_calls": [{"index": index, kind: {key: fragment}}]}


def _chunk(turn: Turn, delta: Json, finish: str | None = None) -> Json:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    return _completion(turn, "chat.completion.chunk", [choice])


def _completion(turn: Turn, kind: str, choices: list[Json]) -> Json:
    return {
        "id": turn.id,
        "object": kind,
        "created": CREATED,
        "model": turn.model,
        "choices": choices,
    }
