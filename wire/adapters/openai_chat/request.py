"""A Chat Completions request, as a conversation."""

from itertools import takewhile
from typing import Any

from ...http.exchange import Request
from ...json.exact import JsonPath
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
from ..base.codec import ReadMessages
from ..base.history_checks import wrong_role

_ROLES = {"developer": "system", "function": "tool"}
_ANY_TOOL = ToolChoice()


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    if not isinstance(body.get("messages"), list):
        return None
    stream = body.get("stream") is True
    asks_usage = as_object(body.get("stream_options")).get("include_usage") is True
    legacy_tools = [{"function": function} for _, function in objects(body.get("functions"))]
    history = messages(_message, body["messages"], "messages")
    leading = list(takewhile(lambda message: message.role == "system", history))
    instructions = [joined_text(value_at(body, (*message.path, "content"))) for message in leading]
    return Conversation(
        model=text_at(body, "model"),
        instructions="\n\n".join(instructions),
        messages=history[len(leading) :],
        tools=[_tool(tool) for _, tool in objects(body.get("tools") or legacy_tools)],
        tool_choice=tool_choice(body.get("tool_choice") or body.get("function_call")),
        stream=stream,
        max_tokens=as_int(body.get("max_completion_tokens") or body.get("max_tokens")),
        choices=as_int(body.get("n")) or 1,
        wants_usage=asks_usage or not stream,
        parallel_calls=body.get("parallel_tool_calls") is not False,
    )


def preferences(body: Json) -> Preferences:
    return Preferences(output_schema(body.get("response_format")))


def output_schema(form: Any) -> Json | None:
    """Reads the form of Responses too, which is flatter."""
    if value_at(form, ("type",)) not in ("json_schema", "json_object"):
        return None
    return as_object(form.get("schema") or value_at(form, ("json_schema", "schema")))


def _message(sent: Json, path: JsonPath) -> Message:
    role = text_at(sent, "role")
    message = Message(_ROLES.get(role, role), [], path)
    call_id = as_text(sent.get("tool_call_id"))
    if message.role == "tool" or call_id:
        content = joined_text(sent.get("content"))
        message.parts.append(ToolResult(call_id, content, as_text(sent.get("name")), path=path))
        # The role "function" answers only the legacy call, which has no id.
        if call_id and role != "tool":
            message.observations = (wrong_role(path, role, "tool", call_id),)
        return message
    if role == "assistant":
        key = "reasoning_content" if sent.get("reasoning_content") else "reasoning"
        if reasoning := text_at(sent, key):
            message.parts.append(Reasoning(reasoning, path=(*path, key)))
    message.parts += content_parts(sent.get("content"), (*path, "content"))
    for position, call in objects(sent.get("tool_calls")):
        message.parts.append(_call(call, (*path, "tool_calls", position)))
    if as_object(legacy := sent.get("function_call")).get("name"):
        message.parts.append(_call({"function": legacy}, (*path, "function_call")))
    return message


def content_parts(content: Any, path: JsonPath) -> list[Part]:
    if isinstance(content, str):
        return [Text(content, path)] if content else []
    return [
        Text(part["text"], (*path, position))
        if isinstance(part.get("text"), str)
        else Other(text_at(part, "type"), (*path, position))
        for position, part in objects(content)
    ]


def call_form(call: Json) -> tuple[ToolKind, str, str]:
    """A call's kind, the key of the object with its name, and the key of its arguments there."""
    if call.get("type") == "custom" or (call.get("custom") and not call.get("function")):
        return ToolKind.CUSTOM, "custom", "input"
    return ToolKind.FUNCTION, "function", "arguments"


def signature_of(call: Json) -> str | None:
    """Where Gemini's compatible endpoint puts its thought signature."""
    google = as_object(as_object(call.get("extra_content")).get("google"))
    return as_text(google.get("thought_signature"))


def _call(call: Json, path: JsonPath) -> ToolCall:
    kind, holder, key = call_form(call)
    target = as_object(call.get(holder))
    name, arguments = text_at(target, "name"), as_sent(target.get(key))
    return ToolCall(as_text(call.get("id")), name, arguments, kind, signature_of(call), path)


def _tool(tool: Json) -> Tool:
    kind, holder, _ = call_form(tool)
    if holder not in tool:
        return Tool(text_at(tool, "type"), kind=ToolKind.SERVER)
    return declared_tool(as_object(tool[holder]), kind)


def declared_tool(declared: Json, kind: ToolKind) -> Tool:
    name, description = text_at(declared, "name"), text_at(declared, "description")
    return Tool(name, description, declared.get("parameters"), kind, declared.get("strict") is True)


def tool_choice(choice: Any) -> ToolChoice:
    """Reads the forms of Responses too, which differ only in being flatter."""
    if choice is None:
        return _ANY_TOOL
    if isinstance(choice, str):
        # "any" is Mistral's word.
        return ToolChoice(
            {"none": "none", "required": "required", "any": "required"}.get(choice, "auto")
        )
    choice = as_object(choice)
    if choice.get("type") == "allowed_tools":
        allowed = as_object(choice.get("allowed_tools")) or choice
        names = tuple(_chosen_name(tool) for _, tool in objects(allowed.get("tools")))
        return ToolChoice("required" if allowed.get("mode") == "required" else "auto", names)
    name = _chosen_name(choice)
    return ToolChoice("required", (name,)) if name else _ANY_TOOL


def _chosen_name(choice: Json) -> str:
    target = as_object(choice.get("function") or choice.get("custom")) or choice
    return text_at(target, "name") or text_at(choice, "type")
