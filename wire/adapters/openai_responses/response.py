"""Responses events, or one whole response object, as events and a turn."""

from collections.abc import Callable
from typing import ClassVar, final

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_int, as_object, as_text, excerpt, text_at
from ...neutral.events import Event, EventLabel, Kind
from ...neutral.model import Stop
from ...neutral.observations import Deviation
from ..base.assembler import Reading
from . import TERMINALS
from .output import OutputAssembler, OutputItem, TextKey

# The reason in `incomplete_details`, or else the status.
STOPS = {
    "completed": Stop.COMPLETE,
    "failed": Stop.ERROR,
    "max_output_tokens": Stop.TRUNCATED,
    "max_messages": Stop.TRUNCATED,
    "reasoning_deadline_exceeded": Stop.TRUNCATED,
    "incomplete": Stop.TRUNCATED,
    "content_filter": Stop.FILTERED,
    **dict.fromkeys(("steered", "cancelled", "queued", "in_progress"), Stop.UNKNOWN),
}


@final
class ResponseAssembler(OutputAssembler):
    """Follows the events of one response."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        self._started = self.resumed
        self._sequence: int | None = None
        # Codex asks in a header for sequence numbers to be left out.
        self._sequence_waived = any("sequence_number" in value for _, value in request.headers)

    @staticmethod
    def label(payload: Json) -> EventLabel:
        response_id = as_text((as_object(payload.get("response")) or payload).get("id"))
        sequence, index = (
            as_int(payload.get("sequence_number")),
            as_int(payload.get("output_index")),
        )
        return EventLabel(text_at(payload, "type"), sequence, response_id, index)

    def take(self, payload: Json, name: str) -> None:
        kind = text_at(payload, "type")
        if not self.streamed and payload.keys() & {"output", "status"}:
            self.recognised = True
            self._take_response(payload, ())
        elif payload.get("error"):
            self.fail(payload["error"], ("error",))
        elif kind == "error":
            self.fail(payload, ())
        elif self.reading.terminal and kind != "response.created":
            self.observe(
                Deviation.EVENT_AFTER_END, f"{excerpt(kind)} came after the terminal event"
            )
            return
        elif step := self._steps.get(kind):
            self.recognised = True
            if not self._started and kind != "response.created":
                self.observe(Deviation.EVENT_OUT_OF_ORDER, f"{kind} came before response.created")
            step[0](self, payload, *step[1:])
        elif kind.startswith("response."):
            self.recognised = True
        if self.streamed:
            self._follow_sequence(payload.get("sequence_number"), kind)

    def take_run(self, payload: Json, name: str, count: int) -> None:
        if self._sequence is not None:
            payload["sequence_number"] = self._sequence + count
            self._sequence += count - 1
        self.take(payload, name)

    def _follow_sequence(self, sequence: object, kind: str) -> None:
        if type(sequence) is int:
            if self._sequence is not None and sequence != self._sequence + 1:
                message = f"sequence_number went from {self._sequence} to {sequence}"
                self.observe(Deviation.SEQUENCE_NUMBER, message)
            self._sequence = sequence
            return
        self._sequence = None
        if kind.startswith("response.") and not self._sequence_waived:
            self.observe(Deviation.SEQUENCE_MISSING, f"{kind} has no sequence_number")

    def _start(self, event: Json) -> None:
        if self.items:
            self.spliced()
            self.by_index, self.by_id = {}, {}
            self.reading.terminal = None
        elif self._started and not self.resumed:
            self.observe(Deviation.START_REPEATED, "response.created came twice")
        self._started, self._sequence = True, None
        response = as_object(event.get("response"))
        self.identify(response.get("id"), response.get("model"))

    def _add_item(self, event: Json) -> None:
        index, sent = as_int(event.get("output_index")), as_object(event.get("item"))
        expected, taken = len(self.by_index), index is None or index in self.by_index
        item = self.register(sent, index)
        # A lone item needs no index to be told from others.
        if (index or 0) != expected and not self.resumed:
            message = f"an item has the output_index {excerpt(index)}, where {expected} is next"
            if taken:
                self.wrong_index(message, of_call=item.progress is not None)
            else:
                self.observe(Deviation.INDEX_SKIPPED, message)
        self._note_index(event, item)
        self.state_item(item, sent, ("item",), whole=False)

    def _note_index(self, event: Json, item: OutputItem) -> None:
        if "output_index" not in event:
            self.observe(Deviation.FIELD_MISSING, f"{event['type']} has no output_index")
        elif item.progress:
            self.emit(Kind.CALL_INDEX, ("output_index",), event["output_index"], item.progress)

    def _item_of(self, event: Json, kind: str, sent: Json | None = None) -> OutputItem:
        """The item that an event is about. `sent` is the item object, if it carries one."""
        item_id = as_text(sent.get("id") if sent else event.get("item_id"))
        index = as_int(event.get("output_index"))
        item = self.by_id.get(item_id or "")
        at_index = self.by_index.get(len(self.by_index) - 1 if index is None else index)
        if at_index and at_index.id == item_id and index is not None:
            item = at_index
        elif item and index is not None:
            message = f"item {excerpt(item_id)} is not the one at output_index {index}"
            self.observe(Deviation.BLOCK_INDEX, message)
        elif not item and at_index and (index is not None or at_index.type == kind):
            item = at_index
            self.check_id(item, item_id, Deviation.ITEM_ID_CHANGED)
        if item is None:
            if not self.resumed:
                message = f"{event['type']} is about an item that was never added"
                self.observe(Deviation.EVENT_OUT_OF_ORDER, message)
            item = self.register(sent or {"type": kind, "id": item_id}, index)
        self._note_index(event, item)
        return item

    def _close_item(self, event: Json) -> None:
        sent = as_object(event.get("item"))
        item = self._item_of(event, text_at(sent, "type"), sent)
        self.state_item(item, sent, ("item",), whole=True)
        if item.progress:
            if item.has_deltas and not (item.progress.arguments_done or _is_cut(sent)):
                self.observe(Deviation.BLOCK_NESTING, "the call's deltas have no done event")
            self.finish_call(item.progress)
        elif item.closed:
            self.observe(Deviation.BLOCK_NESTING, f"item {excerpt(item.id)} was done twice")
        item.closed = True

    def _add_part(self, event: Json) -> None:
        item = self._item_of(event, "message")
        part = as_object(event.get("part"))
        if part.get("type") != "refusal":
            item.texts.setdefault(_text_key(event, "content"), [])
        if item.type == "message" and item.sent.get("content") is None and not self.resumed:
            self.lacks("the message that was added", "content")
        elif part.get("type") == "output_text" and part.get("text") is None:
            self.lacks("the part", "text")

    def _text_delta(self, event: Json, kind: str, place: str) -> None:
        item, key = self._item_of(event, kind), _text_key(event, place)
        if key not in item.texts:
            item.texts[key] = []
            if kind == "message" and not self.resumed:
                message = "a text delta came for a content part that was never added"
                self.observe(Deviation.EVENT_OUT_OF_ORDER, message)
        if item.closed:
            self.observe(Deviation.BLOCK_NESTING, "a delta came after its item was done")
        if text := text_at(event, "delta"):
            item.texts[key].append(text)
            meaning = Kind.TEXT if kind == "message" else Kind.REASONING
            self.events.append(Event(meaning, self.number, ("delta",), text))

    def _text_done(self, event: Json, kind: str, place: str, inside: str | None = None) -> None:
        holder, path = (as_object(event.get(inside)), (inside,)) if inside else (event, ())
        self.state_text(self._item_of(event, kind), _text_key(event, place), holder, path)

    def _call_delta(self, event: Json, kind: str) -> None:
        item, delta = self._item_of(event, kind), event.get("delta")
        progress, item.has_deltas = item.progress, True
        if item.type == "function_call" and item.sent.get("arguments") is None and not self.resumed:
            self.lacks("the call that was added", "arguments")
        if not progress:
            self.observe(Deviation.EVENT_MALFORMED, "arguments came for an item that is no call")
        elif delta not in ("", None):
            if type(delta) is not str:
                self.wrong_type(progress, delta, "a string")
            progress.call.arguments = None
            self.add_arguments(progress, delta, ("delta",))

    def _call_done(self, event: Json, kind: str, key: str) -> None:
        if not (progress := self._item_of(event, kind).progress):
            return
        self.state_name(progress, event, ())
        if event.get(key) is not None:
            self.state_arguments(progress, event[key], (key,))
        if progress.arguments_done:
            message = f"the arguments were already done at event {progress.arguments_done}"
            self.observe(Deviation.CALL_FINISHED_TWICE, message)
        progress.arguments_done = self.number

    def _follow_id(self, event: Json) -> None:
        response = as_object(event.get("response"))
        if self.turn.id and response.get("id") not in (None, self.turn.id):
            self.changed(Deviation.RESPONSE_ID_CHANGED, "the id", self.turn.id, response["id"])
            self.turn.id = None

    def _finish(self, event: Json) -> None:
        self._follow_id(event)
        response = as_object(event.get("response"))
        status = text_at(response, "status")
        if status in STOPS and status != "failed" and event["type"] != f"response.{status}":
            message = f"{event['type']} has the status {excerpt(status)}"
            self.observe(Deviation.FINISH_NONSTANDARD, message)
        self._take_response(response, ("response",))

    def _take_response(self, response: Json, path: JsonPath) -> None:
        self.identify(response.get("id"), response.get("model"))
        status = response.get("status")
        self.reading.pending = not self.streamed and status in ("queued", "in_progress")
        self.reading.cancelled = status == "cancelled"
        self.take_output(response, path, complete=status == "completed")
        if reason := as_object(response.get("incomplete_details")).get("reason"):
            self.stop(reason, (*path, "incomplete_details", "reason"))
        elif status:
            self.stop(status, (*path, "status"))
        if usage := as_object(response.get("usage")):
            self.count(usage, (*path, "usage"))
        if response.get("error") or status == "failed":
            self.fail(response.get("error"), (*path, "error"))
        self.end()

    # For each type of event, the method that reads it and what else that method is told.
    _steps: ClassVar[dict[str, tuple[Callable[..., None], *tuple[str, ...]]]] = {
        "response.created": (_start,),
        "response.in_progress": (_follow_id,),
        "response.output_item.added": (_add_item,),
        "response.output_item.done": (_close_item,),
        "response.content_part.added": (_add_part,),
        "response.content_part.done": (_text_done, "message", "content", "part"),
        "response.output_text.delta": (_text_delta, "message", "content"),
        "response.output_text.done": (_text_done, "message", "content"),
        "response.reasoning_text.delta": (_text_delta, "reasoning", "content"),
        "response.reasoning_text.done": (_text_done, "reasoning", "content"),
        "response.reasoning_summary_text.delta": (_text_delta, "reasoning", "summary"),
        "response.reasoning_summary_text.done": (_text_done, "reasoning", "summary"),
        "response.reasoning_summary_part.done": (_text_done, "reasoning", "summary", "part"),
        "response.function_call_arguments.delta": (_call_delta, "function_call"),
        "response.function_call_arguments.done": (_call_done, "function_call", "arguments"),
        "response.custom_tool_call_input.delta": (_call_delta, "custom_tool_call"),
        "response.custom_tool_call_input.done": (_call_done, "custom_tool_call", "input"),
        **dict.fromkeys(TERMINALS, (_finish,)),
    }


def _is_cut(item: Json) -> bool:
    return item.get("status") == "incomplete"


def _text_key(event: Json, place: str) -> TextKey:
    index = event.get("content_index" if place == "content" else "summary_index")
    return place, index if type(index) is int else 0
