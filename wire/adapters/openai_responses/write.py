"""Writes OpenAI Responses requests and responses."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ...json.shapes import Json, present
from ...neutral.model import (
    Conversation,
    Message,
    Part,
    Reasoning,
    Stop,
    Text,
    Tool,
    ToolCall,
    ToolKind,
    ToolResult,
    Turn,
    Usage,
)
from ..base.composition import client_tools, declaration, fragments, opaque_id, words
from ..base.envelope import CREATED

ID_PREFIX = "resp_"
CALL_ID_PREFIX = "call_"
SIGNS_CALLS = False
COUNTERS = ("input_tokens", "output_tokens", "total_tokens")
INCOMPLETE_REASONS = {Stop.TRUNCATED: "max_output_tokens", Stop.FILTERED: "content_filter"}
# The settings that a response repeats from its request, with their defaults.
_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "store": True,
    "tool_choice": "auto",
    "tools": [],
}


def reasoning(text: str, signature: str) -> Reasoning:
    return Reasoning(text, opaque_id("rs_", signature), signature)


def request_body(conversation: Conversation) -> Json:
    custom = {
        part.id
        for message in conversation.messages
        for part in message.parts
        if isinstance(part, ToolCall) and part.kind is ToolKind.CUSTOM
    }
    tools = _tools(client_tools(conversation))
    return present(
        model=conversation.model,
        instructions=conversation.instructions or None,
        input=[item for message in conversation.messages for item in _input(message, custom)],
        tools=tools or None,
        tool_choice=_tool_choice(conversation) if tools else None,
        parallel_tool_calls=None if conversation.parallel_calls else False,
        max_output_tokens=conversation.max_tokens,
        previous_response_id=conversation.previous_id,
        stream=conversation.stream or None,
    )


def _input(message: Message, custom_calls: set[str | None]) -> Iterator[Json]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            kind = "custom_tool_call" if part.call_id in custom_calls else "function_call"
            yield {"type": f"{kind}_output", "call_id": part.call_id, "output": part.content}
        elif isinstance(part, Reasoning):
            yield _reasoning(part)
        elif isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            yield call_item(part)
        elif isinstance(part, Text) and message.role == "assistant":
            yield {"type": "message", "role": "assistant", "content": part.text}
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    if texts and message.role != "assistant":
        content = [{"type": "input_text", "text": text} for text in texts]
        yield {"role": "user" if message.role == "tool" else message.role, "content": content}


def _reasoning(part: Reasoning) -> Json:
    summary = [{"type": "summary_text", "text": part.text}] if part.text else []
    return present(id=part.id, type="reasoning", summary=summary, encrypted_content=part.signature)


def call_item(call: ToolCall) -> Json:
    custom = call.kind is ToolKind.CUSTOM
    kind, key = ("custom_tool_call", "input") if custom else ("function_call", "arguments")
    return present(type=kind, call_id=call.id, name=call.name, namespace=call.namespace) | {
        key: call.arguments or ""
    }


def _tools(tools: list[Tool]) -> list[Json]:
    written: list[Json] = []
    for name, members in groupby(tools, lambda tool: tool.namespace):
        group = [_tool(tool) for tool in members]
        space = {"type": "namespace", "name": name, "description": name, "tools": group}
        written += [space] if name else group
    return written


def _tool(tool: Tool) -> Json:
    named = declaration(tool)
    if tool.kind is ToolKind.CUSTOM:
        return {"type": "custom", **named}
    return {"type": "function", **named, "parameters": tool.schema, "strict": tool.strict}


def _tool_choice(conversation: Conversation) -> Json | str | None:
    choice = conversation.tool_choice
    if not choice.names:
        return None if choice.mode == "auto" else choice.mode
    kinds = {tool.name: _tool(tool)["type"] for tool in conversation.tools}
    named = [{"type": kinds.get(name, "function"), "name": name} for name in choice.names]
    if choice.mode == "required" and len(named) == 1:
        return named[0]
    return {"type": "allowed_tools", "mode": choice.mode, "tools": named}


def whole(asked: Json, conversation: Conversation, turn: Turn) -> Json:
    output = [_item(part, turn, index) for index, part in enumerate(turn.parts)]
    reason = INCOMPLETE_REASONS.get(turn.stop)
    failed = turn.error is not None
    return {
        "id": turn.id,
        "object": "response",
        "created_at": CREATED,
        "status": "failed" if failed else "incomplete" if reason else "completed",
        "error": {"code": "server_error", "message": turn.error} if failed else None,
        "incomplete_details": {"reason": reason} if reason else None,
        "model": turn.model,
        "output": [item for item in output if item],
        **{key: asked.get(key, default) for key, default in _ECHOED.items()},
        "usage": _usage(turn.usage),
    }


def message_item(item_id: str, text: str, status: str = "completed") -> Json:
    content: list[Json] = [{"type": "output_text", "annotations": [], "logprobs": [], "text": text}]
    return {
        "id": item_id,
        "type": "message",
        "status": status,
        "role": "assistant",
        "content": content,
    }


def _item(part: Part, turn: Turn, index: int) -> Json | None:
    cut_short = turn.stop in INCOMPLETE_REASONS and index == len(turn.parts) - 1
    status = "incomplete" if cut_short else "completed"
    if isinstance(part, Text):
        return message_item(opaque_id("msg_", turn.id, index), part.text, status)
    if isinstance(part, Reasoning):
        return {"id": opaque_id("rs_", turn.id, index)} | _reasoning(part)
    if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
        item_id = opaque_id("ctc_" if part.kind is ToolKind.CUSTOM else "fc_", turn.id, index)
        return present(id=item_id, **call_item(part), status=status)
    return None


def _usage(usage: Usage | None) -> Json | None:
    return usage and present(
        input_tokens=usage.input,
        input_tokens_details={"cached_tokens": 0, "cache_write_tokens": 0},
        output_tokens=usage.output,
        output_tokens_details={"reasoning_tokens": 0},
        total_tokens=(usage.input or 0) + (usage.output or 0),
    )


def events(asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]:
    final = whole(asked, conversation, turn)
    opening: Json = final | dict.fromkeys(("error", "incomplete_details", "usage"))
    opening |= {"status": "in_progress", "output": []}
    stream = [_event("created", response=opening), _event("in_progress", response=opening)]
    for index, item in enumerate(final["output"]):
        stream += item_events(item, index)
    stream.append(_event(final["status"], response=final))
    return (event | {"sequence_number": number} for number, event in enumerate(stream))


def item_events(item: Json, index: int) -> Iterator[Json]:
    """The events that stream one finished output item."""
    key, stream = _STREAMED[item["type"]]
    opening = item | {key: type(item[key])()}
    if "status" in opening:
        opening["status"] = "in_progress"
    yield _event("output_item.added", output_index=index, item=opening)
    for event in stream(item[key]):
        yield event | {"item_id": item["id"], "output_index": index}
    yield _event("output_item.done", output_index=index, item=item)


def _event(kind: str, **members: Any) -> Json:
    return {"type": f"response.{kind}", **members}


def _content_events(content: list[Json]) -> Iterator[Json]:
    for index, part in enumerate(content):
        yield _event("content_part.added", content_index=index, part=part | {"text": ""})
        for word in words(part["text"]):
            yield _event("output_text.delta", content_index=index, delta=word, logprobs=[])
        yield _event("output_text.done", content_index=index, text=part["text"], logprobs=[])
        yield _event("content_part.done", content_index=index, part=part)


def _summary_events(summary: list[Json]) -> Iterator[Json]:
    for index, part in enumerate(summary):
        yield _event("reasoning_summary_part.added", summary_index=index, part=part | {"text": ""})
        for word in words(part["text"]):
            yield _event("reasoning_summary_text.delta", summary_index=index, delta=word)
        yield _event("reasoning_summary_text.done", summary_index=index, text=part["text"])
        yield _event("reasoning_summary_part.done", summary_index=index, part=part)


def _argument_events(arguments: str) -> Iterator[Json]:
    for fragment in fragments(arguments):
        yield _event("function_call_arguments.delta", delta=fragment)
    yield _event("function_call_arguments.done", arguments=arguments)


def _input_events(text: str) -> Iterator[Json]:
    for fragment in fragments(text):
        yield _event("custom_tool_call_input.delta", delta=fragment)
    yield _event("custom_tool_call_input.done", input=text)


# Each type of item: the member that is streamed, and how.
_STREAMED: dict[str, tuple[str, Any]] = {
    "message": ("content", _content_events),
    "reasoning": ("summary", _summary_events),
    "function_call": ("arguments", _argument_events),
    "custom_tool_call": ("input", _input_events),
}
