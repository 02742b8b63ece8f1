"""Answers the requests that an agent sends only because of a fault, as a sensible model would."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

from ...wire.edit.changes import remove_calls, rename_calls
from ...wire.http.exchange import Ending, Request, Response
from ...wire.neutral.model import Part, Text, ToolCall, Turn
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading, read_response
from ..library import Library, Recording
from ..match.keys import Normal
from ..match.secrets import hidden
from .alignment import Damage, Known, align
from .history import History, Parts, Step, Unit, history_of, parts_of, signature, units_of

# How far back a request may link to a response that a fault touched.
_SERVED_KEPT = 256
_DAMAGES_KEPT = 256


@dataclass(frozen=True, slots=True)
class _Context:
    """All that the model would know: a request's own history after any that it links to."""

    frame: bytes
    # The frame of the first request of the chain, since a linked one may leave its tools out.
    root: bytes
    linked: bool
    parts: Parts

    def is_like(self, other: "_Context") -> bool:
        return self.root == other.root and (
            self.linked != other.linked or self.frame == other.frame
        )

    def then(self, history: History, turn: Turn) -> "_Context":
        parts = [*self.parts, *parts_of(turn), *history.parts]
        return _Context(history.frame, self.root, True, parts)


@dataclass(slots=True, eq=False)
class Served:
    recording: Recording
    request: Request
    normal: Normal
    meant: Response
    # As the agent got it.
    response: Response

    @property
    def damaged(self) -> bool:
        return (self.response.body, self.response.ending) != (self.meant.body, self.meant.ending)


