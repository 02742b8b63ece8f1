"""A generateContent request, as a conversation."""

from collections.abc import Iterator
from typing import Any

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
from ..base.history_checks import misplaced_results
from .schema import to_json_schema
from .spelling import member, repeated, snake_case

_ROLES = {"model": "assistant", "": "user", "function": "tool"}
_MODES = {"ANY": "required", "NONE": "none"}
_ANNOTATIONS = {"thought", "thoughtSignature", "thought_signature"}


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    if not isinstance(body.get("contents"), list | dict):
        return None
    model, _, method = request.endpoint.operation.rpartition("/")[2].partition(":")
    system = member(body, "systemInstruction")
    cached = bool(member(body, "cachedContent"))
    conversation = Conversation(
        model=model,
        instructions=as_text(system) or joined_text(repeated(member(system, "parts")), "\n\n"),
        tools=[tool for _, group in objects(repeated(body.get("tools"))) for tool in _tools(group)],
        tool_choice=_tool_choice(member(member(body, "toolConfig"), "functionCallingConfig")),
        stream=method.startswith("stream"),
        max_tokens=as_int(member(member(body, "generationConfig"), "maxOutputTokens")),
        choices=as_int(member(member(body, "generationConfig"), "candidateCount")) or 1,
        # Signatures became compulsory with Gemini 3.
        needs_signatures=not model.startswith(("gemini-1", "gemini-2")),
        hidden_history=cached,
        hidden_tools=cached or any(member(g, "computerUse") for g in repeated(body.get("tools"))),
    )
    contents = body["contents"]
    lone = as_object(contents) is contents
    conversation.messages = (
        [_message(contents, ("contents",))] if lone else messages(_message, contents, "contents")
    )
    conversation.observations = list(misplaced_results(conversation.messages, "model"))
    return conversation


def preferences(body: Json) -> Preferences:
    config = member(body, "generationConfig")
    any_json: Json | None = {} if member(config, "responseMimeType") == "application/json" else None
    schema = member(config, "responseJsonSchema")
    schema = schema or to_json_schema(member(config, "responseSchema"))
    thinks = member(member(config, "thinkingConfig"), "includeThoughts")
    return Preferences(schema or any_json, reasoning=bool(thinks))


def _message(content: Json, path: JsonPath) -> Message:
    role = text_at(content, "role").lower()
    parts = [read_part(part, at) for at, part in _each(content.get("parts"), (*path, "parts"))]
    return Message(_ROLES.get(role, role), parts, path)


def _each(value: Any, path: JsonPath) -> list[tuple[JsonPath, Json]]:
    if isinstance(value, dict):
        return [(path, as_object(value))]
    return [((*path, position), item) for position, item in objects(value)]


def read_part(part: Json, path: JsonPath = ()) -> Part:
    signature = as_text(member(part, "thoughtSignature"))
    if call := as_object(member(part, "functionCall")):
        name, arguments = text_at(call, "name"), as_sent(call.get("args"))
        return ToolCall(
            as_text(call.get("id")), name, arguments, ToolKind.FUNCTION, signature, path
        )
    if result := as_object(member(part, "functionResponse")):
        response = result.get("response")
        failed = bool(as_object(response).get("error"))
        call_id, name = as_text(result.get("id")), as_text(result.get("name"))
        return ToolResult(call_id, as_sent(response) or "", name, failed, path)
    if (text := as_text(part.get("text"))) is not None:
        return Reasoning(text, None, signature, path) if part.get("thought") else Text(text, path)
    if code := member(part, "executableCode"):
        return ToolCall(None, "codeExecution", as_sent(code), ToolKind.SERVER, signature, path)
    if call := as_object(member(part, "toolCall")):
        name, arguments = as_text(member(call, "toolType")) or "", as_sent(call.get("args"))
        return ToolCall(as_text(call.get("id")), name, arguments, ToolKind.SERVER, signature, path)
    return Other(next((key for key in part if key not in _ANNOTATIONS), "empty"), path)


def _tools(group: Json) -> Iterator[Tool]:
    for key, value in group.items():
        if key not in ("functionDeclarations", snake_case("functionDeclarations")):
            if value is not None:
                yield Tool(key, kind=ToolKind.SERVER)
            continue
        for _, declared in objects(repeated(value)):
            schema = member(declared, "parametersJsonSchema")
            if schema is None:
                schema = to_json_schema(declared.get("parameters"))
            yield Tool(text_at(declared, "name"), text_at(declared, "description"), schema)


def _tool_choice(config: Any) -> ToolChoice:
    mode = text_at(as_object(config), "mode").upper()
    names = as_list(member(config, "allowedFunctionNames"))
    return ToolChoice(_MODES.get(mode, "auto"), tuple(filter(None, map(as_text, names))))
