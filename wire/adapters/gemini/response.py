"""generateContent chunks, or one whole response, as events and a turn."""

from typing import final

from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import (
    Json,
    as_int,
    as_object,
    as_sent,
    as_text,
    objects,
    text_at,
    value_at,
)
from ...neutral.call_states import CallProgress
from ...neutral.events import EventLabel, Kind
from ...neutral.model import Reasoning, Stop
from ...neutral.observations import Deviation
from ..base.assembler import Assembler, Reading
from .ending import finish_reason, is_blocked
from .partial_args import assemble
from .request import read_part
from .spelling import key_in, member

_FILTERS = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR ESCALATION "
    "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION PUP_LIMITED_DISABLED"
)
_FAILURES = (
    "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS "
    "MISSING_THOUGHT_SIGNATURE NO_IMAGE"
)
STOPS = {
    "STOP": Stop.COMPLETE,
    "MAX_TOKENS": Stop.TRUNCATED,
    **dict.fromkeys(_FILTERS.split(), Stop.FILTERED),
    **dict.fromkeys(_FAILURES.split(), Stop.ERROR),
    **dict.fromkeys(("OTHER", "IMAGE_OTHER", "CONTINUATION"), Stop.UNKNOWN),
}


@final
class CandidateAssembler(Assembler):
    """Follows the parts of one candidate."""

    def __init__(self, reading: Reading, request: Request) -> None:
        super().__init__(reading, request)
        # The call whose last part said that it will continue.
        self._continuing: CallProgress | None = None

    @staticmethod
    def label(payload: Json) -> EventLabel:
        candidate = as_object(value_at(payload, ("candidates", 0)))
        parts = objects(member(candidate.get("content"), "parts"))
        kinds = dict.fromkeys(key for _, part in parts for key in part if "ignature" not in key)
        kind = "error" if payload.get("error") else "+".join(kinds) or "chunk"
        index = as_int(candidate.get("index", 0)) if candidate else None
        return EventLabel(kind, None, as_text(member(payload, "responseId")), index)

    def take(self, payload: Json, name: str) -> None:
        response_id = member(payload, "responseId")
        if response_id and self.turn.id and response_id != self.turn.id and self.turn.parts:
            self.spliced()
        self.identify(response_id, member(payload, "modelVersion"))
        for position, candidate in objects(payload.get("candidates")):
            self.recognised = True
            index = as_int(candidate.get("index")) or position
            (self.alternative(index) if index else self).take_candidate(candidate, position)
        if usage := as_object(payload.get(key := key_in(payload, "usageMetadata"))):
            self.recognised = True
            # Each chunk states the usage afresh.
            self.turn.usage = None
            self.count(usage, (key,))
        if is_blocked(payload):
            self.recognised = True
            self.turn.stop = Stop.FILTERED
            self.reading.stopped = self.number
            self.end()
        if error := payload.get("error"):
            self.fail(error, ("error",))
        if not self.streamed and not self.reading.terminal:
            self.end()

    def take_done_marker(self) -> None:
        # Its SDK parses every event as JSON.
        self.take_unreadable(b"[DONE]")

    def counter(self, usage: Json, name: str) -> int | None:
        return as_int(member(usage, name))

    def take_candidate(self, candidate: Json, position: int) -> None:
        before = len(self.events)
        for place, part in objects(as_object(candidate.get("content")).get("parts")):
            self._take_part(part, ("candidates", position, "content", "parts", place))
        if self.reading.stopped and len(self.events) > before:
            self.after_finish()
        if reason := finish_reason(candidate):
            self.stop(reason, ("candidates", position, key_in(candidate, "finishReason")))
            self.end()

    def _take_part(self, part: Json, path: JsonPath) -> None:
        if (key := key_in(part, "functionCall")) in part and part[key] is not None:
            self._take_call(part, key, path)
        elif (text := as_text(part.get("text"))) is None:
            self.turn.parts.append(read_part(part))
        elif part.get("thought"):
            self.add_text(Kind.REASONING, text, (*path, "text"))
            if isinstance(thought := self.turn.parts[-1], Reasoning):
                thought.signature = as_text(member(part, "thoughtSignature")) or thought.signature
        elif text:
            self.add_text(Kind.TEXT, text, (*path, "text"))

    def _take_call(self, part: Json, key: str, path: JsonPath) -> None:
        sent = as_object(part[key])
        progress = self._continuing
        if progress is None or text_at(sent, "name") not in ("", progress.call.name):
            progress = self.open_call()
            progress.needs_id = False
        call = progress.call
        self.emit(Kind.CALL, path, None, progress)
        path = (*path, key)
        for kind, field, known in (
            (Kind.CALL_ID, "id", call.id),
            (Kind.CALL_NAME, "name", call.name),
        ):
            if sent.get(field):
                self.emit(kind, (*path, field), sent[field], progress, restated=bool(known))
        call.id = call.id or as_text(sent.get("id"))
        call.name = call.name or text_at(sent, "name")
        call.signature = call.signature or as_text(member(part, "thoughtSignature"))
        self._take_arguments(progress, sent, path)
        self._continuing = progress if member(sent, "willContinue") else None
        if not self._continuing:
            self.finish_call(progress)

    def _take_arguments(self, progress: CallProgress, sent: Json, path: JsonPath) -> None:
        if (arguments := sent.get("args")) is not None:
            if type(arguments) is not dict:
                self.wrong_type(progress, arguments, "an object")
            self.add_arguments(progress, arguments, (*path, "args"))
            progress.call.arguments = as_sent(arguments)
        for position, partial in objects(sent.get(key := key_in(sent, "partialArgs"))):
            self.add_arguments(progress, partial, (*path, key, position), Kind.ARGUMENT_VALUE)

    def close(self) -> None:
        for progress in self.reading.calls:
            if partials := [e.value for e in progress.fragments if e.kind is Kind.ARGUMENT_VALUE]:
                self._assemble(progress, partials)
        super().close()

    def _assemble(self, progress: CallProgress, partials: list[Json]) -> None:
        try:
            progress.call.arguments = as_sent(assemble(partials))
        except ValueError as error:
            progress.call.arguments = ""
            message = f"a partial argument has a jsonPath that cannot be used: {error}"
            self.damage(progress, Deviation.EVENT_MALFORMED, message)
