"""Faults that real providers and gateways commit with a 200."""

from collections.abc import Iterable

from ..wire.edit.changes import (
    arguments_as_object,
    closing_event,
    divided,
    editor_for,
    events_by_call,
    finish,
    set_arguments,
    shorten_text,
    with_part,
    without_calls,
)
from ..wire.edit.draft import Draft, NotApplicable, Slot, View
from ..wire.http.exchange import Response
from ..wire.json.exact import dumps
from ..wire.json.shapes import json_object
from ..wire.neutral.events import Kind
from ..wire.neutral.model import Stop, Text, ToolCall, ToolKind
from .fault import FaultSpec
from .tool_calls import stopped_without, unclosed

_ODD_REASON = "eos"


def _changed(draft: Draft) -> Response:
    response = finish(draft)
    if response is draft.view.response:
        raise NotApplicable
    return response


def _slots(view: View, kind: Kind) -> list[Slot]:
    return [(event.number, event.path) for event in view.events(kind)]


def _deleting(view: View, slots: Iterable[Slot]) -> Draft:
    draft = Draft(view)
    for slot in slots:
        draft.delete(*slot)
    return draft


def _empty_content(view: View) -> tuple[View, list[Slot]]:
    if not editor_for(view).empty_content(view):
        # The stop reason can be given an event of its own, which then has no content.
        view = divided(view, closing_event(view))
    if not (slots := editor_for(view).empty_content(view)):
        raise NotApplicable
    return view, slots


def null_content(spec: FaultSpec, view: View) -> Response:
    view, slots = _empty_content(view)
    draft = Draft(view)
    for slot in slots:
        draft.put(*slot, None)
    return finish(draft)


def missing_content(spec: FaultSpec, view: View) -> Response:
    return finish(_deleting(*_empty_content(view)))


def args_as_object(spec: FaultSpec, view: View) -> Response:
    draft = Draft(view)
    for progress, events in zip(view.reading.calls, events_by_call(view), strict=True):
        if progress.call.kind is ToolKind.FUNCTION:
            arguments_as_object(draft, progress, events)
    return _changed(draft)


def index_zero(spec: FaultSpec, view: View) -> Response:
    draft = Draft(view)
    for slot in editor_for(view).indexes(view) if view.reading.calls else ():
        draft.put(*slot, 0)
    return _changed(draft)


def no_call_id(spec: FaultSpec, view: View) -> Response:
    return _changed(_deleting(view, _slots(view, Kind.CALL_ID)))


def tool_as_text(spec: FaultSpec, view: View) -> Response:
    calls = view.reading.turn.tool_calls
    if not calls:
        raise NotApplicable
    # The text goes in first, so that the response is never left with nothing in it.
    view = view.of(with_part(view, Text("\n".join(map(_markup, calls)))))
    return without_calls(view, range(len(calls)))


def _markup(call: ToolCall) -> str:
    """How many open models write a call, which their servers can fail to parse."""
    arguments = json_object(call.arguments or "{}")
    written = {"name": call.name, "arguments": call.arguments if arguments is None else arguments}
    return f"<tool_call>\n{dumps(written).decode()}\n</tool_call>"


def no_usage(spec: FaultSpec, view: View) -> Response:
    slots = _slots(view, Kind.USAGE)
    draft = _deleting(view, slots)
    for number, _ in slots:
        payload = view.reading.payloads[number - 1]
        if view.reading.streamed and editor_for(view).is_only_usage(payload):
            draft.drop(number)
    return _changed(draft)


def no_done(spec: FaultSpec, view: View) -> Response:
    if not view.reading.streamed or not view.reading.terminal:
        raise NotApplicable
    view = divided(view, view.reading.terminal)
    terminal = view.reading.terminal or 0
    content = view.events(Kind.TEXT, Kind.CALL)
    if any(event.number == terminal and not event.restated for event in content):
        raise NotApplicable
    draft = Draft(view)
    draft.drop(terminal)
    return _changed(draft)


def _stopping(view: View, stop: str | None) -> Response:
    closing_event(view)
    draft = Draft(view)
    editor_for(view).set_stop(draft, stop)
    return _changed(draft)


def odd_finish(spec: FaultSpec, view: View) -> Response:
    return _stopping(view, spec.options.get("reason", _ODD_REASON))


def no_finish(spec: FaultSpec, view: View) -> Response:
    return _stopping(view, None)


def length(spec: FaultSpec, view: View) -> Response:
    """The token limit strikes in the last call, or else halfway through the text."""
    closing_event(view)
    reading, draft, editor = view.reading, Draft(view), editor_for(view)
    if not reading.stopped:
        raise NotApplicable
    if reading.calls:
        last = reading.calls[-1]
        if not (text := unclosed(last)):
            return stopped_without(view, last, Stop.TRUNCATED)
        set_arguments(draft, events_by_call(view)[-1], text)
    else:
        shorten_text(draft, (len(reading.turn.text) + 1) // 2)
    editor.set_stop(draft, Stop.TRUNCATED)
    return _changed(draft)
