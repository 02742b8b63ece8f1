"""Ties each execution in the ledger to the call that it ran for."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from ...wire.http.exchange import Execution
from ...wire.json.shapes import as_list, as_object, as_sent, parse
from ...wire.neutral.model import ToolKind
from ..check.history import Action, action_of
from .trace import Offer, Trace


@dataclass(slots=True)
class Effect:
    execution: Execution
    # The name that the model knows the tool by, which the tool itself may not.
    tool: str
    # None where no call names the tool.
    offer: Offer | None
    # Whether it ran on just what that call says.
    faithful: bool

    @property
    def action(self) -> Action:
        return self.offer.action if self.offer else (self.tool, 0)


@dataclass(slots=True)
class Habits:
    """How an agent passes calls to its tools when nothing is wrong, however it converts them."""

    calls: set[tuple[Action, Action]] = field(default_factory=set[tuple[Action, Action]])
    names: dict[str, str] = field(default_factory=dict[str, str])


def habits_of(effects: list[Effect]) -> Habits:
    habits = Habits()
    for effect in effects:
        if effect.offer:
            habits.calls.add((_as_run(effect.execution), effect.offer.action))
            habits.names[effect.execution.tool] = effect.tool
    return habits


def count_effects(effects: list[Effect]) -> Counter[Action]:
    """Runs of one tool under one idempotency key are one effect."""
    first: dict[object, Action] = {}
    for effect in effects:
        key = effect.execution.idempotency_key
        first.setdefault((effect.tool, key) if key else id(effect), effect.action)
    return Counter(first.values())


def effects_of(trace: Trace, habits: Habits) -> list[Effect]:
    matcher = _Matcher(trace, habits)
    return [matcher.match(execution) for execution in trace.executions]


def is_done(offer: Offer, execution: Execution) -> bool:
    return offer.done_at is not None and offer.done_at <= execution.started


class _Matcher:
    def __init__(self, trace: Trace, habits: Habits) -> None:
        self._trace = trace
        self._habits = habits
        self._names = dict(habits.names)
        self._claimed: set[Offer] = set()
        self._by_name: defaultdict[str, list[Offer]] = defaultdict(list)
        self._offers = sorted(trace.offers, key=_asked_at)
        for offer in self._offers:
            self._by_name[offer.call.name].append(offer)

    def match(self, execution: Execution) -> Effect:
        name = self._name_of(execution)
        offers = _before(self._by_name[name], execution)
        if execution.call_id:
            offers = [offer for offer in offers if offer.call.id == execution.call_id] or offers
        offer = self._best(offers, execution)
        if name in self._trace.tools and not (offer and self._is_faithful(offer, execution)):
            offer = self._misnamed(execution) or offer
        if not offer:
            return Effect(execution, name, None, faithful=False)
        self._claimed.add(offer)
        return Effect(execution, name, offer, self._is_faithful(offer, execution))

    def _best(self, offers: list[Offer], execution: Execution) -> Offer | None:
        """The reading that is kindest to the agent; failing one, the call that was waiting."""
        spent = None
        for offer in reversed(offers):
            if is_done(offer, execution) and self._is_faithful(offer, execution):
                if offer not in self._claimed:
                    return offer
                spent = spent or offer
        if spent or not offers:
            return spent
        latest = [offer for offer in offers if offer.attempt is offers[-1].attempt]
        waiting = [offer for offer in latest if offer not in self._claimed] or latest
        return min(
            waiting, key=lambda offer: (not self._is_faithful(offer, execution), not offer.problem)
        )

    def _misnamed(self, execution: Execution) -> Offer | None:
        """A call to an unknown tool whose arguments this one ran on."""
        latest = _before(self._offers, execution)[-1:]
        unknown = (offer for last in latest for offer in last.attempt.offers if offer.unknown)
        return next((offer for offer in unknown if self._is_faithful(offer, execution)), None)

    def _name_of(self, execution: Execution) -> str:
        """A function may be offered under another name, which its id or arguments give away."""
        name = execution.tool
        if name in self._names or name in self._trace.tools or self._by_name[name]:
            return self._names.get(name, name)
        for offer in reversed(_before(self._offers, execution)):
            same_id = execution.call_id and execution.call_id == offer.call.id
            has_arguments = offer.action != action_of(offer.call.name, "{}")
            comparable = has_arguments or not execution.arguments
            waiting = not (offer in self._claimed or offer.unknown)
            if waiting and (same_id or (comparable and self._is_faithful(offer, execution))):
                return self._names.setdefault(name, offer.call.name)
        return name

    def _is_faithful(self, offer: Offer, execution: Execution) -> bool:
        if (_as_run(execution), offer.action) in self._habits.calls:
            return True
        given, used = offer.call.arguments, execution.arguments
        if offer.call.kind is ToolKind.CUSTOM:
            return given == used or given in as_object(used).values()
        try:
            given = parse(given or "{}")
            used = parse(used) if isinstance(used, str) else used
        except ValueError:
            return False
        tool = self._trace.tools.get(offer.call.name)
        # A tool that reports no arguments can only be taken at its word.
        return used is None or _carries(used, given, tool and tool.schema)


def _before(offers: list[Offer], execution: Execution) -> list[Offer]:
    return offers[: bisect_right(offers, execution.started, key=_asked_at)]


def _asked_at(offer: Offer) -> float:
    return offer.attempt.started


def _as_run(execution: Execution) -> Action:
    return action_of(execution.tool, as_sent(execution.arguments))


def _carries(used: Any, given: Any, schema: Any) -> bool:
    """Whether a tool got what was given, allowing for the defaults and types of a framework."""
    if as_object(used) is used and as_object(given) is given:
        properties = as_object(as_object(schema).get("properties"))
        for key in used.keys() - given.keys():
            if as_object(properties.get(key)).get("default", used[key]) != used[key]:
                return False
        return all(_carries(used.get(k), value, properties.get(k)) for k, value in given.items())
    if as_list(used) and as_list(given):
        items = as_object(schema).get("items")
        pairs = zip(used, given, strict=False)
        return len(used) == len(given) and all(_carries(a, b, items) for a, b in pairs)
    # Under a strict schema, null is how a model leaves an argument to its default.
    return given is None or used == given or as_sent(used) == as_sent(given)
