"""Finds the call of an earlier response that a call in a request's history sends back."""

from collections import Counter, defaultdict, deque

from ..wire.neutral.model import ToolCall, ToolResult
from .history import History, Pair
from .model import Action, Attempt, IssuedCall, SentResult, action_of

# How many of a tool's latest calls are searched for one that the agent has given a new id.
_SEARCHED = 64

# A call's thread, its id and name or else its action, and how many like it came before it there.
_Place = tuple[int, object, int]


class CallIndex:
    """The calls that a run has issued so far, and the results that answer none of them."""

    def __init__(self) -> None:
        self.calls: list[IssuedCall] = []
        # Each with the call as its request shows it, or else as much as the result says of it.
        self.strays: list[tuple[ToolCall, SentResult]] = []
        self._by_place: dict[_Place, IssuedCall] = {}
        self._guesses: dict[tuple[_Place, Action], IssuedCall] = {}
        self._by_id: dict[str | None, IssuedCall] = {}
        self._by_name: defaultdict[str, deque[IssuedCall]] = defaultdict(
            lambda: deque(maxlen=_SEARCHED)
        )
        # The attempt that first carried each result, by its call and its content.
        self._first_sent: dict[tuple[object, str], Attempt] = {}

    def add(self, calls: list[IssuedCall], history: History, *, resent: bool) -> None:
        """Takes one response's calls. `resent` is false where the provider holds the history."""
        in_turn: Counter[object] = Counter()
        for issued in calls:
            call = issued.call
            key = (call.id, call.name) if call.id else issued.action
            earlier = history.ordinals[key] + in_turn[key] if resent or not call.id else 0
            in_turn[key] += 1
            self._by_place[issued.attempt.thread, key, earlier] = issued
            self._by_name[call.name].append(issued)
            if call.id:
                self._by_id[call.id] = issued
        self.calls += calls

    def recognise(self, pairs: list[Pair], history: History, thread: int) -> None:
        """Fills in `issued` for the pairs that are new in the history."""
        taken: set[IssuedCall | None] = set()
        for pair in pairs:
            action = action_of(pair.call)
            # A client may make up an id for a call that came with none.
            keys = [(pair.call.id, pair.call.name), action] if pair.call.id else [action]
            places = [(thread, key, history.ordinals[key]) for key in keys]
            place = next(filter(self._by_place.__contains__, places), places[0])
            history.ordinals[place[1]] += 1
            pair.issued = (
                pair.issued
                or self._by_place.get(place)
                or self._guesses.get((place, action))
                or self._elsewhere(pair, place, action, history, taken)
            )
            taken.add(pair.issued)

    def _elsewhere(
        self,
        pair: Pair,
        place: _Place,
        action: Action,
        history: History,
        taken: set[IssuedCall | None],
    ) -> IssuedCall | None:
        """A call that does not stand where it was made, or not as it was made."""
        call, (thread, _, earlier) = pair.call, place
        # A compacted history starts differently, but an id still names its call.
        named = None if earlier else self._by_id.get(call.id)
        if named and named.action == action:
            return named
        if pair.result and ((call.id, action), pair.result.content) in self._first_sent:
            return None
        if not named or named.call.name != call.name or named.results:
            named = self._renamed(pair, history, thread, taken)
        if named:
            self._guesses[place, action] = named
        return named

    def _renamed(
        self, pair: Pair, history: History, thread: int, taken: set[IssuedCall | None]
    ) -> IssuedCall | None:
        """The unanswered call that the agent has given an id of its own, or has stripped of one."""
        action, is_latest = action_of(pair.call), pair.model_turn == history.model_turns

        def likeness(issued: IssuedCall) -> tuple[int, int]:
            return (issued.attempt.thread == thread) + (
                issued.action == action
            ), issued.attempt.number

        def fits(issued: IssuedCall) -> bool:
            # With no id to go by, the arguments or the conversation's opening may have changed.
            needed = 1 if is_latest and not issued.call.id else 2
            return likeness(issued)[0] >= needed and not issued.results and issued not in taken

        return max(filter(fits, self._by_name[pair.call.name]), key=likeness, default=None)

    def answer(self, result: ToolResult, pair: Pair | None, attempt: Attempt) -> None:
        """Notes a result, unless an earlier request carried it."""
        # A request may hold a result without its call, as where the provider stores the history.
        issued = pair.issued if pair else self._by_id.get(result.call_id)
        call = pair.call if pair else ToolCall(result.call_id, result.name or "", None)
        sent = SentResult(result, attempt)
        is_new = self._is_new((call.id, action_of(call)), sent)
        if issued and self._is_new(issued, sent):
            issued.results.append(sent)
        elif is_new and not issued:
            self.strays.append((call, sent))

    def _is_new(self, call: object, sent: SentResult) -> bool:
        return (
            self._first_sent.setdefault((call, sent.result.content), sent.attempt) is sent.attempt
        )
