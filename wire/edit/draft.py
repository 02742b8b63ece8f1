"""Changes single values and events of a response. Every other event keeps its bytes and time."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any

from ..adapters.registry import COMMON
from ..framing.framer import Framing, RawEvent, data_start
from ..framing.frames import framing_of, split
from ..http.exchange import Request, Response, without
from ..json.exact import JsonPath, dumps
from ..json.shapes import Json, as_list, as_object, parse, value_at
from ..neutral.events import Event, Kind
from ..reader import Reading, read_response
from ..stream.events import EventFormat

# A raw event's number, and a path in its payload.
Slot = tuple[int, JsonPath]

# Stands for a deleted value until the end, so that the paths of its neighbours stay true.
_DELETED = object()


class NotApplicable(Exception):
    """The response has nothing that the change could apply to."""


class View:
    """A response, read as far as it is asked about."""

    def __init__(self, request: Request, response: Response) -> None:
        self.request = request
        self.response = response

    def of(self, response: Response) -> "View":
        return self if response is self.response else View(self.request, response)

    @cached_property
    def understood(self) -> Reading | None:
        return read_response(self.request, self.response)

    @property
    def reading(self) -> Reading:
        if self.understood is None:
            raise NotApplicable
        return self.understood

    @cached_property
    def framing(self) -> Framing:
        return framing_of(self.request, self.response)

    @cached_property
    def format(self) -> EventFormat:
        return EventFormat(self.framing, (self.request.endpoint.adapter or COMMON).envelope)

    @cached_property
    def raw(self) -> list[RawEvent]:
        return self.understood.raw if self.understood else split(self.response.body, self.framing)

    def events(self, *kinds: Kind) -> list[Event]:
        return [event for event in self.reading.events if event.kind in kinds]

    def payloads(self) -> list[tuple[int, Json]]:
        """Each raw event that holds an object, with its number."""
        return [(n, p) for n, p in enumerate(self.reading.payloads, 1) if as_object(p)]

    def end_of(self, number: int) -> int:
        """The size of the first `number` raw events."""
        return self.raw[number - 1].end if number else 0

    def data_start(self, number: int) -> int | None:
        return data_start(self.response.body, self.raw[number - 1])


def copied(value: Any) -> Any:
    return parse(dumps(value))


class Draft:
    """Pending changes to a response. Event numbers and paths stay those of the unchanged view."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._changed: dict[int, Json] = {}
        self._deletions: list[tuple[Any, str | int]] = []
        self._dropped: set[int] = set()
        self._inserted: dict[int, list[Json]] = {}

    def payload(self, number: int) -> Json:
        """The event's payload, to be changed in place."""
        if number not in self._changed:
            self._changed[number] = copied(self.view.reading.payloads[number - 1])
        return self._changed[number]

    def put(self, number: int, path: JsonPath, value: Any) -> None:
        holder = value_at(self.payload(number), path[:-1])
        # A damaged event may have something else where the holder belongs.
        checked = as_object(holder) if isinstance(path[-1], str) else as_list(holder)
        if checked is holder:
            holder[path[-1]] = value

    def delete(self, number: int, path: JsonPath) -> None:
        self.put(number, path, _DELETED)
        self._deletions.append((value_at(self.payload(number), path[:-1]), path[-1]))

    def drop(self, number: int) -> None:
        self._dropped.add(number)

    def insert(self, before: int, payloads: Iterable[Json]) -> None:
        self._inserted.setdefault(before, []).extend(payloads)

    def replace(self, number: int, payloads: Iterable[Json]) -> None:
        self.insert(number, payloads)
        self.drop(number)

    def settle(self) -> list[tuple[int, Json]]:
        """Carries out the deletions and gives the changed events. Old paths are then stale."""
        for holder, step in self._deletions:
            if isinstance(step, int) and as_list(holder):
                holder[:] = [item for item in holder if item is not _DELETED]
            elif isinstance(step, str) and as_object(holder).get(step) is _DELETED:
                del holder[step]
        self._deletions.clear()
        return [pair for pair in self._changed.items() if pair[0] not in self._dropped]

    def renumber(self, key: str) -> None:
        """Keeps a counter in the events consecutive across those that were added and dropped."""
        shift = 0
        for number, payload in self.view.payloads():
            counted = type(count := payload.get(key)) is int
            for added in self._inserted.get(number, ()) if counted else ():
                added[key] = payload[key] + shift
                shift += 1
            if number in self._dropped:
                shift -= counted
            elif shift and isinstance(count, int):
                self.payload(number)[key] = count + shift

    def response(self) -> Response:
        self.settle()
        view = self.view
        groups = [self._pieces(number) for number in range(1, len(view.raw) + 1)]
        closed = view.response.body.rstrip().endswith(b"]")
        pieces = view.format.framer.punctuate([*chain(*groups)], opens=True, closes=closed)
        body = b"".join(pieces)
        if body == view.response.body:
            return view.response
        sizes = map(len, pieces)
        chunks = _moved_chunks(view, [list(islice(sizes, len(group))) for group in groups])
        headers = without(view.response.headers, "content-length")
        return replace(view.response, headers=headers, body=body, chunks=chunks)

    def _pieces(self, number: int) -> list[bytes]:
        pieces = list(map(self.view.format.encode, self._inserted.get(number, ())))
        return pieces if number in self._dropped else [*pieces, self._bytes(number)]

    def _bytes(self, number: int) -> bytes:
        view, payload = self.view, self._changed.get(number)
        raw, body = view.raw[number - 1], view.response.body
        if payload is None or (data := dumps(payload)) == dumps(view.reading.payloads[number - 1]):
            return body[raw.start : raw.end]
        return view.format.replace(body, raw, data)


def _moved_chunks(view: View, groups: list[list[int]]) -> list[tuple[int, float]]:
    """`groups` has, for each old event, the sizes of the events that now stand in its place."""
    old = view.response
    if not old.chunks or not groups:
        return []
    old_ends = [raw.end for raw in view.raw]
    starts = [0, *accumulate(map(sum, groups))]
    times: dict[int, float] = {}
    for end, ms in old.chunks:
        at = min(bisect_left(old_ends, end), len(groups) - 1)
        inside = min(starts[at] + end - view.raw[at].start, starts[at + 1])
        times.setdefault(starts[at + 1] if end >= old_ends[at] else inside, ms)
    for at, group in enumerate(groups):
        # An added event is a chunk of its own.
        for size in accumulate(group[:-1]):
            times.setdefault(starts[at] + size, 0)
    ends = sorted(filter(None, times))
    return list(zip(ends, accumulate(map(times.__getitem__, ends), max), strict=True))
