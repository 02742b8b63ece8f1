"""What there is to show of a cassette, in no output format. Renderers must escape its text."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...errors import RetapeError
from ...store.cassette import Cassette
from ...wire.endpoints import Protocol
from ...wire.framing.frames import framing_of, split
from ...wire.http.exchange import Ending, Exchange, Execution, Headers, header
from ...wire.neutral.events import Label
from ...wire.neutral.model import Turn
from ...wire.reader import Reading, event_labels, read_error, read_request, read_response
from .call_map import CallMap, CallView
from .history import Addition, History

# How much of a body that was not understood is kept, unless one exchange is viewed whole.
_PREVIEW_BYTES = 2000


@dataclass(slots=True)
class EventView:
    number: int
    ms: float | None
    label: Label
    # Of its data, in bytes.
    length: int
    # As it was framed. Only in a whole view.
    text: str | None


@dataclass(slots=True)
class BodyView:
    size: int
    media_type: str
    # For a body that was not understood. None when it was, or when it is binary.
    text: str | None
    # Only in a whole view.
    headers: Headers


@dataclass(slots=True)
class ExchangeView:
    number: int
    method: str
    url: str
    protocol: Protocol | None
    status: int
    ending: Ending
    faults: tuple[str, ...]
    started: float | None
    head_ms: float
    end_ms: float
    request: BodyView
    response: BodyView
    model: str = ""
    # None where the request, or the response, was not understood.
    addition: Addition | None = None
    turn: Turn | None = None
    # The provider's message, from an error status or from inside the stream.
    error: str | None = None
    calls: list[CallView] = field(default_factory=list[CallView])
    # None unless they were asked for.
    events: list[EventView] | None = None
    # Those of its calls, and those with no known call that started before the next exchange.
    executions: list[Execution] = field(default_factory=list[Execution])


@dataclass(slots=True)
class CassetteView:
    name: str
    # How many exchanges the cassette has, whether or not all are viewed.
    total: int
    # True for one exchange with its whole history, and false for all with what each adds.
    whole: bool
    exchanges: list[ExchangeView] = field(default_factory=list[ExchangeView])
    calls: list[CallView] = field(default_factory=list[CallView])
    # The executions that follow no exchange.
    stray_executions: list[Execution] = field(default_factory=list[Execution])


# Is shown each exchange as it is read, for a renderer that wants more than the view keeps.
OnRead = Callable[[int, Exchange, Reading | None], None]


def view_cassette(
    cassette: Cassette,
    *,
    events: bool = False,
    on_read: OnRead | None = None,
    numbers: Sequence[int] = (),
) -> CassetteView:
    """With `numbers`, it is as if the cassette had only those exchanges."""
    viewer = _Viewer(cassette, whole=False, events=events, on_read=on_read)
    chosen = ((number, cassette.exchanges[number - 1]) for number in numbers)
    for number, exchange in chosen if numbers else enumerate(cassette.exchanges, 1):
        viewer.add(number, exchange)
    _place(cassette.executions, viewer.view)
    return viewer.view


def view_exchange(
    cassette: Cassette, number: int, *, events: bool = False, on_read: OnRead | None = None
) -> CassetteView:
    """Reads no more of the cassette than this exchange, and when the next one began."""
    viewer = _Viewer(cassette, whole=True, events=events, on_read=on_read)
    shown = viewer.add(number, cassette.exchanges[number - 1])
    following = cassette.exchanges[number].started if number < viewer.view.total else None
    since, until = shown.started or 0, following or math.inf
    ids = {each.call.id for each in shown.calls if each.call.id}
    ours = [
        run
        for run in cassette.executions
        if since <= run.started and (run.call_id in ids or run.started < until)
    ]
    _place(ours, viewer.view)
    return viewer.view


def having_exchange(cassettes: Iterable[Cassette], number: int) -> Iterator[Cassette]:
    """Those that are long enough. At least one must be."""
    most = 0
    for cassette in cassettes:
        most = max(most, len(cassette.exchanges))
        if number <= len(cassette.exchanges):
            yield cassette
    if most < number:
        raise RetapeError(
            f"there is no exchange {number}: the last is {most}. Leave out --exchange to list them."
        )


class _Viewer:
    def __init__(
        self, cassette: Cassette, *, whole: bool, events: bool, on_read: OnRead | None
    ) -> None:
        self._on_read = on_read
        self._history = History()
        self._calls = CallMap()
        self._events = events
        self.view = CassetteView(cassette.name, len(cassette.exchanges), whole)
        self.view.calls = self._calls.calls

    def add(self, number: int, exchange: Exchange) -> ExchangeView:
        request, response = exchange.request, exchange.response
        conversation, reading = read_request(request), read_response(request, response)
        view = ExchangeView(
            number,
            request.method,
            request.url,
            request.endpoint.protocol,
            response.status,
            response.ending,
            response.faults,
            exchange.started,
            response.head_ms,
            response.end_ms,
            self._body(request.headers, request.body, understood=conversation is not None),
            self._body(response.headers, response.body, understood=reading is not None),
            turn=reading.turn if reading else None,
        )
        if conversation:
            view.model = conversation.model
            view.addition = self._history.add(number, conversation, view.turn)
            self._calls.add_results(number, conversation, view.addition)
        if reading:
            view.error = reading.turn.error
            view.calls = self._calls.add_calls(number, reading.calls)
        elif response.status >= 400:
            view.error = read_error(response)
        if self._events:
            view.events = view_events(exchange, reading, with_text=self.view.whole)
        if self._on_read:
            self._on_read(number, exchange, reading)
        self.view.exchanges.append(view)
        return view

    def _body(self, headers: Headers, body: bytes, *, understood: bool) -> BodyView:
        media_type = (header(headers, "content-type") or "").partition(";")[0]
        kept = body if self.view.whole else body[:_PREVIEW_BYTES]
        text = None if understood or b"\0" in kept else _text(kept)
        return BodyView(len(body), media_type, text, headers if self.view.whole else [])


def view_events(exchange: Exchange, reading: Reading | None, *, with_text: bool) -> list[EventView]:
    response = exchange.response
    if reading:
        raws, labels = reading.raw, event_labels(reading)
    else:
        raws = split(response.body, framing_of(exchange.request, response))
        labels = [Label(raw.name if raw.whole else "(unfinished)") for raw in raws]
    return [
        EventView(
            number,
            response.arrival_ms(raw.end),
            label,
            len(raw.data or b""),
            _text(response.body[raw.start : raw.end]) if with_text else None,
        )
        for number, (raw, label) in enumerate(zip(raws, labels, strict=True), 1)
    ]


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _place(executions: list[Execution], view: CassetteView) -> None:
    """Each goes after the latest exchange that had made its call, or else had begun."""
    began = sorted((each for each in view.exchanges if each.started is not None), key=_start)
    makers: dict[str | None, list[tuple[ExchangeView, CallView]]] = {}
    for exchange in sorted(view.exchanges, key=_start):
        for each in exchange.calls:
            if each.call.id:
                makers.setdefault(each.call.id, []).append((exchange, each))
    for run in executions:
        calls = makers.get(run.call_id, [])
        if found := bisect_right(calls, run.started, key=lambda pair: _start(pair[0])):
            exchange, call = calls[found - 1]
            exchange.executions.append(run)
            call.executions.append(run)
        elif found := bisect_right(began, run.started, key=_start):
            began[found - 1].executions.append(run)
        else:
            view.stray_executions.append(run)


def _start(exchange: ExchangeView) -> float:
    return exchange.started or 0.0
