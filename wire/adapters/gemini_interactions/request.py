"""An Interactions request, as a conversation."""

import re
from typing import Any
from urllib.parse import parse_qs

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import (
    Json,
    as_int,
    as_list,
    as_object,
    as_sent,
    as_text,
    joined_text,
    objects,
    text_at,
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
from ..base.codec import ReadMessages
from ..base.history_checks import require_object
from ..gemini.schema import to_json_schema

_ROLES = {
    "user_input": "user",
    "system_input": "system",
    "model_output": "assistant",
    "model": "assistant",
    "user": "user",
}
_MODES = {"any": "required", "none": "none"}


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    if request.method == "GET":
        query = parse_qs(request.endpoint.query)
        stream = query.get("stream", [""])[0].lower() == "true" or query.get("alt") == ["sse"]
        return Conversation(stream=stream, hidden_history=True, hidden_tools=True, fetches=True)
    if not body.keys() & {"input", "previous_interaction_id", "continuation_token"}:
        return None
    config = as_object(body.get("generation_config"))
    model = (text_at(body, "model") or text_at(body, "agent")).removeprefix("models/")
    previous_id = as_text(body.get("previous_interaction_id")) or None
    tools = [_tool(tool) for _, tool in objects(body.get("tools"))]
    cached = bool(body.get("cached_content"))
    return Conversation(
        model=model,
        instructions=text_at(body, "system_instruction"),
        messages=_history(body.get("input"), messages),
        tools=tools,
        tool_choice=_tool_choice(config.get("tool_choice")),
        stream=body.get("stream") is True or "alt=sse" in request.endpoint.query,
        max_tokens=as_int(config.get("max_output_tokens")),
        previous_id=previous_id,
        hidden_history=bool(previous_id or cached),
        hidden_tools=cached or "agent" in body or any(t.kind is ToolKind.BUILT_IN for t in tools),
        # Signatures became compulsory with Gemini 3.
        needs_signatures=bool(re.match(r"gemini-[3-9]", model)),
    )


def preferences(body: Json) -> Preferences:
    given: Any = body.get("response_format")
    formats = [each for _, each in objects(as_list(given) or [given])]
    schema = None
    for wanted in formats:
        if wanted.get("mime_type") == "application/json":
            schema = as_object(wanted.get("schema"))
        # The format may also be a bare schema.
        elif wanted.get("type") not in ("text", "audio", "image", "video"):
            schema = wanted
    summaries = as_object(body.get("generation_config")).get("thinking_summaries")
    return Preferences(schema, summaries == "auto", stored=body.get("store") is not False)


def _history(given: Any, messages: ReadMessages) -> list[Message]:
    if isinstance(given, str):
        return [Message("user", [Text(given, ("input",))], ("input",))]
    if as_object(given):
        return [_message(given, ("input",))]
    return messages(_message, as_list(given), "input")


def _message(step: Json, path: JsonPath) -> Message:
    """An entry is a step, a piece of the user's content, or a turn with a role."""
    role = _ROLES.get(text_at(step, "type") or text_at(step, "role"))
    content = step.get("content") if role else None
    entries = [((*path, "content", at), each) for at, each in objects(content)]
    message = Message(role or "user", [], path)
    if isinstance(content, str):
        message.parts.append(Text(content, (*path, "content")))
    for at, sent in entries if role else [(path, step)]:
        message.parts.append(part := step_part(sent, at))
        if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            require_object(message, part, sent.get("arguments"))
    if not role:
        message.role = _role_of(message.parts[0])
    message.tools = tuple(_tool(tool) for _, tool in objects(step.get("added_tools")))
    return message


def _role_of(part: Part) -> str:
    if isinstance(part, ToolResult):
        return "tool"
    is_servers = isinstance(part, Other) and part.type.endswith("_result")
    return "assistant" if is_servers or isinstance(part, Reasoning | ToolCall) else "user"


def step_part(step: Json, path: JsonPath = ()) -> Part:
    """For a piece of content, or a step that has none."""
    kind, signature = text_at(step, "type"), text_at(step, "signature") or None
    if kind == "text":
        return Text(text_at(step, "text"), path)
    if kind == "thought":
        return Reasoning(joined_text(step.get("summary")), None, signature, path)
    if kind == "function_result":
        result = step.get("result")
        is_content = any("type" in item for _, item in objects(result))
        text = joined_text(result) if is_content else as_sent(result) or ""
        call_id, name = as_text(step.get("call_id")), as_text(step.get("name"))
        return ToolResult(call_id, text, name, step.get("is_error") is True, path)
    if not kind.endswith("_call"):
        return Other(kind, path)
    runner = ToolKind.FUNCTION if kind == "function_call" else ToolKind.SERVER
    name = text_at(step, "name") or ("" if kind == "function_call" else kind.removesuffix("_call"))
    call_id, arguments = as_text(step.get("id")), as_sent(step.get("arguments"))
    return ToolCall(call_id, name, arguments, runner, signature, path)


def _tool(tool: Json) -> Tool:
    if (kind := text_at(tool, "type")) in ("function", ""):
        schema = to_json_schema(tool.get("parameters"))
        return Tool(text_at(tool, "name"), text_at(tool, "description"), schema)
    # The client runs the functions of computer use, which the request does not name.
    return Tool(kind, kind=ToolKind.BUILT_IN if kind == "computer_use" else ToolKind.SERVER)


def _tool_choice(choice: Any) -> ToolChoice:
    allowed = as_object(as_object(choice).get("allowed_tools"))
    mode = as_text(choice) or text_at(allowed, "mode")
    names = tuple(filter(None, map(as_text, as_list(allowed.get("tools")))))
    return ToolChoice(_MODES.get(mode.lower(), "auto"), names)
