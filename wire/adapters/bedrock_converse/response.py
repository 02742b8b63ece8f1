"""ConverseStream's events, or one whole Converse response, as events and a turn."""

from typing import final

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_int, as_object, excerpt, objects, text_at, value_at
from ...neutral.events import EventLabel
from ...neutral.model import Other, Part, Reasoning, Stop, Text, ToolCall, ToolKind
from ...neutral.observations import Deviation
from ..base.assembler import Reading
from ..base.blocks import Block, BlockAssembler
from . import CLOSING
from .request import block_part
from .write import CONTENT, INDEX

STOPS = {
    "end_turn": Stop.COMPLETE,
    "stop_sequence": Stop.COMPLETE,
    "max_tokens": Stop.TRUNCATED,
    "model_context_window_exceeded": Stop.TRUNCATED,
    "tool_use": Stop.TOOL_CALL,
    "content_filtered": Stop.FILTERED,
    "guardrail_intervened": Stop.FILTERED,
    "malformed_model_output": Stop.ERROR,
    "malformed_tool_use": Stop.ERROR,
}


@final
class ConverseAssembler(BlockAssembler):
    """Follows the blocks of one message. Text and reasoning start with their first delta."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        self._due = set(CLOSING)
        self._handlers = {
            "messageStart": self._start,
            "contentBlockStart": self._start_block,
            "contentBlockDelta": self._delta,
            "contentBlockStop": self._stop_block,
            "messageStop": self._stop_message,
            "metadata": self._take_usage,
        }

    @staticmethod
    def label(payload: Json) -> EventLabel:
        return EventLabel("", output_index=as_int(payload.get(INDEX)))

    def take(self, payload: Json, name: str) -> None:
        if not self.streamed:
            self._take_whole(payload)
        elif name.endswith("Exception"):
            self.fail(payload, ())
        elif handler := self._handlers.get(name):
            self.recognised = True
            if self.reading.terminal and name != "messageStart":
                self.observe(Deviation.EVENT_AFTER_END, f"{name} came after metadata")
            elif not self.started and name != "messageStart":
                self.observe(Deviation.FIELD_MISSING, f"{name} came with no messageStart before it")
            handler(payload)
            self._due.discard(name)
            if not (self._due or self.reading.terminal):
                self.end()

    def _take_whole(self, body: Json) -> None:
        if "output" not in body and "stopReason" not in body:
            # A request for an unknown operation gets a 200, with the error's type inside.
            if kind := value_at(body, ("Output", "__type")) or body.get("error"):
                self.fail(kind, ())
            return
        self.recognised = True
        if not isinstance(content := value_at(body, CONTENT), list):
            problem = f"output.message.content must be a list, but is {excerpt(content)}"
            self.observe(Deviation.EVENT_MALFORMED, problem)
        for position, sent in objects(value_at(body, CONTENT)):
            self.close_block(self._add_block(sent, (*CONTENT, position), whole=True))
        self._stop_message(body)
        self._take_usage(body)
        self.end()

    def _start(self, _: Json) -> None:
        self.begin("messageStart")
        self._due = set(CLOSING)

    def _add_block(self, sent: Json, path: JsonPath, whole: bool) -> Block:
        part = block_part(sent)
        if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            call = as_object(sent["toolUse"])
            block = self.add_call(part, path, call, "toolUseId", ("toolUse",))
            if whole:
                self.add_object(block, call.get("input"), (*path, "toolUse", "input"), whole)
            return block
        block = self.add_part(
            part if isinstance(part, Text | Reasoning | ToolCall) else _other(part)
        )
        if isinstance(part, Reasoning):
            self.add_piece(block, part.text, (*path, "reasoningContent", "reasoningText", "text"))
        elif isinstance(part, Text) and "citationsContent" in sent:
            for place, cited in objects(value_at(sent, ("citationsContent", "content"))):
                at = (*path, "citationsContent", "content", place, "text")
                self.add_piece(block, cited.get("text"), at)
        elif isinstance(part, Text):
            self.add_piece(block, part.text, (*path, "text"))
        return block

    def _start_block(self, event: Json) -> None:
        # Some models announce a text block with an empty start.
        if sent := as_object(event.get("start")):
            self.start_block(
                event,
                lambda: self._add_block(sent, ("start",), whole=False),
                of_call="toolUse" in sent,
                may_skip=True,
            )

    def _delta(self, event: Json) -> None:
        delta = as_object(event.get("delta"))
        thought = as_object(delta.get("reasoningContent"))
        if thought or "text" in delta:
            self._open_text_block(as_int(event.get(INDEX)), Reasoning if thought else Text)
        elif "toolUse" not in delta:
            return
        if (block := self.block_to_fill(event)) is None:
            return
        part = block.part
        if thought and isinstance(part, Reasoning):
            self.add_piece(block, thought.get("text"), ("delta", "reasoningContent", "text"))
            token = text_at(thought, "signature") or text_at(thought, "redactedContent")
            part.signature = (part.signature or "") + token or None
        elif "text" in delta and isinstance(part, Text):
            self.add_piece(block, delta["text"], ("delta", "text"))
        elif "toolUse" in delta and isinstance(part, ToolCall):
            path = ("delta", "toolUse", "input")
            self.add_fragment(block, value_at(event, path), path)
        elif thought or delta.get("text") or "toolUse" in delta:
            self.observe(Deviation.EVENT_MALFORMED, "a delta came for another kind of block")

    def _open_text_block(self, index: int | None, kind: type[Text] | type[Reasoning]) -> None:
        """Some models give their reasoning and their text under one index."""
        known = self.blocks.get(index)
        is_other_text = (
            known and isinstance(known.part, Text | Reasoning) and type(known.part) is not kind
        )
        if known is None or is_other_text:
            self.blocks[index] = self.add_part(kind(""))
            self.open_blocks.add(index)

    def _stop_block(self, event: Json) -> None:
        # A text block that stays empty has no other event.
        if as_int(event.get(INDEX)) in self.blocks:
            self.stop_block(event)

    def _stop_message(self, event: Json) -> None:
        if reason := event.get("stopReason"):
            self.stop(reason, ("stopReason",))
        self.close_open_blocks()

    def _take_usage(self, event: Json) -> None:
        if usage := as_object(event.get("usage")):
            self.count(usage, ("usage",))


def _other(part: Part) -> Other:
    """A result in a response is a server tool's."""
    return part if isinstance(part, Other) else Other("toolResult")
