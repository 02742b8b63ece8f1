"""The neutral model as bytes, in any protocol. Parts that a protocol cannot carry are left out.

A `protocol` here is an adapter's name in the registry.
"""

from dataclasses import replace
from itertools import accumulate

from .adapters.base.adapter import Adapter
from .adapters.base.composition import opaque_id
from .adapters.base.envelope import Envelope, Failure
from .adapters.registry import ADAPTERS
from .framing.framer import Framing
from .http.exchange import Request, Response
from .json.exact import dumps
from .json.shapes import Json, json_object
from .neutral.model import Conversation, Turn
from .provider.errors import envelope_of, provider_error
from .stream.events import EventFormat
from .stream.grammar import DONE


def response_id(protocol: str, *seeds: object) -> str:
    """An id in the provider's style. Equal seeds give equal ids."""
    return opaque_id(ADAPTERS[protocol].dialect.codec.writer.ID_PREFIX, "response", *seeds)


def call_id(protocol: str, *seeds: object) -> str:
    """An id in the provider's style. Equal seeds give equal ids."""
    return opaque_id(ADAPTERS[protocol].dialect.codec.writer.CALL_ID_PREFIX, "call", *seeds)


def model_list_url(protocol: str, base_url: str) -> str:
    """Empty if the provider has no such list."""
    envelope = ADAPTERS[protocol].envelope
    return envelope.models_path and envelope.vendor.api_url(base_url, envelope.models_path)


def write_request(
    protocol: str, conversation: Conversation, base_url: str, api_key: str | None
) -> Request:
    envelope, writer = ADAPTERS[protocol].envelope, ADAPTERS[protocol].dialect.codec.writer
    usual = {"accept": "application/json", "content-type": "application/json"}
    headers = usual | envelope.headers(conversation, api_key or "")
    return Request(
        "POST",
        envelope.vendor.api_url(base_url, envelope.path(conversation)),
        [(name, value) for name, value in headers.items() if value],
        dumps(envelope.wrap_request(writer.request_body(conversation))),
    )


def write_response(request: Request, conversation: Conversation, turn: Turn) -> Response:
    """A turn with an `error` is a 500, or a stream that ends in the protocol's error event."""
    adapter = request.endpoint.adapter
    if adapter is None:
        raise ValueError(f"{request.endpoint.path} belongs to no protocol")
    turn = replace(
        turn,
        id=turn.id or response_id(adapter.name, request.body),
        model=turn.model or conversation.model,
    )
    envelope, writer = adapter.envelope, adapter.dialect.codec.writer
    asked = envelope.unwrap_request(json_object(request.body) or {}, request.endpoint)
    request_id = opaque_id("req_", turn.id)
    if conversation.stream:
        stream = EventFormat(envelope.stream_framing(request), envelope)
        pieces = _stream(
            adapter, stream, list(writer.events(asked, conversation, turn)), turn.error
        )
        return _response(envelope, stream.framing, pieces, request_id)
    if turn.error is not None:
        return provider_error(request, Failure(500, turn.error, request_id))
    return json_response(request, writer.whole(asked, conversation, turn), request_id)


def json_response(request: Request, document: Json, request_id: str) -> Response:
    return _response(envelope_of(request), Framing.WHOLE, [dumps(document)], request_id)


def _stream(
    adapter: Adapter, stream: EventFormat, events: list[Json], error: str | None
) -> list[bytes]:
    count_ends = adapter.dialect.grammar.end.count_in
    pieces = list(map(stream.encode, events))
    if error is None and count_ends is None:
        pieces.append(stream.encode_data(DONE))
    elif error is None and (trailer := adapter.envelope.trailer):
        pieces.append(stream.encode_data(trailer[1], trailer[0]))
    # A dialect may have reported the error already, in its terminal event.
    elif error is not None and not (count_ends and events and count_ends(events[-1], "")):
        pieces.append(stream.encode_error(Failure(500, error)))
    return stream.framer.punctuate(pieces, opens=True, closes=True)


def _response(
    envelope: Envelope, framing: Framing, pieces: list[bytes], request_id: str
) -> Response:
    media_type = EventFormat(framing, envelope).framer.media_type
    headers = [("content-type", media_type), (envelope.request_id_header, request_id)]
    if framing is Framing.SSE:
        headers.append(("cache-control", "no-cache"))
    chunks = [(end, 0.0) for end in accumulate(map(len, pieces))]
    return Response(200, headers, b"".join(pieces), chunks)
