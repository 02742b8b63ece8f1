"""Decides whether a history is a recorded one plus only what some faults explain."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os.path import commonprefix

from ...transcript.model import Action
from ...wire.json.shapes import json_object
from ...wire.text.complaints import reports_failure
from .context import ModelContext
from .recorded import RecordedUnits
from .units import Said, Step, Unit, is_assistants

_NUDGE = re.compile(
    r"(?i)continu|(?:go|carry) on|keep going|proceed|resum|left off|finish|again|once more|retry"
    r"|re-?(?:send|issue)|interrupt|\bcut\b|truncat|incomplete|stopped|broke|dropped|\blost\b"
)
_CORRECTION = re.compile(r"(?i)\b(?:tool|json|format|schema|argument|empty|fix\b|respon[ds])")
# A tool's output may say anything further on.
_OPENING_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Damage:
    """What faults did to one recorded turn, or to the results of its calls."""

    # The recorded history that it answered.
    after: list[Unit]
    recorded_text: str
    recorded_calls: list[Action]
    # Whether its meaning or its ending changed, and not only its form.
    broken: bool = False
    # None unless a fault changed the response itself.
    delivered_calls: int | None = None
    delivered_text: str = ""
    # Those that the agent got with no closing event.
    undone_calls: Sequence[Action] = ()
    # Changed results: those after which the model calls again, and those that it accepts.
    retried: Sequence[Unit] = ()
    accepted: Sequence[Unit] = ()


@dataclass(frozen=True, slots=True)
class Leeway:
    """All that the run's faults so far can explain."""

    damages: Sequence[Damage]
    known: RecordedUnits
    # How many times a history may say that something failed.
    notes: int
    # The models that the agent has fallen back from and to, which its prompts may name.
    models: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class Fit:
    """How a live history is a recorded one."""

    # The steps that it already holds out of the recorded answer.
    held: list[Step]
    # How many of its messages were added to or changed, outside any damaged turn.
    notes: int


def align(
    live: ModelContext,
    recorded: ModelContext,
    leeway: Leeway,
    lost_answers: Callable[[], Iterable[str]],
) -> Fit | None:
    """None unless `live` is `recorded` with detours.

    `lost_answers` gives what other conversations were to answer, and because of a fault did not.
    """
    walk = _Walk(recorded.units, leeway, lost_answers)
    if not (all(map(walk.take, live.units)) and walk.is_finished()):
        return None
    given, meant = live.instructions, recorded.instructions
    fits = (
        walk.is_same_briefing(given, meant)
        # With a correction, Pydantic AI adds an instruction on how to read it.
        or (walk.was_corrected and meant in given)
        or walk.is_amended(given, meant)
    )
    return Fit(walk.held, walk.notes) if fits else None


