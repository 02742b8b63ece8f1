"""Messages events, or one whole message, as events and a turn."""

from dataclasses import dataclass, field
from typing import Any, final

from ...framing.framer import Framing
from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_int, as_object, as_text, excerpt, objects, text_at
from ...neutral.call_states import CallProgress
from ...neutral.events import EventLabel, Kind
from ...neutral.model import Part, Reasoning, Stop, Text, ToolCall, ToolKind
from ...neutral.observations import Deviation
from ..base.assembler import Assembler, Reading
from . import TERMINAL
from .request import block_part

STOPS = {
    "end_turn": Stop.COMPLETE,
    "stop_sequence": Stop.COMPLETE,
    "max_tokens": Stop.TRUNCATED,
    "model_context_window_exceeded": Stop.TRUNCATED,
    "tool_use": Stop.TOOL_CALL,
    "refusal": Stop.FILTERED,
    "schema_enforcement_failed": Stop.ERROR,
    # The turn is paused, and goes on when the client sends it back.
    "pause_turn": Stop.UNKNOWN,
    "compaction": Stop.UNKNOWN,
    "server_timeout": Stop.UNKNOWN,
}


@dataclass(slots=True)
class _Block:
    part: Part
    pieces: list[str] = field(default_factory=list[str])
    progress: CallProgress | None = None
    closed: bool = False
    # The key that its deltas add to, if it started without one.
    lacking: str | None = None


