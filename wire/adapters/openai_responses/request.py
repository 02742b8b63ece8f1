"""A Responses request, as a conversation."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

from ...http.exchange import Request
from ...json.exact import JsonPath, format_path
from ...json.shapes import Json, as_int, as_list, as_text, joined_text, objects, text_at, value_at
from ...neutral.model import (
    Conversation,
    Message,
    Other,
    Preferences,
    Text,
    Tool,
    ToolKind,
    ToolResult,
)
from ...neutral.observations import Deviation, Observation
from ..base.codec import ReadMessages
from ..openai_chat.request import content_parts, declared_tool, output_schema, tool_choice
from .items import item_part

_DECLARED = {"function": ToolKind.FUNCTION, "custom": ToolKind.CUSTOM}
_BUILT_IN = {
    "apply_patch": "apply_patch",
    "computer": "computer",
    "computer_use_preview": "computer",
    "local_shell": "local_shell",
    "shell": "shell",
}


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    if request.method == "GET":
        stream = parse_qs(request.endpoint.query).get("stream") == ["true"]
        return Conversation(stream=stream, hidden_history=True, hidden_tools=True, fetches=True)
    if not body.keys() & {"input", "model", "prompt"}:
        return None
    previous_id = as_text(body.get("previous_response_id"))
    tools = list(_tools(body.get("tools")))
    linked = bool(previous_id or body.get("conversation"))
    conversation = Conversation(
        model=text_at(body, "model"),
        instructions=joined_text(body.get("instructions")),
        tools=tools,
        tool_choice=tool_choice(body.get("tool_choice")),
        stream=body.get("stream") is True,
        max_tokens=as_int(body.get("max_output_tokens")),
        previous_id=previous_id,
        hidden_history=linked,
        # A stored prompt has tools of its own, and stored items can have added some.
        hidden_tools=bool(body.get("prompt"))
        or (linked and (not tools or any(tool.name == "tool_search" for tool in tools))),
        parallel_calls=body.get("parallel_tool_calls") is not False,
        needs_signatures=body.get("store") is False,
    )
    if isinstance(text := body.get("input"), str):
        conversation.messages.append(Message("user", [Text(text, ("input",))], ("input",)))
    conversation.messages += messages(_message, as_list(body.get("input")), "input")
    return conversation


def preferences(body: Json) -> Preferences:
    return Preferences(
        output_schema(value_at(body, ("text", "format"))),
        reasoning=value_at(body, ("reasoning", "effort")) not in (None, "none"),
        stored=body.get("store") is not False,
    )


def _message(item: Json, path: JsonPath) -> Message:
    """Each item is a message of its own."""
    role = text_at(item, "role")
    role = "system" if role == "developer" else role
    if role == "tool":
        call_id = as_text(item.get("tool_call_id") or item.get("call_id"))
        problem = f'{format_path(path)} has the role "tool", where function_call_output belongs'
        wrong = Observation(Deviation.RESULT_WRONG_ROLE, problem, subject=call_id or "")
        content = joined_text(item.get("content") or item.get("output"))
        return Message(role, [ToolResult(call_id, content, path=path)], path, (wrong,))
    if role and item.get("type") in (None, "message"):
        parts = content_parts(item.get("content"), (*path, "content"))
        for part in parts:
            if isinstance(part, Text):
                part.item_id = as_text(item.get("id"))
        return Message(role, parts, path)
    part = item_part(item, path)
    message = Message("tool" if isinstance(part, ToolResult) else role or "assistant", [part], path)
    if item.get("type") in ("additional_tools", "tool_search_output"):
        message.tools = tuple(_tools(item.get("tools")))
    if isinstance(part, Other) and part.type in ("item_reference", "compaction"):
        message.hidden_history = True
    return message


def _tools(declared: Any, namespace: str | None = None) -> Iterator[Tool]:
    for _, sent in objects(declared):
        kind = text_at(sent, "type")
        if kind == "namespace":
            yield from _tools(sent.get("tools"), text_at(sent, "name"))
        elif kind in _DECLARED:
            tool = declared_tool(sent, _DECLARED[kind])
            tool.namespace = namespace
            yield tool
        elif kind in _BUILT_IN:
            yield Tool(_BUILT_IN[kind], kind=ToolKind.BUILT_IN)
        else:
            yield Tool(kind, kind=ToolKind.SERVER)
