"""Chat Completions chunks, or one whole completion, as events and a turn."""

from typing import Any, final

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import (
    Json,
    as_int,
    as_object,
    as_text,
    excerpt,
    joined_text,
    objects,
    text_at,
    value_at,
)
from ...neutral.call_states import CallProgress
from ...neutral.events import EventLabel, Kind
from ...neutral.model import Other, Stop
from ...neutral.observations import Deviation, Observation
from ..base.assembler import Assembler, Reading
from .request import call_form, signature_of

STOPS = {
    "stop": Stop.COMPLETE,
    "length": Stop.TRUNCATED,
    "tool_calls": Stop.TOOL_CALL,
    "function_call": Stop.TOOL_CALL,
    "content_filter": Stop.FILTERED,
}
# From the least telling to the most.
_CONTENT_SHAPES = ("missing", "null", "empty", "list", "text")
# Answers that are not text. The last is OpenRouter's.
_OTHER_ANSWERS = frozenset(("refusal", "audio", "images"))
# The SDK's stream helper skips any other object, such as Azure's filter results.
_CHUNK = "chat.completion.chunk"


@final
class ChatAssembler(Assembler):
    """Follows the deltas of one choice."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        self._key = "delta" if self.streamed else "message"
        self._by_index: dict[int, CallProgress] = {}
        self._by_id: dict[str, CallProgress] = {}
        self._unfinished: list[CallProgress] = []
        self._typed: set[CallProgress] = set()
        self._others_unseen = set[str](_OTHER_ANSWERS)
        self._chunk_id: Any = None
        reading.content_shape = "missing"

    @staticmethod
    def label(payload: Json) -> EventLabel:
        choice = as_object(value_at(payload, ("choices", 0)))
        kind = "error" if payload.get("error") else text_at(payload, "object")
        return EventLabel(kind, None, as_text(payload.get("id")), as_int(choice.get("index")))

    def take(self, payload: Json, name: str) -> None:
        if self.reading.terminal:
            self._take_late(payload)
            return
        if payload.get("id") != self._chunk_id or not self.turn.model:
            self._identify_chunk(payload)
        choices = payload.get("choices")
        if type(choices) is list:
            self.recognised = True
        for position, choice in objects(choices):
            index = as_int(choice.get("index")) if self.streamed else position
            (self.alternative(index) if index else self).take_choice(choice, position)
            if self.streamed:
                self._check_choice(payload, choice, index)
        if usage := payload.get("usage"):
            self.count(as_object(usage), ("usage",))
        if error := payload.get("error"):
            self.fail(error, ("error",))
        elif "error" in (name, payload.get("object"), payload.get("type")):
            self.fail(payload, ())
        elif not (self.streamed or choices):
            self.observe(Deviation.EVENT_MALFORMED, "the completion has no choices")
        elif choices is None and payload.get("object") == _CHUNK:
            self.lacks("the chunk", "choices")
        if not self.streamed:
            self.take_done_marker()

    def _take_late(self, chunk: Json) -> None:
        observations = self.reading.observations
        if not any(_has_content(choice) for _, choice in objects(chunk.get("choices"))):
            self.observe(Deviation.EVENT_AFTER_END, "a chunk came after [DONE]")
        elif all(seen.deviation is not Deviation.END_TOO_EARLY for seen in observations):
            message = f"[DONE] comes before the content of event {self.number}"
            observations.append(
                Observation(Deviation.END_TOO_EARLY, message, self.reading.terminal)
            )

    def _check_choice(self, chunk: Json, choice: Json, index: int | None) -> None:
        if chunk.get("object") != _CHUNK:
            if "object" in chunk and _has_content(choice):
                message = f"the SDK skips a chunk whose object is {excerpt(chunk['object'])}"
                self.observe(Deviation.EVENT_MALFORMED, message)
        elif index is None:
            self.lacks("the choice", "index")
        elif choice.get("delta") is None and not chunk.get("error"):
            self.lacks("the choice", "delta")

    def _identify_chunk(self, chunk: Json) -> None:
        self._chunk_id = chunk.get("id")
        if self._chunk_id and self.turn.id and self._chunk_id != self.turn.id:
            choice = as_object(value_at(chunk, ("choices", 0)))
            # Some servers give every chunk a new id. A retry also starts the message afresh.
            kept_its_id = self.number > 2 and not self.reading.observations
            if kept_its_id and self.turn.parts and as_object(choice.get("delta")).get("role"):
                self.spliced()
            else:
                self.changed(Deviation.CHUNK_ID_CHANGED, "the id", self.turn.id, self._chunk_id)
        self.identify(self._chunk_id, chunk.get("model"))

    def take_done_marker(self) -> None:
        if self.reading.terminal is None:
            # Without a finish reason, this is the only closing event that the calls get.
            if self.reading.failed is None:
                self._finish_calls()
            self.end()

    def take_choice(self, choice: Json, position: int) -> None:
        message = as_object(choice.get(self._key))
        path = ("choices", position, self._key)
        before = len(self.events)
        if reasoning := message.get("reasoning_content") or message.get("reasoning"):
            key = "reasoning_content" if message.get("reasoning_content") else "reasoning"
            self.add_text(Kind.REASONING, joined_text(reasoning), (*path, key))
        if "content" in message:
            self._take_content(message["content"], (*path, "content"))
        if not self._others_unseen.isdisjoint(message):
            self._take_others(message)
        if calls := message.get("tool_calls"):
            for place, call in objects(calls):
                self._take_call(call, (*path, "tool_calls", place))
        if legacy := message.get("function_call"):
            self._take_legacy_call(as_object(legacy), (*path, "function_call"))
        if self.reading.stopped and len(self.events) > before:
            self.after_finish()
        if self._key not in choice and (choice.get("message") or not self.streamed):
            self.observe(Deviation.EVENT_MALFORMED, f'the choice has no "{self._key}"')
        if reason := choice.get("finish_reason"):
            self._finish(choice, reason, ("choices", position, "finish_reason"))
        elif reason == "" and self.streamed:
            message = 'finish_reason is "" where null belongs, which some clients take for the end'
            self.observe(Deviation.FINISH_NONSTANDARD, message)
        elif reason == "":
            self.turn.raw_stop = ""

    def _take_others(self, message: Json) -> None:
        for other in sorted(filter(message.get, self._others_unseen)):
            self._others_unseen.remove(other)
            self.turn.parts.append(Other(other))

    def _finish(self, choice: Json, reason: Any, path: JsonPath) -> None:
        self.stop(reason, path)
        if reason != "error":
            self._finish_calls()
        elif choice.get("error"):
            self.fail(choice["error"], (*path[:-1], "error"))
        else:
            self.turn.stop = Stop.ERROR

    def _finish_calls(self) -> None:
        for progress in self._unfinished:
            self.finish_call(progress)
        self._unfinished.clear()

    def reopened(self, progress: CallProgress) -> None:
        # SDKs keep adding to the call, so the early finish reason is the whole fault.
        self.after_finish()

    def _take_content(self, content: Any, path: JsonPath) -> None:
        if content and type(content) is str:
            self.reading.content_shape = "text"
            self.add_text(Kind.TEXT, content, path)
            return
        shape = "null" if content is None else "list" if content else "empty"
        earlier = self.reading.content_shape or shape
        self.reading.content_shape = max(shape, earlier, key=_CONTENT_SHAPES.index)
        for position, part in objects(content):
            # Here "text" is content, and no longer padding.
            self.padding = tuple(key for key in self.padding if key != "text")
            if text := text_at(part, "text"):
                self.add_text(Kind.TEXT, text, (*path, position, "text"))
            elif thinking := joined_text(part.get("thinking")):
                self.add_text(Kind.REASONING, thinking, (*path, position, "thinking"))

    def _take_legacy_call(self, function: Json, path: JsonPath) -> None:
        # Some servers send an empty one with every message.
        if function.get("name") or function.get("arguments"):
            progress = self.reading.calls[-1] if self.reading.calls else self._open({})
            progress.needs_id = False
            self.emit(Kind.CALL, path, None, progress)
            self._take_function(progress, function, "arguments", path)

    def _open(self, call: Json) -> CallProgress:
        progress = self.open_call(call_form(call)[0])
        self._unfinished.append(progress)
        return progress

    def _take_call(self, call: Json, path: JsonPath) -> None:
        _, holder, key = call_form(call)
        function = as_object(call.get(holder))
        progress = self._find(call, function) if self.streamed else self._open(call)
        self.emit(Kind.CALL, path, None, progress)
        if "index" in call:
            self.emit(Kind.CALL_INDEX, (*path, "index"), call["index"], progress)
        if (call_id := as_text(call.get("id"))) is not None:
            self._take_id(progress, call_id, (*path, "id"))
        if self.streamed:
            self._check_type(progress, call, holder)
        if "extra_content" in call:
            progress.call.signature = signature_of(call) or progress.call.signature
        self._take_function(progress, function, key, (*path, holder))

    def _check_type(self, progress: CallProgress, call: Json, wanted: str) -> None:
        if call.get("type") == wanted:
            self._typed.add(progress)
        elif progress not in self._typed:
            message = f"the call's type is {excerpt(call.get('type'))}"
            self.observe(Deviation.CALL_TYPE_MISSING, message)
        elif "type" in call:
            message = f"the call's type became {excerpt(call['type'])}"
            self.observe(Deviation.CALL_TYPE_CHANGED, message)

    def _find(self, call: Json, function: Json) -> CallProgress:
        """The call that a delta belongs to, as its sender meant it."""
        index = as_int(call.get("index"))
        if index is None:
            self.observe(Deviation.CALL_INDEX, "a tool call delta has no index")
            last = self.reading.calls[-1] if self.reading.calls else None
            known = self._by_id.get(text_at(call, "id"), last)
            return (
                self._open(call) if not known or _begins_another(known, call, function) else known
            )
        known = self._by_index.get(index)
        if known and not _begins_another(known, call, function):
            return known
        if not known and self._unfinished and _only_continues(call, function):
            message = f"arguments came under the index {index}, which no call was opened with"
            self.observe(Deviation.CALL_INDEX, message)
            return self._unfinished[-1]
        if known:
            self.observe(Deviation.CALL_INDEX, f"two different calls both have the index {index}")
        elif index != len(self._by_index):
            message = f"a new call has the index {index}, where {len(self._by_index)} is next"
            self.observe(Deviation.CALL_INDEX, message)
        progress = self._by_index[index] = self._by_id_elsewhere(call, known) or self._open(call)
        return progress

    def _by_id_elsewhere(self, call: Json, at_index: CallProgress | None) -> CallProgress | None:
        """Calls that share an index can still be told apart by id."""
        return self._by_id.get(text_at(call, "id")) if at_index else None

    def _take_id(self, progress: CallProgress, call_id: str, path: JsonPath) -> None:
        earlier = progress.call.id
        if call_id or earlier is None:
            self.emit(Kind.CALL_ID, path, call_id, progress, restated=bool(earlier))
        if not earlier:
            progress.call.id = call_id
            if call_id:
                self._by_id[call_id] = progress
        elif call_id == earlier:
            self.observe(Deviation.CALL_ID_REPEATED, f"the id {excerpt(call_id)} is sent again")
        elif call_id:
            self.changed(Deviation.CALL_ID_CHANGED, "the call's id", earlier, call_id)

    def _take_function(
        self, progress: CallProgress, function: Json, key: str, path: JsonPath
    ) -> None:
        if name := text_at(function, "name"):
            self._take_name(progress, name, (*path, "name"))
        arguments = function.get(key)
        if arguments is None:
            return
        if type(arguments) is not str:
            self.wrong_type(progress, arguments, "a string")
        if arguments != "":
            progress.call.arguments = None
            self.add_arguments(progress, arguments, (*path, key))
        elif not progress.fragments:
            progress.call.arguments = ""

    def _take_name(self, progress: CallProgress, name: str, path: JsonPath) -> None:
        repeated = name == progress.call.name
        self.emit(Kind.CALL_NAME, path, name, progress, restated=repeated)
        if repeated:
            self.observe(Deviation.CALL_NAME_REPEATED, f"the name {excerpt(name)} is sent again")
            return
        if progress.opened != self.number and (progress.fragments or not progress.call.name):
            self.name_late(progress, name)
        progress.call.name += name


def _has_content(choice: Json) -> bool:
    delta = as_object(choice.get("delta"))
    return bool(delta.get("content") or delta.get("tool_calls"))


def _only_continues(call: Json, function: Json) -> bool:
    return bool(function.get("arguments")) and not (call.get("id") or function.get("name"))


def _begins_another(known: CallProgress, call: Json, function: Json) -> bool:
    name = function.get("name")
    if not name or not known.call.name:
        return False
    if call.get("id") and known.call.id and call["id"] != known.call.id:
        return True
    return name != known.call.name and bool(known.fragments)
