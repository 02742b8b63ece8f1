"""Reads the text form, which docs/import-export.md describes."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...errors import LimitExceeded, RetapeError
from ...wire.http.exchange import (
    ChannelMessage,
    Ending,
    Exchange,
    Execution,
    MessageKind,
    Request,
    Response,
)
from ...wire.json import exact
from ..cassette import Cassette
from ..importers.fields import DamagedFile, Entry, mapping, status_of
from .escapes import unescape, unescape_text
from .repeats import RepeatResolver
from .writer import SIGNATURE, VERSION

_FIRST_LINE = re.compile(rf"\s*{SIGNATURE} ([0-9]{{1,9}})")
_BODY_LINE = re.compile(r"(?:([-0-9?][^ ]*) +)?([|~]) ?")
_MESSAGE_LINE = re.compile(r"(client|server) +(text|binary|close) +(\S+)")
_NOTHING = type(None)
_EXECUTION_FIELDS: dict[str, tuple[type, ...]] = {
    "tool": (str,),
    "arguments": (object,),
    "started": (int, float),
    "call_id": (str, _NOTHING),
    "idempotency_key": (str, _NOTHING),
    "read_only": (bool,),
    "status": (str,),
    "ended": (int, float, _NOTHING),
    "function": (str, _NOTHING),
    "clue": (str, _NOTHING),
}


def read_text(name: str, text: str) -> Cassette:
    first = _FIRST_LINE.match(text)
    if not first:
        raise DamagedFile(f"it does not start with `{SIGNATURE} {VERSION}`")
    if int(first[1]) > VERSION:
        raise RetapeError(f"{name} was written by a newer retape. Upgrade retape to read it.")
    reader = _TextParser()
    lines = text[first.end() :].split("\n")
    for number, line in enumerate(lines, first[0].count("\n") + 1):
        try:
            reader.take(line.strip(" \t\r"))
        except (DamagedFile, LimitExceeded) as error:
            raise type(error)(f"line {number}: {error}") from None
    if not reader.ended:
        raise DamagedFile("its last line is not `end`, so it was cut short")
    return Cassette(name, reader.exchanges, reader.executions, reader.meta)


class _TextParser:
    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.executions: list[Execution] = []
        self.meta: dict[str, Any] = {}
        self.ended = False
        self._repeats = RepeatResolver()
        # The request or response whose lines are being read.
        self._open: Request | Response | None = None
        self._body = bytearray()
        self._chunk_ms: float | None = None
        # Those of the open response. The body that is being read is the last one's.
        self._messages: list[ChannelMessage] = []
        self._statements: dict[str, Callable[[str], None]] = {
            "meta": self._meta,
            "request": self._request,
            "route": self._route,
            "started": self._started,
            "header": self._header,
            "=": self._reference,
            "response": self._response,
            "head-ms": self._head_ms,
            "end-ms": self._end_ms,
            "ending": self._ending,
            "fault": self._fault,
            "message": self._channel_message,
            "execution": self._execution,
            "end": self._end,
        }

    def take(self, line: str) -> None:
        if not line or line[0] == "#":
            return
        if self.ended:
            raise DamagedFile("there is more after `end`")
        if found := _BODY_LINE.match(line):
            self._body_line(found[1], found[2], line[found.end() :])
            return
        word, _, rest = line.partition(" ")
        if word in self._statements:
            self._statements[word](rest)
        elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise DamagedFile("a merge conflict is not resolved")
        else:
            raise DamagedFile(
                "it starts with no known word, nor with `|` or `~` as a body's lines do"
            )

    def _body_line(self, margin: str | None, mark: str, text: str) -> None:
        self._message()
        if margin and self._messages:
            raise DamagedFile("a message's time belongs on its `message` line")
        if margin:
            self._close_chunk(self._open_response())
            self._chunk_ms = None if margin == "?" else _number(margin)
        self._body += unescape(text)
        if mark == "|":
            self._body += b"\n"

    def _close_chunk(self, response: Response) -> None:
        if self._chunk_ms is not None:
            response.chunks.append((len(self._body), self._chunk_ms))
        self._chunk_ms = None

    def _take_body(self) -> bytes:
        body, self._body = bytes(self._body), bytearray()
        return body

    def _close_exchange(self) -> None:
        if isinstance(self._open, Request):
            raise DamagedFile("the request before it has no response")
        if self._open:
            self._close_body(self._open)
            self._open.messages = self._messages or ()
        self._open, self._messages = None, []

    def _close_body(self, response: Response) -> None:
        if self._messages:
            self._messages[-1] = replace(self._messages[-1], data=self._take_body())
        else:
            self._close_chunk(response)
            response.body = self._take_body()

    def _message(self) -> Request | Response:
        if self._open is None:
            raise DamagedFile("it belongs under a `request` or a `response`")
        return self._open

    def _open_request(self) -> Request:
        if not isinstance(self._open, Request):
            raise DamagedFile("it belongs under a `request`")
        return self._open

    def _open_response(self) -> Response:
        if not isinstance(self._open, Response):
            raise DamagedFile("it belongs under a `response`")
        return self._open

    def _meta(self, text: str) -> None:
        self.meta.update(_json_object(text))

    def _request(self, text: str) -> None:
        self._close_exchange()
        method, _, url = text.partition(" ")
        self._open = Request(unescape_text(method), unescape_text(url))
        self.exchanges.append(Exchange(self._open, Response(0)))

    def _route(self, text: str) -> None:
        self._open_request().route = unescape_text(text)

    def _started(self, text: str) -> None:
        self._open_request()
        self.exchanges[-1].started = _number(text)

    def _header(self, text: str) -> None:
        name, _, value = text.partition(" ")
        if not name.endswith(":"):
            raise DamagedFile("a header should read `header name: value`")
        self._message().headers.append((unescape_text(name[:-1]).lower(), unescape_text(value)))

    def _reference(self, text: str) -> None:
        self._open_request()
        self._body += self._repeats.resolve(text)

    def _response(self, text: str) -> None:
        request = self._open_request()
        request.body = self._take_body()
        self._repeats.add(request.body)
        self._open = self.exchanges[-1].response
        status = int(text) if re.fullmatch("[0-9]{1,9}", text) else text
        self._open.status = status_of({"response": status}, "response")

    def _head_ms(self, text: str) -> None:
        self._open_response().head_ms = _number(text)

    def _end_ms(self, text: str) -> None:
        self._open_response().end_ms = _number(text)

    def _ending(self, text: str) -> None:
        if text not in list(Ending):
            raise DamagedFile(f"an ending is one of {', '.join(Ending)}")
        self._open_response().ending = Ending(text)

    def _fault(self, text: str) -> None:
        self._open_response().faults += (unescape_text(text),)

    def _channel_message(self, text: str) -> None:
        self._close_body(self._open_response())
        if not (found := _MESSAGE_LINE.fullmatch(text)):
            raise DamagedFile("a message should read `message client|server text|binary|close MS`")
        kind, ms = MessageKind(found[2]), _number(found[3])
        self._messages.append(ChannelMessage(found[1] == "client", kind, b"", ms))

    def _execution(self, text: str) -> None:
        self._close_exchange()
        values = _json_object(text)
        if not {"tool", "arguments", "started"} <= values.keys() <= _EXECUTION_FIELDS.keys():
            raise DamagedFile(f"an execution's keys are {', '.join(_EXECUTION_FIELDS)}")
        for key, value in values.items():
            if not isinstance(value, _EXECUTION_FIELDS[key]):
                raise DamagedFile(f"the execution's `{key}` has the wrong type")
        self.executions.append(Execution(**values))

    def _end(self, _: str) -> None:
        self._close_exchange()
        self.ended = True


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise DamagedFile("a time is not a number")
    return number


def _json_object(text: str) -> Entry:
    try:
        return mapping(exact.loads_exact(unescape(text)), "its value")
    except ValueError:
        raise DamagedFile("its value is not valid JSON") from None
