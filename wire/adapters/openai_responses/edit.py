"""What editing a Responses response needs to know."""

from ...edit.draft import Draft, Slot, View
from ...edit.editor import Editor
from ...json.shapes import Json, as_list, as_object, value_at
from ...neutral.events import Kind
from ...neutral.model import Stop, Text, ToolCall
from ..base.composition import opaque_id
from .write import INCOMPLETE_REASONS, call_item, item_events, message_item


class ResponseEditor(Editor):
    """Edits output items, in their events and in the final response."""

    index_key = "output_index"

    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        view = draft.view
        output = as_list(_response(draft, closing).get("output"))
        added = sum(p.get("type") == "response.output_item.added" for _, p in view.payloads())
        index = added or len(output)
        seed = opaque_id("", view.reading.turn.id, "added", index)
        if isinstance(part, Text):
            item = message_item(f"msg_{seed}", part.text)
        else:
            item = {"id": f"fc_{seed}", **call_item(part), "status": "completed"}
        output.append(item)
        if view.reading.streamed:
            draft.insert(closing, item_events(item, index))

    def empty_content(self, view: View) -> list[Slot]:
        paths = (("output",), ("response", "output"), ("item", "content"))
        return [
            (number, path)
            for number, payload in view.payloads()
            for path in paths
            if value_at(payload, path) == []
        ]

    def set_stop(self, draft: Draft, stop: Stop | str | None) -> None:
        reason = INCOMPLETE_REASONS.get(stop) if isinstance(stop, Stop) else None
        status = ("incomplete" if reason else "completed") if isinstance(stop, Stop) else stop
        for event in draft.view.events(Kind.STOP):
            response = _response(draft, event.number)
            response["status"] = status
            response["incomplete_details"] = reason and {"reason": reason}
            if reason:
                _mark_incomplete(draft, event.number)


def _response(draft: Draft, number: int) -> Json:
    payload = draft.payload(number)
    return as_object(payload.get("response")) if draft.view.reading.streamed else payload


def _mark_incomplete(draft: Draft, terminal: int) -> None:
    draft.settle()
    last = as_object(next(reversed(as_list(_response(draft, terminal).get("output"))), None))
    if "status" in last:
        last["status"] = "incomplete"
    if not draft.view.reading.streamed:
        return
    for number, payload in draft.view.payloads():
        closes = payload.get("type") == "response.output_item.done"
        if closes and "status" in last and value_at(payload, ("item", "id")) == last.get("id"):
            draft.put(number, ("item", "status"), "incomplete")
    # The SSE event's name changes with its type.
    draft.replace(terminal, [draft.payload(terminal) | {"type": "response.incomplete"}])
