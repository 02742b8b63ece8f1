"""One response's raw events: packed for the page to open on demand, and outlined for drawing."""

import zlib
from base64 import b64encode
from dataclasses import dataclass
from itertools import pairwise

import orjson

from ...wire.framing.frames import event_ends
from ...wire.http.exchange import Exchange
from ...wire.neutral.call_states import CallState
from ...wire.neutral.events import Kind
from ...wire.neutral.model import ToolCall
from ...wire.reader import Reading, read_response
from ..show.view import body_text, labelled_events
from ..terminal import inert

# What an event is drawn as. Of several things in one event, the latest in this list counts.
_MEANINGS = {
    "end": (Kind.USAGE, Kind.STOP, Kind.END),
    "reasoning": (Kind.REASONING,),
    "text": (Kind.TEXT,),
    "call": (Kind.CALL, Kind.ARGUMENTS, Kind.ARGUMENT_VALUE),
    "error": (Kind.ERROR,),
}
_NAMES = ["other", *_MEANINGS]
_RANKS = {kind: _NAMES.index(name) for name, kinds in _MEANINGS.items() for kind in kinds}


@dataclass(frozen=True, slots=True)
class Events:
    """What the page needs of one response's raw events."""

    # Base64 of deflated JSON: [ms, meaning, type, text] for each event.
    packed: str
    meanings: list[str]
    times: list[float | None]
    # Each call, with the event that opened it and the one that closed it, if one did.
    calls: list[tuple[ToolCall, int, int | None]]


def events_of(exchange: Exchange, reading: Reading | None) -> Events:
    """The reading may be a skimmed one."""
    response, body = exchange.response, exchange.response.body
    binary = reading is None and b"\0" in body
    ends, meanings, types = ([], [], []) if binary else _outline(exchange, reading)
    times = [response.arrival_ms(end) for end in ends]
    texts = [_plain(body_text(body[a:b].strip(b"\r\n"))) for a, b in pairwise([0, *ends])]
    rows = list(zip(times, meanings, types, texts, strict=True))
    return Events(
        b64encode(zlib.compress(orjson.dumps(rows), 4)).decode(),
        meanings,
        times,
        [
            (call.call, call.opened, None if call.state is CallState.CANCELLED else call.done)
            for call in (reading.calls if reading else ())
        ],
    )


def _outline(exchange: Exchange, reading: Reading | None) -> tuple[list[int], list[str], list[str]]:
    """Each event's end, meaning and type."""
    response = exchange.response
    # An empty delta does not mean what the others in its run do.
    if reading and not all(map(all, reading.joined.values())):
        reading = read_response(exchange.request, response)
    raws, labels = labelled_events(exchange, reading)
    ends, types = [raw.end for raw in raws], [_plain(label.type) for label in labels]
    if not reading:
        return ends, ["error" if response.status >= 400 else "other"] * len(raws), types
    meanings = _meanings(reading)
    for last, pieces in reading.joined.items():
        first = last - len(pieces)
        for column in (meanings, types):
            column[first:last] = [column[first - 1]] * len(pieces)
    return event_ends(response.body, reading.framing) if reading.joined else ends, meanings, types


def _plain(text: str) -> str:
    return text if text.isprintable() else inert(text.replace("\r\n", "\n"))


def _meanings(reading: Reading) -> list[str]:
    ranks = [0] * len(reading.raw)
    for event in reading.events:
        if not event.restated and (rank := _RANKS.get(event.kind, 0)) > ranks[event.number - 1]:
            ranks[event.number - 1] = rank
    for position, (raw, payload) in enumerate(zip(reading.raw, reading.payloads, strict=True)):
        if not raw.whole or (raw.data and payload is None and not ranks[position]):
            ranks[position] = _RANKS[Kind.ERROR]
    return [_NAMES[rank] for rank in ranks]
