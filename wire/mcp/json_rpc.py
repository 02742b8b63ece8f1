"""JSON-RPC messages in HTTP bodies: what they are, and how an answer names its request."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..framing.sse import EventBuffer
from ..http.exchange import Headers, Request, Response
from ..json.exact import JsonPath, dumps
from ..json.shapes import Json, json_object, value_at
from ..json.spans import Span, span

_CUE = b'"jsonrpc"'
# Only one member of a message is long, so every other stands this near to one of its ends.
_CUE_REACH = 300
_INTERNAL_ERROR = -32603
_TOKEN: JsonPath = ("params", "_meta", "progressToken")
# Where a server's message repeats a value of the request, and where the request has it.
_ECHOES: dict[JsonPath, JsonPath] = {
    ("params", "progressToken"): _TOKEN,
    ("params", "_meta", "io.modelcontextprotocol/subscriptionId"): ("id",),
    ("result", "_meta", "io.modelcontextprotocol/subscriptionId"): ("id",),
}
# A request is asked for its message many times on its way through.
_parsed = lru_cache(maxsize=4)(json_object)


def message_in(request: Request) -> Json | None:
    """The one JSON-RPC message that the request posts. None for a batch too."""
    body = request.body
    if not (_CUE in body[:_CUE_REACH] or _CUE in body[-_CUE_REACH:]) or request.method != "POST":
        return None
    message = _parsed(body)
    return message if message and "jsonrpc" in message and not request.endpoint.protocol else None


def is_request(message: Json) -> bool:
    return "method" in message and message.get("id") is not None


def is_answer(message: Json) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def echoes(sent: Json, asked: Json) -> Iterator[tuple[JsonPath, JsonPath]]:
    """Each place in a server's message that names this request, and the place that it repeats."""
    places = {("id",): ("id",), **_ECHOES} if is_answer(sent) else _ECHOES
    for echo, source in places.items():
        value = value_at(sent, echo)
        if value is not None and value == value_at(asked, source):
            yield echo, source


def renamings(data: bytes, recorded: Json, live: Json) -> list[tuple[Span, bytes]]:
    """The edits, in order, that make a server's message name the live request."""
    edits = (
        (span(data, echo), dumps(value_at(live, source)))
        for echo, source in echoes(json_object(data) or {}, recorded)
    )
    return sorted(edits)


def is_named_alike(one: Json, other: Json) -> bool:
    return all(value_at(one, path) == value_at(other, path) for path in (("id",), _TOKEN))


def error_answer(request_id: Any, text: str) -> Json:
    error = {"code": _INTERNAL_ERROR, "message": text}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def answer_in(response: Response) -> Json | None:
    """The answer in a body of JSON, or in a stream of events."""
    if whole := json_object(response.body):
        return whole if is_answer(whole) else None
    events = reversed(EventBuffer().feed(response.body))
    return next(filter(is_answer, (json_object(raw.data) or {} for raw, _ in events)), None)


class AnswerWatcher:
    """Finds the answer in a stream that is still arriving. Clients hang up once they have it."""

    def __init__(self) -> None:
        self._events = EventBuffer()
        self._seen = 0
        self.reached = False

    def advance(self, headers: Headers, body: bytearray) -> bool:
        """Whether the newest bytes complete the answer."""
        seen, self._seen = self._seen, len(body)
        events = self._events.feed(bytes(body[seen:]))
        completes = any(is_answer(json_object(raw.data) or {}) for raw, _ in events)
        self.reached |= completes
        return completes
