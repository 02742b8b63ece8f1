"""What editing an Ollama response needs to know."""

from ...edit.draft import Draft, Slot, View
from ...edit.editor import Editor
from ...json.shapes import Json, as_list, as_object, text_at, value_at
from ...neutral.events import Kind
from ...neutral.model import Text, ToolCall
from .write import STOP_REASONS, line, message_of

_CALLS = ("message", "tool_calls")


class LineEditor(Editor):
    """Edits the message in each line."""

    stop_reasons = STOP_REASONS
    omits_unset = True

    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        reading = draft.view.reading
        added, last = message_of([part], len(reading.calls)), reading.payloads[closing - 1]
        if reading.streamed:
            draft.insert(closing, [line(last.get("model"), added, chat="message" in last)])
        elif isinstance(part, Text):
            draft.put(closing, _text_path(last), reading.turn.text + part.text)
        else:
            draft.put(closing, _CALLS, as_list(value_at(last, _CALLS)) + added["tool_calls"])

    def empty_content(self, view: View) -> list[Slot]:
        slots = ((number, _text_path(payload), payload) for number, payload in view.payloads())
        return [(number, path) for number, path, payload in slots if value_at(payload, path) == ""]

    def divide(self, payload: Json) -> list[Json]:
        chat, model = "message" in payload, payload.get("model")
        said = as_object(payload["message"]) if chat else payload
        empty: Json = {"role": "assistant", "content": ""}
        pieces: list[Json] = [
            {"thinking": text_at(said, "thinking")},
            {"content": value_at(payload, _text_path(payload))},
            *({"tool_calls": [call]} for call in as_list(said.get("tool_calls"))),
        ]
        lines = [line(model, empty | piece, chat=chat) for piece in pieces if any(piece.values())]
        if payload.get("done") is not True:
            return lines
        rest = {key: value for key, value in payload.items() if key != "thinking"}
        return [*lines, rest | ({"message": empty} if chat else {"response": ""})]

    def indexes(self, view: View) -> list[Slot]:
        return [(event.number, event.path) for event in view.events(Kind.CALL_INDEX)]

    def tidy(self, draft: Draft) -> None:
        for number, payload in draft.settle():
            if value_at(payload, _CALLS) == []:
                draft.delete(number, _CALLS)


def _text_path(payload: Json) -> tuple[str, ...]:
    return ("message", "content") if "message" in payload else ("response",)
