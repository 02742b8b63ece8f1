"""Decides whether a history is a recorded one plus only what some faults explain."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

from ...transcript.model import Action
from .units import Said, Step, Unit

_NUDGE = re.compile(
    r"(?i)continu|(?:go|carry) on|keep going|proceed|resum|left off|finish|again|once more|retry"
    r"|re-?(?:send|issue)|interrupt|\bcut\b|truncat|incomplete|stopped|broke|dropped|\blost\b"
)
# A tool's output may say anything further on.
_OPENING_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Damage:
    """One response that a fault changed."""

    # The recorded history that it answered.
    after: list[Unit]
    recorded_text: str
    delivered_text: str
    recorded_calls: list[Action]
    delivered_calls: int
    # Those that the agent got with no closing event.
    undone_calls: list[Action]
    # Whether its meaning or its ending changed, and not only its form.
    broken: bool


@dataclass(frozen=True, slots=True)
class RecordedSteps:
    """The steps and calls that stand anywhere in the cassettes."""

    steps: Container[Step]
    calls: Container[Action]


def align(
    live: list[Unit], recorded: list[Unit], damages: Sequence[Damage], known: RecordedSteps
) -> list[Step] | None:
    """None unless `live` is `recorded` with detours.

    Otherwise, the `known` steps that `live` already holds out of a damaged response to `recorded`.
    """
    walk = _Walk(recorded, [d for d in damages if recorded[: len(d.after)] == d.after], known)
    return walk.held if all(map(walk.take, live)) and walk.is_finished() else None


class _Walk:
    def __init__(self, recorded: list[Unit], damages: list[Damage], known: RecordedSteps) -> None:
        self._recorded = list(recorded)
        self._place = 0
        self._damages = damages
        self._known = known
        # A response excuses one stray step for each of its calls, and one nudge.
        self._spent: Counter[tuple[int, type]] = Counter()
        self._after_detour = False
        self.held: list[Step] = []

    def is_finished(self) -> bool:
        return self._place == len(self._recorded)

    def take(self, unit: Unit) -> bool:
        if self._is_next(unit):
            self._place += 1
            self._after_detour = False
            return True
        near = [(index, d) for index, d in enumerate(self._damages) if self._is_within(d)]
        if not near:
            return False
        # The agent may have only part of the text that was recorded here, or none of it.
        if not self.is_finished() and _is_assistants(self._recorded[self._place]):
            upcoming = self._recorded[self._place]
            assert isinstance(upcoming, Said)
            if any(_fits_in(upcoming.text, damage.recorded_text) for _, damage in near):
                self._place += 1
                return self.take(unit)
        if isinstance(unit, Step) and self._is_held(unit):
            self.held.append(unit)
            return True
        excuse = next((damage for i, damage in near if self._excuses(i, damage, unit)), None)
        # What follows an answer that came whole is the user's next message, unless it says not.
        self._after_detour = bool(excuse and not _is_whole_answer(unit, excuse))
        return excuse is not None

    def _is_next(self, unit: Unit) -> bool:
        """Parallel calls may be done in any order once one of them has had to be made again."""
        recorded, place = self._recorded, self._place
        if recorded[place : place + 1] == [unit]:
            return True
        last = max((self._end_of(d) for d in self._damages if self._is_within(d)), default=0)
        if isinstance(unit, Step) and unit in recorded[place:last]:
            found = recorded.index(unit, place)
            if all(isinstance(other, Step) for other in recorded[place:found]):
                recorded.insert(place, recorded.pop(found))
                return True
        return False

    def _is_held(self, step: Step) -> bool:
        calls = [d.recorded_calls for d in self._damages if len(d.after) == len(self._recorded)]
        if not (calls and self.is_finished() and step in self._known.steps):
            return False
        return self.held.count(step) < max(calls[0].count(step.call), 1)

    def _end_of(self, damage: Damage) -> int:
        """Where the recorded form of the damaged turn ends."""
        end, calls = len(damage.after), len(damage.recorded_calls)
        for unit in self._recorded[end:]:
            if isinstance(unit, Step) and calls:
                calls -= 1
            elif not (_is_assistants(unit) and (calls or not damage.recorded_calls)):
                break
            end += 1
        return end

    def _is_within(self, damage: Damage) -> bool:
        return len(damage.after) <= self._place <= self._end_of(damage)

    def _excuses(self, index: int, damage: Damage, unit: Unit) -> bool:
        if isinstance(unit, Step):
            stray = self._is_stray(damage, unit)
            allowed = max(damage.delivered_calls, len(damage.recorded_calls)) if stray else 0
        elif unit.role == "assistant":
            # A partial answer and the whole one run together where nothing stands between them.
            return _fits_in(unit.text, damage.delivered_text + damage.recorded_text)
        else:
            asks_for_more = self._after_detour or _NUDGE.search(unit.text)
            allowed = int(damage.broken and unit.role != "tool" and bool(asks_for_more))
        if self._spent[index, type(unit)] >= allowed:
            return False
        self._spent[index, type(unit)] += 1
        return True

    def _is_stray(self, damage: Damage, step: Step) -> bool:
        # A call from some other turn is no part of this detour, whatever became of it.
        if step.call in self._known.calls and step.call not in damage.recorded_calls:
            return False
        if step.result is None or step.complains:
            return True
        done = [*self._recorded[len(damage.after) : self._place], *self.held]
        repeated = any(isinstance(unit, Step) and unit.call == step.call for unit in done)
        spoiled = step.call in damage.undone_calls or step.call not in damage.recorded_calls
        declined = _NUDGE.search(step.result, 0, _OPENING_CHARACTERS)
        return damage.broken and bool(repeated or spoiled or declined)


def _is_assistants(unit: Unit) -> bool:
    return isinstance(unit, Said) and unit.role == "assistant"


def _is_whole_answer(unit: Unit, damage: Damage) -> bool:
    return not damage.recorded_calls and unit == Said("assistant", damage.recorded_text)


def _fits_in(text: str, whole: str) -> bool:
    """Whether the text is the whole with pieces left out."""
    rest = iter(whole)
    return all(character in rest for character in text if not character.isspace())
