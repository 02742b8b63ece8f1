"""Cassette views as the text that `retape show` prints. `>` marks a request, `<` a response."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from ...transcript.model import ToolRun
from ...wire.http.exchange import Ending, MessageKind
from ...wire.json.exact import dumps
from ...wire.neutral.model import (
    Other,
    Part,
    Reasoning,
    Stop,
    Text,
    ToolCall,
    ToolKind,
    ToolResult,
    Turn,
)
from ..page import CLIP, Page, clipped
from ..terminal import Colour, count, one_line
from .additions import Addition, Link, Relation
from .view import BodyView, CallView, CassetteView, EventView, ExchangeView, MessageView

_ROLE_COLOURS = {"user": Colour.CYAN, "assistant": Colour.GREEN, "system": Colour.BLUE}
_ENDINGS = {
    Ending.CUT: "the provider's side broke the connection",
    Ending.CANCELLED: "the client hung up",
}
_ASIDE_CLIP = 120
_RESULT_CLIP = 50
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_SECOND = 253_402_300_799


def render_text(views: Iterable[CassetteView], page: Page) -> str:
    return "\n\n".join("\n".join(_Renderer(view, page).lines()) for view in views) + "\n"


class _Renderer:
    def __init__(self, view: CassetteView, page: Page) -> None:
        self._view = view
        self._page = page

    def lines(self) -> Iterator[str]:
        view, page = self._view, self._page
        yield f"{page.paint(one_line(view.name, 1000), Colour.BOLD)}: {summary_text(view)}"
        if view.stray_runs:
            yield ""
            yield from map(self._execution, view.stray_runs)
        for exchange in view.exchanges:
            yield ""
            yield self._heading(exchange)
            yield from self._request(exchange)
            yield from self._response(exchange)
            yield from map(self._execution, exchange.runs)
            if exchange.events:
                yield ""
                yield from self._events(exchange.events)
        if view.calls and not view.whole:
            yield ""
            yield page.paint("Tool calls", Colour.BOLD)
            yield from self._call_map(view.calls)

    def _heading(self, exchange: ExchangeView) -> str:
        paint, attempt = self._page.paint, exchange.attempt
        url = exchange.url if self._view.whole else exchange.url.removeprefix("https://")
        healthy = 0 < attempt.status < 400
        named = map(one_line, (attempt.model, *exchange.notes))
        notes = [exchange.protocol, *named, duration_text(attempt.end_ms)]
        fields = [
            paint(f"#{attempt.number}", Colour.BOLD),
            one_line(f"{exchange.method} {url}", 10_000 if self._view.whole else 200),
            paint(str(attempt.status or "no response"), Colour.GREEN if healthy else Colour.RED),
            paint("  ".join(filter(None, notes)), Colour.DIM),
        ]
        return "  ".join(filter(None, fields))

    def _request(self, exchange: ExchangeView) -> Iterator[str]:
        if self._view.whole and exchange.started and 0 < exchange.started < _LAST_SECOND:
            moment = _EPOCH + timedelta(seconds=exchange.started)
            yield self._page.row(">", "started", moment.isoformat(" ", "milliseconds"), Colour.DIM)
        yield from self._headers(">", exchange.request)
        if exchange.addition:
            yield from self._addition(exchange.addition)
        else:
            yield from self._body(">", exchange.request)

    def _addition(self, addition: Addition) -> Iterator[str]:
        row = self._page.row
        if addition.link:
            yield row(">", addition.link.relation, _link(addition.link), Colour.DIM)
        if addition.instructions:
            yield from self._part(">", "system", Text(addition.instructions))
        if addition.tools:
            yield row(">", "tools", self._fit(", ".join(addition.tools)), Colour.BLUE)
        for said in addition.said:
            yield from self._part(">", said.role, said.part)

    def _response(self, exchange: ExchangeView) -> Iterator[str]:
        row, attempt, turn = self._page.row, exchange.attempt, exchange.attempt.turn
        for fault in attempt.faults:
            yield row("!", "fault", f"{fault} (injected by retape)", Colour.YELLOW)
        yield from self._headers("<", exchange.response)
        for part in turn.parts if turn else []:
            yield from self._part("<", "assistant", part, finished=not exchange.is_unfinished(part))
        if exchange.error is not None:
            yield row("<", "error", self._fit(exchange.error), Colour.RED)
        if turn:
            ordinary = turn.stop in (Stop.COMPLETE, Stop.TOOL_CALL)
            yield row("<", "stop", stop_text(turn), Colour.DIM if ordinary else Colour.YELLOW)
        elif self._view.whole or not exchange.error:
            yield from self._body("<", exchange.response)
        yield from map(self._message, exchange.messages)
        if attempt.ending is not Ending.FINISHED:
            yield row("!", attempt.ending, _ENDINGS[attempt.ending], Colour.RED)

    def _message(self, message: MessageView) -> str:
        text = f"(binary, {count(message.size, 'byte')})" if message.text is None else message.text
        label = "close" if message.kind is MessageKind.CLOSE else "message"
        mark, colour = (">", Colour.CYAN) if message.sender == "client" else ("<", Colour.GREEN)
        return self._page.row(mark, label, f"[{message.ms:,.0f} ms] {self._fit(text)}", colour)

    def _part(self, mark: str, role: str, part: Part, *, finished: bool = True) -> Iterator[str]:
        row = self._page.row
        match part:
            case Text(text) if text:
                limit = _ASIDE_CLIP if role == "system" else CLIP
                text = "(blank)" if text.isspace() else self._fit(text, limit)
                yield row(mark, role, text, _ROLE_COLOURS.get(role, Colour.NONE))
            case Reasoning(text):
                yield row(mark, "reasoning", self._fit(text, _ASIDE_CLIP) or "(hidden)", Colour.DIM)
            case ToolCall(call_id, name, arguments, kind):
                label = "server call" if kind is ToolKind.SERVER else "call"
                text = _words(name, self._fit(arguments or ""), _tag(call_id))
                yield row(mark, label, text if finished else f"{text} (unfinished)", Colour.MAGENTA)
            case ToolResult(call_id, content, name, is_error):
                text = _words(self._fit(content) or "(empty)", _tag(call_id or name))
                yield row(mark, "tool error" if is_error else "result", text, Colour.YELLOW)
            case Other(kind):
                yield row(mark, role, f"({kind})", Colour.DIM)
            case _:
                pass

    def _headers(self, mark: str, body: BodyView) -> Iterator[str]:
        if body.headers:
            text = "\n".join(f"{name}: {value}" for name, value in body.headers)
            yield self._page.row(mark, "headers", text, Colour.DIM)

    def _body(self, mark: str, body: BodyView) -> Iterator[str]:
        if not body.size:
            return
        about = ", ".join(filter(None, [count(body.size, "byte"), body.media_type]))
        if body.text is None:
            yield self._page.row(mark, "body", f"(binary, {about})")
        elif self._view.whole:
            yield self._page.row(mark, "body", f"({about})\n{body.text.rstrip()}")
        else:
            more = "…" if len(body.text) > CLIP else ""
            yield self._page.row(mark, "body", f"({about}) {clipped(body.text[:CLIP])}{more}")

    def _execution(self, tied: ToolRun) -> str:
        run = tied.execution
        outcome = "no end reported" if run.status == "started" else run.status
        if run.ended is not None and run.ended > run.started:
            outcome += f" in {duration_text((run.ended - run.started) * 1000)}"
        key = run.idempotency_key and f"idempotency key {run.idempotency_key}"
        notes = ", ".join(filter(None, [outcome, "read-only" if run.read_only else "", key]))
        arguments = self._fit(dumps(run.arguments).decode())
        text = _words(run.tool, arguments, _tag(run.call_id), f"({notes})")
        return self._page.row("*", "ran", text, Colour.BOLD)

    def _events(self, events: list[EventView]) -> Iterator[str]:
        heads = ["event", "seq", "ms", "type", "response", "output", "call", "bytes"]
        numbers = {"event", "seq", "ms", "output", "bytes"}
        head, *lines = self._page.table(heads, list(map(_event_cells, events)), numbers)
        yield head
        for line, event in zip(lines, events, strict=True):
            yield line
            if event.text is not None:
                yield self._page.row(
                    " ", "", event.text.rstrip("\r\n").replace("\r\n", "\n"), Colour.DIM
                )

    def _call_map(self, calls: list[CallView]) -> list[str]:
        heads = ["id", "tool", "made in", "runs", "result in", "result"]
        rows = [_call_cells(each) for each in calls]
        if not any(each.runs for each in calls):
            for cells in (heads, *rows):
                del cells[3]
        return self._page.table(heads, rows, {"runs"})

    def _fit(self, text: str, limit: int = CLIP) -> str:
        return text if self._view.whole else clipped(text, limit)


def summary_text(view: CassetteView) -> str:
    if view.whole:
        return f"exchange {view.exchanges[0].attempt.number:,} of {view.total:,}"
    facts = [count(view.total, "exchange")]
    tallies = {
        "tool call": sum(len(each.attempt.calls) for each in view.exchanges),
        "execution": len(view.stray_runs) + sum(len(e.runs) for e in view.exchanges),
        "message": sum(len(each.messages) for each in view.exchanges),
        "error": sum(each.error is not None for each in view.exchanges),
        "injected fault": sum(len(each.attempt.faults) for each in view.exchanges),
    }
    return ", ".join(facts + [count(number, noun) for noun, number in tallies.items() if number])


def _link(link: Link) -> str:
    if link.dropped and link.relation is Relation.CONTINUES:
        return f"#{link.exchange}, with {count(link.dropped, 'earlier part')} changed or left out"
    return f"#{link.exchange}"


def stop_text(turn: Turn) -> str:
    reason = f"{turn.stop} ({turn.raw_stop or 'none sent'})"
    if turn.usage is None:
        return f"{reason}, no usage"
    tokens = ["?" if n is None else f"{n:,}" for n in (turn.usage.input, turn.usage.output)]
    return f"{reason}, {tokens[0]} tokens in, {tokens[1]} out"


def _event_cells(event: EventView) -> list[str]:
    label = event.label
    return [
        str(event.number),
        "" if label.sequence is None else str(label.sequence),
        "" if event.ms is None else f"{event.ms:.1f}",
        label.type,
        label.response_id or "",
        "" if label.output_index is None else str(label.output_index),
        label.call_id or "",
        str(event.length),
    ]


def _call_cells(view: CallView) -> list[str]:
    made = "not recorded" if view.exchange is None else f"#{view.exchange}"
    result = "(no result)"
    if view.results:
        first = view.results[0].result
        start = " ".join(first.content[:CLIP].split())
        result = ("error: " if first.is_error else "") + one_line(start, _RESULT_CLIP)
    return [
        view.call.id or "",
        view.call.name,
        made if view.finished else f"{made}, unfinished",
        str(view.runs),
        ", ".join(f"#{sent.attempt.number}" for sent in view.results),
        result or "(empty)",
    ]


def duration_text(ms: float) -> str:
    if not ms:
        return ""
    return f"{ms:.3g} ms" if ms < 999 else f"{ms / 1000:,.1f} s"


def _tag(name: str | None) -> str:
    return f"[{name}]" if name else ""


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
