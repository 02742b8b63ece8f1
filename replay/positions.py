"""Names each request by its conversation and turn, which hold in whatever order requests come."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from ..faults.fault import Position
from ..store.cassette import Cassette
from ..transcript.model import Attempt
from ..transcript.run import Transcript
from ..wire.http.exchange import Exchange, Request, Response
from .match.keys import Matcher


class Positions:
    """Numbers the conversations, turns and exchanges of cassettes, and finds a request there."""

    def __init__(
        self,
        cassettes: Sequence[Cassette],
        matcher: Matcher,
        redacted: Callable[[Request], Request] = lambda request: request,
        *,
        records: bool = False,
    ) -> None:
        """In a run that `records`, a new request gets the next position."""
        self._cassettes, self._matcher, self._redacted = cassettes, matcher, redacted
        self._new: list[Exchange] = []
        self._live = Transcript(Cassette("", self._new)) if records else None
        self._exchanges = 0
        self._conversations: dict[tuple[int, int], int] = {}
        self._taken: Counter[tuple[int, int]] = Counter()

    @property
    def are_parallel(self) -> bool:
        """Whether a turn's number alone could mean more than one request."""
        return any(each.get("conversation", 1) > 1 for each in self._by_key.values())

    def of(self, request: Request) -> Position:
        """Empty for a request that was never recorded. Equal requests share a position."""
        known, key = self._by_key, self._matcher.key(request)
        if key not in known:
            key = self._matcher.key(self._redacted(request))
        if key not in known and self._live:
            self._new[-1:] = [Exchange(request, Response(0))]
            [parsed] = self._live.read()
            self._add(known, key, parsed.attempt)
        return known.get(key, {})

    @cached_property
    def _by_key(self) -> dict[bytes, Position]:
        known: dict[bytes, Position] = {}
        for cassette in self._cassettes:
            for parsed in Transcript(cassette).read():
                self._add(known, self._matcher.key(parsed.exchange.request), parsed.attempt)
        return known

    def _add(self, known: dict[bytes, Position], key: bytes, attempt: Attempt) -> None:
        self._exchanges += 1
        if key in known:
            return
        position = known[key] = {"exchange": self._exchanges}
        if attempt.protocol:
            # Two that open alike part where their requests first differ, as by their model.
            turn = attempt.conversation, attempt.depth
            branch = attempt.conversation, self._taken[turn]
            self._taken[turn] += 1
            number = self._conversations.setdefault(branch, len(self._conversations) + 1)
            position |= {"conversation": number, "turn": attempt.depth + 1}
