"""The neutral model as bytes, in any protocol. Parts that a protocol cannot carry are left out."""

import re
import typing
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from urllib.parse import parse_qs, urlsplit

from .adapters.anthropic import write as anthropic
from .adapters.gemini import write as gemini
from .adapters.openai_chat import write as openai_chat
from .adapters.openai_responses import write as openai_responses
from .composing import json_object, opaque_id
from .endpoints import Protocol
from .failures import error_event, provider_error, response_headers
from .framing import sse
from .framing.frames import Framing
from .http.exchange import Request, Response
from .json.exact import dumps
from .json.shapes import Json
from .neutral.model import Conversation, Turn

DONE = b"[DONE]"
_VERSION = r"/v\d\w*"


class Writer(typing.Protocol):
    """`asked` is the request's JSON, for the settings that a response repeats."""

    @property
    def ID_PREFIX(self) -> str: ...
    @property
    def CALL_ID_PREFIX(self) -> str: ...
    def path(self, conversation: Conversation) -> str: ...
    def headers(self, conversation: Conversation, api_key: str) -> Json: ...
    def request_body(self, conversation: Conversation) -> Json: ...
    def whole(self, asked: Json, conversation: Conversation, turn: Turn) -> Json: ...
    def events(self, asked: Json, conversation: Conversation, turn: Turn) -> Iterator[Json]: ...


_WRITERS: dict[Protocol, Writer] = {
    Protocol.OPENAI_CHAT: openai_chat,
    Protocol.OPENAI_RESPONSES: openai_responses,
    Protocol.ANTHROPIC: anthropic,
    Protocol.GEMINI: gemini,
}


def response_id(protocol: Protocol, *seeds: object) -> str:
    """An id in the provider's style. Equal seeds give equal ids."""
    return opaque_id(_WRITERS[protocol].ID_PREFIX, "response", *seeds)


def call_id(protocol: Protocol, *seeds: object) -> str:
    """An id in the provider's style. Equal seeds give equal ids."""
    return opaque_id(_WRITERS[protocol].CALL_ID_PREFIX, "call", *seeds)


def api_url(protocol: Protocol, base_url: str, path: str) -> str:
    """Where the SDK with this base URL sends `path`, such as "/models"."""
    base = urlsplit(base_url)
    root = base.path.rstrip("/")
    # OpenAI's base URLs hold their version, not always last. The other SDKs add it.
    versioned = {Protocol.ANTHROPIC: r"/v1$", Protocol.GEMINI: rf"{_VERSION}$"}.get(
        protocol, rf"{_VERSION}(/|$)|/deployments/"
    )
    if not re.search(versioned, root):
        root += "/v1"
    path, _, query = path.partition("?")
    return base._replace(
        path=root + path, query="&".join(filter(None, (base.query, query)))
    ).geturl()


def write_request(
    protocol: Protocol, conversation: Conversation, base_url: str, api_key: str | None
) -> Request:
    writer = _WRITERS[protocol]
    headers = {"accept": "application/json", "content-type": "application/json"}
    headers |= writer.headers(conversation, api_key or "")
    return Request(
        "POST",
        api_url(protocol, base_url, writer.path(conversation)),
        [(name, value) for name, value in headers.items() if value],
        dumps(writer.request_body(conversation)),
    )


def write_response(request: Request, conversation: Conversation, turn: Turn) -> Response:
    """A turn with an `error` is a 500, or a stream that ends in the protocol's error event."""
    protocol = request.endpoint.protocol
    if protocol is None:
        raise ValueError(f"{request.endpoint.path} belongs to no protocol")
    turn = replace(
        turn,
        id=turn.id or response_id(protocol, request.body),
        model=turn.model or conversation.model,
    )
    writer, asked = _WRITERS[protocol], json_object(request.body) or {}
    request_id = opaque_id("req_", turn.id)
    if not conversation.stream:
        if turn.error is not None:
            return provider_error(protocol, 500, turn.error, request_id)
        return json_response(protocol, writer.whole(asked, conversation, turn), request_id)
    events = list(writer.events(asked, conversation, turn))
    # Responses has said so already, in `response.failed`.
    if turn.error is not None and protocol is not Protocol.OPENAI_RESPONSES:
        events.append(error_event(protocol, 500, turn.error))
    if protocol is Protocol.GEMINI and parse_qs(request.endpoint.query).get("alt") != ["sse"]:
        pieces = [frame(protocol, Framing.JSON_ARRAY, e, first=e is events[0]) for e in events]
        pieces[-1] += b"\n]"
        return _response(protocol, "application/json", pieces, request_id)
    pieces = [frame(protocol, Framing.SSE, event) for event in events]
    if protocol is Protocol.OPENAI_CHAT and turn.error is None:
        pieces.append(sse.encode(DONE))
    return _response(protocol, "text/event-stream; charset=utf-8", pieces, request_id)


def frame(protocol: Protocol, framing: Framing, event: Json, first: bool = False) -> bytes:
    """One event of a stream, with what comes before and after it."""
    data = dumps(event)
    if framing is Framing.JSON_ARRAY:
        return (b"[" if first else b"\n,\r\n") + data
    if framing is Framing.NDJSON:
        return data + b"\n"
    if protocol is Protocol.GEMINI:
        return b"data: %s\r\n\r\n" % data
    return sse.encode(data, "" if protocol is Protocol.OPENAI_CHAT else event.get("type", ""))


def json_response(protocol: Protocol | None, document: Json, request_id: str) -> Response:
    return _response(protocol, "application/json", [dumps(document)], request_id)


def _response(
    protocol: Protocol | None, media_type: str, pieces: list[bytes], request_id: str
) -> Response:
    chunks = [(end, 0.0) for end in accumulate(map(len, pieces))]
    headers = response_headers(protocol, media_type, request_id)
    return Response(200, headers, b"".join(pieces), chunks)
