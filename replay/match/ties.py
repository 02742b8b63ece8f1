"""Chooses by their headers among recordings whose requests are otherwise equal."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ...store.redact.callers import CALLER_HEADER
from ...store.redact.placeholders import plain_text
from ...store.redact.redactor import Redactor
from ...wire.http.exchange import Headers, Request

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
    """The headers in which some otherwise equal recordings differ."""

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

    def evidence(self, sent: Request, redactor: Redactor) -> Evidence:
        """A value that no recording has, such as a fresh id, says nothing."""
        if not self._places:
            return ()
        live = _values(redactor.headers(sent.headers))
        if any(name.startswith(CALLER_HEADER) for name in self._places):
            live |= redactor.callers.tags(sent)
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
            value = plain_text(value)
            values[name] = f"{values[name]}, {value}" if name in values else value
    return values


@lru_cache(maxsize=1024)
def _counts(name: str) -> bool:
    return not _BOOKKEEPING.fullmatch(name)


def _with_first_caller(recorded: list[Values]) -> list[Values]:
    """A run's first caller has no tag of its own. Each later one's header names it."""
    for name in {name for values in recorded for name in values if name.startswith(CALLER_HEADER)}:
        tags = [(values.get(name) or "").partition(" ") for values in recorded]
        first = next((first for _, _, first in tags if first), "")
        for values, (own, _, _) in zip(recorded, tags, strict=True):
            values[name] = own or first
    return recorded
