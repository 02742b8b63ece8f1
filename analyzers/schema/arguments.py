"""Holds a call's arguments against its tool's JSON Schema, within limits and with no network."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ...wire.json.exact import dumps
from ...wire.json.shapes import excerpt, parse
from ...wire.neutral.model import Tool, ToolCall, ToolKind


class Flaw(StrEnum):
    """What is wrong with a call's arguments, or with its tool's schema."""

    NOT_JSON = "not-json"
    # They are JSON, but not what the schema allows.
    INVALID = "invalid"
    # The schema itself is wrong.
    BAD_SCHEMA = "bad-schema"
    # There is no telling: the schema refers to another document, or takes too long.
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True)
class SchemaProblem:
    """A flaw, and the message that says where it is."""

    flaw: Flaw
    message: str


def validate_arguments(call: ToolCall, tool: Tool | None) -> SchemaProblem | None:
    """None if the call may run. Absent or empty arguments count as `{}`; free text always passes.

    With no tool, or no schema, the arguments need only be a JSON object.
    """
    # A built-in tool's arguments have the provider's own form, which may be a list.
    if call.kind in (ToolKind.CUSTOM, ToolKind.BUILT_IN):
        return None
    try:
        arguments: Any = parse(call.arguments or "{}")
    except ValueError as error:
        return SchemaProblem(Flaw.NOT_JSON, str(error))
    if type(arguments) is not dict:
        return SchemaProblem(Flaw.INVALID, f"{excerpt(call.arguments)} is not an object")
    return _judge(tool, call.arguments or "{}") if tool else None


def validate_schema(tool: Tool) -> SchemaProblem | None:
    return _judge(tool, None)


def _judge(tool: Tool, arguments: str | None) -> SchemaProblem | None:
    if tool.schema is None:
        return None
    # jsonschema is slow to import, and traffic without tools never needs it.
    from .validator import BadSchema, GaveUp, compiled

    try:
        validator = compiled(dumps(tool.schema))
        message = validator.first_error(arguments)
    except BadSchema as error:
        return SchemaProblem(Flaw.BAD_SCHEMA, str(error))
    except GaveUp as error:
        return SchemaProblem(Flaw.UNCHECKED, str(error))
    except (ValueError, RecursionError):
        return SchemaProblem(Flaw.UNCHECKED, "the schema or the arguments are nested too deeply")
    return SchemaProblem(Flaw.INVALID, message) if message else None
