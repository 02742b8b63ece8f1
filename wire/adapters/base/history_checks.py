"""The mistakes in a request's history that several dialects refuse."""

from collections.abc import Iterator
from typing import Any

from ...json.exact import JsonPath, format_path
from ...json.shapes import excerpt
from ...neutral.model import Message, ToolCall, ToolResult
from ...neutral.observations import Deviation, Observation


def wrong_role(path: JsonPath, role: str, wanted: str, subject: str | None) -> Observation:
    problem = f'{format_path(path)} has the role "{role}", where a result needs "{wanted}"'
    return Observation(Deviation.RESULT_WRONG_ROLE, problem, subject=subject or "")


def misplaced_results(messages: list[Message], models_role: str) -> Iterator[Observation]:
    """For dialects in which one user message must hold all of a turn's results."""
    follows_results = False
    for message in messages:
        result = next((part for part in message.parts if isinstance(part, ToolResult)), None)
        if result and (message.role == "assistant" or follows_results):
            subject = f"{result.call_id} {result.name} {result.content}"
            if message.role == "assistant":
                yield wrong_role(message.path, models_role, "user", subject)
            else:
                where = format_path(message.path)
                problem = f"{where} is a second turn of results, but they must all be in one"
                yield Observation(Deviation.RESULT_MISPLACED, problem, subject=subject)
        follows_results = result is not None


def require_object(message: Message, call: ToolCall, arguments: Any) -> None:
    """For dialects that take the arguments of an earlier call only as an object."""
    if arguments is not None and type(arguments) is not dict:
        where = f"the call to {excerpt(call.name)} at {format_path(call.path)}"
        problem = f"the arguments of {where} must be an object, but are {excerpt(arguments)}"
        subject = f"{call.id} {call.name} {call.arguments}"
        message.observations += (Observation(Deviation.RESENT_ARGUMENTS, problem, None, subject),)
