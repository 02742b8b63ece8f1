"""Decides what the model does about a result that a fault behind the tool has changed.

It does no harm of its own: it calls again only if the call has had no effect. Nothing on the wire
ties a tool's request to its call, so that is told by when it came, and by the values it repeats.
"""

import re
from collections import deque
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile
from urllib.parse import unquote_plus

from ...transcript.model import Action, action_of
from ...wire.hosts import is_provider_host
from ...wire.http.endpoints import authority_of
from ...wire.http.exchange import Request
from ...wire.http.traffic import is_for_model
from ...wire.http.writes import may_change
from ...wire.mcp.messages import CALL_TOOL, is_mcp, method_of
from ..library import RecordedExchange
from .alignment import Damage
from .context import ModelContext
from .served import Served, ServedLog
from .units import Said, Step, Unit

_RETRIES = 2
_KEPT = 256
# How many of the latest answers are searched for calls that are under way in other conversations.
_RECENT = 16
_SEARCHED_BYTES = 20_000
_WORD = re.compile(r"\w+")


@dataclass(eq=False)
class Errand:
    """A request that a tool may have made: to its API, to an MCP server, or as a sub-agent."""

    clock: int
    text: str
    url: str = ""
    recording: RecordedExchange | None = None
    # Only for a model call.
    context: ModelContext | None = None
    # Whether it reached its server, and whether it then may have changed something.
    arrived: bool = False
    has_effect: bool = False

    @cached_property
    def words(self) -> set[str]:
        return set(_WORD.findall(f"{self.url} {self.text}"))

    def likeness(self, call: Action) -> int:
        return sum(map(len, self.words.intersection(_WORD.findall(" ".join(call)))))


def tools_errand(
    clock: int, request: Request, recording: RecordedExchange | None, *, arrived: bool
) -> Errand:
    body = unquote_plus(request.body[:_SEARCHED_BYTES].decode(errors="replace"))
    has_effect = arrived and _may_change_something(request)
    return Errand(clock, body, unquote_plus(request.url), recording, None, arrived, has_effect)


def models_errand(clock: int, context: ModelContext) -> Errand:
    opening = takewhile(lambda unit: isinstance(unit, Said), context.units)
    text = " ".join(unit.text for unit in opening if isinstance(unit, Said))
    return Errand(clock, text[-_SEARCHED_BYTES:], context=context)


def _may_change_something(request: Request) -> bool:
    if is_mcp(request):
        return method_of(request) == CALL_TOOL
    to_provider = is_for_model(request) or is_provider_host(authority_of(request.url))
    return not to_provider and may_change(request)


@dataclass(slots=True)
class Ruling:
    """The model's answer to the changed results of one turn."""

    issuer: Served
    retried: list[Unit]
    accepted: list[Unit]
    # The faults that explain the new ones, each with whether its call is made again.
    claims: dict[Errand, bool] = field(default_factory=dict[Errand, bool])

    def add(self, result: Unit, cause: Errand, *, again: bool) -> "Ruling":
        self.claims[cause] = again
        (self.retried if again else self.accepted).append(result)
        return self

    @property
    def damage(self) -> Damage:
        recorded = self.issuer.recorded
        after = recorded.context.units if recorded.context else []
        text, calls = recorded.turn.text, recorded.calls
        return Damage(after, text, calls, retried=self.retried, accepted=self.accepted)


