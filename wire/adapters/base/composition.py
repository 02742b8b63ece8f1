"""What the writers share."""

import re
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

from ...json.shapes import Json, json_object, present
from ...neutral.model import Conversation, Part, Stop, Tool, ToolCall, ToolKind, Turn, Usage

NO_PARAMETERS: Json = {"type": "object", "properties": {}}

_WORD = re.compile(r"\s*\S{1,16}|\s+")
_ARGUMENT_FRAGMENT = 8


def words(text: str) -> list[str]:
    """Text in pieces of about a token, as a model streams it."""
    return _WORD.findall(text)


def fragments(arguments: str | None) -> list[str]:
    """Argument text in pieces that, like a model's, ignore the JSON's structure."""
    text = arguments or ""
    return [text[at : at + _ARGUMENT_FRAGMENT] for at in range(0, len(text), _ARGUMENT_FRAGMENT)]


def arguments_object(call: ToolCall) -> Json:
    """For protocols that only carry objects. Text that is not one is wrapped, never repaired."""
    parsed = json_object(call.arguments or "{}")
    return {"INVALID_JSON": call.arguments} if parsed is None else parsed


def client_tools(conversation: Conversation) -> list[Tool]:
    """The tools that the client defines. The neutral model lacks the settings of the others."""
    return [t for t in conversation.tools if t.kind in (ToolKind.FUNCTION, ToolKind.CUSTOM)]


def forced_tool(conversation: Conversation) -> str | None:
    """The name of the one tool that must be called, if there is one."""
    choice = conversation.tool_choice
    return choice.names[0] if choice.mode == "required" and len(choice.names) == 1 else None


def choosable_tools(conversation: Conversation) -> list[Tool]:
    """For dialects that cannot allow a subset of the tools, and so offer only that subset."""
    names = () if forced_tool(conversation) else conversation.tool_choice.names
    return [tool for tool in client_tools(conversation) if not names or tool.name in names]


def declaration(tool: Tool, **members: Any) -> Json:
    """A tool's name and description, and then the dialect's own members that are not None."""
    return present(name=tool.name, description=tool.description or None, **members)


def grouped_messages(
    conversation: Conversation, write: Callable[[list[Part]], list[Json]]
) -> list[tuple[str, list[Json]]]:
    """Roles and written parts, for dialects in which one user message holds a turn's results."""
    groups: list[tuple[str, list[Json]]] = []
    for message in conversation.messages:
        parts = write(message.parts)
        if message.role == "tool" and groups and groups[-1][0] == "tool":
            groups[-1][1].extend(parts)
        elif parts:
            groups.append((message.role, parts))
    return [("user" if role == "tool" else role, parts) for role, parts in groups]


def usage_object(usage: Usage | None, *counters: str) -> Json | None:
    """`counters` names the input, the output and, if the dialect has one, the total."""
    if usage is None:
        return None
    counts = (usage.input, usage.output, (usage.input or 0) + (usage.output or 0))
    return present(**dict(zip(counters, counts, strict=False)))


def stop_reason(turn: Turn, reasons: Mapping[Stop, str]) -> str | None:
    """The protocol's word for the stop. An unknown one keeps the word that it came with."""
    return reasons.get(turn.stop, turn.raw_stop)


def opaque_id(prefix: str, *seeds: object) -> str:
    return prefix + blake2b(ascii(seeds).encode(), digest_size=12).hexdigest()
