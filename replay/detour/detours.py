"""Answers the requests that an agent sends only because of a fault, as a sensible model would."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import islice

from ...transcript.finish import Finish, finish_of
from ...transcript.model import Action, action_of
from ...wire.edit.changes import remove_calls, rename_calls
from ...wire.http.exchange import Ending, Request, Response
from ...wire.neutral.model import Part, Text, ToolCall, Turn
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading, read_response
from ..library import Library, RecordedExchange
from ..match.keys import Normal
from ..match.secrets import hidden
from .alignment import Damage, RecordedSteps, align
from .units import Chains, ModelContext, Step, Unit, context_of, units_of

# How far back a request may link to a response that a fault touched.
_SERVED_KEPT = 256
_DAMAGES_KEPT = 256


@dataclass(eq=False)
class Served:
    """One recording as it was given to the agent, for one request."""

    recording: RecordedExchange
    request: Request
    normal: Normal
    meant: Response
    # As the agent got it.
    response: Response

    @cached_property
    def context(self) -> ModelContext | None:
        return context_of(self.request, self.normal)

    @property
    def damaged(self) -> bool:
        return (self.response.body, self.response.ending) != (self.meant.body, self.meant.ending)


class Detours:
    """Remembers what faults did to replayed responses, and finds the way back from each."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._damages: dict[Served, Damage] = {}
        self._served: deque[Served] = deque(maxlen=_SERVED_KEPT)
        self._recorded_chains = Chains()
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
        recording: RecordedExchange,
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
            answered = _positions([action_of(call) for call in calls], held)
            new_ids = {call.id: self._new_id(call.id) for call in calls if call.id}
            response = rename_calls(request, remove_calls(request, response, answered), new_ids)
        self._served.append(Served(recording, request, normal, response, response))
        return self._served[-1]

    def damaged(self, served: Served, delivered: Response) -> bool:
        """Takes note of what a fault made of a response. Says whether the agent lost anything.

        It is told again if the agent hangs up, with as much as had been sent.
        """
        reading = read_response(served.request, delivered)
        finish = finish_of(delivered, reading)
        if delivered.ending is Ending.CANCELLED and not finish.lost_content:
            return False
        served.response = delivered
        if not served.damaged:
            return False
        was, got = self._turn(served.request, served.meant), self._as_keyed(reading)
        broken = (
            delivered.ending is not Ending.FINISHED
            or finish is not Finish.COMPLETE
            or _has_unreadable_event(reading)
            or (got.parts, got.stop, got.error) != (was.parts, was.stop, was.error)
        )
        if context := self._recorded.get(served.recording):
            recorded = self._turn(served.request, self._library.response(served.recording))
            calls = [action_of(call) for call in recorded.tool_calls]
            undone = [action_of(c.call) for c in (reading.calls if reading else ()) if not c.done]
            after, delivered_calls = units_of(context.messages), len(got.tool_calls)
            damage = Damage(after, was.text, got.text, calls, delivered_calls, undone, broken)
            self._damages[served] = damage
            if len(self._damages) > _DAMAGES_KEPT:
                del self._damages[next(iter(self._damages))]
        self.disturbed = True
        return broken

    def find(self, request: Request, normal: Normal) -> tuple[RecordedExchange, list[Step]] | None:
        """The recording that a request means with its detours set aside, and the calls it holds."""
        context = (
            self._live(context_of(request, normal), len(self._served)) if self._damages else None
        )
        if context is None:
            return None
        live, damages = units_of(context.messages), list(self._damages.values())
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

    def _goes_on_from(self, recording: RecordedExchange, live: list[Unit]) -> bool:
        """Whether it replies to this recording as last given, whole. No fault explains that."""
        for index, served in reversed(list(enumerate(self._served))):
            if served.recording is recording:
                asked = not served.damaged and self._live(served.context, index)
                before = units_of(asked.messages) if asked else live
                return len(before) < len(live) and live[: len(before)] == before
        return False

    def _new_id(self, old: str) -> str:
        tag = sha256(f"{old!r} {len(self._original_ids)}".encode()).hexdigest()[:7]
        # Some providers' ids have a fixed length, and their clients check it.
        new = (old[: -len(tag)] if len(old) > len(tag) + 1 else old) + tag
        self._original_ids[new.encode(errors="replace")] = old.encode(errors="replace")
        return new

    def _live(self, context: ModelContext | None, before: int) -> ModelContext | None:
        """`before` is how many of the served responses had been given when the request came."""
        if context is None or not context.request.hidden_history:
            return context
        chains = Chains(self._recorded_chains)
        for served in islice(self._served, before):
            if served.context:
                got = replace(served.response, body=self.mapped_back(served.response.body))
                chains.keep(chains.whole(served.context), self._turn(served.request, got))
        return chains.whole(context)

    @cached_property
    def _recorded(self) -> dict[RecordedExchange, ModelContext]:
        """Fills `_recorded_chains` too."""
        contexts: dict[RecordedExchange, ModelContext] = {}
        for recording in self._library.recordings:
            if context := context_of(recording.request(), self._library.normal(recording)):
                contexts[recording] = whole = self._recorded_chains.whole(context)
                self._recorded_chains.keep(whole, self._recorded_turn(recording))
        return contexts

    def _turn(self, request: Request, response: Response) -> Turn:
        return self._as_keyed(read_response(request, response, skim=True))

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

    def _recorded_turn(self, recording: RecordedExchange) -> Turn:
        return self._turn(recording.request(), self._library.response(recording))

    @cached_property
    def _longest_first(self) -> list[tuple[RecordedExchange, list[Unit]]]:
        histories = [(recording, units_of(c.messages)) for recording, c in self._recorded.items()]
        return sorted(histories, key=lambda entry: -len(entry[1]))

    @cached_property
    def _known(self) -> RecordedSteps:
        units = (unit for _, history in self._longest_first for unit in history)
        turns = map(self._recorded_turn, self._recorded)
        return RecordedSteps(
            {unit for unit in units if isinstance(unit, Step)},
            {action_of(call) for turn in turns for call in turn.tool_calls},
        )


def _has_unreadable_event(reading: Reading | None) -> bool:
    observations = reading.observations if reading else []
    return any(seen.deviation is Deviation.EVENT_NOT_JSON for seen in observations)


def _positions(calls: list[Action], held: Sequence[Step]) -> set[int]:
    positions: set[int] = set()
    for step in held:
        free = [place for place in range(len(calls)) if place not in positions]
        # By name alone where the arguments hold a folder, which matching has masked.
        same = [p for p in free if calls[p] == step.call] or [
            p for p in free if calls[p][0] == step.call[0]
        ]
        positions.update(same[:1])
    return positions
