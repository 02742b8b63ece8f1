"""Which test each part of a shared cassette belongs to.

A note in `meta` names a test's exchanges and executions by the times at which they started. Those
outlast an export, an edit of the text and an import, as their numbers would not.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ..wire.http.exchange import Exchange
from ..wire.json.shapes import as_list, as_object
from .cassette import Cassette

_PREFIX = "test:"
# The owner of what no test has claimed, which every test may replay.
NOBODY = ""


def owners_of(cassette: Cassette) -> list[str]:
    """One for each exchange."""
    claims = _claims(cassette, "exchanges")
    return [claims.get(started, NOBODY) for started in cassette.reader().starts]


def recorded_at(cassette: Cassette) -> dict[str, float]:
    """For each owner, when its last exchange started."""
    pairs = sorted(
        zip((start or 0 for start in cassette.reader().starts), owners_of(cassette), strict=True)
    )
    return {owner: started for started, owner in pairs if owner != NOBODY}


def parts_of(cassette: Cassette) -> dict[str, Cassette]:
    """Each owner's exchanges and executions, as a cassette."""
    parts: dict[str, list[Exchange]] = {}
    for exchange, owner in zip(cassette.exchanges, owners_of(cassette), strict=True):
        parts.setdefault(owner, []).append(exchange)
    claims = _claims(cassette, "executions")
    return {
        owner: Cassette(
            cassette.name,
            exchanges,
            [run for run in cassette.executions if claims.get(run.started, NOBODY) == owner],
        )
        for owner, exchanges in parts.items()
    }


def with_part(shared: Cassette, owner: str, part: Cassette, everyone: Collection[str]) -> Cassette:
    """`part` takes the place of the owner's, and its notes about the run are added.

    What nobody owns is dropped once each of `everyone`, if they are known, has a part of its own.
    """
    parts = parts_of(shared) | {owner: part}
    if everyone and parts.keys() >= set(everyone):
        parts.pop(NOBODY, None)
    # An exchange that was copied from another part must not share its time with the original.
    taken = {each.started for name in parts if name != owner for each in parts[name].exchanges}
    parts[owner] = replace(part, exchanges=[_at_free_time(e, taken) for e in part.exchanges])
    # By name, so that the file does not depend on the order in which the tests ended.
    ordered = sorted(parts.items())
    meta = {k: v for k, v in (shared.meta | part.meta).items() if not k.startswith(_PREFIX)}
    return Cassette(
        shared.name,
        [exchange for _, each in ordered for exchange in each.exchanges],
        [execution for _, each in ordered for execution in each.executions],
        meta | {key: note for name, each in ordered for key, note in claim(name, each).items()},
    )


def with_lost_parts(current: Cassette | None, earlier: Cassette) -> Cassette:
    """Puts back the parts that were lost since, as when git removed or reverted the file."""
    if current is None:
        return earlier
    now = recorded_at(current)
    lost = {owner for owner, at in recorded_at(earlier).items() if now.get(owner, 0) < at}
    for owner, part in parts_of(earlier).items() if lost else ():
        if owner in lost:
            current = with_part(current, owner, replace(part, meta=earlier.meta | current.meta), ())
    return current


def claim(owner: str, part: Cassette) -> dict[str, Any]:
    """The note that gives all of this cassette to the owner."""
    note = {
        "exchanges": list(part.reader().starts),
        "executions": [e.started for e in part.executions],
    }
    return {_PREFIX + owner: note} if owner else {}


def _at_free_time(exchange: Exchange, taken: set[float | None]) -> Exchange:
    started = exchange.started or 1.0
    while started in taken:
        started = math.nextafter(started, math.inf)
    taken.add(started)
    return replace(exchange, started=started)


def _claims(cassette: Cassette, kind: str) -> dict[float | None, str]:
    return {
        started: name.removeprefix(_PREFIX)
        for name, note in cassette.meta.items()
        if name.startswith(_PREFIX)
        for started in as_list(as_object(note).get(kind))
        if isinstance(started, float)
    }
