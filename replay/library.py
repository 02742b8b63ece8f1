"""The recordings of some cassettes, found by key and handed out in recorded order."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ..limits import MIB
from ..store.cassette import Cassette, ExchangeReader
from ..store.owners import NOBODY, owners_of
from ..store.redact.placeholders import Numbers
from ..store.redact.redactor import Redactor
from ..wire.http.endpoints import locate
from ..wire.http.exchange import Request, Response, header
from .match.keys import Matcher, Normal
from .match.ties import Evidence, Ties

# On retape's own answer to a miss. Saved, such an answer is evidence and not a recording.
MISS_HEADER = "x-retape-miss"
_CACHED_BYTES = 24 * MIB


@dataclass(slots=True, eq=False)
class RecordedExchange:
    """An exchange of a cassette, and how often this run has played it."""

    cassette: Cassette
    reader: ExchangeReader
    index: int
    key: bytes
    route: str
    url: str
    # The test that it was recorded for, in a shared cassette.
    owner: str = NOBODY
    plays: int = 0

    def __str__(self) -> str:
        return f"exchange {self.index + 1} of {self.cassette.name}"

    def request(self) -> Request:
        return self.reader.request(self.index)


@dataclass(slots=True)
class Asker:
    """What a live request says besides its key, which decides among equal recordings."""

    # Where it was sent. Equal addresses give equal fits.
    address: Hashable
    # How well a recording's address suits that one. At 0 it is another request's recording.
    fit: Callable[[RecordedExchange], int]
    # Not redacted.
    request: Request


@dataclass(slots=True)
class _Queue:
    recordings: list[RecordedExchange]
    # Everything before this has been played.
    position: int = 0


@dataclass(slots=True)
class _Rivals:
    """Recordings that only headers can tell apart."""

    recordings: list[RecordedExchange]
    ties: Ties
    queues: dict[Evidence, _Queue] = field(default_factory=dict[Evidence, _Queue])


class Library:
    """The recordings that a replay answers from."""

    def __init__(
        self,
        cassettes: Sequence[Cassette],
        matcher: Matcher,
        redactor: Redactor | None = None,
        *,
        owner: str | None = None,
    ) -> None:
        """With an `owner`, that test's own recordings come before any others."""
        self.cassettes = cassettes
        self.matcher = matcher
        self.redactor = redactor or Redactor()
        self._owner = owner
        self._borrows = True
        self.recordings = [each for cassette in cassettes for each in self._index(cassette)]
        self._by_key: dict[bytes, list[RecordedExchange]] = {}
        for recording in self.recordings:
            self._by_key.setdefault(recording.key, []).append(recording)
        self._rivals: dict[tuple[bytes, Hashable], _Rivals] = {}
        self._requeued: dict[bytes, list[RecordedExchange]] = {}
        self._responses: OrderedDict[RecordedExchange, Response] = OrderedDict()
        self._cached_bytes = 0

    def borrow(self, allowed: bool) -> None:
        """Whether the owner may replay other tests' traffic besides their model calls."""
        self._borrows = allowed
        self._rivals.clear()

    def own(self) -> list[RecordedExchange]:
        """The owner's recordings, or if it has none, those that nobody owns."""
        mine = [each for each in self.recordings if each.owner == self._owner]
        return mine or [each for each in self.recordings if each.owner == NOBODY]

    def with_key(self, key: bytes) -> Sequence[RecordedExchange]:
        return self._by_key.get(key, ())

    def find(self, key: bytes, asker: Asker) -> RecordedExchange | None:
        """The first unplayed recording of this request, else the last one. Plays nothing."""
        queue = self._queue(key, asker)
        recordings = queue.recordings
        if self._requeued and (
            requeued := [each for each in self._requeued.get(key, ()) if each in recordings]
        ):
            return requeued[0]
        while queue.position < len(recordings) - 1 and recordings[queue.position].plays:
            queue.position += 1
        return recordings[queue.position] if recordings else None

    def equals(self, key: bytes, asker: Asker) -> list[RecordedExchange]:
        """All the recordings of this request, in order."""
        return self._queue(key, asker).recordings

    def play(self, recording: RecordedExchange) -> None:
        if recording in self._requeued.get(recording.key, ()):
            self._requeued[recording.key].remove(recording)
        else:
            recording.plays += 1

    def requeue(self, recording: RecordedExchange) -> None:
        """Serves this recording again, because a fault damaged it."""
        self._requeued.setdefault(recording.key, []).append(recording)

    def is_spent(self, recording: RecordedExchange) -> bool:
        return bool(recording.plays) and recording not in self._requeued.get(recording.key, ())

    def is_last(self, recording: RecordedExchange) -> bool:
        """Whether the client never sent this request again."""
        equal = reversed(self._by_key[recording.key])
        return next(each for each in equal if each.owner == recording.owner) is recording

    def recorded_faults(self) -> set[str]:
        return {fault for each in self.own() for fault in self.response(each).faults}

    def unplayed(self) -> list[RecordedExchange]:
        """In a shared cassette, only those of the parts that this run is to play."""
        due = {each.owner for each in self.recordings if each.plays or each.owner == self._owner}
        return [e for e in self.recordings if not e.plays and e.owner in (due or {NOBODY})]

    def normal(self, recording: RecordedExchange) -> Normal:
        """Its request as this run would redact it, which may hide more than the recorder did."""
        return self.matcher.normalise(self.redactor.request(recording.request(), Numbers()))

    def response(self, recording: RecordedExchange) -> Response:
        """Shared between plays: copy it to change it."""
        if response := self._responses.get(recording):
            return response
        response = self._responses[recording] = recording.reader.response(recording.index)
        self._cached_bytes += _footprint(response)
        while self._cached_bytes > _CACHED_BYTES:
            self._cached_bytes -= _footprint(self._responses.popitem(last=False)[1])
        return response

    def _queue(self, key: bytes, asker: Asker) -> _Queue:
        rivals = self._rivals.get((key, asker.address))
        if rivals is None:
            chosen = self._suited(self._by_key.get(key, []), asker)
            if len(chosen) < 2:
                # With no place to remember, keeping it would only make memory grow with the run.
                return _Queue(chosen)
            ties = Ties([each.reader.request_headers(each.index) for each in chosen])
            rivals = self._rivals[key, asker.address] = _Rivals(chosen, ties)
        evidence = rivals.ties.evidence(asker.request, self.redactor)
        if (queue := rivals.queues.get(evidence)) is None:
            best = [rivals.recordings[place] for place in rivals.ties.best(evidence)]
            queue = rivals.queues[evidence] = _Queue(best)
        return queue

    def _suited(self, equal: list[RecordedExchange], asker: Asker) -> list[RecordedExchange]:
        fits = {
            each: fit
            for each in equal
            if (fit := asker.fit(each)) and not header(self.response(each).headers, MISS_HEADER)
        }
        chosen = self._of_one_owner(list(fits)) if self._owner else list(fits)
        if len(chosen) < 2:
            return chosen
        best = max(fits[each] for each in chosen)
        return [each for each in chosen if fits[each] == best]

    def _of_one_owner(self, equal: list[RecordedExchange]) -> list[RecordedExchange]:
        parts: dict[str | None, list[RecordedExchange]] = {}
        for each in equal:
            parts.setdefault(each.owner, []).append(each)
        if part := parts.get(self._owner) or parts.get(NOBODY):
            return part
        if not (parts and (self._borrows or locate(equal[0].url).protocol)):
            return []
        # Another test's faults are its own business.
        return min(parts.values(), key=lambda part: any(self.response(e).faults for e in part))

    def _index(self, cassette: Cassette) -> Iterator[RecordedExchange]:
        reader = cassette.reader()
        owners = owners_of(cassette) if self._owner else [NOBODY] * len(reader)
        for index, key in enumerate(reader.stored_keys(self.matcher.fingerprint)):
            key = key or self.matcher.key(reader.request(index))
            route, url = reader.routes[index], reader.urls[index]
            yield RecordedExchange(cassette, reader, index, key, route, url, owners[index])


def _footprint(response: Response) -> int:
    messages = sum(len(message.data) + 200 for message in response.messages)
    return (
        messages
        + len(response.body)
        + 120 * len(response.chunks)
        + 200 * len(response.headers)
        + 500
    )
