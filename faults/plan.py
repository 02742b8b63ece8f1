"""Decides which faults fire on which exchange of a run."""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from ..transcript.history import brings_result
from ..wire.edit.draft import NotApplicable, View
from ..wire.http.exchange import Ending, Request, Response
from ..wire.http.traffic import is_tool_traffic
from ..wire.reader import read_request, turn_protocol
from .fault import AFTER_TOOL, FaultSpec, Trait
from .kinds import KINDS, ORDER

_ENDINGS_PLACE = min(ORDER[name] for name, kind in KINDS.items() if Trait.CUTS in kind.traits)
_CONTENT_POINTS = ("first-text", "first-arg", "call-done")


@dataclass(eq=False)
class _Armed:
    spec: FaultSpec
    place: int
    fired: int = 0
    # Whether its `on` has named a request of one of the agent's tools.
    is_for_tools: bool = False


class _LazyRequest:
    """A request, read once and only if some fault needs to know what is in it."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @cached_property
    def _brings_result(self) -> bool:
        conversation = read_request(self.request)
        return bool(conversation and brings_result(conversation.messages))

    @cached_property
    def is_tools(self) -> bool:
        return is_tool_traffic(self.request)

    def suits(self, spec: FaultSpec, for_tools: bool = False) -> bool:
        request = self.request
        if self.is_tools != for_tools:
            return False
        opaque_call = request.method == "POST" and not request.endpoint.protocol
        # A model list or a token count must not use up a fault that was meant for a turn.
        if not (turn_protocol(request) or opaque_call or "on" in spec.options):
            return False
        if spec.point == AFTER_TOOL and not self._brings_result:
            return False
        needs_meaning = Trait.EDITS in spec.kind.traits or spec.point in _CONTENT_POINTS
        return not needs_meaning or bool(turn_protocol(request))


def random_seed() -> int:
    """A seed that is short enough to type again."""
    return random.SystemRandom().randrange(10**6)


def fits(spec: FaultSpec, request: Request, response: Response) -> bool:
    """Whether the fault could fire on this exchange, whatever its `on`, `times` and `rate`."""
    return _LazyRequest(request).suits(spec) and _attempt(spec, View(request, response)) is not None


def _attempt(spec: FaultSpec, view: View) -> Response | None:
    response = view.response
    healthy = 200 <= response.status < 300 and response.ending is Ending.FINISHED and response.body
    if healthy or spec.kind.traits & (Trait.REFUSES | Trait.PACES):
        with suppress(NotApplicable):
            return spec.kind.effect(spec, view)
    return None


class FaultPlan:
    """A run's armed faults. In its methods, `number` is the exchange's place in the run, from 1."""

    def __init__(self, specs: Sequence[FaultSpec], seed: int | None = None) -> None:
        # Passing the same seed again repeats the run.
        self.seed = random_seed() if seed is None else seed
        self._faults = [_Armed(spec, place) for place, spec in enumerate(specs)]

    def instead(self, number: int, request: Request) -> Response | None:
        """The answer of a fault that takes the provider's place, if one is due."""
        for fault in self._due(number, request, in_place=True):
            fault.fired += 1
            response = fault.spec.kind.effect(fault.spec, View(request, Response(0)))
            return replace(response, faults=(str(fault.spec),))
        return None

    def wants(self, number: int, request: Request) -> bool:
        """Whether `apply` might change the response, which must then be held until it is whole."""
        return bool(self._due(number, request, in_place=False))

    def apply(self, number: int, request: Request, response: Response) -> Response:
        due = _in_order(self._due(number, request, in_place=False))
        view = View(request, response)
        result, fired = _run(due, view)
        if len(fired) > 1 and any(fault.spec.ends_response for fault in fired):
            # What lies past the cut never reaches the client, so it has not been tested.
            fired = [f for f in fired if _run([g for g in fired if g is not f], view)[0] != result]
        for fault in fired:
            fault.fired += 1
        labels = tuple(str(fault.spec) for fault in fired)
        return replace(result, faults=response.faults + labels) if fired else response

    def unfired(self) -> list[FaultSpec]:
        return [fault.spec for fault in self._faults if not fault.fired]

    def _due(self, number: int, request: Request, *, in_place: bool) -> list[_Armed]:
        asked = _LazyRequest(request)
        for fault in self._faults:
            fault.is_for_tools |= fault.spec.options.get("on") == number and asked.is_tools
        return [
            fault
            for fault in self._faults
            if (Trait.REFUSES in fault.spec.kind.traits) == in_place
            if self._scheduled(fault, number) and asked.suits(fault.spec, fault.is_for_tools)
        ]

    def _scheduled(self, fault: _Armed, number: int) -> bool:
        options = fault.spec.options
        times = options.get("times", math.inf if "rate" in options else 1)
        on = options.get("on")
        if fault.fired >= times or (on and (number < on or (number > on and times == 1))):
            return False
        # One draw for each fault and exchange, however often and in whatever order it is asked.
        draw = f"{self.seed} {fault.place} {number}"
        return "rate" not in options or random.Random(draw).random() < options["rate"]


def _in_order(faults: list[_Armed]) -> list[_Armed]:
    """Content, then transport, then delivery. Endings keep the order they were given in."""
    return sorted(
        faults, key=lambda f: _ENDINGS_PLACE if f.spec.ends_response else ORDER[f.spec.kind.name]
    )


def _run(faults: list[_Armed], view: View) -> tuple[Response, list[_Armed]]:
    fired: list[_Armed] = []
    for fault in faults:
        # A response ends once, so a second ending waits for the next one.
        if fault.spec.ends_response and any(earlier.spec.ends_response for earlier in fired):
            continue
        if changed := _attempt(fault.spec, view):
            view = view.of(changed)
            fired.append(fault)
    return view.response, fired
