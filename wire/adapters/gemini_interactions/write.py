"""Writes Interactions requests and responses."""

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
    ToolKind,
    ToolResult,
    Turn,
)
from ..base.composition import (
    arguments_object,
    client_tools,
    declaration,
    fragments,
    stop_reason,
    usage_object,
    words,
)
from ..base.envelope import CREATED_AT
from . import TERMINAL

ID_PREFIX = "v1_"
CALL_ID_PREFIX = "fc_"
SIGNS_CALLS = False
COUNTERS = ("total_input_tokens", "total_output_tokens", "total_tokens")
STOP_REASONS = {
    Stop.COMPLETE: "completed",
    Stop.TRUNCATED: "incomplete",
    Stop.TOOL_CALL: "requires_action",
    Stop.FILTERED: "incomplete",
}
_TEXT_STEPS = {"assistant": "model_output", "system": "system_input"}
_MODES = {"required": "any", "none": "none"}


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text, signature=signature)


def request_body(conversation: Conversation) -> Json:
    tools = [
        {"type": "function", **declaration(tool, parameters=tool.schema)}
        for tool in client_tools(conversation)
    ]
    choice = conversation.tool_choice
    chosen: Json | str | None = _MODES.get(choice.mode)
    if choice.names:
        chosen = {"allowed_tools": {"mode": chosen or "validated", "tools": list(choice.names)}}
    config = present(
        max_output_tokens=conversation.max_tokens, tool_choice=chosen if tools else None
    )
    return present(
        model=conversation.model,
        system_instruction=conversation.instructions or None,
        input=[step for message in conversation.messages for step in _steps(message)],
        tools=tools or None,
        generation_config=config or None,
        previous_interaction_id=conversation.previous_id,
        stream=conversation.stream or None,
    )


def _steps(message: Message) -> list[Json]:
    return [step for part in message.parts if (step := step_of(part, message.role))]


def step_of(part: Part, role: str = "assistant") -> Json | None:
    if isinstance(part, Text) and part.text:
        return {"type": _TEXT_STEPS.get(role, "user_input"), "content": [_text(part.text)]}
    if isinstance(part, Reasoning):
        summary = [_text(part.text)] if part.text else None
        return present(type="thought", summary=summary, signature=part.signature)
    if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
        call = present(id=part.id, name=part.name, arguments=arguments_object(part))
        return present(type="function_call", **call, signature=part.signature)
    if isinstance(part, ToolResult):
        result = present(call_id=part.call_id, name=part.name, result=part.content)
        return present(type="function_result", **result, is_error=part.is_error or None)
    return None


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _interaction(turn: Turn, status: str | None) -> Json:
    return {"id": turn.id, "object": "interaction", "model": turn.model, "status": status}


def _ended(turn: Turn) -> Json:
    usage = usage_object(turn.usage, *COUNTERS)
    times = present(created=CREATED_AT, updated=CREATED_AT, usage=usage)
    return _interaction(turn, stop_reason(turn, STOP_REASONS)) | times


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    return _ended(turn) | {"steps": _steps(Message("assistant", turn.parts))}


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    yield {"event_type": "interaction.created", "interaction": _interaction(turn, "in_progress")}
    update = {"interaction_id": turn.id, "status": "in_progress"}
    yield {"event_type": "interaction.status_update", **update}
    for index, part in enumerate(part for part in turn.parts if step_of(part)):
        yield from step_events(part, index)
    if turn.error is None:
        yield {"event_type": TERMINAL, "interaction": _ended(turn)}


def step_events(part: Part, index: int) -> Iterator[Json]:
    step = step_of(part) or {}
    opening: Json = (
        step | {"arguments": {}} if isinstance(part, ToolCall) else {"type": step["type"]}
    )
    yield {"event_type": "step.start", "index": index, "step": opening}
    yield from ({"event_type": "step.delta", "index": index, "delta": d} for d in _deltas(part))
    yield {"event_type": "step.stop", "index": index}


def _deltas(part: Part) -> Iterator[Json]:
    if isinstance(part, Text):
        yield from map(_text, words(part.text))
    elif isinstance(part, Reasoning):
        yield from ({"type": "thought_summary", "content": _text(w)} for w in words(part.text))
        if part.signature:
            yield {"type": "thought_signature", "signature": part.signature}
    elif isinstance(part, ToolCall):
        yield from ({"type": "arguments_delta", "arguments": f} for f in fragments(part.arguments))