class Detours:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._damages: dict[Served, Damage] = {}
        self._served: deque[Served] = deque(maxlen=_SERVED_KEPT)
        self._original_ids: dict[bytes, bytes] = {}
        # Whether the agent has had a reason to ask for anything again.
        self.disturbed = False

    def mapped_back(self, body: bytes) -> bytes:
        """With each new call id as it was recorded."""
        for new, old in self._original_ids.items():
            body = body.replace(new, old)
        return body

    def serve(
        self,
        recording: Recording,
        request: Request,
        normal: Normal,
        response: Response,
        held: Sequence[Step],
        *,
        again: bool,
    ) -> Served:
        """Makes the response fit: no call whose result is `held`, and new ids if `again`."""
        if held or (again and self.disturbed):
            calls = self._turn(request, response).tool_calls
            answered = _positions([signature(call) for call in calls], held)
            new_ids = {call.id: self._new_id(call.id) for call in calls if call.id}
            response = rename_calls(request, remove_calls(request, response, answered), new_ids)
        self._served.append(Served(recording, request, normal, response, response))
        return self._served[-1]

    def damaged(self, served: Served, delivered: Response) -> bool:
        """Takes note of what a fault made of a response. Says whether the agent lost anything.

        It is told again if the agent hangs up, with as much as had been sent.
        """
        reading = read_response(served.request, delivered)
        if delivered.ending is Ending.CANCELLED and reading and reading.stopped:
            return False
        served.response = delivered
        if not served.damaged:
            return False
        was, got = self._turn(served.request, served.meant), self._as_keyed(reading)
        broken = (
            delivered.ending is not Ending.FINISHED
            or not (reading and _is_intact(reading))
            or (got.parts, got.stop, got.error) != (was.parts, was.stop, was.error)
        )
        if context := self._recorded.get(served.recording):
            recorded = self._turn(served.request, self._library.response(served.recording))
            calls = [signature(call) for call in recorded.tool_calls]
            undone = [signature(c.call) for c in (reading.calls if reading else ()) if not c.done]
            after, delivered_calls = units_of(context.parts), len(got.tool_calls)
            damage = Damage(after, was.text, got.text, calls, delivered_calls, undone, broken)
            self._damages[served] = damage
            if len(self._damages) > _DAMAGES_KEPT:
                del self._damages[next(iter(self._damages))]
        self.disturbed = True
        return broken

    def find(self, request: Request, normal: Normal) -> tuple[Recording, list[Step]] | None:
        """The recording that a request means with its detours set aside, and the calls it holds."""
        context = self._live(request, normal, len(self._served)) if self._damages else None
        if context is None:
            return None
        live, damages = units_of(context.parts), list(self._damages.values())
        for recording, units in self._longest_first:
            if not context.is_like(self._recorded[recording]):
                continue
            held = align(live, units, damages, self._known)
            if held is None or self._goes_on_from(recording, live):
                continue
            # With every call answered, the results are not the recorded ones.
            if not held or len(held) < len(self._recorded_turn(recording).tool_calls):
                return recording, held
        return None

    def _goes_on_from(self, recording: Recording, live: list[Unit]) -> bool:
        """Whether it replies to this recording as last given, whole. No fault explains that."""
        for index, served in reversed(list(enumerate(self._served))):
            if served.recording is recording:
                asked = not served.damaged and self._live(served.request, served.normal, index)
                before = units_of(asked.parts) if asked else live
                return len(before) < len(live) and live[: len(before)] == before
        return False

    def _new_id(self, old: str) -> str:
        tag = sha256(f"{old!r} {len(self._original_ids)}".encode()).hexdigest()[:7]
        # Some providers' ids have a fixed length, and their clients check it.
        new = (old[: -len(tag)] if len(old) > len(tag) + 1 else old) + tag
        self._original_ids[new.encode(errors="replace")] = old.encode(errors="replace")
        return new

    def _live(self, request: Request, normal: Normal, before: int) -> _Context | None:
        """`before` is how many of the served responses had been given when the request came."""
        history = history_of(request, normal)
        if history is None or not history.linked:
            return history and _Context(history.frame, history.frame, False, history.parts)
        for index in reversed(range(before)):
            served = self._served[index]
            turn = self._turn(
                served.request,
                replace(served.response, body=self.mapped_back(served.response.body)),
            )
            # With no id, the link is to a stored conversation, and so to its latest response.
            if history.previous_id in (None, turn.id):
                earlier = self._live(served.request, served.normal, index)
                return earlier and earlier.then(history, turn)
        return self._link(history, self._recorded)

    @cached_property
    def _recorded(self) -> dict[Recording, _Context]:
        contexts: dict[Recording, _Context] = {}
        for recording in self._library.recordings:
            request = recording.request()
            if history := history_of(request, self._library.normal(recording)):
                contexts[recording] = self._link(history, contexts)
        return contexts

    def _link(self, history: History, contexts: dict[Recording, _Context]) -> _Context:
        for recording in reversed(contexts) if history.linked else ():
            turn, context = self._recorded_turn(recording), contexts[recording]
            stored = history.previous_id is None and history.frame == context.frame
            if stored or (history.previous_id and history.previous_id == turn.id):
                return context.then(history, turn)
        return _Context(history.frame, history.frame, history.linked, history.parts)

    def _turn(self, request: Request, response: Response) -> Turn:
        return self._as_keyed(read_response(request, response))

    def _as_keyed(self, reading: Reading | None) -> Turn:
        """With its secrets as they stand in a history that repeats it."""
        turn = reading.turn if reading else Turn()
        parts: list[Part] = []
        for part in turn.parts:
            if isinstance(part, Text):
                part = replace(part, text=hidden(self._library, part.text))
            elif isinstance(part, ToolCall) and part.arguments:
                part = replace(part, arguments=hidden(self._library, part.arguments))
            parts.append(part)
        return replace(turn, parts=parts)

    def _recorded_turn(self, recording: Recording) -> Turn:
        return self._turn(recording.request(), self._library.response(recording))

    @cached_property
    def _longest_first(self) -> list[tuple[Recording, list[Unit]]]:
        histories = [(recording, units_of(c.parts)) for recording, c in self._recorded.items()]
        return sorted(histories, key=lambda entry: -len(entry[1]))

    @cached_property
    def _known(self) -> Known:
        units = (unit for _, history in self._longest_first for unit in history)
        turns = map(self._recorded_turn, self._recorded)
        return Known(
            {unit for unit in units if isinstance(unit, Step)},
            {signature(call) for turn in turns for call in turn.tool_calls},
        )


def _is_intact(reading: Reading) -> bool:
    unreadable = any(seen.deviation is Deviation.EVENT_NOT_JSON for seen in reading.observations)
    return not unreadable and (reading.terminal is not None or not reading.streamed)


def _positions(calls: list[tuple[str, str]], held: Sequence[Step]) -> set[int]:
    positions: set[int] = set()
    for step in held:
        free = [place for place in range(len(calls)) if place not in positions]
        # By name alone where the arguments hold a folder, which matching has masked.
        same = [p for p in free if calls[p] == step.call] or [
            p for p in free if calls[p][0] == step.call[0]
        ]
        positions.update(same[:1])
    return positions
