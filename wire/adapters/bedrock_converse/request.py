"""A Converse request, as a conversation."""

from typing import Any

from ...http.exchange import Request
from ...json.exact import JsonPath, format_path
from ...json.shapes import (
    Json,
    as_int,
    as_list,
    as_object,
    as_sent,
    as_text,
    joined_text,
    json_object,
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
from ..base.history_checks import misplaced_results, require_object, wrong_role


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    model = text_at(body, "model")
    # A managed prompt stands in the model's place, and brings its own messages and tools.
    managed = ":prompt/" in model
    if not (isinstance(body.get("messages"), list) or managed):
        return None
    config = as_object(body.get("toolConfig"))
    conversation = Conversation(
        model=model,
        instructions="\n\n".join(
            filter(None, (_text(block) for _, block in objects(body.get("system"))))
        ),
        messages=messages(_message, as_list(body.get("messages")), "messages"),
        tools=[tool for _, entry in objects(config.get("tools")) if (tool := _tool(entry))],
        tool_choice=_tool_choice(as_object(config.get("toolChoice"))),
        stream=body.get("stream") is True,
        max_tokens=as_int(value_at(body, ("inferenceConfig", "maxTokens"))),
        hidden_history=managed,
        hidden_tools=managed,
        # The other models that reason give no signature.
        needs_signatures="claude" in model,
    )
    conversation.observations = list(misplaced_results(conversation.messages, "assistant"))
    if not (config or managed):
        conversation.observations += _undeclared_tools(conversation.messages)
    return conversation


def preferences(body: Json) -> Preferences:
    path = ("outputConfig", "textFormat", "structure", "jsonSchema", "schema")
    extra = as_object(body.get("additionalModelRequestFields"))
    switches = [
        as_object(extra.get(key)) for key in ("thinking", "reasoning_config", "reasoningConfig")
    ]
    return Preferences(
        json_object(as_text(value_at(body, path))),
        reasoning=any(switch.get("type") in ("enabled", "adaptive") for switch in switches),
    )


def _undeclared_tools(messages: list[Message]) -> list[Observation]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCall | ToolResult):
            problem = f"{format_path(part.path)} is about a tool, but there is no toolConfig"
            return [Observation(Deviation.TOOLS_NOT_DECLARED, problem, subject=repr(part))]
    return []


def _message(sent: Json, path: JsonPath) -> Message:
    message = Message(text_at(sent, "role"), [], path)
    for position, block in objects(sent.get("content")):
        # A cache point says nothing, and moves from one request to the next.
        if "cachePoint" in block:
            continue
        message.parts.append(part := block_part(block, (*path, "content", position)))
        message.hidden_tools |= "toolAddition" in block
        if isinstance(part, ToolCall):
            require_object(message, part, value_at(block, ("toolUse", "input")))
        elif isinstance(part, ToolResult) and message.role not in ("user", "assistant"):
            message.observations += (wrong_role(path, message.role, "user", part.call_id),)
    return message


def _text(block: Json) -> str | None:
    if cited := as_object(block.get("citationsContent")):
        return joined_text(cited.get("content"))
    return as_text(block.get("text", value_at(block, ("guardContent", "text", "text"))))


def block_part(block: Json, path: JsonPath = ()) -> Part:
    if (text := _text(block)) is not None:
        return Text(text, path)
    if "reasoningContent" in block:
        content = as_object(block["reasoningContent"])
        said = as_object(content.get("reasoningText"))
        signature = text_at(said, "signature") or text_at(content, "redactedContent")
        return Reasoning(text_at(said, "text"), None, signature or None, path)
    if "toolUse" in block:
        call = as_object(block["toolUse"])
        kind = ToolKind.SERVER if call.get("type") == "server_tool_use" else ToolKind.FUNCTION
        name, arguments = text_at(call, "name"), as_sent(call.get("input"))
        return ToolCall(as_text(call.get("toolUseId")), name, arguments, kind, path=path)
    result = as_object(block.get("toolResult"))
    # A server tool's result has a type that names the tool.
    if result and result.get("type") in (None, "tool_result"):
        content, failed = _result_text(result.get("content")), result.get("status") == "error"
        return ToolResult(as_text(result.get("toolUseId")), content, None, failed, path)
    return Other(text_at(result, "type") or next(iter(block), "empty"), path)


def _result_text(content: Any) -> str:
    return "".join(
        as_sent(item.get("text", item.get("json"))) or "" for _, item in objects(content)
    )


def _tool(entry: Json) -> Tool | None:
    if system := as_object(entry.get("systemTool")):
        return Tool(text_at(system, "name"), kind=ToolKind.SERVER)
    if not (spec := as_object(entry.get("toolSpec"))):
        return None
    name, schema = text_at(spec, "name"), value_at(spec, ("inputSchema", "json"))
    return Tool(name, text_at(spec, "description"), schema, strict=spec.get("strict") is True)


def _tool_choice(choice: Json) -> ToolChoice:
    if named := as_object(choice.get("tool")):
        return ToolChoice("required", (text_at(named, "name"),))
    return ToolChoice("required" if "any" in choice else "auto")
