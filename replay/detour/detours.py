"""Answers the requests that an agent sends only because of a fault, as a sensible model would."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, groupby, islice

from ...transcript.finish import Finish, finish_of
from ...transcript.model import Action, action_of
from ...wire.edit.changes import remove_calls
from ...wire.http.exchange import Ending, Request, Response
from ...wire.neutral.model import Tool, ToolCall
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading, read_response
from ..library import Asker, Library, RecordedExchange
from ..match.keys import Normal
from ..match.secrets import hidden
from ..match.user_rules import masked
from .aliases import Aliases
from .alignment import Damage, Fit, Leeway, align
from .context import ModelContext, context_of, question_of
from .forms import can_answer, in_form
from .recorded import RecordedTurn, RecordedTurns
from .served import Served, ServedLog, is_changed
from .setbacks import Ruling, Setbacks, models_errand, tools_errand
from .units import Said, Step, is_assistants

_DAMAGES_KEPT = 256
# How many of the latest answers say where the run may be.
_RECENT = 8
# The most recordings that a history is walked against, so that a search stays linear.
_COMPARED = 48
# How far back the answer may be that a prompt quotes, and how short.
_QUOTED_TURNS, _QUOTED_CHARACTERS = 16, 8
# A shorter name of a model would stand in a prompt by chance.
_MODEL_CHARACTERS = 4


@dataclass(frozen=True, slots=True)
class Detour:
    """The recording that a request means, with its detours set aside."""

    recorded: RecordedTurn
    asked: ModelContext
    # The steps of its answer that the request already holds.
    held: Sequence[Step]
    ruling: Ruling | None


class Detours:
    """Remembers what faults did to a replay, and finds the way back from each.

    `as_recorded` takes any values that replay has carried into an answer out again.
    """

    def __init__(self, library: Library, as_recorded: Callable[[str], str]) -> None:
        self._library = library
        self.aliases = Aliases()
        self._recorded = RecordedTurns(library, self._keyed)
        self._served = ServedLog(
            self._recorded, self.aliases, lambda t: self._keyed(as_recorded(t))
        )
        self._setbacks = Setbacks(self._served)
        # By the clock of their request.
        self._damages: dict[int, Damage] = {}
        self._broken: set[RecordedTurn] = set()
        # Those that the agent has fallen back from and to.
        self._models: set[str] = set()
        self._clock = count(1)
        # The clock of each request that a fault has touched.
        self._faults: set[int] = set()
        self._last_fault = 0

    @property
    def disturbed(self) -> bool:
        """Whether the agent has had a reason to ask for anything again."""
        return bool(self._faults)

    def spoiled_calls(self) -> Iterator[tuple[ToolCall, Sequence[Tool]]]:
        """Each call that a fault has lately changed, with the tools that its request offered."""
        for served in islice(self._served.latest(), _RECENT):
            for call in served.turn.tool_calls if served.damaged else ():
                if served.question and action_of(call) not in served.whole_calls:
                    yield call, served.question.conversation.tools

    def refused(self, request: Request, normal: Normal, meant: RecordedExchange | None) -> None:
        """Takes note that a fault has answered in the place of the recording that was `meant`."""
        self._fault_at(clock := next(self._clock))
        if not (live := self._context(request, normal)):
            self._setbacks.faulted.append(tools_errand(clock, request, meant, arrived=False))
            return
        self._setbacks.faulted.append(models_errand(clock, live))
        if recorded := meant and self._recorded.by_recording.get(meant):
            self._damage(clock, recorded, broken=True)

    def find(self, request: Request, normal: Normal, asker: Asker) -> Iterator[Detour | None]:
        """Searches the recordings near where the run is, and if asked again, the others."""
        if live := self._context(request, normal):
            recent = (served.recorded for served in islice(self._served.latest(), _RECENT))
            yield self._find_among(self._recorded.near(recent), live, asker)
            further = self._recorded.further(live.units, len(request.body))
            yield self._find_among(further, live, asker)

    def follow(self, detour: Detour) -> None:
        """The detour is about to be served."""
        if not (ruling := detour.ruling):
            return
        library, recording = self._library, detour.recorded.recording
        self._setbacks.settle(ruling)
        if detour.recorded is ruling.issuer.recorded and library.is_spent(recording):
            library.requeue(recording)
        for claim, again in ruling.claims.items():
            # An equal request from now on is another, and gets a later recording.
            if claim.recording and not (again or library.is_spent(claim.recording)):
                library.play(claim.recording)

    def reshaped(self, detour: Detour, request: Request, response: Response) -> Response:
        """The recorded response, in the form that the request asks for."""
        recorded, asked = detour.recorded, detour.asked.question
        assert recorded.context
        self._models |= _changed_models(recorded.context, detour.asked)
        was = recorded.context.question
        return in_form(response, recorded.recording, was, request, asked, next(self._clock))

    def fitted(
        self, sent: Request, response: Response, detour: Detour | None, *, again: bool
    ) -> Response:
        """With no call whose result the request holds, and with new ids if it is served `again`."""
        held = detour.held if detour else ()
        is_new = sent.method == "POST" and (held or (again and self.disturbed))
        if is_new and (reading := read_response(sent, response, skim=True)):
            calls = [action_of(call) for call in self._served.turn(reading).tool_calls]
            response = remove_calls(sent, response, _positions(calls, held))
            response = self.aliases.renamed(sent, response, reading.turn)
        return self.aliases.echoing(sent, response)

    def watch(
        self, recording: RecordedExchange, request: Request, normal: Normal, response: Response
    ) -> Callable[[Response], None]:
        """Takes note of an answer. Gives what is to be told if a fault changes it."""
        clock, recorded = next(self._clock), self._recorded.by_recording.get(recording)
        if recorded and request.endpoint.gives_turn:
            served = Served(self._served, clock, recorded, request, normal, response, response)
            self._served.add(served)
            return partial(self._on_models_fault, served)
        errand = tools_errand(clock, request, recording, arrived=True)
        self._setbacks.answered.append(errand)

        def on_fault(delivered: Response) -> None:
            if clock not in self._faults:
                self._fault_at(clock)
                self._setbacks.faulted.append(errand)
            # An answer that is only late is used up, unless the tool hangs up on it.
            if is_changed(delivered, response) or delivered.end_ms == math.inf:
                self._requeue(recording)

        return on_fault

    def _on_models_fault(self, served: Served, delivered: Response) -> None:
        """It is told again if the agent hangs up, with as much as had been sent."""
        reading = read_response(served.request, delivered)
        finish = finish_of(delivered, reading)
        if delivered.ending is Ending.CANCELLED and not finish.lost_content:
            return
        served.deliver(delivered)
        if not served.damaged:
            return
        was, got, recording = served.meant_turn, served.turn, served.recorded.recording
        broken = (
            delivered.ending is not Ending.FINISHED
            or finish is not Finish.COMPLETE
            or _has_unreadable_event(reading)
            or (got.parts, got.stop, got.error) != (was.parts, was.stop, was.error)
        )
        calls = zip(got.tool_calls, reading.calls if reading else (), strict=False)
        undone = [action_of(call) for call, progress in calls if not progress.done]
        self._damage(served.clock, served.recorded, broken, len(got.tool_calls), got.text, undone)
        if served.clock not in self._faults and served.context:
            self._setbacks.faulted.append(models_errand(served.clock, served.context))
        self._fault_at(served.clock)
        # Whether an agent tries again after a mere quirk cannot be told from its asking
        # again as it did in the recording, so a later recording of the request comes first.
        if broken or self._library.is_last(recording):
            self._requeue(recording)

    def _fault_at(self, clock: int) -> None:
        self._faults.add(clock)
        self._last_fault = next(self._clock)

    def _requeue(self, recording: RecordedExchange) -> None:
        if self._library.is_spent(recording):
            self._library.requeue(recording)

    def _damage(
        self,
        clock: int,
        recorded: RecordedTurn,
        broken: bool,
        calls: int | None = None,
        text: str = "",
        undone: Sequence[Action] = (),
    ) -> None:
        if not recorded.context:
            return
        after, meant = recorded.context.units, recorded.turn.text
        self._damages[clock] = Damage(after, meant, recorded.calls, broken, calls, text, undone)
        self._broken.update([recorded] * broken)
        if len(self._damages) > _DAMAGES_KEPT:
            del self._damages[next(iter(self._damages))]

    def _context(self, request: Request, normal: Normal) -> ModelContext | None:
        question = question_of(request, normal)
        return question and context_of(question, partial(self._served.before, next(self._clock)))

    def _find_among(
        self, recordings: list[RecordedTurn], live: ModelContext, asker: Asker
    ) -> Detour | None:
        """The longest history that fits, and of those the one that is most like the request."""
        candidates = _likeliest(recordings, live)
        known = self._recorded.known
        ruling = self._setbacks.rule(live, known.units)
        damages = [*self._damages.values(), *self._setbacks.damages(ruling)]
        leeway = Leeway(damages, known, len(self._faults))
        for _, equally_long in groupby(candidates, lambda each: len(each[1].units)):
            found: list[tuple[tuple[int, ...], Detour]] = []
            for recorded, context in equally_long:
                lost = cache(partial(self._lost_answers, recorded))
                models = self._models | _changed_models(context, live)
                fit = align(live, context, replace(leeway, models=models), lost)
                if fit and (meant := self._to_serve(recorded, context, live, fit, asker)):
                    recording = meant.recording
                    is_other = context.question.frame != live.question.frame
                    rank = fit.notes, is_other, self._library.is_spent(recording), -recording.plays
                    found.append((rank, Detour(meant, live, fit.held, ruling)))
            if found:
                return min(found, key=lambda each: each[0])[1]
        return None

    def _to_serve(
        self,
        recorded: RecordedTurn,
        context: ModelContext,
        live: ModelContext,
        fit: Fit,
        asker: Asker,
    ) -> RecordedTurn | None:
        """The recording, or the one of its equals that is due. None if it is no answer."""
        # With every call answered, the results are not the recorded ones.
        if 0 < len(fit.held) >= len(recorded.calls) or self._goes_on_from(recorded, live, fit):
            return None
        was, asked = context.question, live.question
        if was.frame == asked.frame and (due := self._library.find(recorded.recording.key, asker)):
            equal = self._recorded.by_recording[due]
            return equal if equal.context else None
        # A failure that was recorded is that model's and that host's own.
        return recorded if recorded.is_answered and can_answer(recorded.turn, was, asked) else None

    def _goes_on_from(self, recorded: RecordedTurn, live: ModelContext, fit: Fit) -> bool:
        """Whether it adds to this recording as last given, whole, with no fault since."""
        served = next((each for each in self._served.latest() if each.recorded is recorded), None)
        if not served or served.clock < self._last_fault or live.units == served.history:
            return False
        return bool(fit.notes) or live.units[: len(served.history)] == served.history

    def _lost_answers(self, recorded: RecordedTurn) -> list[str]:
        """The answers shortly before it in the recording that this run has not had whole."""
        return [
            text
            for each in islice(recorded.earlier(), _QUOTED_TURNS if self._broken else 0)
            if not (each.calls or self._library.is_spent(each.recording))
            if len(text := each.turn.text.strip()) >= _QUOTED_CHARACTERS
        ]

    def _keyed(self, text: str) -> str:
        return masked(hidden(self._library, text), self._library.matcher.masks)


def _likeliest(
    recordings: list[RecordedTurn], live: ModelContext
) -> list[tuple[RecordedTurn, ModelContext]]:
    """The longest first. A history cannot fit if the request never called its last tool."""
    calls = {unit.call for unit in live.units if isinstance(unit, Step)}
    names = {name for name, _ in calls}
    texts = [u.text for u in live.units if isinstance(u, Said) and not is_assistants(u)]
    said, lately = set(texts), "\n".join(texts[-_RECENT:])
    likely: list[tuple[RecordedTurn, ModelContext]] = []
    possible: list[tuple[RecordedTurn, ModelContext]] = []
    for recorded in recordings:
        if (context := recorded.context) and live.is_like(context):
            last = context.units[-1] if context.units else Said("user", "")
            if isinstance(last, Said):
                is_there = last.text in said or last.text in lately
                (likely if is_there else possible).append((recorded, context))
            elif last.call in calls:
                likely.append((recorded, context))
            elif last.call[0] in names:
                possible.append((recorded, context))
    likely.sort(key=lambda each: abs(len(each[1].units) - len(live.units)))
    chosen = [*likely, *possible][:_COMPARED]
    return sorted(chosen, key=lambda each: (-len(each[1].units), each[0].place))


def _changed_models(recorded: ModelContext, live: ModelContext) -> set[str]:
    names = {each.question.conversation.model for each in (recorded, live)}
    return {name for name in names if len(names) > 1 and len(name) >= _MODEL_CHARACTERS}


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
