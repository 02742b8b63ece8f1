"""What the dialects share whose streams start, fill and stop numbered blocks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_int, as_text, excerpt
from ...neutral.call_states import CallProgress
from ...neutral.events import Kind
from ...neutral.model import Part, Reasoning, Stop, Text, ToolCall
from ...neutral.observations import Deviation
from .assembler import Assembler, Reading


@dataclass(slots=True)
class Block:
    """One part of a turn, while its deltas arrive."""

    part: Part
    pieces: list[str] = field(default_factory=list[str])
    # Only a call that the client is to run has one.
    progress: CallProgress | None = None
    closed: bool = False
    # The key that its deltas add to, if it started without one.
    lacking: str | None = None


class BlockAssembler(Assembler):
    """Follows blocks by their index. A subclass says what each event and block means."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        self.index_key = self.dialect.codec.editor.index_key or ""
        self.blocks: dict[int | None, Block] = {}
        self.open_blocks: set[int | None] = set()
        self.started = False

    def begin(self, opening: str) -> None:
        """Takes the event that opens a response."""
        if self.blocks and self.started:
            self.spliced()
            self.blocks, self.open_blocks = {}, set()
            self.reading.terminal = self.reading.stopped = None
        elif self.started:
            self.observe(Deviation.START_REPEATED, f"{opening} came twice")
        self.started = True

    def add_part(self, part: Part) -> Block:
        """For any part but a client's call. Its text comes through `add_piece`."""
        if isinstance(part, Text | Reasoning):
            return Block(part, self.open_text(part))
        self.turn.parts.append(part)
        return Block(part)

    def add_piece(self, block: Block, text: Any, path: JsonPath) -> None:
        if text and type(text) is str:
            block.pieces.append(text)
            self.emit(Kind.TEXT if type(block.part) is Text else Kind.REASONING, path, text)

    def add_call(
        self, call: ToolCall, path: JsonPath, sent: Json, id_key: str, inside: JsonPath = ()
    ) -> Block:
        """`path` leads to the block, and `inside` on from there to `sent`, which names the call."""
        progress = self.open_call()
        progress.call.id, progress.call.name = call.id, call.name
        progress.call.signature = call.signature
        # They stand unless deltas replace them.
        progress.call.arguments = call.arguments
        self.emit(Kind.CALL, path, None, progress)
        for kind, key in ((Kind.CALL_ID, id_key), (Kind.CALL_NAME, "name")):
            if key in sent:
                self.emit(kind, (*path, *inside, key), sent[key], progress)
        return Block(progress.call, progress=progress)

    def add_object(self, block: Block, arguments: Any, path: JsonPath, whole: bool) -> None:
        """Takes the arguments in a call's own block. A stream opens with empty ones."""
        assert block.progress
        if arguments is None:
            self.observe(Deviation.FIELD_MISSING, f'the block of a call has no "{path[-1]}"')
            return
        if type(arguments) is not dict:
            self.wrong_type(block.progress, arguments, "an object")
        if whole or arguments:
            self.add_arguments(block.progress, arguments, path)

    def add_fragment(self, block: Block, fragment: Any, path: JsonPath) -> None:
        if fragment in ("", None):
            return
        if not (progress := block.progress):
            block.pieces.append(as_text(fragment) or "")
            return
        if progress.call.arguments is not None:
            progress.call.arguments = None
            progress.fragments.clear()
        if type(fragment) is not str:
            self.wrong_type(progress, fragment, "a string in a delta")
        self.add_arguments(progress, fragment, path)

    def start_block(
        self, event: Json, add: Callable[[], Block], *, of_call: bool, may_skip: bool = False
    ) -> Block:
        """If indexes `may_skip`, any that is new will do."""
        index, due = as_int(event.get(self.index_key)), len(self.blocks)
        if (index is None or index in self.blocks) if may_skip else index != due:
            message = f"a block has the index {excerpt(index)}, where {due} is next"
            self.wrong_index(message, of_call)
        elif self.open_blocks:
            message = f"block {index} started while block {next(iter(self.open_blocks))} was open"
            self.observe(Deviation.BLOCK_NESTING, message)
        if self.reading.stopped:
            self.after_finish()
        block = self.blocks[index] = add()
        self.open_blocks.add(index)
        if block.progress and index is not None:
            self.emit(Kind.CALL_INDEX, (self.index_key,), index, block.progress)
        return block

    def block_of(self, event: Json) -> Block | None:
        index = event.get(self.index_key)
        block = self.blocks.get(as_int(index))
        if block is None:
            self.observe(Deviation.EVENT_OUT_OF_ORDER, f"block {excerpt(index)} was never started")
        elif block.progress and self.index_key in event:
            self.emit(Kind.CALL_INDEX, (self.index_key,), index, block.progress)
        return block

    def block_to_fill(self, event: Json) -> Block | None:
        """The block that a delta adds to."""
        block = self.block_of(event)
        if block and self.reading.stopped:
            self.after_finish()
        elif block and block.closed and not block.progress:
            self.observe(Deviation.BLOCK_NESTING, "a delta came after its block had stopped")
        return block

    def stop_block(self, event: Json) -> None:
        if block := self.block_of(event):
            if block.closed and not block.progress:
                self.observe(Deviation.BLOCK_NESTING, "a block stopped twice")
            self.open_blocks.discard(as_int(event.get(self.index_key)))
            self.close_block(block)

    def close_block(self, block: Block) -> None:
        if block.progress:
            self.finish_call(block.progress)
        elif isinstance(block.part, ToolCall) and block.pieces and not block.closed:
            block.part.arguments = "".join(block.pieces)
        block.closed = True

    def close_open_blocks(self) -> None:
        """A turn that stops to have its calls run vouches for them. A token limit does not."""
        for index in list(self.open_blocks):
            block = self.blocks[index]
            if not block.progress or self.turn.stop is Stop.TOOL_CALL:
                self.observe(Deviation.BLOCK_NESTING, f"block {index} never stopped")
                self.close_block(block)
                self.open_blocks.discard(index)
