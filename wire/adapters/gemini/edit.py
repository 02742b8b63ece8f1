"""What editing a Gemini response needs to know."""

from ...edit.draft import Draft, Slot, View
from ...edit.editor import Editor
from ...json.shapes import Json, as_list, as_object, objects, value_at
from ...neutral.events import Event, Kind
from ...neutral.model import Text, ToolCall
from .spelling import member
from .write import STOP_REASONS, content_part

_CONTENT = ("candidates", 0, "content")
_NO_TEXT = [{"text": ""}]


class CandidateEditor(Editor):
    """Edits a candidate's parts."""

    stop_reasons = STOP_REASONS
    broken_call_reason = "MALFORMED_FUNCTION_CALL"
    omits_unset = True

    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        written = content_part(part, {}) or {}
        if draft.view.reading.streamed:
            draft.insert(closing, [_chunk(draft.view.reading.payloads[closing - 1], written)])
        else:
            parts = [*_parts(draft.payload(closing)), written]
            draft.put(closing, _CONTENT, {"parts": parts, "role": "model"})

    def empty_content(self, view: View) -> list[Slot]:
        return [
            (number, _CONTENT)
            for number, payload in view.payloads()
            if value_at(payload, _CONTENT) and _parts(payload) in ([], _NO_TEXT)
        ]

    def divide(self, payload: Json) -> list[Json]:
        candidates = as_list(payload.get("candidates"))
        if len(candidates) != 1:
            return [payload]
        chunks = [_chunk(payload, part) for part in _parts(payload)]
        rest = as_object(candidates[0]) | {"content": {"parts": _NO_TEXT, "role": "model"}}
        return [*chunks, payload | {"candidates": [rest]}]

    def replace_argument_values(
        self, draft: Draft, events: list[Event], arguments: Json | None
    ) -> None:
        if values := [event for event in events if event.kind is Kind.ARGUMENT_VALUE]:
            for event in values:
                draft.delete(event.number, event.path[:-1])
            draft.put(values[0].number, (*values[0].path[:-2], "args"), arguments)

    def tidy(self, draft: Draft) -> None:
        changed = draft.settle()
        for number, payload in changed:
            if value_at(payload, (*_CONTENT, "parts")) == []:
                draft.put(number, (*_CONTENT, "parts"), _NO_TEXT)
        _sign_first_call(draft, {number for number, _ in changed})


def _parts(payload: Json) -> list[Json]:
    return [part for _, part in objects(value_at(payload, (*_CONTENT, "parts")))]


def _chunk(model: Json, part: Json) -> Json:
    """A chunk with another's id and model."""
    identity = {key: model[key] for key in ("modelVersion", "responseId") if key in model}
    return {"candidates": [{"content": {"parts": [part], "role": "model"}, "index": 0}], **identity}


def _sign_first_call(draft: Draft, changed: set[int]) -> None:
    """Only a turn's first call is signed, and the API refuses a history in which it is not."""
    calls = draft.view.reading.calls
    if not calls or not (signature := calls[0].call.signature):
        return
    for number in sorted({call.opened for call in calls} | changed):
        for part in _parts(draft.payload(number)):
            if member(part, "functionCall"):
                if not member(part, "thoughtSignature"):
                    part["thoughtSignature"] = signature
                return
