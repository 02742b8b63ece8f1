"""What there is to show of a cassette, in no output format. Renderers must escape its text."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...errors import RetapeError
from ...store.cassette import Cassette
from ...transcript.executions import tie_executions
from ...transcript.model import Attempt, SentResult, ToolRun
from ...transcript.parsed import ParsedExchange
from ...transcript.run import Transcript
from ...wire.framing.framer import RawEvent
from ...wire.framing.frames import framing_of, split
from ...wire.http.exchange import (
    CHANNEL_HEADER,
    ChannelMessage,
    Exchange,
    Headers,
    MessageKind,
    header,
)
from ...wire.mcp.messages import method_of
from ...wire.neutral.call_states import CallState
from ...wire.neutral.events import EventLabel
from ...wire.neutral.model import Part, ToolCall
from ...wire.reader import Reading, event_labels
from .additions import Addition, AdditionFinder

# How much of a body that was not understood is kept, unless one exchange is viewed whole.
_PREVIEW_BYTES = 2000


@dataclass(slots=True)
class EventView:
    """One raw event of a response."""

    number: int
    ms: float | None
    label: EventLabel
    # Of its data, in bytes.
    length: int
    # As it was framed. Only in a whole view.
    text: str | None


@dataclass(slots=True)
class BodyView:
    """The headers and body of a request or a response."""

    size: int
    media_type: str
    # For a body that was not understood. None when it was, or when it is binary.
    text: str | None
    # Only in a whole view.
    headers: Headers


@dataclass(slots=True)
class MessageView:
    """One message of a channel."""

    sender: str
    kind: MessageKind
    ms: float
    size: int
    # None if it is binary. A long one is cut short, unless its exchange is viewed whole.
    text: str | None


@dataclass(slots=True)
class ExchangeView:
    """An attempt, with as much of its exchange as is shown."""

    attempt: Attempt
    method: str
    url: str
    # A token count or a batch has one too, though it is no model call.
    protocol: str | None
    started: float | None
    head_ms: float
    request: BodyView
    response: BodyView
    # None where the request was not understood.
    addition: Addition | None
    # The identities of the calls in its turn that were never closed.
    unfinished: set[int]
    # None unless they were asked for.
    events: list[EventView] | None
    # What passed in both directions, if it became a channel.
    messages: list[MessageView]
    # Its JSON-RPC method, or the channel that it came inside.
    notes: list[str]
    # Those of its calls, and those with no known call that started before the next exchange.
    runs: list[ToolRun] = field(default_factory=list[ToolRun])

    @property
    def error(self) -> str | None:
        """The provider's message. A redirect is no error."""
        return self.attempt.error if self.attempt.turn or self.attempt.status >= 400 else None

    def is_unfinished(self, part: Part) -> bool:
        return id(part) in self.unfinished


@dataclass(slots=True)
class CallView:
    """One row of the map of tool calls."""

    call: ToolCall
    # The exchange whose response made it. None when no recorded response did.
    exchange: int | None
    results: list[SentResult]
    finished: bool = True
    runs: int = 0


@dataclass(slots=True)
class CassetteView:
    """All that is shown of one cassette."""

    name: str
    # How many exchanges the cassette has, whether or not all are viewed.
    total: int
    # True for one exchange with its whole history, and false for all with what each adds.
    whole: bool
    exchanges: list[ExchangeView]
    calls: list[CallView] = field(default_factory=list[CallView])
    # The executions that follow no exchange.
    stray_runs: list[ToolRun] = field(default_factory=list[ToolRun])


# It is given each exchange as it is read, for a renderer that wants more than the view keeps.
OnRead = Callable[[ParsedExchange], None]


def view_cassette(
    cassette: Cassette,
    *,
    events: bool = False,
    on_read: OnRead | None = None,
    numbers: Sequence[int] = (),
) -> CassetteView:
    """With `numbers`, it is as if the cassette had only those exchanges."""
    view, runs = _view(cassette, numbers, on_read, whole=False, events=events)
    _place(runs, view)
    return view


def view_exchange(
    cassette: Cassette, number: int, *, events: bool = False, on_read: OnRead | None = None
) -> CassetteView:
    """Reads no more of the cassette than this exchange, and when the next one began."""
    view, runs = _view(cassette, [number], on_read, whole=True, events=events)
    following = cassette.exchanges[number].started if number < view.total else None
    since, until = view.exchanges[0].attempt.started, following or math.inf
    later = [run for run in runs if since <= run.execution.started]
    _place([run for run in later if run.names_its_call or run.execution.started < until], view)
    return view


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


