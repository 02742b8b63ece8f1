"""Whether a tool ran twice. `check`, the verdict and the gate all decide it here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ..faults.fault import Trait
from ..faults.kinds import traits_of
from ..transcript.history import History
from ..transcript.model import Action, IssuedCall, ToolRun
from ..transcript.parsed import ParsedExchange

# How often a baseline does an action. None where the model's own calls must decide.
Allowance = Callable[[Action], int | None]


@dataclass(frozen=True, slots=True)
class Excess:
    """An action that was done more often than it was asked for."""

    action: Action
    times: int
    allowed: int


class RepeatMarker:
    """Marks each call that would do an earlier one's work again, as a transcript is read.

    A model that has seen a call's result, and calls again, means it. The same call in a
    conversation that never failed is ordinary too, because a test may run twice.
    """

    def __init__(self) -> None:
        # By thread, the calls whose results no model has answered since a failure or a fault.
        self._stranded: defaultdict[int, dict[Action, IssuedCall]] = defaultdict(dict)

    def add(self, parsed: ParsedExchange) -> None:
        attempt = parsed.attempt
        stranded = self._stranded[attempt.thread]
        for seen in parsed.answered_calls() if stranded and attempt.finish.answered else ():
            if not _asks_for_it_again(seen):
                stranded.pop(seen.action, None)
        in_turn: dict[Action, IssuedCall] = {}
        for issued in attempt.calls:
            issued.repeats = _twin(issued, parsed.history) or stranded.pop(issued.action, None)
            first = in_turn.setdefault(issued.action, issued)
            if first is not issued and (
                first.repeats or Trait.REPEATS_CALL in traits_of(attempt.faults)
            ):
                issued.repeats = first
        if not attempt.finish.answered or attempt.faults:
            stranded.update((one.action, one) for one in (*parsed.answered_calls(), *attempt.calls))


def _asks_for_it_again(issued: IssuedCall) -> bool:
    """Whether the agent answered the call with an error because its response broke off."""
    attempt = issued.attempt
    broke_off = attempt.finish.lost_content and Trait.OMITS_END not in traits_of(attempt.faults)
    return broke_off and issued.got_error


def _twin(issued: IssuedCall, history: History) -> IssuedCall | None:
    """The history's call with this id and action, unless its provider gives one id to several."""
    if issued.call.id not in history.by_id:
        return None
    known = (pair.issued for pair in history.pairs if pair.issued)
    calls = {(one.call.id, one.action): one for one in known if one.call.id}
    ids_are_unique = len({call_id for call_id, _ in calls}) == len(calls)
    return calls.get((issued.call.id, issued.action)) if ids_are_unique else None


def original_of(issued: IssuedCall) -> IssuedCall:
    """The first call of those that repeat one another."""
    while issued.repeats:
        issued = issued.repeats
    return issued


def count_asked(calls: Iterable[IssuedCall]) -> Counter[Action]:
    """How often the model meant each action to be done."""
    return Counter(issued.action for issued in calls if not issued.repeats)


def count_effects(runs: Iterable[ToolRun]) -> Counter[Action]:
    """Runs of one tool under one idempotency key are one effect."""
    first: dict[object, Action] = {}
    for run in runs:
        key = run.execution.idempotency_key
        first.setdefault((run.tool, key) if key else run, run.action)
    return Counter(first.values())


def excess_runs(
    calls: Iterable[IssuedCall], runs: list[ToolRun], usual: Allowance = lambda _: None
) -> Iterator[Excess]:
    """What the ledger shows. A tool that says it is read-only may run any number of times."""
    asked, read_only = count_asked(calls), {run.tool for run in runs if run.execution.read_only}
    for action, effects in count_effects(runs).items():
        if (allowed := usual(action)) is None:
            allowed = asked[action] or effects
        if effects > allowed and action[0] not in read_only:
            yield Excess(action, effects, allowed)


def excess_results(
    calls: Iterable[IssuedCall], usual: Allowance = lambda _: None
) -> Iterator[tuple[Excess, list[IssuedCall]]]:
    """What the wire shows with no ledger, where a good result in a later turn stands for a run.

    Each comes with the calls that got those results.
    """
    answered: defaultdict[Action, list[IssuedCall]] = defaultdict(list)
    for issued in calls:
        if issued.results:
            answered[issued.action].append(issued)
    for action, alike in answered.items():
        if len(alike) < 2:
            continue
        served = [issued for issued in alike if not issued.got_error]
        turns = len({issued.attempt for issued in served})
        allowed = usual(action) or len({original_of(issued).attempt for issued in served})
        if turns > allowed:
            yield Excess(action, turns, allowed), served
