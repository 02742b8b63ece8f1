"""Messages events, or one whole message, as events and a turn."""

from typing import final

from ...framing.framer import Framing
from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_int, as_object, as_text, excerpt, objects, text_at
from ...neutral.events import EventLabel
from ...neutral.model import Reasoning, Stop, Text, ToolCall, ToolKind
from ...neutral.observations import Deviation
from ..base.assembler import Reading
from ..base.blocks import Block, BlockAssembler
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


@final
class MessageAssembler(BlockAssembler):
    """Follows the blocks of one message."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        self._named = reading.framing is Framing.SSE
        self._handlers = {
            "message_start": self._start,
            "content_block_start": self._start_block,
            "content_block_delta": self._delta,
            "content_block_stop": self.stop_block,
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
        if not self.started:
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
            self.blocks[position] = self._add_block(sent, (*path, "content", position), True)
            self.close_block(self.blocks[position])
        if reason := message.get("stop_reason"):
            self.stop(reason, (*path, "stop_reason"))
        if usage := as_object(message.get("usage")):
            self.count(usage, (*path, "usage"))

    def _start(self, event: Json) -> None:
        message = as_object(event.get("message"))
        self.begin("message_start")
        self._take_message(message, ("message",))
        if not isinstance(message.get("usage"), dict):
            self.observe(Deviation.USAGE_REQUIRED, "message_start has no usage")
        elif message.get("content") is None:
            self.lacks("message_start", "content")

    def _add_block(self, sent: Json, path: JsonPath, whole: bool) -> Block:
        part = block_part(sent)
        if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            block = self.add_call(part, path, sent, "id")
            self.add_object(block, sent.get("input"), (*path, "input"), whole)
            return block
        block = self.add_part(part)
        if isinstance(part, Text | Reasoning):
            key = "text" if type(part) is Text else "thinking"
            self.add_piece(block, part.text, (*path, key))
            block.lacking = key if sent.get(key) is None else None
        return block

    def _start_block(self, event: Json) -> None:
        sent = as_object(event.get("content_block"))
        self.start_block(
            event,
            lambda: self._add_block(sent, ("content_block",), False),
            of_call=sent.get("type") == "tool_use",
        )

    def _delta(self, event: Json) -> None:
        if (block := self.block_to_fill(event)) is None:
            return
        delta = as_object(event.get("delta"))
        kind, part = delta.get("type"), block.part
        if (kind, type(part)) in (("text_delta", Text), ("thinking_delta", Reasoning)):
            key = "text" if kind == "text_delta" else "thinking"
            self.add_piece(block, delta.get(key), ("delta", key))
            if block.lacking:
                self.lacks("the start of this block", block.lacking)
        elif kind == "input_json_delta" and isinstance(part, ToolCall):
            self.add_fragment(block, delta.get("partial_json"), ("delta", "partial_json"))
        elif kind == "signature_delta" and isinstance(part, Reasoning):
            part.signature = text_at(delta, "signature") or None
        elif kind == "thinking_delta":
            # The SDK drops it, and the answer is none the worse.
            self.observe(Deviation.BLOCK_NESTING, f"{kind} came for another kind of block")
        elif kind in ("text_delta", "input_json_delta"):
            self.observe(Deviation.EVENT_MALFORMED, f"{kind} came for another kind of block")

    def _message_delta(self, event: Json) -> None:
        if reason := as_object(event.get("delta")).get("stop_reason"):
            self.stop(reason, ("delta", "stop_reason"))
        if isinstance(event.get("usage"), dict):
            self.count(event["usage"], ("usage",))
        else:
            self.observe(Deviation.USAGE_REQUIRED, "message_delta has no usage")

    def _stop_message(self, event: Json) -> None:
        if not self.reading.terminal:
            self.close_open_blocks()
            self.end()
