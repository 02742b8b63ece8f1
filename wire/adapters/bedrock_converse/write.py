"""Writes Converse requests and responses."""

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

ID_PREFIX = ""
CALL_ID_PREFIX = "tooluse_"
SIGNS_CALLS = False
COUNTERS = ("inputTokens", "outputTokens", "totalTokens")
STOP_REASONS = {
    Stop.COMPLETE: "end_turn",
    Stop.TRUNCATED: "max_tokens",
    Stop.TOOL_CALL: "tool_use",
    Stop.FILTERED: "content_filtered",
}
CONTENT = ("output", "message", "content")
INDEX = "contentBlockIndex"
# The protocol refuses a text block that is blank.
_NO_RESULT = "(empty)"


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text, signature=signature)


def request_body(conversation: Conversation) -> Json:
    system, limit = conversation.instructions, conversation.max_tokens
    messages = grouped_messages(conversation, _blocks)
    return present(
        messages=[{"role": role, "content": blocks} for role, blocks in messages],
        system=[{"text": system}] if system else None,
        inferenceConfig=None if limit is None else {"maxTokens": limit},
        toolConfig=_tool_config(conversation),
    )


def _tool_config(conversation: Conversation) -> Json | None:
    """The protocol cannot forbid calls, and needs the tools of any history that has some."""
    specs = [
        declaration(
            tool,
            inputSchema={"json": NO_PARAMETERS if tool.schema is None else tool.schema},
            strict=tool.strict or None,
        )
        for tool in choosable_tools(conversation)
    ]
    choice: Json | None = {"any": {}} if conversation.tool_choice.mode == "required" else None
    if name := forced_tool(conversation):
        choice = {"tool": {"name": name}}
    tools = [{"toolSpec": spec} for spec in specs]
    return present(tools=tools, toolChoice=choice) if tools else None


def _blocks(parts: list[Part]) -> list[Json]:
    return [block for block in map(content_block, parts) if block]


def content_block(part: Part) -> Json | None:
    if isinstance(part, Text) and part.text:
        return {"text": part.text}
    if isinstance(part, Reasoning):
        said = present(text=part.text, signature=part.signature)
        return {"reasoningContent": {"reasoningText": said}}
    if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
        return {"toolUse": present(toolUseId=part.id, name=part.name, input=arguments_object(part))}
    if isinstance(part, ToolResult):
        content = [{"text": part.content if part.content.strip() else _NO_RESULT}]
        status = "error" if part.is_error else None
        return {"toolResult": present(toolUseId=part.call_id, content=content, status=status)}
    return None


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    return {
        "output": {"message": {"role": "assistant", "content": _blocks(turn.parts)}},
        "stopReason": stop_reason(turn, STOP_REASONS),
        **_metadata(turn),
    }


def _metadata(turn: Turn) -> Json:
    return present(usage=usage_object(turn.usage, *COUNTERS), metrics={"latencyMs": 0})


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    yield {"role": "assistant"}
    for index, part in enumerate(part for part in turn.parts if content_block(part)):
        yield from block_events(part, index)
    if turn.error is None:
        yield {"stopReason": stop_reason(turn, STOP_REASONS)}
        yield _metadata(turn)


def block_events(part: Part, index: int) -> Iterator[Json]:
    if isinstance(part, ToolCall):
        yield {INDEX: index, "start": {"toolUse": present(toolUseId=part.id, name=part.name)}}
    yield from ({INDEX: index, "delta": delta} for delta in _deltas(part))
    yield {INDEX: index}


def _deltas(part: Part) -> Iterator[Json]:
    if isinstance(part, Text):
        yield from ({"text": word} for word in words(part.text))
    elif isinstance(part, Reasoning):
        yield from ({"reasoningContent": {"text": word}} for word in words(part.text))
        if part.signature:
            yield {"reasoningContent": {"signature": part.signature}}
    elif isinstance(part, ToolCall):
        yield from ({"toolUse": {"input": piece}} for piece in fragments(part.arguments))
