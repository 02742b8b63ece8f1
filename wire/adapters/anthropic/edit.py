"""What editing a Messages response needs to know."""

from ...edit.draft import Draft, Slot, View
from ...edit.editor import Editor
from ...json.shapes import as_int, as_list, value_at
from ...neutral.model import Text, ToolCall
from .write import STOP_REASONS, block_events, content_block


class MessageEditor(Editor):
    """Edits content blocks."""

    stop_reasons = STOP_REASONS
    opening_arguments = ("input",)
    index_key = "index"
    sdk_closes_arguments = True

    def append(self, draft: Draft, part: Text | ToolCall, closing: int) -> None:
        if draft.view.reading.streamed:
            used = [as_int(payload.get("index")) for _, payload in draft.view.payloads()]
            index = max([index + 1 for index in used if index is not None], default=0)
            draft.insert(closing, block_events(part, index))
        else:
            as_list(draft.payload(closing).get("content")).append(content_block(part))

    def empty_content(self, view: View) -> list[Slot]:
        path = ("message", "content") if view.reading.streamed else ("content",)
        return [(n, path) for n, payload in view.payloads() if value_at(payload, path) == []]