def _view(
    cassette: Cassette, numbers: Sequence[int], on_read: OnRead | None, *, whole: bool, events: bool
) -> tuple[CassetteView, list[ToolRun]]:
    transcript, additions = Transcript(cassette), AdditionFinder()
    view = CassetteView(cassette.name, len(cassette.exchanges), whole, [])
    for parsed in transcript.read(skim=not events, numbers=numbers):
        addition = additions.add(parsed) if parsed.conversation else None
        view.exchanges.append(_exchange(parsed, addition, whole=whole, events=events))
        if on_read:
            on_read(parsed)
    runs = tie_executions(transcript)
    view.calls = _call_map(transcript)
    return view, runs


def _exchange(
    parsed: ParsedExchange, addition: Addition | None, *, whole: bool, events: bool
) -> ExchangeView:
    exchange, reading = parsed.exchange, parsed.reading
    request, response = exchange.request, exchange.response
    calls = reading.calls if reading else []
    return ExchangeView(
        parsed.attempt,
        request.method,
        request.url,
        request.endpoint.protocol,
        exchange.started,
        response.head_ms,
        _body(request.headers, request.body, whole=whole, understood=addition is not None),
        _body(response.headers, response.body, whole=whole, understood=reading is not None),
        addition,
        {id(each.call) for each in calls if each.state is CallState.CANCELLED},
        _events(exchange, reading, with_text=whole) if events else None,
        [_message(message, whole=whole) for message in response.messages],
        list(filter(None, [method_of(request), header(request.headers, CHANNEL_HEADER)])),
    )


def _message(message: ChannelMessage, *, whole: bool) -> MessageView:
    kept = message.data if whole else message.data[:_PREVIEW_BYTES]
    text = None if message.kind is MessageKind.BINARY else body_text(kept)
    return MessageView(message.sender, message.kind, message.ms, len(message.data), text)


def _body(headers: Headers, body: bytes, *, whole: bool, understood: bool) -> BodyView:
    media_type = (header(headers, "content-type") or "").partition(";")[0]
    kept = body if whole else body[:_PREVIEW_BYTES]
    text = None if understood or b"\0" in kept else body_text(kept)
    return BodyView(len(body), media_type, text, headers if whole else [])


def _call_map(transcript: Transcript) -> list[CallView]:
    """In the order in which each first appears."""
    rows = [CallView(call, None, [sent]) for call, sent in transcript.strays]
    for one in transcript.calls:
        finished = one.progress.state is not CallState.CANCELLED
        rows.append(CallView(one.call, one.attempt.number, one.results, finished, len(one.runs)))
    return sorted(rows, key=lambda row: row.exchange or row.results[0].attempt.number)


def labelled_events(
    exchange: Exchange, reading: Reading | None
) -> tuple[list[RawEvent], list[EventLabel]]:
    if reading:
        return reading.raw, event_labels(reading)
    raws = split(exchange.response.body, framing_of(exchange.request, exchange.response))
    return raws, [EventLabel(raw.name if raw.whole else "(unfinished)") for raw in raws]


def _events(exchange: Exchange, reading: Reading | None, *, with_text: bool) -> list[EventView]:
    response, (raws, labels) = exchange.response, labelled_events(exchange, reading)
    return [
        EventView(
            number,
            response.arrival_ms(raw.end),
            label,
            len(raw.data or b""),
            body_text(response.body[raw.start : raw.end]) if with_text else None,
        )
        for number, (raw, label) in enumerate(zip(raws, labels, strict=True), 1)
    ]


def body_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _place(runs: list[ToolRun], view: CassetteView) -> None:
    """Each goes after the exchange that made its call, or else the latest that had begun."""
    by_attempt = {each.attempt: each for each in view.exchanges}
    began = sorted((each for each in view.exchanges if each.started is not None), key=_start)
    for run in runs:
        if run.issued:
            by_attempt[run.issued.attempt].runs.append(run)
        elif found := bisect_right(began, run.execution.started, key=_start):
            began[found - 1].runs.append(run)
        else:
            view.stray_runs.append(run)


def _start(exchange: ExchangeView) -> float:
    return exchange.attempt.started
