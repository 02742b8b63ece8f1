"""A request to Ollama's chat or generate, as a conversation."""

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
    ToolResult,
)
from ..base.codec import ReadMessages
from ..base.history_checks import require_object


def read(body: Json, request: Request, messages: ReadMessages) -> Conversation | None:
    limit = as_int(value_at(body, ("options", "num_predict")))
    conversation = Conversation(
        model=text_at(body, "model"),
        tools=[_tool(as_object(tool.get("function"))) for _, tool in objects(body.get("tools"))],
        stream=body.get("stream") is not False,
        # A negative limit is none.
        max_tokens=limit if limit and limit > 0 else None,
    )
    if isinstance(body.get("messages"), list):
        history = messages(_message, body["messages"], "messages")
        leading = next((at for at, m in enumerate(history) if m.role != "system"), len(history))
        texts = (part.text for m in history[:leading] for part in m.parts if isinstance(part, Text))
        conversation.instructions, conversation.messages = "\n\n".join(texts), history[leading:]
    elif isinstance(body.get("prompt"), str):
        said = [Text(body[key], (key,)) for key in ("prompt", "suffix") if text_at(body, key)]
        conversation.messages = [Message("user", [*said, *_images(body, ())], ("prompt",))]
        conversation.instructions = text_at(body, "system")
        # These are the tokens of the earlier turns, which only the same model can read.
        conversation.hidden_history = bool(body.get("context"))
    else:
        return None
    return conversation


def preferences(body: Json) -> Preferences:
    wanted = body.get("format")
    schema: Json | None = {} if wanted == "json" else as_object(wanted) or None
    return Preferences(schema, reasoning=bool(body.get("think")))


def _message(sent: Json, path: JsonPath) -> Message:
    # The server takes a role in any letter case.
    message = Message(text_at(sent, "role").lower(), [], path)
    text = joined_text(sent.get("content"))
    if message.role == "tool":
        call_id, name = (as_text(sent.get(key)) or None for key in ("tool_call_id", "tool_name"))
        message.parts.append(ToolResult(call_id, text, name, path=path))
        return message
    if thinking := text_at(sent, "thinking"):
        message.parts.append(Reasoning(thinking, path=(*path, "thinking")))
    if text:
        message.parts.append(Text(text, (*path, "content")))
    message.parts += _images(sent, path)
    for position, entry in objects(sent.get("tool_calls")):
        function = as_object(entry.get("function"))
        arguments, name = function.get("arguments"), text_at(function, "name")
        at = (*path, "tool_calls", position)
        call = ToolCall(as_text(entry.get("id")) or None, name, as_sent(arguments), path=at)
        message.parts.append(call)
        require_object(message, call, arguments)
    return message


def _images(holder: Json, path: JsonPath) -> list[Part]:
    count = len(as_list(holder.get("images")))
    return [Other("image", (*path, "images", position)) for position in range(count)]


def _tool(function: Json) -> Tool:
    schema: Any = function.get("parameters")
    if properties := as_object(as_object(schema).get("properties")):
        schema = schema | {"properties": {k: _property(v) for k, v in properties.items()}}
    return Tool(text_at(function, "name"), text_at(function, "description"), schema)


def _property(schema: Any) -> Any:
    """The Python SDK writes the types of a union as one string, with commas between them."""
    types = text_at(as_object(schema), "type").split(", ")
    return schema | {"type": types} if len(types) > 1 else schema
