"""An interaction's events, or one whole interaction, as events and a turn."""

from typing import final

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import (
    Json,
    as_int,
    as_list,
    as_object,
    as_sent,
    as_text,
    canonical_arguments,
    excerpt,
    objects,
    text_at,
)
from ...neutral.events import EventLabel, Kind
from ...neutral.model import Other, Reasoning, Stop, Text, ToolCall, ToolKind
from ...neutral.observations import Deviation
from ..base.assembler import Reading, assembled
from ..base.blocks import Block, BlockAssembler
from . import TERMINAL
from .request import step_part

STOPS = {
    "completed": Stop.COMPLETE,
    "idle": Stop.COMPLETE,
    "requires_action": Stop.TOOL_CALL,
    "incomplete": Stop.TRUNCATED,
    "budget_exceeded": Stop.TRUNCATED,
    "failed": Stop.ERROR,
    # A long answer is paused, and goes on when the client sends its token back.
    "requires_continuation": Stop.UNKNOWN,
    **dict.fromkeys(("cancelled", "queued", "in_progress"), Stop.UNKNOWN),
}
_OPENING = "interaction.created"
# A fetched interaction begins with the steps that its request brought.
_INPUTS = ("user_input", "system_input")
_MEDIA = ("image", "audio", "video", "document")


