"""Writes Anthropic Messages requests and responses."""

from collections.abc import Iterator

from ...json.shapes import Json, present
from ...neutral.model import (
    Conversation,
    Part,
    Reasoning,
    Stop,
    Text,
    ToolCall,
    ToolKind,
    ToolResult,
    Turn,
)
from ..base.composition import (
    NO_PARAMETERS,
    arguments_object,
    choosable_tools,
    declaration,
    forced_tool,
    fragments,
    grouped_messages,
    stop_reason,
    usage_object,
    words,
)

ID_PREFIX = "msg_"
CALL_ID_PREFIX = "toolu_"
SIGNS_CALLS = False
COUNTERS = ("input_tokens", "output_tokens", "total_tokens")
STOP_REASONS = {
    Stop.COMPLETE: "end_turn",
    Stop.TRUNCATED: "max_tokens",
    Stop.TOOL_CALL: "tool_use",
    Stop.FILTERED: "refusal",
}
# The protocol requires a limit.
DEFAULT_MAX_TOKENS = 4096


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text, signature=signature)


def request_body(conversation: Conversation) -> Json:
    previous = conversation.previous_id
    tools = [
        declaration(
            tool,
            input_schema=NO_PARAMETERS if tool.schema is None else tool.schema,
            strict=tool.strict or None,
        )
        for tool in choosable_tools(conversation)
    ]
    messages = grouped_messages(conversation, _blocks)
    return present(
        model=conversation.model,
        max_tokens=conversation.max_tokens or DEFAULT_MAX_TOKENS,
        system=conversation.instructions or None,
        messages=[{"role": role, "content": blocks} for role, blocks in messages],
        tools=tools or None,
        tool_choice=_tool_choice(conversation) if tools else None,
        thread={"type": "continue", "previous_message_id": previous} if previous else None,
        stream=conversation.stream or None,
    )


def _tool_choice(conversation: Conversation) -> Json | None:
    choice = conversation.tool_choice
    single: Json = {} if conversation.parallel_calls else {"disable_parallel_tool_use": True}
    if name := forced_tool(conversation):
        return {"type": "tool", "name": name, **single}
    if choice.mode == "none":
        return {"type": "none"}
    if choice.mode == "required":
        return {"type": "any", **single}
    return {"type": "auto", **single} if single else None


def _blocks(parts: list[Part]) -> list[Json]:
    return [block for block in map(content_block, parts) if block]


def content_block(part: Part) -> Json | None:
    if isinstance(part, Text) and part.text:
        return {"type": "text", "text": part.text}
    if isinstance(part, Reasoning):
        return {"type": "thinking", "thinking": part.text, "signature": part.signature or ""}
    if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
        return present(type="tool_use", id=part.id, name=part.name, input=arguments_object(part))
    if isinstance(part, ToolResult):
        return present(
            type="tool_result",
            tool_use_id=part.call_id,
            content=part.content,
            is_error=part.is_error or None,
        )
    return None


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    return {
        "id": turn.id,
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": _blocks(turn.parts),
        "stop_reason": stop_reason(turn, STOP_REASONS),
        "stop_sequence": None,
        **present(usage=usage_object(turn.usage, *COUNTERS[:2])),
    }


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    final = whole(asked, conversation, turn)
    usage: Json | None = final.get("usage")
    opening: Json = final | {"content": [], "stop_reason": None}
    opening |= present(usage=usage and usage | {"output_tokens": 0})
    yield {"type": "message_start", "message": opening}
    for index, part in enumerate(part for part in turn.parts if content_block(part)):
        yield from block_events(part, index)
    if turn.error is None:
        delta = {"stop_reason": final["stop_reason"], "stop_sequence": None}
        yield present(type="message_delta", delta=delta, usage=usage)
        yield {"type": "message_stop"}


def block_events(part: Part, index: int) -> Iterator[Json]:
    block = content_block(part) or {}
    empty: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
    opening = {key: empty.get(key, value) for key, value in block.items()}
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    for delta in _deltas(part):
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _deltas(part: Part) -> Iterator[Json]:
    if isinstance(part, Text):
        yield from ({"type": "text_delta", "text": word} for word in words(part.text))
    elif isinstance(part, Reasoning):
        yield from ({"type": "thinking_delta", "thinking": word} for word in words(part.text))
        if part.signature:
            yield {"type": "signature_delta", "signature": part.signature}
    elif isinstance(part, ToolCall):
        for fragment in ["", *fragments(part.arguments)]:
            yield {"type": "input_json_delta", "partial_json": fragment}
