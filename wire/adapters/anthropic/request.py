"""A Messages request, as a conversation."""

from typing import Any

from ...http.exchange import Request
from ...json.exact import JsonPath, format_path
from ...json.shapes import (
    Json,
    as_int,
    as_object,
    as_sent,
    as_text,
    joined_text,
    objects,
    text_at,
    value_at,
)
from ...neutral.model import (
    Conversation,
    Message,
    Other,
    Part,
    Preferences,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolKind,
    ToolResult,
)
from ...neutral.observations import Deviation, Observation
from ..base.codec import ReadMessages
from ..base.history_checks import wrong_role

_MODES = {"any": "required", "tool": "required", "none": "none"}
_CLIENT_TOOLS = ("bash_", "computer_", "memory_", "text_editor_")


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    if not isinstance(body.get("messages"), list):
        return None
    choice = as_object(body.get("tool_choice"))
    names = (text_at(choice, "name"),) if choice.get("type") == "tool" else ()
    previous_id = as_text(as_object(body.get("thread")).get("previous_message_id"))
    tools = [_tool(tool) for _, tool in objects(body.get("tools"))]
    return Conversation(
        model=text_at(body, "model"),
        instructions=joined_text(body.get("system"), "\n\n"),
        messages=messages(_message, body["messages"], "messages"),
        tools=tools,
        tool_choice=ToolChoice(_MODES.get(text_at(choice, "type"), "auto"), names),
        stream=body.get("stream") is True,
        max_tokens=as_int(body.get("max_tokens")),
        previous_id=previous_id,
        hidden_history=previous_id is not None,
        # A toolset stands for tools that it does not name.
        hidden_tools=previous_id is not None or any("toolset" in tool.name for tool in tools),
        parallel_calls=choice.get("disable_parallel_tool_use") is not True,
    )


def preferences(body: Json) -> Preferences:
    schema = value_at(body, ("output_config", "format", "schema"))
    return Preferences(
        schema or value_at(body, ("output_format", "schema")),
        reasoning=value_at(body, ("thinking", "type")) in ("enabled", "adaptive"),
        # Any message may be continued, so that a request can join a thread that it did not create.
        stored=True,
    )


def _message(sent: Json, path: JsonPath) -> Message:
    message = Message(text_at(sent, "role"), _parts(sent.get("content"), path), path)
    # The form of Chat Completions, sent to the wrong API.
    if message.role == "tool" and not any(isinstance(p, ToolResult) for p in message.parts):
        call_id = as_text(sent.get("tool_call_id") or sent.get("tool_use_id"))
        message.parts = [ToolResult(call_id, joined_text(sent.get("content")), path=path)]
    leading = True
    for part in message.parts:
        if not isinstance(part, ToolResult):
            leading = False
            if isinstance(part, Other) and part.type == "tool_addition":
                message.hidden_tools = True
        elif message.role != "user":
            message.observations += (wrong_role(path, message.role, "user", part.call_id),)
        elif not leading:
            problem = f"{format_path(part.path)} follows other content, but results must come first"
            seen = Observation(Deviation.RESULT_MISPLACED, problem, subject=part.call_id or "")
            message.observations += (seen,)
    return message


def _parts(content: Any, path: JsonPath) -> list[Part]:
    if isinstance(content, str):
        return [Text(content, (*path, "content"))]
    return [block_part(block, (*path, "content", position)) for position, block in objects(content)]


def block_part(block: Json, path: JsonPath = ()) -> Part:
    match kind := text_at(block, "type"):
        case "text":
            return Text(text_at(block, "text"), path)
        case "thinking":
            return Reasoning(
                text_at(block, "thinking"), None, text_at(block, "signature") or None, path
            )
        case "redacted_thinking":
            return Reasoning("", None, text_at(block, "data") or None, path)
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            runner = ToolKind.FUNCTION if kind == "tool_use" else ToolKind.SERVER
            name, arguments = text_at(block, "name"), as_sent(block.get("input"))
            return ToolCall(as_text(block.get("id")), name, arguments, runner, path=path)
        case "tool_result":
            call_id, content = as_text(block.get("tool_use_id")), joined_text(block.get("content"))
            return ToolResult(call_id, content, None, block.get("is_error") is True, path)
        case _:
            return Other(kind, path)


def _tool(tool: Json) -> Tool:
    version = text_at(tool, "type")
    if version in ("", "custom"):
        kind = ToolKind.FUNCTION
    else:
        kind = ToolKind.BUILT_IN if version.startswith(_CLIENT_TOOLS) else ToolKind.SERVER
    name, description = text_at(tool, "name") or version, text_at(tool, "description")
    return Tool(name, description, tool.get("input_schema"), kind, tool.get("strict") is True)
