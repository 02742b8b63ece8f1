"""A turn in the JSON that reports print."""

from typing import Any

from ..wire.json.shapes import parse
from ..wire.neutral.model import ToolCall, ToolKind, Turn


def turn_json(turn: Turn) -> dict[str, Any]:
    return {
        "text": turn.text,
        "tool_calls": [
            {"id": call.id, "name": call.name, "arguments": arguments_json(call)}
            for call in turn.tool_calls
        ],
        "stop": turn.stop.value,
        "raw_stop": turn.raw_stop,
        "usage": turn.usage and {"input": turn.usage.input, "output": turn.usage.output},
    }


def arguments_json(call: ToolCall) -> Any:
    """Parsed JSON; the text itself where it is free text or does not parse; None if none came."""
    if call.arguments is None or call.kind is ToolKind.CUSTOM:
        return call.arguments
    try:
        return parse(call.arguments)
    except ValueError:
        return call.arguments
