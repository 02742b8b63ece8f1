"""Ollama's lines, or one whole response, as events and a turn."""

from typing import Any, final

from ...json.exact import JsonPath
from ...json.shapes import Json, as_object, as_sent, as_text, excerpt, objects, text_at
from ...neutral.events import EventLabel, Kind
from ...neutral.model import Other, Stop
from ...neutral.observations import Deviation
from ..base.assembler import Assembler

STOPS = {
    "stop": Stop.COMPLETE,
    "length": Stop.TRUNCATED,
    "load": Stop.UNKNOWN,
    "unload": Stop.UNKNOWN,
}


@final
class LineAssembler(Assembler):
    """Follows one answer. Chat has it in `message`, and generate in the line itself."""

    @staticmethod
    def label(payload: Json) -> EventLabel:
        holder = as_object(payload.get("message")) or payload
        keys = ("thinking", "content", "response", "tool_calls")
        kinds = [key for key in keys if holder.get(key)]
        kinds += [key for key in ("done", "error") if payload.get(key)]
        return EventLabel("+".join(kinds) or "chunk")

    def take(self, payload: Json, name: str) -> None:
        if error := payload.get("error"):
            self.fail(error, ("error",))
            return
        if "done" not in payload:
            return
        self.recognised = True
        self.identify(None, payload.get("model"))
        before = len(self.events)
        if "message" in payload:
            self._take_content(as_object(payload["message"]), "content", ("message",))
        else:
            self._take_content(payload, "response", ())
        if self.reading.terminal and len(self.events) > before:
            self.after_finish()
        elif self.reading.terminal:
            self.observe(Deviation.EVENT_AFTER_END, 'a line came after "done":true')
        elif payload["done"] is True:
            self._finish(payload)

    def take_done_marker(self) -> None:
        # Its SDK parses every line as JSON.
        self.take_unreadable(b"[DONE]")

    def _take_content(self, holder: Json, text_key: str, path: JsonPath) -> None:
        for kind, key in ((Kind.REASONING, "thinking"), (Kind.TEXT, text_key)):
            if text := text_at(holder, key):
                self.add_text(kind, text, (*path, key))
            elif holder.get(key):
                problem = f"{key} must be a string, but is {excerpt(holder[key])}"
                self.observe(Deviation.EVENT_MALFORMED, problem)
        if holder.get("image"):
            self.turn.parts.append(Other("image"))
        for position, sent in objects(holder.get("tool_calls")):
            self._take_call(sent, (*path, "tool_calls", position))

    def _take_call(self, sent: Json, path: JsonPath) -> None:
        """A call always comes whole."""
        progress, function = self.open_call(), as_object(sent.get("function"))
        progress.needs_id = False
        call, inside = progress.call, (*path, "function")
        call.id, call.name = as_text(sent.get("id")) or None, text_at(function, "name")
        self.emit(Kind.CALL, path, None, progress)
        if call.id:
            self.emit(Kind.CALL_ID, (*path, "id"), call.id, progress)
        for kind, key in ((Kind.CALL_INDEX, "index"), (Kind.CALL_NAME, "name")):
            if key in function:
                self.emit(kind, (*inside, key), function[key], progress)
        arguments: Any = function.get("arguments")
        if arguments is not None:
            if type(arguments) is not dict:
                self.wrong_type(progress, arguments, "an object")
            self.add_arguments(progress, arguments, (*inside, "arguments"))
            call.arguments = as_sent(arguments)
        self.finish_call(progress)

    def _finish(self, line: Json) -> None:
        if reason := line.get("done_reason"):
            self.stop(reason, ("done_reason",))
        # The counters have no object of their own, so each is an event.
        for name in self.counters:
            if name in line:
                self.emit(Kind.USAGE, (name,), line[name])
        self.take_counters(line)
        self.end()
