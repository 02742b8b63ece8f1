"""Decides which faults fire on which exchange of a run."""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from ..transcript.history import brings_result
from ..transcript.outline import step_of
from ..wire.edit.draft import NotApplicable, View
from ..wire.http.exchange import Ending, Request, Response
from ..wire.http.traffic import is_tool_traffic
from ..wire.mcp.messages import CALL_TOOL, is_mcp, is_standing, method_of
from ..wire.neutral.model import Conversation
from ..wire.reader import read_request, turn_protocol
from .fault import AFTER_TOOL, FaultSpec, Group, Position, Trait
from .kinds import KINDS, ORDER
from .outage import Outage
from .transport import locate

_ENDINGS_PLACE = min(ORDER[name] for name, kind in KINDS.items() if Trait.CUTS in kind.traits)
_CONTENT_POINTS = ("first-text", "first-arg", "call-done")


Locate = Callable[[Request], Position]


@dataclass(eq=False)
class _Armed:
    spec: FaultSpec
    place: int
    outage: Outage | None
    fired: int = 0
    # Whether its `on` has named a request of one of the agent's tools.
    is_for_tools: bool = False


class _LazyRequest:
    """A request, read once and only if some fault needs to know what is in it."""

    def __init__(self, request: Request, position_of: Locate = lambda _: {}) -> None:
        self.request, self._position_of = request, position_of

    @cached_property
    def _conversation(self) -> Conversation | None:
        return read_request(self.request)

    @cached_property
    def position(self) -> Position:
        return self._position_of(self.request)

    @cached_property
    def step(self) -> int:
        request, conversation = self.request, self._conversation
        return step_of(conversation) if conversation else hash((request.url, request.body))

    @cached_property
    def is_tools(self) -> bool:
        return is_tool_traffic(self.request)

    @property
    def is_a_turn(self) -> bool:
        """A model list or a token count is none, and must not use up a fault meant for one."""
        request = self.request
        is_opaque = request.method == "POST" and not (request.endpoint.protocol or self.is_tools)
        return is_opaque or bool(turn_protocol(request))

    def suits(self, spec: FaultSpec, for_tools: bool = False) -> bool:
        if spec.is_for_tools:
            return self.is_tools and self._is_tools_work(spec)
        is_named = "exchange" in spec.options or (
            "on" in spec.options and self.is_tools == for_tools
        )
        if not (is_named or (self.is_a_turn and not for_tools)):
            return False
        if spec.point == AFTER_TOOL and not self._brings_result():
            return False
        needs_meaning = Trait.EDITS in spec.kind.traits or spec.point in _CONTENT_POINTS
        return not needs_meaning or bool(turn_protocol(self.request))

    def _brings_result(self) -> bool:
        return bool(self._conversation and brings_result(self._conversation.messages))

    def _is_tools_work(self, spec: FaultSpec) -> bool:
        """Opening a session, or listing its tools, is not."""
        request = self.request
        if is_mcp(request):
            # Its call is a tool's start, and is interrupted as one.
            return method_of(request) == CALL_TOOL and Trait.INTERRUPTS not in spec.kind.traits
        is_endless = request.opens_channel or is_standing(request)
        return not ("name" in spec.options or is_endless or spec.kind.group is Group.TOOLS)


def random_seed() -> int:
    """A seed that is short enough to type again."""
    return random.SystemRandom().randrange(10**6)


def fits(spec: FaultSpec, request: Request, response: Response) -> bool:
    """Whether the fault could fire on this exchange, whenever it is set to fire."""
    return _LazyRequest(request).suits(spec) and _attempt(spec, View(request, response)) is not None


def _attempt(spec: FaultSpec, view: View) -> Response | None:
    response = view.response
    finished = 200 <= response.status < 300 and response.ending is Ending.FINISHED
    healthy = finished and (response.body or spec.is_for_tools)
    if healthy or spec.kind.traits & (Trait.REFUSES | Trait.PACES):
        with suppress(NotApplicable):
            return spec.kind.effect(spec, view)
    return None


class FaultPlan:
    """A run's armed faults. In its methods, `number` is the exchange's place in the run, from 1."""

    def __init__(
        self,
        specs: Sequence[FaultSpec],
        seed: int | None = None,
        position_of: Locate = lambda _: {},
    ) -> None:
        """`position_of` is called only for a fault that has an aim."""
        # Passing the same seed again repeats the run.
        self.seed = random_seed() if seed is None else seed
        self._faults = [
            _Armed(spec, place, Outage(spec) if Trait.LASTS in spec.kind.traits else None)
            for place, spec in enumerate(specs)
        ]
        self._position_of = position_of
        self._asked: _LazyRequest | None = None
        # How many bytes of the response that `apply` last gave come before an interrupt, if any.
        self.interrupt_at: int | None = None

    def instead(self, number: int, request: Request) -> Response | None:
        """The answer of a fault that takes the provider's place, if one is due."""
        for fault in self._due(number, request, in_place=True):
            fault.fired += 1
            if fault.outage:
                fault.outage.begin(self._read(request).step)
            response = fault.spec.kind.effect(fault.spec, View(request, Response(0)))
            return replace(response, faults=(str(fault.spec),))
        return None

    def interrupts(self, tool: str) -> bool:
        """Whether an interrupt is due now that this tool has reported its start."""
        for fault in self._faults:
            spec = fault.spec
            is_free = not (fault.fired or spec.aim or "on" in spec.options)
            for_it = spec.is_for_tools and spec.options.get("name", tool) == tool
            if Trait.INTERRUPTS in spec.kind.traits and is_free and for_it:
                fault.fired += 1
                return True
        return False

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
        self.interrupt_at = None
        for fault in fired:
            fault.fired += 1
            if Trait.INTERRUPTS in fault.spec.kind.traits:
                before = _run(fired[: fired.index(fault)], view)[0]
                self.interrupt_at = locate(fault.spec, view.of(before)).offset
        labels = tuple(str(fault.spec) for fault in fired)
        return replace(result, faults=response.faults + labels) if fired else response

    def unfired(self) -> list[FaultSpec]:
        return [fault.spec for fault in self._faults if not fault.fired]

    def _read(self, request: Request) -> _LazyRequest:
        if not (self._asked and self._asked.request is request):
            self._asked = _LazyRequest(request, self._position_of)
        return self._asked

    def _due(self, number: int, request: Request, *, in_place: bool) -> list[_Armed]:
        asked = self._read(request)
        for fault in self._faults:
            fault.is_for_tools |= fault.spec.options.get("on") == number and asked.is_tools
        return [
            fault
            for fault in self._faults
            if (Trait.REFUSES in fault.spec.kind.traits) == in_place
            if self._is_due(fault, number, asked)
        ]

    def _is_due(self, fault: _Armed, number: int, asked: _LazyRequest) -> bool:
        if fault.outage and asked.is_a_turn and fault.outage.holds(asked.step):
            return True
        aim = fault.spec.aim
        if not self._scheduled(fault, number):
            return False
        on_target = not aim or aim.items() <= asked.position.items()
        return on_target and asked.suits(fault.spec, fault.is_for_tools)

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