class Setbacks:
    """The faults that may change a result, each of which explains one."""

    def __init__(self, served: ServedLog) -> None:
        self._served = served
        self.faulted: deque[Errand] = deque(maxlen=_KEPT)
        # The tools' requests that replay has answered.
        self.answered: deque[Errand] = deque(maxlen=_KEPT)
        self._rulings: dict[RecordedExchange, Ruling] = {}

    def damages(self, ruling: Ruling | None) -> list[Damage]:
        """Those of the rulings so far, with this one in place of its turn's."""
        new = {ruling.issuer.recorded.recording: ruling} if ruling else {}
        return [each.damage for each in (self._rulings | new).values()]

    def settle(self, ruling: Ruling) -> None:
        self._rulings[ruling.issuer.recorded.recording] = ruling
        for claim in filter(self.faulted.__contains__, ruling.claims):
            self.faulted.remove(claim)

    def rule(self, asked: ModelContext, recorded: Container[Unit]) -> Ruling | None:
        """On the latest results that are not `recorded` ones. None if no fault explains any."""
        live = asked.units
        steps = [unit for unit in live if isinstance(unit, Step)]
        if not (steps or asked.has_tools):
            return self._rule_on_reply(live, recorded)
        suspect = next((step for step in reversed(steps) if step not in recorded), None)
        if not (suspect and (issuer := self._issuer(live, suspect))):
            return None
        before, calls = issuer.history, [action_of(call) for call in issuer.turn.tool_calls]
        if not (ruling := self._reopened(issuer)):
            return None
        settled = len(ruling.retried) + len(ruling.accepted)
        new = steps[sum(isinstance(unit, Step) for unit in before) :] or steps
        for step in new[-len(calls) :]:
            is_sound = not issuer.damaged or step.call in issuer.whole_calls
            if step not in recorded and step.result is not None and is_sound:
                self._rule_on(step, ruling, calls, live)
        return ruling if len(ruling.retried) + len(ruling.accepted) > settled else None

    def _reopened(self, issuer: Served) -> Ruling | None:
        """The ruling on its turn so far. None if the results of this answer have had theirs."""
        earlier = self._rulings.get(issuer.recorded.recording)
        if not earlier:
            return Ruling(issuer, [], [])
        if earlier.issuer is issuer:
            return None
        # An agent that has started over has left its earlier results behind.
        is_kept = issuer.history.__contains__
        return Ruling(
            issuer, [*filter(is_kept, earlier.retried)], [*filter(is_kept, earlier.accepted)]
        )

    def _rule_on_reply(self, live: list[Unit], recorded: Container[Unit]) -> Ruling | None:
        """An agent that declares no tools reads a call out of the text, and replies as the user."""
        match live[-2:]:
            case [Said("assistant", text), Said("user") as reply] if reply not in recorded:
                recent = islice(self._served.latest(), _RECENT)
            case _:
                return None
        issuer = next((each for each in recent if each.history == live[:-2]), None)
        if not (issuer and (ruling := self._reopened(issuer))):
            return None
        causes = [each for each in self.faulted if each.clock > issuer.clock and not each.context]
        if not causes:
            return None
        # A search for the user's next question also comes at this time, and is no call.
        call, sent = ("", text), replace(causes[0], url="")
        is_call = sent.likeness(call) > sent.likeness(("", reply.text))
        has_acted = self._has_acted(call, causes, issuer, [call], live)
        again = is_call and not has_acted and len(ruling.retried) < _RETRIES
        return ruling.add(reply, causes[0], again=again)

    def _issuer(self, live: list[Unit], step: Step) -> Served | None:
        """The answer that made the call. Another conversation may have made one like it."""
        name, found = step.call[0], None
        makers = (
            s for s in self._served.latest() if any(c.name == name for c in s.turn.tool_calls)
        )
        for served in islice(makers, _RECENT):
            if live[: len(served.history)] == served.history:
                return served
            found = found or served
        return found

    def _rule_on(self, step: Step, ruling: Ruling, calls: list[Action], live: list[Unit]) -> None:
        issuer = ruling.issuer
        made_before = _count(step.call, issuer.history)
        causes = [
            each
            for each in self.faulted
            if each.clock > issuer.clock and each not in ruling.claims
            # A fault on a request that brings the call's result cannot have changed that.
            if not (each.context and _count(step.call, each.context.units) > made_before)
        ]
        if not causes:
            ruling.accepted += [step] * self._has_run_before(step.call, issuer)
            return
        best = max(each.likeness(step.call) for each in causes)
        causes = [each for each in causes if each.likeness(step.call) == best]
        tries = _count(step.call, ruling.retried)
        again = tries < _RETRIES and not self._has_acted(step.call, causes, issuer, calls, live)
        ruling.add(step, causes[0], again=again)

    def _has_run_before(self, call: Action, issuer: Served) -> bool:
        """Whether the agent has had the call already and started over. A tool may then say so."""
        return any(
            each.recorded is issuer.recorded
            and each.clock < issuer.clock
            and call in each.whole_calls
            and _count(call, each.history) >= _count(call, issuer.history)
            for each in self._served.latest()
        )

    def _has_acted(
        self,
        call: Action,
        causes: list[Errand],
        issuer: Served,
        calls: list[Action],
        live: list[Unit],
    ) -> bool:
        """Whether anything may have happened for the call, which is one of the issuer's `calls`."""
        answered = [each for each in self.answered if each.clock > issuer.clock]
        delegated = [
            models_errand(each.clock, each.context)
            for each in takewhile(lambda each: each is not issuer, self._served.latest())
            if each.whole_calls and each.context
        ]
        if any(_went_through(cause, answered, delegated) for cause in causes):
            return True
        elsewhere = [
            other
            for each in islice(self._served.latest(), _RECENT)
            if each is not issuer and live[: len(each.history)] != each.history
            for other in each.whole_calls
            if other not in calls
        ]
        effects = [*(each for each in answered if each.has_effect), *delegated]
        unsure = 0
        for effect in effects:
            ours, *theirs = map(effect.likeness, [call, *calls, *elsewhere])
            if ours == max(theirs, default=0) or not theirs:
                # Each other call that fits as well is taken to have had one effect.
                unsure += 1
                if unsure >= theirs.count(ours):
                    return True
        return False


def _went_through(cause: Errand, answered: Sequence[Errand], delegated: Iterable[Errand]) -> bool:
    """For a sub-agent's request, whether that sub-agent has been given a whole call."""
    if not (faulted := cause.context):
        again = (each.recording for each in answered if each.clock > cause.clock)
        return cause.arrived or (cause.recording is not None and cause.recording in again)
    has_steps = any(isinstance(unit, Step) for unit in faulted.units)
    return any(
        each.text == cause.text and (has_steps or (each.context and each.context.is_like(faulted)))
        for each in delegated
    )


def _count(call: Action, history: list[Unit]) -> int:
    """How many results the history has for it."""
    steps = (unit for unit in history if isinstance(unit, Step))
    return sum(step.call == call and step.result is not None for step in steps)
