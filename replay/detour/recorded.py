"""The model calls of the cassettes, each of which is read only when a detour might lead to it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...transcript.finish import finish_of
from ...transcript.model import Action, action_of
from ...wire.http.endpoints import locate
from ...wire.neutral.model import Part, Text, ToolCall, Turn
from ...wire.reader import Reading, read_response
from ..library import Library, RecordedExchange
from .context import ModelContext, Question, context_of, question_of
from .units import Step, Unit

# How many recordings count as near, from each place where the run may be.
_NEAR = 6
# Histories are resent, so reading all of a long run takes quadratic time. A search stops after so
# many messages and calls, and so many more for each in the request.
_UNITS_READ, _READ_FOR_EACH = 40_000, 16
# A recording can fit only a request that holds nearly all of it.
_LARGER_TIMES, _LARGER_BYTES = 4, 64 * 1024


def turn_as(reading: Reading | None, spelt: Callable[[str], str]) -> Turn:
    """The response's turn, with each text and call's arguments as `spelt` gives them."""
    turn = reading.turn if reading else Turn()
    parts: list[Part] = []
    for part in turn.parts:
        if isinstance(part, Text):
            part = replace(part, text=spelt(part.text))
        elif isinstance(part, ToolCall) and part.arguments:
            part = replace(part, arguments=spelt(part.arguments))
        parts.append(part)
    return replace(turn, parts=parts)


@dataclass(slots=True)
class RecordedUnits:
    """What stands in the recordings that have been read."""

    # Each is its own value, so that the histories which hold it can share one copy.
    units: dict[Unit, Unit] = field(default_factory=dict[Unit, Unit])
    calls: set[Action] = field(default_factory=set[Action])


class RecordedTurns:
    """All the recorded model calls, in order. `keyed` writes a text as a key would have it."""

    def __init__(self, library: Library, keyed: Callable[[str], str]) -> None:
        self.library, self.keyed, self.known = library, keyed, RecordedUnits()
        recordings = (each for each in library.recordings if locate(each.url).gives_turn)
        self.all = [RecordedTurn(self, place, each) for place, each in enumerate(recordings)]
        self.by_recording = {each.recording: each for each in self.all}

    def near(self, recent: Iterable["RecordedTurn"]) -> list["RecordedTurn"]:
        """Those that a run is likely to ask for next: it goes on, or starts over."""
        due = (self.by_recording.get(each) for each in self.library.unplayed())
        starts = {0, next((each.place for each in due if each), 0), *(r.place for r in recent)}
        places = {place for start in starts for place in range(start, start + _NEAR)}
        return [self.all[place] for place in sorted(places) if place < len(self.all)]

    def further(self, live: list[Unit], size: int) -> list["RecordedTurn"]:
        """First those that follow the request's latest recorded answer. `size` is its body's."""
        places = {u.call if isinstance(u, Step) else u.text: at for at, u in enumerate(live)}
        reached = [
            max(places.get(a, -1) for a in (each.turn.text, *each.calls)) for each in self.all
        ]
        latest, anchor = max(reached, default=0), -len(self.all)
        distances: dict[RecordedTurn, int] = {}
        for each in self.all:
            anchor = each.place if reached[each.place] == latest else anchor
            distances[each] = each.place - anchor
        room, found = _UNITS_READ + _READ_FOR_EACH * len(live), list[RecordedTurn]()
        for each in sorted(self.all, key=distances.__getitem__):
            if latest < 0 and each.size > _LARGER_TIMES * size + _LARGER_BYTES:
                continue
            found.append(each)
            room -= len(each.context.units) if each.context else 0
            if room < 0:
                break
        return found


class RecordedTurn:
    """One recorded model call."""

    def __init__(self, turns: RecordedTurns, place: int, recording: RecordedExchange) -> None:
        self._turns, self.place, self.recording = turns, place, recording

    def earlier(self) -> Iterator["RecordedTurn"]:
        return reversed(self._turns.all[: self.place])

    @cached_property
    def question(self) -> Question | None:
        return self._read_question()

    @cached_property
    def context(self) -> ModelContext | None:
        # A resent history is long, so it is not kept in that form.
        if not (question := self._read_question()):
            return None
        context, known = context_of(question, self.earlier), self._turns.known
        known.calls.update(self.calls)
        return replace(context, units=[known.units.setdefault(u, u) for u in context.units])

    @cached_property
    def size(self) -> int:
        return len(self.recording.request().body)

    @property
    def turn(self) -> Turn:
        return self._answer[0]

    @property
    def is_answered(self) -> bool:
        return self._answer[1]

    @cached_property
    def calls(self) -> list[Action]:
        return [action_of(call) for call in self.turn.tool_calls]

    @cached_property
    def _answer(self) -> tuple[Turn, bool]:
        response = self._turns.library.response(self.recording)
        reading = read_response(self.recording.request(), response, skim=True)
        return turn_as(reading, self._turns.keyed), finish_of(response, reading).answered

    def _read_question(self) -> Question | None:
        return question_of(self.recording.request(), self._turns.library.normal(self.recording))
