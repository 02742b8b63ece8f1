"""One response's raw events: packed for the page to open on demand, and outlined for drawing."""

import zlib
from base64 import b64encode
from dataclasses import dataclass

import orjson

from ...wire.http.exchange import Exchange
from ...wire.neutral.call_states import CallState
from ...wire.neutral.events import Kind
from ...wire.neutral.model import ToolCall
from ...wire.reader import Reading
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
    response, body = exchange.response, exchange.response.body
    binary = reading is None and b"\0" in body
    raws, labels = ([], []) if binary else labelled_events(exchange, reading)
    failed = response.status >= 400
    meanings = _meanings(reading) if reading else ["error" if failed else "other"] * len(raws)
    times = [response.arrival_ms(raw.end) for raw in raws]
    types = [_plain(label.type) for label in labels]
    texts = [_plain(body_text(body[raw.start : raw.end].strip(b"\r\n"))) for raw in raws]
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
