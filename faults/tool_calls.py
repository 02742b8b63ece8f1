"""Faults in what the model asks the agent to run."""

from dataclasses import replace
from typing import Any

from ..wire.edit.changes import (
    closing_event,
    editor_for,
    events_by_call,
    finish,
    set_arguments,
    with_part,
    without_calls,
)
from ..wire.edit.draft import Draft, NotApplicable, View
from ..wire.http.exchange import Response
from ..wire.json.exact import dumps
from ..wire.json.shapes import Json, as_list, as_object, json_object
from ..wire.json.spans import members, safe_cut
from ..wire.neutral.call_states import CallProgress
from ..wire.neutral.events import Kind
from ..wire.neutral.model import Stop, ToolCall, ToolKind
from ..wire.reader import read_request
from ..wire.writer import call_id
from .fault import FaultSpec

_UNKNOWN_NAME = "no_such_tool"


def _targets(spec: FaultSpec, view: View, *kinds: ToolKind) -> list[CallProgress]:
    """The calls that the fault may change. It changes the first one that it can."""
    closing_event(view)
    chosen = spec.options.get("call")
    calls = view.reading.calls[chosen - 1 : chosen] if chosen else view.reading.calls
    return [progress for progress in calls if progress.call.kind in kinds]


def _target(spec: FaultSpec, view: View) -> CallProgress:
    for progress in _targets(spec, view, ToolKind.FUNCTION, ToolKind.CUSTOM):
        return progress
    raise NotApplicable


def unknown_tool(spec: FaultSpec, view: View) -> Response:
    draft, name = Draft(view), spec.options.get("name", _UNKNOWN_NAME)
    events = events_by_call(view)[_target(spec, view).position]
    names = [event for event in events if event.kind is Kind.CALL_NAME]
    if not names:
        raise NotApplicable
    for event in names:
        # A name can come in pieces, and the first then carries all of the new one.
        draft.put(event.number, event.path, name if event is names[0] or event.restated else "")
    return finish(draft)


def duplicate_call(spec: FaultSpec, view: View) -> Response:
    call = _target(spec, view).call
    fresh = spec.options.get("id") == "new" and call.id
    name = call_id(view.reading.protocol, call.id, "again") if fresh else call.id
    return with_part(view, replace(call, id=name, signature=None))


def unclosed(progress: CallProgress) -> str | None:
    """A call's argument text without its closing brace, if it is sent as text and has one."""
    text = progress.call.arguments or ""
    as_text = progress.fragments and all(isinstance(e.value, str) for e in progress.fragments)
    if progress.call.kind is not ToolKind.FUNCTION or not as_text:
        return None
    return text[: safe_cut(text, len(text))] or None


def stopped_without(view: View, progress: CallProgress, stop: Stop | str) -> Response:
    view = view.of(without_calls(view, [progress.position]))
    draft = Draft(view)
    editor_for(view).set_stop(draft, stop)
    return finish(draft)


def malformed_args(spec: FaultSpec, view: View) -> Response:
    for progress in _targets(spec, view, ToolKind.FUNCTION):
        if text := unclosed(progress):
            if editor_for(view).sdk_closes_arguments:
                text = _short_of_required(progress.call, _schemas(view)) or text
            return _with_arguments(view, progress, text)
        if reason := editor_for(view).broken_call_reason:
            return stopped_without(view, progress, reason)
    raise NotApplicable


def _short_of_required(call: ToolCall, schemas: dict[str, Any]) -> str | None:
    """Argument text that is still wrong once it is closed, so that an agent can tell."""
    text = call.arguments or ""
    given = list(members(text, text.index("{")))
    required = as_list(as_object(schemas.get(call.name)).get("required"))
    # Where the provider holds the schema, the first member is the likeliest to be required.
    needed = [m for m in given if m.key in required] if call.name in schemas else given[:1]
    return text[: safe_cut(text, needed[-1].start)] if needed else None


def _schemas(view: View) -> dict[str, Any]:
    conversation = read_request(view.request)
    return {tool.name: tool.schema for tool in conversation.tools} if conversation else {}


def invalid_args(spec: FaultSpec, view: View) -> Response:
    schemas = _schemas(view)
    for progress in _targets(spec, view, ToolKind.FUNCTION):
        arguments, name = json_object(progress.call.arguments), progress.call.name
        if arguments is None or not progress.fragments:
            continue
        # Where the provider holds the schema, a wrong type is the likeliest thing to fail it.
        invalid = (
            _invalid_arguments(arguments, schemas[name]) if name in schemas else _wrapped(arguments)
        )
        if invalid:
            return _with_arguments(view, progress, dumps(invalid).decode())
    raise NotApplicable


def _with_arguments(view: View, progress: CallProgress, text: str) -> Response:
    draft = Draft(view)
    set_arguments(draft, events_by_call(view)[progress.position], text)
    return finish(draft)


def _invalid_arguments(arguments: Json, schema: Any) -> Json | None:
    """Arguments that fail the schema, with every value still whole. None if it takes anything."""
    schema = as_object(schema)
    properties = as_object(schema.get("properties"))
    for key in (*arguments, *properties):
        allowed, value = _types(properties.get(key)), arguments.get(key)
        if allowed and "object" not in allowed:
            return arguments | {key: {"value": value}}
        if allowed and "array" not in allowed:
            return arguments | {key: [value]}
    for key in as_list(schema.get("required")):
        if isinstance(key, str) and key in arguments:
            return {f"not_{k}" if k == key else k: value for k, value in arguments.items()}
    return arguments | {"unexpected": True} if schema.get("additionalProperties") is False else None


def _wrapped(arguments: Json) -> Json | None:
    for key, value in arguments.items():
        return arguments | {key: [value] if isinstance(value, dict) else {"value": value}}
    return None


def _types(schema: Any) -> list[Any]:
    """The types that a schema limits a value to. Empty if it does not say."""
    schema = as_object(schema)
    if named := schema.get("type"):
        return as_list(named) or [named]
    branches = [_types(branch) for branch in as_list(schema.get("anyOf") or schema.get("oneOf"))]
    return [name for branch in branches for name in branch] if all(branches) else []
