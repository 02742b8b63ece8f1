"""Writes the text form, which docs/import-export.md describes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise

from ...wire.framing.framer import Framing
from ...wire.framing.frames import event_ends, framing_of
from ...wire.http.exchange import Ending, Exchange, Headers, Request, Response
from ...wire.json import exact
from ...wire.json.spans import Member, outline
from ..cassette import Cassette
from .escapes import escape, escape_text, escape_word
from .repeats import RepeatFinder

SIGNATURE = "retape text form"
# Version 2 adds messages. A cassette that has none is still written as version 1.
VERSION = 2

# A longer part of a JSON body is broken after each `\n` in its strings.
_LONG_PART = 160
_ESCAPED_NEWLINE = re.compile(rb'\\n(?!\\n|")|\\\\')
_TIME_WIDTH = 9
_MESSAGE = "message "


def write_text(cassette: Cassette) -> str:
    lines = list(_lines(cassette))
    version = VERSION if any(line.startswith(_MESSAGE) for line in lines) else 1
    return "\n".join([f"{SIGNATURE} {version}", *lines, ""])


def _lines(cassette: Cassette) -> Iterator[str]:
    for key in sorted(cassette.meta):
        yield f"meta {escape(exact.dumps({key: cassette.meta[key]}))}"
    finder = RepeatFinder()
    for exchange in cassette.exchanges:
        yield ""
        yield from _request(exchange, finder)
        yield from _response(exchange.request, exchange.response)
        for message in exchange.response.messages:
            yield f"{_MESSAGE}{message.sender} {message.kind} {message.ms!r}"
            yield from _indented(_body_lines(message.data, 0, len(message.data), []))
    yield ""
    for execution in cassette.executions:
        values = {field.name: getattr(execution, field.name) for field in fields(execution)}
        if execution.function is None and execution.clue is None:
            del values["function"], values["clue"]
        yield f"execution {escape(exact.dumps(values))}"
    yield "end"


def _request(exchange: Exchange, finder: RepeatFinder) -> Iterator[str]:
    request = exchange.request
    yield f"request {escape_word(request.method)} {escape_text(request.url)}".rstrip(" ")
    if request.route:
        yield f"  route {escape_text(request.route)}"
    if exchange.started is not None:
        yield f"  started {exchange.started!r}"
    yield from _headers(request.headers)
    members = outline(request.body)
    cuts = _json_cuts(request.body, members)
    position = 0
    for repeat in finder.find(request.body, members):
        yield from _indented(_body_lines(request.body, position, repeat.start, cuts))
        yield f"  = {repeat.reference}"
        position = repeat.end
    yield from _indented(_body_lines(request.body, position, len(request.body), cuts))


def _response(request: Request, response: Response) -> Iterator[str]:
    yield f"response {response.status}"
    if response.head_ms:
        yield f"  head-ms {response.head_ms!r}"
    if response.end_ms:
        yield f"  end-ms {response.end_ms!r}"
    if response.ending is not Ending.FINISHED:
        yield f"  ending {response.ending}"
    for fault in response.faults:
        yield f"  fault {escape_text(fault)}".rstrip(" ")
    yield from _headers(response.headers)
    body, framing = response.body, framing_of(request, response)
    if framing is Framing.EVENT_STREAM:
        cuts = event_ends(body, framing)
    else:
        cuts = _json_cuts(body, outline(body)) if framing is Framing.WHOLE else []
    if response.chunks:
        yield from _timed_lines(response, cuts)
    else:
        yield from _indented(_body_lines(body, 0, len(body), cuts))


def _headers(headers: Headers) -> Iterator[str]:
    for name, value in headers:
        yield f"  header {escape_word(name)}: {escape_text(value)}".rstrip(" ")


def _timed_lines(response: Response, cuts: list[int]) -> Iterator[str]:
    """A chunk's time stands in the margin of its first line, so no offset is written."""
    body = response.body
    chunks = [(end, repr(ms)) for end, ms in response.chunks]
    if chunks[-1][0] < len(body):
        chunks.append((len(body), "?"))
    start = 0
    for end, margin in chunks:
        for line in list(_body_lines(body, start, end, cuts)) or ["~"]:
            yield f" {margin:>{_TIME_WIDTH}} {line}"
            margin = ""
        start = max(start, end)


def _json_cuts(body: bytes, members: list[Member]) -> list[int]:
    """Where to break a JSON body that has no lines of its own: before each comma of its outline."""
    if not members or b"\n" in body[: members[0].start]:
        return []
    cuts: list[int] = []
    for member in members:
        if member.items:
            cuts.append(member.items[0][0])
            cuts += [end for _, end in member.items]
        cuts.append(member.end)
    return cuts


def _body_lines(body: bytes, start: int, end: int, cuts: list[int]) -> Iterator[str]:
    """`|` marks text that a line feed follows, and `~` text that runs on."""
    inside = cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]
    for left, right in pairwise([start, *inside, end]):
        *lines, rest = body[left:right].split(b"\n")
        for line in lines:
            yield f"| {escape(line)}" if line else "|"
        for piece in _wrapped(rest) if cuts else [rest]:
            if piece:
                yield f"~ {escape(piece)}"


def _wrapped(part: bytes) -> list[bytes]:
    if len(part) <= _LONG_PART:
        return [part]
    breaks = [found.end() for found in _ESCAPED_NEWLINE.finditer(part) if found[0] == rb"\n"]
    return [part[left:right] for left, right in pairwise([0, *breaks, len(part)])]


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return ("  " + line for line in lines)
