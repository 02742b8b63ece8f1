"""Cassette views as the JSON that `retape show` prints."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any

from ...wire.http.exchange import Execution
from ...wire.json.exact import dumps
from ..turns import turn_json
from .view import CallView, CassetteView, EventView, ExchangeView

Row = dict[str, Any]

_NOT_ASCII = re.compile(r"[^\0-~]+")


def render_json(views: Iterable[CassetteView]) -> str:
    """One document, with a line for each row."""
    lists: dict[str, list[str]] = {"exchanges": [], "calls": [], "executions": []}
    for view in views:
        placed = [
            (each.attempt.number, run.execution) for each in view.exchanges for run in each.runs
        ]
        runs = [(None, run.execution) for run in view.stray_runs] + placed
        lists["exchanges"] += [_exchange_line(view.name, each) for each in view.exchanges]
        lists["calls"] += [_line(view.name, _call(each)) for each in view.calls]
        lists["executions"] += [_line(view.name, _execution(*each)) for each in runs]
    members = [
        f'"{name}":[\n' + ",\n".join(rows) + "\n]" if rows else f'"{name}":[]'
        for name, rows in lists.items()
    ]
    return "{" + ",\n".join(members) + "}\n"


def _line(cassette: str, row: Row) -> str:
    text = dumps({"cassette": cassette} | row).decode()
    # JSON need not escape all that a terminal obeys.
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _exchange_line(cassette: str, view: ExchangeView) -> str:
    row = _exchange(view)
    try:
        return _line(cassette, row)
    except ValueError:
        # Arguments past the depth limit are given as the text that was sent.
        calls = view.attempt.turn.tool_calls if view.attempt.turn else []
        for written, call in zip(row["turn"]["tool_calls"], calls, strict=True):
            written["arguments"] = call.arguments
        return _line(cassette, row)


def _exchange(view: ExchangeView) -> Row:
    attempt, link = view.attempt, view.addition.link if view.addition else None
    row: Row = {
        "exchange": attempt.number,
        "method": view.method,
        "url": view.url,
        "status": attempt.status,
        "protocol": view.protocol,
        "turn": attempt.turn and turn_json(attempt.turn),
        "model": attempt.model or None,
        "error": view.error,
        "ending": attempt.ending,
        "faults": attempt.faults,
        "started": view.started,
        "head_ms": view.head_ms if attempt.end_ms else None,
        "end_ms": attempt.end_ms or None,
        "link": link and {"relation": link.relation, "exchange": link.exchange},
    }
    if view.messages:
        row["messages"] = [asdict(message) for message in view.messages]
    if view.events is not None:
        row["events"] = [_event(event) for event in view.events]
    return row


def _event(event: EventView) -> Row:
    row = {
        "event": event.number,
        "sequence": event.label.sequence,
        "ms": event.ms,
        "type": event.label.type or None,
        "response_id": event.label.response_id,
        "output_index": event.label.output_index,
        "call_id": event.label.call_id,
        "length": event.length,
    }
    return row if event.text is None else row | {"text": event.text}


def _call(view: CallView) -> Row:
    return {
        "exchange": view.exchange,
        "id": view.call.id,
        "name": view.call.name or None,
        "finished": view.finished,
        "results": [
            {
                "exchange": sent.attempt.number,
                "content": sent.result.content,
                "is_error": sent.result.is_error,
            }
            for sent in view.results
        ],
    }


def _execution(exchange: int | None, run: Execution) -> Row:
    return {"exchange": exchange} | {field.name: getattr(run, field.name) for field in fields(run)}
