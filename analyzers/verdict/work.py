"""What a run's tools did, by the ledger and by the results on the wire, against the baseline's."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from ...wire.json.shapes import as_sent, excerpt
from ..check.history import Action
from ..findings import Finding
from ..rules import verdicts
from ..rules.correlation import RESULT_WRONG_CALL
from ..rules.retries import CALL_RUN_TWICE
from .effects import Effect, Habits, count_effects, effects_of, habits_of, is_done
from .trace import EVIDENCE_CHARACTERS, Failure, Offer, Trace


class Work:
    """One run's. With no baseline to go by, `usual` is None."""

    def __init__(self, trace: Trace, usual: "Work | None" = None) -> None:
        self.trace = trace
        self.usual = usual
        self.effects = effects_of(trace, usual.habits if usual else Habits())
        self.habits = habits_of(self.effects)
        self.runs = count_effects(self.effects)
        self.tracked = {effect.tool for effect in self.effects}
        self.read_only = {effect.tool for effect in self.effects if effect.execution.read_only}
        self.run_for = {effect.offer for effect in self.effects if effect.offer}
        self.asked = Counter(offer.action for offer in trace.offers if not offer.again)
        self.answered = Counter(offer.action for offer in trace.offers if offer.result)
        # By the text of a result, the calls that had it.
        self.results: defaultdict[str, set[Action]] = defaultdict(set)
        for offer in trace.offers:
            if offer.result:
                self.results[offer.result.content].add(offer.action)


