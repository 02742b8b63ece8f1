"""What the response readers share: the result, and the steps that build it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

from ...framing.framer import Framing, RawEvent
from ...http.exchange import Request
from ...json.exact import JsonPath
from ...json.shapes import Json, as_int, as_object, as_sent, as_text, excerpt, text_at
from ...neutral.call_states import CallProgress, CallState
from ...neutral.events import Event, EventLabel, Kind
from ...neutral.model import Reasoning, Stop, Text, ToolCall, ToolKind, Turn, Usage
from ...neutral.observations import Deviation, Observation
from .adapter import Adapter


@dataclass(slots=True)
class Reading:
    """A response, understood. Raw event N is `raw[N - 1]`, and its JSON is `payloads[N - 1]`."""

    adapter: Adapter
    framing: Framing
    raw: list[RawEvent] = field(default_factory=list[RawEvent])
    # None where an event holds no JSON.
    payloads: list[Any] = field(default_factory=list[Any])
    # Where skimming took a run of deltas for one: their texts, by the number of its last event.
    joined: dict[int, list[str]] = field(default_factory=dict[int, list[str]])
    # The first choice or candidate. `events` and `calls` are about it alone.
    turn: Turn = field(default_factory=Turn)
    alternatives: list[Turn] = field(default_factory=list[Turn])
    events: list[Event] = field(default_factory=list[Event])
    # The calls that the client is to run: `turn.tool_calls`, with their progress.
    calls: list[CallProgress] = field(default_factory=list[CallProgress])
    # The raw events that gave the stop reason, the first error and the protocol's end marker.
    stopped: int | None = None
    failed: int | None = None
    terminal: int | None = None
    # Whether the provider is still working on it, in the background.
    pending: bool = False
    # Whether the provider stopped because the client asked it to cancel the response.
    cancelled: bool = False
    # Chat's `content`: "text", "list", "empty", "null" or "missing".
    content_shape: str | None = None
    # The first of each kind.
    observations: list[Observation] = field(default_factory=list[Observation])

    @property
    def protocol(self) -> str:
        return self.adapter.protocol

    @property
    def streamed(self) -> bool:
        return self.framing is not Framing.WHOLE


def error_message(error: Any) -> str:
    return text_at(as_object(error), "message") or as_sent(error) or "no message was given"


class Assembler(ABC):
    """Is given a response's payloads in order, with `number` set, and fills in a Reading."""

    def __init__(self, reading: Reading, request: Request) -> None:
        self.reading = reading
        self.request = request
        self.dialect = dialect = reading.adapter.dialect
        self.stops, self.counters = dialect.codec.stops, dialect.codec.writer.COUNTERS
        self.padding = dialect.grammar.padding
        self.turn = reading.turn
        self.events = reading.events
        self.streamed = reading.streamed
        self.number = 0
        # Whether anything so far belonged to this protocol.
        self.recognised = False
        self._texts: list[tuple[Text | Reasoning, list[str]]] = []
        self._alternatives: dict[int, Self] = {}

    @abstractmethod
    def take(self, payload: Json, name: str) -> None:
        """Reads one event, or a whole body. `name` is the SSE event's."""

    @staticmethod
    @abstractmethod
    def label(payload: Json) -> EventLabel: ...

    @property
    def takes_runs(self) -> bool:
        """Whether a delta's lone event tells all that it did."""
        return not (self._alternatives or self.reading.stopped or self.reading.terminal)

    def take_run(self, payload: Json, name: str, count: int) -> None:
        """Reads the last payload again, now holding the joined text of `count` more like it."""
        self.take(payload, name)

    def take_done_marker(self) -> None:  # noqa: B027 - most SDKs pass over `[DONE]`
        pass

    def take_unreadable(self, data: bytes) -> None:
        self.observe(Deviation.EVENT_NOT_JSON, f"its data is {excerpt(data)}")

    def close(self) -> None:
        for part, pieces in self._texts:
            part.text = whole_text(pieces)
        self.turn.parts = [p for p in self.turn.parts if not isinstance(p, Text) or p.text]
        for progress in self.reading.calls:
            progress.advance(CallState.CANCELLED)
            if progress.fragments and progress.call.arguments is None:
                progress.call.arguments = assembled(progress)
        # Not every dialect has a stop reason of its own for a call.
        made_calls = self.turn.stop is Stop.COMPLETE and self.reading.calls
        if made_calls and Stop.TOOL_CALL not in self.stops.values():
            self.turn.stop = Stop.TOOL_CALL
        if self.turn.error is not None:
            self.turn.stop = Stop.ERROR
        for _, other in sorted(self._alternatives.items()):
            other.close()
            self.reading.alternatives.append(other.turn)

    def alternative(self, index: int) -> Self:
        """The assembler for a choice other than the first."""
        if index not in self._alternatives:
            ours = self.reading
            theirs = Reading(ours.adapter, ours.framing, observations=ours.observations)
            self._alternatives[index] = type(self)(theirs, self.request)
        other = self._alternatives[index]
        other.number = self.number
        return other

    def observe(self, deviation: Deviation, message: str) -> None:
        observations = self.reading.observations
        if all(seen.deviation is not deviation for seen in observations):
            observations.append(Observation(deviation, message, self.number))

    def damage(self, progress: CallProgress, deviation: Deviation, message: str) -> None:
        """Observes a deviation after which the call's name or arguments cannot be trusted."""
        progress.damaged = True
        self.observe(deviation, message)

    def emit(
        self,
        kind: Kind,
        path: JsonPath = (),
        value: Any = None,
        progress: CallProgress | None = None,
        restated: bool = False,
    ) -> Event:
        position = progress.position if progress else None
        event = Event(kind, self.number, path, value, position, restated)
        self.events.append(event)
        return event

    def open_text(self, part: Text | Reasoning) -> list[str]:
        """Adds the part, and gives the list that its pieces go in."""
        pieces: list[str] = []
        self.turn.parts.append(part)
        self._texts.append((part, pieces))
        return pieces

    def add_text(self, kind: Kind, text: str, path: JsonPath) -> None:
        """For protocols with no blocks: continues the last part if that is of the same kind."""
        wanted = Text if kind is Kind.TEXT else Reasoning
        parts = self.turn.parts
        pieces = self._texts[-1][1] if parts and type(parts[-1]) is wanted else None
        if pieces is None:
            pieces = self.open_text(wanted(""))
        pieces.append(text)
        self.events.append(Event(kind, self.number, path, text))

    def open_call(self, kind: ToolKind = ToolKind.FUNCTION) -> CallProgress:
        call = ToolCall(None, "", None, kind)
        progress = CallProgress(call, len(self.reading.calls), self.number)
        self.turn.parts.append(call)
        self.reading.calls.append(progress)
        return progress

    def add_arguments(
        self, progress: CallProgress, value: Any, path: JsonPath, kind: Kind = Kind.ARGUMENTS
    ) -> None:
        if not progress.advance(CallState.ARGUMENTS) or progress.arguments_done:
            self.reopened(progress)
        event = Event(kind, self.number, path, value, progress.position)
        self.events.append(event)
        progress.fragments.append(event)

    def reopened(self, progress: CallProgress) -> None:
        message = f"more arguments came for {excerpt(progress.call.name)} after it was done"
        self.damage(progress, Deviation.CALL_REOPENED, message)

    def finish_call(self, progress: CallProgress) -> None:
        if progress.advance(CallState.DONE):
            progress.done = self.number
            self.emit(Kind.CALL_DONE, progress=progress)
        else:
            message = f"{excerpt(progress.call.name)} was already done at event {progress.done}"
            self.observe(Deviation.CALL_FINISHED_TWICE, message)

    def wrong_type(self, progress: CallProgress, value: Any, wanted: str) -> None:
        message = f"the arguments must be {wanted}, but are {excerpt(value)}"
        self.damage(progress, Deviation.ARGUMENTS_WRONG_TYPE, message)

    def identify(self, response_id: Any, model: Any) -> None:
        self.turn.id = self.turn.id or as_text(response_id) or None
        self.turn.model = self.turn.model or as_text(model) or None

    def stop(self, reason: Any, path: JsonPath) -> None:
        self.turn.raw_stop = raw = as_sent(reason) or ""
        self.turn.stop = self.stops.get(raw, Stop.UNKNOWN)
        self.emit(Kind.STOP, path, reason, restated=self.reading.stopped is not None)
        self.reading.stopped = self.number
        if raw not in self.stops:
            message = f"the protocol has no stop reason {excerpt(raw)}"
            self.observe(Deviation.FINISH_NONSTANDARD, message)

    def after_finish(self) -> None:
        message = f"content came after the stop reason of event {self.reading.stopped}"
        self.observe(Deviation.CONTENT_AFTER_FINISH, message)

    def changed(self, deviation: Deviation, what: str, earlier: Any, now: Any) -> None:
        self.observe(deviation, f"{what} {excerpt(earlier)} became {excerpt(now)}")

    def name_late(self, progress: CallProgress, name: str) -> None:
        message = f"the name {excerpt(name)} came after event {progress.opened} opened its call"
        self.observe(Deviation.CALL_NAME_LATE, message)

    def wrong_index(self, message: str, of_call: bool) -> None:
        self.observe(Deviation.CALL_INDEX if of_call else Deviation.BLOCK_INDEX, message)

    def lacks(self, what: str, key: str) -> None:
        message = f'{what} has no "{key}", and the SDK\'s stream helper raises without it'
        self.observe(Deviation.EVENT_MALFORMED, message)

    def spliced(self) -> None:
        message = "a second response begins inside the body of the first"
        self.observe(Deviation.RESPONSE_SPLICED, message)

    def counter(self, usage: Json, name: str) -> int | None:
        value = usage.get(name)
        # Some gateways write 20 as 20.0.
        return int(value) if type(value) is float and value.is_integer() else as_int(value)

    def count(self, usage: Json, path: JsonPath) -> None:
        self.emit(Kind.USAGE, path, usage)
        self.take_counters(usage)

    def take_counters(self, usage: Json) -> None:
        """A counter that this event leaves out keeps its earlier value."""
        given, made, total = (self.counter(usage, name) for name in self.counters)
        if min(given or 0, made or 0) < 0 or (total and total < (given or 0) + (made or 0)):
            message = f"the counters do not add up: {given} in, {made} out, {total} in all"
            self.observe(Deviation.USAGE_INCONSISTENT, message)
        cached = as_int(as_object(usage.get(f"{self.counters[0]}_details")).get("cached_tokens"))
        if cached and given is not None and cached > given:
            message = f"{cached} tokens are cached, of only {given} in"
            self.observe(Deviation.USAGE_INCONSISTENT, message)
        if earlier := self.turn.usage:
            given = earlier.input if given is None else given
            made = earlier.output if made is None else made
        if given is not None or made is not None:
            self.turn.usage = Usage(given, made)

    def fail(self, error: Any, path: JsonPath) -> None:
        self.recognised = True
        self.emit(Kind.ERROR, path, error)
        if self.reading.failed is None:
            self.reading.failed = self.number
            self.turn.error = error_message(error)

    def end(self) -> None:
        self.reading.terminal = self.number
        self.emit(Kind.END)


def whole_text(pieces: list[str]) -> str:
    """Joins pieces, and with them any surrogate pair that was split between two."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def assembled(progress: CallProgress) -> str:
    return whole_text([as_sent(fragment.value) or "" for fragment in progress.fragments])