class _Walk:
    def __init__(
        self, recorded: list[Unit], leeway: Leeway, lost_answers: Callable[[], Iterable[str]]
    ) -> None:
        self._recorded = list(recorded)
        self._place = 0
        self._leeway, self._lost_answers = leeway, lost_answers
        self._damages = [d for d in leeway.damages if recorded[: len(d.after)] == d.after]
        self._starts = list(map(_start_of, self._damages))
        self._ends = [self._end_of(damage) for damage in self._damages]
        # How much of what each damage excuses has been used, by its index and the kind of excuse.
        self._spent: Counter[tuple[int, object]] = Counter()
        self._after_detour = self._after_answer = False
        self.held: list[Step] = []
        self.notes = 0
        self.was_corrected = False

    def is_finished(self) -> bool:
        return self._place == len(self._recorded)

    def take(self, unit: Unit) -> bool:
        if self._is_next(unit):
            self._place += 1
            self._after_detour = False
        elif not (self._is_detour(unit) or self._is_note(unit)):
            return False
        self._after_answer = is_assistants(unit)
        return True

    def is_same_briefing(self, text: str, recorded: str) -> bool:
        """But for lines that name the model, and spaces, which protocols join prompts with."""
        ours, theirs = (
            "".join(word for line in lines if not self._names_model(line) for word in line.split())
            for lines in (text.splitlines(), recorded.splitlines())
        )
        return ours == theirs

    def _names_model(self, text: str) -> bool:
        return any(model in text for model in self._leeway.models)

    def is_amended(self, text: str, recorded: str) -> bool:
        """Whether it is the recorded text with a failure noted, or with a lost answer changed."""
        start = len(commonprefix([text, recorded]))  # noqa: RUF071 (they are not paths)
        if recorded in text:
            added = text.replace(recorded, " ", 1)
        else:
            is_inserted = text[start:].endswith(recorded[start:])
            added = text[start : len(text) - len(recorded) + start] if is_inserted else ""
        around = (recorded.partition(answer) for answer in self._lost_answers())
        explained = reports_failure(added) or any(
            answer
            and text.startswith(head := before.rstrip())
            and text[len(head) :].endswith(after.lstrip())
            for before, answer, after in around
        )
        return explained and self._note()

    def _note(self) -> bool:
        self.notes += 1
        return self.notes <= self._leeway.notes

    def _is_note(self, unit: Unit) -> bool:
        """What follows an answer is the user's next message, unless that is still to come."""
        if isinstance(unit, Step) or unit.role not in ("user", "system"):
            return False
        if unit.role == "system" and self._names_model(unit.text):
            return True
        is_reply = self._after_answer and not isinstance(self._upcoming(), Said)
        return not is_reply and reports_failure(unit.text) and self._note()

    def _upcoming(self) -> Unit | None:
        return None if self.is_finished() else self._recorded[self._place]

    def _is_next(self, unit: Unit) -> bool:
        upcoming = self._upcoming()
        if upcoming == unit:
            return True
        if isinstance(unit, Step):
            return self._is_due(unit.__eq__) or self._is_due(partial(self._ran_as, unit))
        if any(unit in self._damages[index].retried for index in self._near()):
            return False
        if isinstance(upcoming, Said) and upcoming.role == unit.role != "assistant":
            is_same = unit.role == "system" and self.is_same_briefing(unit.text, upcoming.text)
            if is_same or self.is_amended(unit.text, upcoming.text):
                return True
        return unit.role == "user" and self._skips_to(unit)

    def _is_due(self, is_wanted: Callable[[Step], bool]) -> bool:
        """Parallel calls may be done in any order once one of them has had to be made again."""
        recorded, place = self._recorded, self._place
        for found in range(place, max((self._ends[index] for index in self._near()), default=0)):
            if isinstance(step := recorded[found], Said):
                break
            if is_wanted(step):
                recorded.insert(place, recorded.pop(found))
                return True
        return False

    def _ran_as(self, step: Step, recorded: Step) -> bool:
        """Whether a tool has passed over the damage to its arguments, and done as it was meant."""
        (name, arguments), (meant_name, meant) = step.call, recorded.call
        if (name, step.result) != (meant_name, recorded.result) or step.complains:
            return False
        given, wanted = json_object(arguments) or json_object(arguments + "}"), json_object(meant)
        is_whole = given is not None and wanted is not None and wanted.items() <= given.items()
        return is_whole and any(self._damages[index].delivered_calls for index in self._near())

    def _skips_to(self, message: Said) -> bool:
        """An agent may give up the task that a fault broke, and go on to the user's next one."""
        recorded, place = self._recorded, self._place
        broken = (len(each.after) for each in self._damages if each.broken)
        if (start := min((at for at in broken if at >= place), default=None)) is None:
            return False
        asks = [at for at in range(place, len(recorded)) if _is_users(recorded[at])]
        following = next((at for at in asks if at >= start), None)
        # The message that began the task may have gone with it, but no earlier task may.
        opening = [at for at in asks if at < start]
        is_one_task = opening == list(range(place, place + len(opening)))
        if following is None or recorded[following] != message or not is_one_task:
            return False
        self._place = following
        return True

    def _near(self) -> list[int]:
        """The indexes of the damages in whose turn the walk is."""
        spans = enumerate(zip(self._starts, self._ends, strict=True))
        return [index for index, (start, end) in spans if start <= self._place <= end]

    def _is_detour(self, unit: Unit) -> bool:
        near = [(index, self._damages[index]) for index in self._near()]
        # The agent may have only part of the text that was recorded here, or none of it.
        upcoming = self._upcoming()
        if isinstance(upcoming, Said) and upcoming.role == "assistant":  # noqa: SIM102
            if any(_fits_in(upcoming.text, damage.recorded_text) for _, damage in near):
                self._place += 1
                return self.take(unit)
        if isinstance(unit, Said):
            return any(self._is_ruled(*each, unit) for each in near) or any(
                self._excuses_text(*each, unit) for each in near
            )
        if self._is_held(unit, [damage for _, damage in near]):
            self.held.append(unit)
            return True
        self._after_detour = any(self._is_ruled(*each, unit) for each in near) or any(
            self._excuses_step(*each, unit) for each in near
        )
        return self._after_detour

    def _is_held(self, step: Step, near: list[Damage]) -> bool:
        calls = [d.recorded_calls for d in near if len(d.after) == len(self._recorded)]
        if not (calls and self.is_finished() and step in self._leeway.known.units):
            return False
        return self.held.count(step) < max(calls[0].count(step.call), 1)

    def _is_ruled(self, index: int, damage: Damage, unit: Unit) -> bool:
        """Whether it is a changed result that the model has answered, one way or the other."""
        if self._spend(index, ("retried", unit), damage.retried.count(unit)):
            return True
        if not self._spend(index, ("accepted", unit), damage.accepted.count(unit)):
            return False
        if isinstance(unit, Said):
            is_due = _is_users(self._upcoming())
        elif len(damage.after) == len(self._recorded):
            self.held.append(unit)
            return True
        else:
            is_due = self._is_due(lambda recorded: recorded.call == unit.call)
        self._place += is_due
        return is_due

    def _end_of(self, damage: Damage) -> int:
        """Where the recorded form of the damaged turn ends."""
        end, calls = len(damage.after), len(damage.recorded_calls)
        while end < len(self._recorded):
            if isinstance(unit := self._recorded[end], Step) and calls:
                calls -= 1
            elif not (is_assistants(unit) and (calls or not damage.recorded_calls)):
                break
            end += 1
        return end

    def _spend(self, index: int, kind: object, allowed: int) -> bool:
        if self._spent[index, kind] >= allowed:
            return False
        self._spent[index, kind] += 1
        return True

    def _excuses_text(self, index: int, damage: Damage, said: Said) -> bool:
        if said.role != "assistant":
            asks = self._after_detour or _NUDGE.search(said.text) or reports_failure(said.text)
            asks = asks or (damage.delivered_calls is not None and _CORRECTION.search(said.text))
            allowed = max(damage.delivered_calls or 0, 1) * damage.broken
            is_excused = said.role != "tool" and bool(asks) and self._spend(index, "user", allowed)
            self._after_detour |= is_excused
            self.was_corrected |= is_excused
            return is_excused
        # A partial answer and the whole one run together where nothing stands between them.
        if _fits_in(said.text, damage.delivered_text + damage.recorded_text):
            # What follows an answer that came whole is the user's next message, unless it says not.
            self._after_detour = bool(damage.recorded_calls) or said.text != damage.recorded_text
            return True
        # An agent may write a broken call out as text, or put its own words in the model's place.
        return self._spend(index, "assistant", damage.broken)

    def _excuses_step(self, index: int, damage: Damage, step: Step) -> bool:
        """A changed response excuses one stray result for each of its calls."""
        if damage.delivered_calls is None or not self._is_stray(damage, step):
            return False
        allowed = max(damage.delivered_calls, len(damage.recorded_calls))
        # LangChain writes a call that came twice four times, with two results.
        return step.result is None or self._spend(index, "step", allowed)

    def _is_stray(self, damage: Damage, step: Step) -> bool:
        # A call from some other turn is no part of this detour, whatever became of it.
        if step.call in self._leeway.known.calls and step.call not in damage.recorded_calls:
            return False
        if step.result is None or step.complains:
            return True
        done = [*self._recorded[len(damage.after) : self._place], *self.held]
        repeated = any(isinstance(unit, Step) and unit.call == step.call for unit in done)
        spoiled = step.call in damage.undone_calls or step.call not in damage.recorded_calls
        declined = _NUDGE.search(step.result, 0, _OPENING_CHARACTERS)
        return damage.broken and bool(repeated or spoiled or declined)


def _start_of(damage: Damage) -> int:
    """Claude Code puts what it adds before the system messages that end its history."""
    start = len(damage.after)
    while start and isinstance(last := damage.after[start - 1], Said) and last.role == "system":
        start -= 1
    return start


def _is_users(unit: Unit | None) -> bool:
    return isinstance(unit, Said) and unit.role == "user"


def _fits_in(text: str, whole: str) -> bool:
    """Whether the text is the whole with pieces left out."""
    rest = iter(whole)
    return all(character in rest for character in text if not character.isspace())