@final
class MessageAssembler(Assembler):
    """Follows the blocks of one message."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        self._blocks: dict[int | None, _Block] = {}
        self._open: set[int | None] = set()
        self._started = False
        self._named = reading.framing is Framing.SSE
        self._handlers = {
            "message_start": self._start,
            "content_block_start": self._start_block,
            "content_block_delta": self._delta,
            "content_block_stop": self._stop_block,
            "message_delta": self._message_delta,
            TERMINAL: self._stop_message,
        }

    @staticmethod
    def label(payload: Json) -> EventLabel:
        message = as_object(payload.get("message")) or payload
        kind, index = text_at(payload, "type"), as_int(payload.get("index"))
        return EventLabel(kind, None, as_text(message.get("id")), index)

    def take(self, payload: Json, name: str) -> None:
        kind = text_at(payload, "type") or name
        if kind == "error" or payload.get("error"):
            self.fail(payload.get("error", payload), ("error",) if "error" in payload else ())
        elif not self.streamed:
            self._take_whole(payload)
        elif handler := self._handlers.get(kind):
            self.recognised = True
            if self._named and not name:
                message = f'{kind} has no "event:" line, so the official SDK skips it'
                self.observe(Deviation.EVENT_MALFORMED, message)
            if kind != "message_start":
                self._check_place(kind)
            handler(payload)

    def take_unreadable(self, data: bytes) -> None:
        # Its SDK does not parse a keep-alive.
        if self.reading.raw[-1].name in self._handlers or data:
            super().take_unreadable(data)

    def _check_place(self, kind: str) -> None:
        if not self._started:
            self.observe(Deviation.EVENT_OUT_OF_ORDER, f"{kind} came before message_start")
        elif self.reading.terminal:
            self.observe(Deviation.EVENT_AFTER_END, f"{kind} came after message_stop")

    def _take_whole(self, message: Json) -> None:
        if "content" not in message and message.get("type") != "message":
            return
        self.recognised = True
        if not isinstance(message.get("content"), list):
            problem = f"content must be a list, but is {excerpt(message.get('content'))}"
            self.observe(Deviation.EVENT_MALFORMED, problem)
        self._take_message(message, ())
        self.end()

    def _take_message(self, message: Json, path: JsonPath) -> None:
        self.identify(message.get("id"), message.get("model"))
        for position, sent in objects(message.get("content")):
            block = self._blocks[position] = self._add_block(
                sent, (*path, "content", position), True
            )
            self._close(block)
        if reason := message.get("stop_reason"):
            self.stop(reason, (*path, "stop_reason"))
        if usage := as_object(message.get("usage")):
            self.count(usage, (*path, "usage"))

    def _start(self, event: Json) -> None:
        message = as_object(event.get("message"))
        if self._blocks and self._started:
            self.spliced()
            self._blocks, self._open = {}, set()
            self.reading.terminal = self.reading.stopped = None
        elif self._started:
            self.observe(Deviation.START_REPEATED, "message_start came twice")
        self._started = True
        self._take_message(message, ("message",))
        if not isinstance(message.get("usage"), dict):
            self.observe(Deviation.USAGE_REQUIRED, "message_start has no usage")
        elif message.get("content") is None:
            self.lacks("message_start", "content")

    def _add_block(self, sent: Json, path: JsonPath, whole: bool) -> _Block:
        part = block_part(sent)
        if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            progress = self._add_call(sent, part, path, whole)
            return _Block(progress.call, progress=progress)
        if not isinstance(part, Text | Reasoning):
            self.turn.parts.append(part)
            return _Block(part)
        block = _Block(part, self.open_text(part))
        if part.text:
            self._add_text(block, sent, path)
        elif sent.get(key := "text" if type(part) is Text else "thinking") is None:
            block.lacking = key
        return block

    def _add_call(self, sent: Json, call: ToolCall, path: JsonPath, whole: bool) -> CallProgress:
        progress = self.open_call()
        progress.call.id, progress.call.name = call.id, call.name
        self.emit(Kind.CALL, path, None, progress)
        for kind, key in ((Kind.CALL_ID, "id"), (Kind.CALL_NAME, "name")):
            if key in sent:
                self.emit(kind, (*path, key), sent[key], progress)
        arguments: Any = sent.get("input")
        if arguments is None:
            self.observe(Deviation.FIELD_MISSING, 'a tool_use block has no "input"')
        elif type(arguments) is not dict:
            self.wrong_type(progress, arguments, "an object")
        if arguments is not None and (whole or arguments):
            self.add_arguments(progress, arguments, (*path, "input"))
        # It stands unless deltas replace it.
        progress.call.arguments = call.arguments
        return progress

    def _add_text(self, block: _Block, holder: Json, path: JsonPath) -> None:
        kind, key = (
            (Kind.TEXT, "text") if type(block.part) is Text else (Kind.REASONING, "thinking")
        )
        if text := text_at(holder, key):
            block.pieces.append(text)
            self.emit(kind, (*path, key), text)

    def _start_block(self, event: Json) -> None:
        index, sent = as_int(event.get("index")), as_object(event.get("content_block"))
        if index != len(self._blocks):
            message = f"a block has the index {excerpt(index)}, where {len(self._blocks)} is next"
            self.wrong_index(message, of_call=sent.get("type") == "tool_use")
        elif self._open:
            message = f"block {index} started while block {next(iter(self._open))} was open"
            self.observe(Deviation.BLOCK_NESTING, message)
        if self.reading.stopped:
            self.after_finish()
        block = self._blocks[index] = self._add_block(sent, ("content_block",), False)
        self._open.add(index)
        if block.progress and index is not None:
            self.emit(Kind.CALL_INDEX, ("index",), index, block.progress)

    def _block_of(self, event: Json) -> _Block | None:
        block = self._blocks.get(as_int(event.get("index")))
        if block is None:
            message = f"block {excerpt(event.get('index'))} was never started"
            self.observe(Deviation.EVENT_OUT_OF_ORDER, message)
        elif block.progress and "index" in event:
            self.emit(Kind.CALL_INDEX, ("index",), event["index"], block.progress)
        return block

    def _delta(self, event: Json) -> None:
        if (block := self._block_of(event)) is None:
            return
        delta = as_object(event.get("delta"))
        kind, part = delta.get("type"), block.part
        if self.reading.stopped:
            self.after_finish()
        elif block.closed and not block.progress:
            self.observe(Deviation.BLOCK_NESTING, "a delta came after its block had stopped")
        if (kind, type(part)) in (("text_delta", Text), ("thinking_delta", Reasoning)):
            self._add_text(block, delta, ("delta",))
            if block.lacking:
                self.lacks("the start of this block", block.lacking)
        elif kind == "input_json_delta" and isinstance(part, ToolCall):
            self._add_json(block, part, delta.get("partial_json"))
        elif kind == "signature_delta" and isinstance(part, Reasoning):
            part.signature = text_at(delta, "signature") or None
        elif kind == "thinking_delta":
            # The SDK drops it, and the answer is none the worse.
            self.observe(Deviation.BLOCK_NESTING, f"{kind} came for another kind of block")
        elif kind in ("text_delta", "input_json_delta"):
            self.observe(Deviation.EVENT_MALFORMED, f"{kind} came for another kind of block")

    def _add_json(self, block: _Block, call: ToolCall, fragment: Any) -> None:
        if fragment in ("", None):
            return
        if not (progress := block.progress):
            block.pieces.append(as_text(fragment) or "")
            return
        if call.arguments is not None:
            call.arguments = None
            progress.fragments.clear()
        if type(fragment) is not str:
            self.wrong_type(progress, fragment, "a string in a delta")
        self.add_arguments(progress, fragment, ("delta", "partial_json"))

    def _stop_block(self, event: Json) -> None:
        if block := self._block_of(event):
            if block.closed and not block.progress:
                self.observe(Deviation.BLOCK_NESTING, "a block stopped twice")
            self._open.discard(as_int(event.get("index")))
            self._close(block)

    def _close(self, block: _Block) -> None:
        if block.progress:
            self.finish_call(block.progress)
        elif isinstance(block.part, ToolCall) and block.pieces and not block.closed:
            block.part.arguments = "".join(block.pieces)
        block.closed = True

    def _message_delta(self, event: Json) -> None:
        if reason := as_object(event.get("delta")).get("stop_reason"):
            self.stop(reason, ("delta", "stop_reason"))
        if isinstance(event.get("usage"), dict):
            self.count(event["usage"], ("usage",))
        else:
            self.observe(Deviation.USAGE_REQUIRED, "message_delta has no usage")

    def _stop_message(self, event: Json) -> None:
        if self.reading.terminal:
            return
        for index in self._open:
            block = self._blocks[index]
            # A message that stops to have its calls run vouches for them. A token limit does not.
            if not block.progress or self.turn.stop is Stop.TOOL_CALL:
                self.observe(Deviation.BLOCK_NESTING, f"block {index} never stopped")
                self._close(block)
        self.end()
