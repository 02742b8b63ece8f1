"""Chooses by their headers among recordings whose requests are otherwise equal."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from ...store.redact.callers import CALLER_HEADER, tag_of
from ...store.redact.placeholders import plain
from ...wire.exchange import Headers

# These describe the client or the attempt. Heeding them would only spoil the recorded order.
_BOOKKEEPING = re.compile(
    r"accept-encoding|baggage|cookie|date|user-agent|x-amz-date|x-goog-api-client|x-amzn-trace-id"
    r"|(?:x-stainless|amz-sdk|sec|sentry|x-b3|x-datadog)-.*|trace(?:parent|state)"
    r"|.*(?:request-id|correlation-id|idempotency-key|retry.*|attempts?|timeout|timestamp)"
)
# These choose the answer, so they are heeded before any other.
_NEGOTIATING = re.compile(r"accept.*|content-type|if-.*|prefer|.*-(?:beta|version)")

Values = dict[str, str | None]
# The live request's value for each header that tells the recordings apart.
Evidence = tuple[tuple[str, str | None], ...]


class Ties:
    def __init__(self, recorded: Sequence[Headers]) -> None:
        self._values = _with_first_caller([_values(headers) for headers in recorded])
        # By header and value, where the recordings that have it stand. None is for its absence.
        self._places: dict[str, dict[str | None, list[int]]] = {}
        for name in sorted({name for values in self._values for name in values}):
            places: dict[str | None, list[int]] = {}
            for place, values in enumerate(self._values):
                places.setdefault(values.get(name), []).append(place)
            if len(places) > 1:
                self._places[name] = places

    def evidence(self, sent: Headers, redacted: Callable[[Headers], Headers]) -> Evidence:
        """A value that no recording has, such as a fresh id, says nothing."""
        if not self._places:
            return ()
        live = _values(redacted(sent))
        if CALLER_HEADER in self._places:
            live[CALLER_HEADER] = tag_of(sent)
        known = [name for name, places in self._places.items() if live.get(name) in places]
        return tuple((name, live.get(name)) for name in known)

    def best(self, evidence: Evidence) -> Sequence[int]:
        """The places of the recordings that agree best, in order."""

        def weight(pair: tuple[str, str | None]) -> tuple[bool, int]:
            return not _NEGOTIATING.fullmatch(pair[0]), len(self._places[pair[0]][pair[1]])

        ranked = sorted(evidence, key=weight)
        chosen = self._places[ranked[0][0]][ranked[0][1]] if ranked else range(len(self._values))
        for name, value in ranked[1:]:
            chosen = [place for place in chosen if self._values[place].get(name) == value] or chosen
        return chosen


def _values(headers: Headers) -> Values:
    values: Values = {}
    for name, value in headers:
        if _counts(name):
            if "REDACTED" in value:
                value = plain(value.encode(errors="replace")).decode()
            values[name] = f"{values[name]}, {value}" if name in values else value
    return values


@lru_cache(maxsize=1024)
def _counts(name: str) -> bool:
    return not _BOOKKEEPING.fullmatch(name)


def _with_first_caller(recorded: list[Values]) -> list[Values]:
    """A run's first caller has no tag of its own. Each later one's header names it."""
    tags = [tuple((values.get(CALLER_HEADER) or "").split()) for values in recorded]
    first = next((pair[1] for pair in tags if len(pair) == 2), None)
    for values, pair in zip(recorded, tags, strict=True) if first else ():
        values[CALLER_HEADER] = pair[0] if pair else first
    return recorded