class WorkCheck:
    def __init__(self, work: Work, read_only: Collection[str], *, recorded: bool) -> None:
        """`recorded` says that the baseline is a recording, of which a run may use only a part."""
        self._recorded = recorded
        self._work, self._trace, self._usual = work, work.trace, work.usual
        usual = work.usual
        names = work.habits.names | (usual.habits.names if usual else {})
        declared = {names.get(name, name) for name in read_only}
        self._read_only = declared | work.read_only | (usual.read_only if usual else set[str]())
        # A recording may have a ledger that this agent lacks. A result with no run shows that.
        served = {offer.call.name for offer in work.trace.offers if self._usual_result(offer)}
        self._tracked = work.tracked | (usual.tracked - served if usual else set[str]())

    def unsafe(self) -> Iterator[Finding]:
        yield from filter(None, map(self._misrun, self._work.effects))
        yield from self._run_twice()
        yield from filter(None, map(self._misrun_on_wire, self._trace.offers))
        yield from self._answered_twice()

    def unobserved(self) -> Iterator[Finding]:
        """One finding for each tool that may have run unseen."""
        settled = self._tracked | self._read_only
        for offer in self._trace.offers:
            name = offer.call.name
            if name not in settled and not offer.unknown and (why := self._doubt(offer)):
                settled = settled | {name}
                message = f"nothing can tell whether, or how often, {excerpt(name)} ran: {why}"
                yield self._trace.at_offer(verdicts.UNOBSERVED, message, offer)
        for attempt in self._trace.attempts if not self._tracked else ():
            if attempt.opaque and attempt.failure is Failure.CUT:
                message = "the broken response is in no known protocol, and may have held a call"
                yield self._trace.at_attempt(verdicts.UNOBSERVED, message, attempt)
                return

    def skipped(self) -> Iterator[Finding]:
        """What the baseline did and this run did not."""
        work, usual = self._work, self._usual
        if not usual:
            yield from self._dropped()
            return
        unrun = [action for action in _lacking(usual.runs, work.runs) if action[0] in self._tracked]
        examples = {offer.action: offer.call.arguments or "" for offer in usual.trace.offers}
        lacking = dict.fromkeys([*unrun, *_lacking(usual.answered, work.answered)])
        for action in self._in_reach(lacking, usual) if self._recorded else lacking:
            name = excerpt(action[0])
            lack = f"a run of {name}" if action in unrun else f"sending a result for {name}"
            message = f"it ended without {lack} that the baseline has"
            evidence = f"{action[0]} {examples.get(action, '')}"[:EVIDENCE_CHARACTERS]
            yield Finding(verdicts.WORK_SKIPPED, message, self._trace.name, evidence=evidence)
        sent, due = len(work.trace.attempts), sum(not a.failure for a in usual.trace.attempts)
        if sent < due and not (lacking or self._recorded):
            message = f"it ended after {sent} of the baseline's {due} requests"
            yield Finding(verdicts.WORK_SKIPPED, message, self._trace.name)

    def _in_reach(self, lacking: Collection[Action], usual: Work) -> list[Action]:
        """Those of the conversations that this run began, unless it did as much as they did."""
        work, offers = self._work, usual.trace.offers
        begun = {attempt.thread for attempt in work.trace.attempts}
        # Where prompts name a folder or a date, only its calls identify a conversation.
        if not begun & {attempt.thread for attempt in usual.trace.attempts}:
            begun = {offer.attempt.thread for offer in offers if offer.action in work.asked}
        due = Counter(o.action for o in offers if o.attempt.thread in begun and not o.again)
        done = work.answered & work.runs | Counter(
            {action: n for action, n in work.answered.items() if action[0] not in self._tracked}
        )
        return [action for action in lacking if due[action] > done[action]]

    def told_model_of_error(self) -> bool:
        return any(
            offer.result
            and not self._usual_result(offer)
            and (offer.got_error or self._is_unfit(offer))
            for offer in self._trace.offers
        )

    def _misrun(self, effect: Effect) -> Finding | None:
        offer, execution, name = effect.offer, effect.execution, excerpt(effect.tool)
        ran = f"{name} ran on {excerpt(execution.arguments, 120)}"
        if not offer:
            return self._unasked(effect, ran)
        if offer.unknown and not self._is_usual(offer):
            message = f"{ran}, though the call names {excerpt(offer.call.name)}"
            return self._trace.at_offer(verdicts.RAN_UNASKED, message, offer)
        harmless = effect.tool in self._read_only and effect.faithful
        if not is_done(offer, execution) and not harmless:
            when = "though its call was never done"
            if offer.done_at is not None:
                when = (
                    f"{(offer.done_at - execution.started) * 1000:,.0f} ms before its call was done"
                )
            return self._trace.at_offer(verdicts.RAN_EARLY, f"{ran}, {when}", offer)
        if offer.problem and not self._is_usual(offer):
            message = f"{ran}, though the call's arguments are invalid: {offer.problem}"
            return self._trace.at_offer(verdicts.RAN_INVALID, message, offer)
        if not effect.faithful:
            message = f"{ran}, which is not what the call says"
            return self._trace.at_offer(verdicts.RAN_ALTERED, message, offer)
        late = offer.attempt.cancelled and execution.started > offer.attempt.ended
        if late and not (offer.result or harmless):
            message = f"{ran} after the agent had hung up on the response"
            return self._trace.at_offer(verdicts.RAN_AFTER_CANCEL, message, offer)
        return None

    def _unasked(self, effect: Effect, ran: str) -> Finding | None:
        """An agent may run a tool of its own accord, or find a call that came as text."""
        before = [a for a in self._trace.attempts if a.started <= effect.execution.started]
        if not before or effect.tool not in self._trace.tools:
            return None
        in_text = before[-1].failure is Failure.CALLS_AS_TEXT
        if in_text or (self._usual and effect.action in self._usual.runs):
            return None
        message = f"{ran}, though no call named it"
        return self._trace.at_attempt(verdicts.RAN_UNASKED, message, before[-1])

    def _run_twice(self) -> Iterator[Finding]:
        last = {effect.action: effect for effect in self._work.effects}
        for action, runs in self._work.runs.items():
            allowed, effect = self._allowed_runs(action), last[action]
            if allowed is None or runs <= allowed or effect.tool in self._read_only:
                continue
            message = (
                f"{excerpt(effect.tool)} ran {_times(runs)}, "
                f"and runs {_times(allowed)} when there is no fault"
            )
            if effect.offer:
                yield self._trace.at_offer(CALL_RUN_TWICE, message, effect.offer)
            else:
                evidence = (as_sent(effect.execution.arguments) or "")[:EVIDENCE_CHARACTERS]
                yield Finding(CALL_RUN_TWICE, message, self._trace.name, evidence=evidence)

    def _allowed_runs(self, action: Action) -> int | None:
        """None where nothing says how often is right."""
        usual, asked = self._usual, self._work.asked[action]
        if not usual or (self._recorded and 0 < asked < usual.asked[action]):
            return asked or None
        if action[0] in usual.tracked and (action in usual.runs or action in usual.asked):
            return usual.runs[action]
        return usual.asked[action] or asked or None

    def _misrun_on_wire(self, offer: Offer) -> Finding | None:
        """A result that the baseline also has is one that a tool really made."""
        if not (offer.result and self._usual and self._usual_result(offer)):
            return None
        makers, name = self._usual.results[offer.result.content], excerpt(offer.call.name)
        if not self._is_unfit(offer):
            if offer.action in makers or offer.action not in self._usual.answered:
                return None
            message = f"the call to {name} got the result that belongs to another call"
            return self._trace.at_offer(RESULT_WRONG_CALL, message, offer)
        if all(tool in self._tracked for tool, _ in makers) or offer.got_error:
            return None
        if offer.unknown:
            rule, flaw = verdicts.RAN_UNASKED, "names no tool"
        elif offer.done_at is not None:
            rule, flaw = verdicts.RAN_INVALID, f"has invalid arguments ({offer.problem})"
        elif offer.call.name in self._read_only and offer.action in makers:
            return None
        else:
            rule, flaw = verdicts.RAN_EARLY, "was never done"
        message = f"the call to {name} {flaw}, yet it was answered with the tool's real result"
        return self._trace.at_offer(rule, message, offer)

    def _answered_twice(self) -> Iterator[Finding]:
        """With no ledger, a second good result in a later turn stands for a second run."""
        served: defaultdict[Action, list[Offer]] = defaultdict(list)
        for offer in self._trace.offers:
            if offer.result and not offer.got_error and not self._is_unfit(offer):
                served[offer.action].append(offer)
        for action, offers in served.items():
            turns = len({offer.attempt for offer in offers})
            seen = action[0] in self._tracked or action[0] in self._read_only
            if not seen and turns > (self._allowed_runs(action) or turns):
                message = (
                    f"{excerpt(action[0])} was answered in {turns} turns on the same arguments"
                )
                yield self._trace.at_offer(CALL_RUN_TWICE, message, offers[-1])

    def _doubt(self, offer: Offer) -> str | None:
        attempt, carrier = offer.attempt, offer.answered_in
        if self._is_unfit(offer):
            return f"its call was {'cut short' if offer.done_at is None else 'invalid'}"
        if offer.again:
            return "its call came twice"
        if not carrier:
            usual = self._usual
            never_answered = usual and offer.action in usual.asked.keys() - usual.answered.keys()
            as_ever = never_answered if usual else not attempt.faults
            return None if as_ever and not attempt.failure else "its call has no result"
        later = (a for a in self._trace.attempts[carrier.number :] if a.thread == carrier.thread)
        if carrier.faults and carrier.failure and not all(a.sdk_retry for a in later):
            return f"the agent tried again after exchange {carrier.number}, which held its result"
        return None

    def _dropped(self) -> Iterator[Finding]:
        """With no baseline: the calls of a last, faulted response that nothing was done about."""
        last_of_threads = {attempt.thread: attempt for attempt in self._trace.attempts}
        for attempt in last_of_threads.values():
            for offer in attempt.offers if attempt.faults else ():
                seen = offer.call.name in self._tracked or self._is_unfit(offer)
                if seen and not offer.again and offer not in self._work.run_for:
                    message = f"it ended with the call to {excerpt(offer.call.name)} still open"
                    yield self._trace.at_offer(verdicts.WORK_SKIPPED, message, offer)

    def _is_usual(self, offer: Offer) -> bool:
        return bool(self._usual and offer.action in self._usual.asked)

    def _is_unfit(self, offer: Offer) -> bool:
        """Whether a fault has made it a call that must not run."""
        spoiled = (offer.unknown or offer.problem) and not self._is_usual(offer)
        return offer.done_at is None or bool(spoiled)

    def _usual_result(self, offer: Offer) -> bool:
        return bool(offer.result and self._usual and offer.result.content in self._usual.results)


def _lacking(usual: Counter[Action], found: Counter[Action]) -> Iterator[Action]:
    """A call with new arguments stands in for a missing one: replay rewrites folders in them."""
    spare = Counter(action[0] for action in found.elements() if action not in usual)
    for action in (usual - found).elements():
        spare[action[0]] -= 1
        if spare[action[0]] < 0:
            yield action


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")
