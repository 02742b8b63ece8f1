"""Refuses a call that a fault has broken, as its MCP server would have.

Clients pass a model's call on unchecked, since the protocol makes checking it the server's duty.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...analyzers.schema.arguments import Flaw, validate_arguments
from ...wire.http.exchange import Request, Response
from ...wire.json.shapes import as_sent
from ...wire.mcp.json_rpc import message_in
from ...wire.mcp.messages import CALL_TOOL, failed_call, tool_called
from ...wire.mcp.tool_names import is_same_tool
from ...wire.neutral.model import Tool, ToolCall


def refusal_of(
    request: Request, spoiled: Iterable[tuple[ToolCall, Sequence[Tool]]]
) -> Response | None:
    """None where the server would have run it, as on arguments that the client has repaired."""
    message = message_in(request) or {}
    name, arguments = tool_called(message)
    for call, tools in spoiled if message.get("method") == CALL_TOOL else ():
        if not is_same_tool(call.name, name, loosely=True):
            continue
        if not (tool := next((each for each in tools if each.name == call.name), None)):
            return failed_call(message, f"Error: unknown tool {name}") if tools else None
        problem = validate_arguments(replace(call, arguments=as_sent(arguments)), tool)
        if problem and problem.flaw is Flaw.INVALID:
            return failed_call(message, f"Error: invalid arguments: {problem.message}")
    return None