@final
class StepAssembler(BlockAssembler):
    """Follows the steps of one interaction."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        # A stream that is resumed begins wherever the client left it.
        self._resumed = "last_event_id=" in request.endpoint.query
        # The calls whose results are in the response itself, since an agent ran them.
        self._answered: set[str | None] = set()
        self._handlers = {
            _OPENING: self._start,
            "interaction.status_update": self._status,
            "step.start": self._start_step,
            "step.delta": self._delta,
            "step.stop": self._stop_step,
            TERMINAL: self._complete,
        }

    @staticmethod
    def label(payload: Json) -> EventLabel:
        interaction = as_object(payload.get("interaction")) or payload
        name = as_text(interaction.get("id") or payload.get("interaction_id"))
        return EventLabel(text_at(payload, "event_type"), None, name, as_int(payload.get("index")))

    def take(self, payload: Json, name: str) -> None:
        kind = text_at(payload, "event_type") or name
        if kind == "error" or payload.get("error"):
            self.fail(payload.get("error", payload), ("error",) if "error" in payload else ())
        elif not self.streamed and ("status" in payload or "steps" in payload):
            self.recognised = True
            self._take_steps(payload, ())
            self._finish(payload, ())
        elif handler := self._handlers.get(kind):
            self.recognised = True
            if self.reading.terminal and kind != _OPENING:
                self.observe(Deviation.EVENT_AFTER_END, f"{kind} came after {TERMINAL}")
            elif not (self.started or self._resumed) and kind != _OPENING:
                self.observe(Deviation.FIELD_MISSING, f"{kind} came with no {_OPENING} before it")
            handler(payload)

    def close(self) -> None:
        kept = [each for each in self.reading.calls if each.call.id not in self._answered]
        if len(kept) < len(self.reading.calls):
            places = {progress.position: place for place, progress in enumerate(kept)}
            self.events[:] = [e for e in self.events if e.call is None or e.call in places]
            for event in self.events:
                event.call = None if event.call is None else places[event.call]
            for progress in self.reading.calls:
                progress.position = places.get(progress.position, -1)
                if progress.position < 0:
                    progress.call.kind = ToolKind.SERVER
                    progress.call.arguments = progress.call.arguments or assembled(progress)
            self.reading.calls[:] = kept
        super().close()

    def _start(self, event: Json) -> None:
        self.begin(_OPENING)
        interaction = as_object(event.get("interaction"))
        self.identify(interaction.get("id"), interaction.get("model") or interaction.get("agent"))

    def _status(self, event: Json) -> None:
        self.identify(event.get("interaction_id"), None)

    def _take_steps(self, interaction: Json, path: JsonPath) -> None:
        # The music models still answer with bare content, as all models did at first.
        key = "outputs" if "outputs" in interaction and "steps" not in interaction else "steps"
        if key in interaction and as_list(interaction[key]) is not interaction[key]:
            problem = f"{key} must be a list, but is {excerpt(interaction[key])}"
            self.observe(Deviation.EVENT_MALFORMED, problem)
        for position, step in objects(interaction.get(key)):
            self.close_block(self._add_step(step, (*path, key, position), whole=True))

    def _add_step(self, step: Json, path: JsonPath, whole: bool) -> Block:
        kind = step.get("type")
        if kind in _INPUTS:
            return Block(Other(text_at(step, "type")))
        if kind == "function_result":
            self._answered.add(text_at(step, "call_id"))
            return Block(Other("function_result"))
        if kind == "model_output":
            return self._add_output(step, path)
        part = step_part(step)
        if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            block = self.add_call(part, path, step, "id")
            if whole or "arguments" in step:
                self.add_object(block, step.get("arguments"), (*path, "arguments"), whole)
            return block
        block = self.add_part(part)
        if isinstance(part, Text):
            self.add_piece(block, part.text, (*path, "text"))
        for place, summary in objects(step.get("summary")) if isinstance(part, Reasoning) else ():
            self.add_piece(block, summary.get("text"), (*path, "summary", place, "text"))
        return block

    def _add_output(self, step: Json, path: JsonPath) -> Block:
        block = self.add_part(Text(""))
        for place, content in objects(step.get("content")):
            self._add_content(block, content, (*path, "content", place))
        if error := step.get("error"):
            self.fail(error, (*path, "error"))
        return block

    def _add_content(self, block: Block, content: Json, path: JsonPath) -> None:
        if "text" in content:
            self.add_piece(block, content["text"], (*path, "text"))
        # Media comes in many deltas, and is one part.
        elif (
            media := Other(text_at(content, "type"))
        ).type in _MEDIA and media not in self.turn.parts[-1:]:
            self.turn.parts.append(media)

    def _start_step(self, event: Json) -> None:
        step = as_object(event.get("step"))
        self.start_block(
            event,
            lambda: self._add_step(step, ("step",), whole=False),
            of_call=step.get("type") == "function_call",
            may_skip=True,
        )

    def _stop_step(self, event: Json) -> None:
        if not self._resumed or as_int(event.get("index")) in self.blocks:
            self.stop_block(event)

    def _delta(self, event: Json) -> None:
        delta, index = as_object(event.get("delta")), as_int(event.get("index"))
        kind = text_at(delta, "type")
        if self._resumed and index not in self.blocks:
            self.blocks[index] = self.add_part(Text("") if kind == "text" else Other(kind))
        if (block := self.block_to_fill(event)) is None:
            return
        part = block.part
        if isinstance(part, Text) and kind not in ("arguments_delta", "thought_summary"):
            self._add_content(block, delta, ("delta",))
        elif isinstance(part, Reasoning) and kind == "thought_summary":
            content = as_object(delta.get("content"))
            self.add_piece(block, content.get("text"), ("delta", "content", "text"))
        elif isinstance(part, Reasoning) and kind == "thought_signature":
            part.signature = text_at(delta, "signature") or part.signature
        elif isinstance(part, ToolCall) and kind == "arguments_delta":
            self.add_fragment(block, delta.get("arguments"), ("delta", "arguments"))
        elif isinstance(part, ToolCall) and part.kind is ToolKind.SERVER:
            part.arguments = as_sent(delta.get("arguments")) or part.arguments
        elif kind in ("text", "arguments_delta") and not isinstance(part, Other):
            self.observe(Deviation.EVENT_MALFORMED, f"a {kind} delta came for another kind of step")

    def _complete(self, event: Json) -> None:
        if self.reading.terminal:
            return
        interaction, path = as_object(event.get("interaction")), ("interaction",)
        if self.turn.id and (name := as_text(interaction.get("id"))) and name != self.turn.id:
            self.changed(Deviation.RESPONSE_ID_CHANGED, "the interaction's id", self.turn.id, name)
        if not self.blocks:
            self._take_steps(interaction, path)
        elif interaction.get("steps") and not self._resumed:
            self._restate(interaction["steps"], (*path, "steps"))
        self._finish(interaction, path)

    def _restate(self, steps: object, path: JsonPath) -> None:
        """Takes the steps of a terminal event that lists them again."""
        calls = {progress.call.id: progress for progress in self.reading.calls}
        for position, step in objects(steps):
            at, progress = (*path, position), calls.get(as_text(step.get("id")))
            for place, content in (
                objects(step.get("content")) if step.get("type") == "model_output" else ()
            ):
                if text := text_at(content, "text"):
                    self.emit(Kind.TEXT, (*at, "content", place, "text"), text, restated=True)
            if not progress or step.get("type") != "function_call":
                continue
            self.emit(Kind.CALL, at, None, progress, restated=True)
            for kind, key in (
                (Kind.CALL_ID, "id"),
                (Kind.CALL_NAME, "name"),
                (Kind.ARGUMENTS, "arguments"),
            ):
                self.emit(kind, (*at, key), step.get(key), progress, restated=True)
            streamed = progress.call.arguments or assembled(progress)
            final = as_sent(step.get("arguments"))
            if canonical_arguments(streamed) != canonical_arguments(final):
                progress.damaged = True
                self.changed(Deviation.CALL_MISMATCH, "the arguments", streamed, final)

    def _finish(self, interaction: Json, path: JsonPath) -> None:
        self.identify(interaction.get("id"), interaction.get("model") or interaction.get("agent"))
        if status := interaction.get("status"):
            self.stop(status, (*path, "status"))
        self.reading.pending = not self.streamed and status in ("queued", "in_progress")
        self.reading.cancelled = status == "cancelled"
        if self.turn.stop is Stop.ERROR and (errors := as_list(interaction.get("errors"))):
            self.fail(errors[0], (*path, "errors", 0))
        self.close_open_blocks()
        if usage := as_object(interaction.get("usage")):
            self.count(usage, (*path, "usage"))
        self.end()
