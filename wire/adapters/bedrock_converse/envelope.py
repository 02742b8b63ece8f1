"""How Bedrock's runtime carries a model's calls, and Converse's among them."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from ...framing.framer import Framing
from ...hosts import BEDROCK
from ...json.exact import dumps
from ...json.shapes import Json, as_object, json_object, text_at
from ..base.envelope import Envelope, EventWrapper, Failure, Operation, counted_request

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Headers, Request
    from ...neutral.model import Conversation

# An ARN has slashes, which not every client escapes.
MODEL = r"/model/(?:[^/]+|arn:[^/]+/.+)"
_ERRORS = {
    401: "AccessDenied",
    403: "AccessDenied",
    404: "ResourceNotFound",
    408: "ModelTimeout",
    424: "ModelError",
    429: "Throttling",
    503: "ServiceUnavailable",
    529: "ServiceUnavailable",
}
# A stream has fewer kinds of exception.
_STREAM_ERRORS = {
    408: "modelStreamError",
    424: "modelStreamError",
    429: "throttling",
    503: "serviceUnavailable",
    529: "serviceUnavailable",
}
# Only its frame names a Converse event, but one of its members gives that name away.
_EVENT_NAMES = {
    "role": "messageStart",
    "start": "contentBlockStart",
    "delta": "contentBlockDelta",
    "contentBlockIndex": "contentBlockStop",
    "stopReason": "messageStop",
}


class BedrockEnvelope(Envelope):
    """The path holds the model, and its last segment says whether the response is streamed."""

    def __init__(
        self, whole: str, streamed: str, wrapper: EventWrapper | None, *operations: Operation
    ) -> None:
        super().__init__(
            vendor=BEDROCK,
            operations=operations,
            framings=(Framing.EVENT_STREAM,),
            newline=b"\n",
            wrapper=wrapper,
            request_id_header="x-amzn-requestid",
            sends_retry_after=False,
            model_in_path=r"(?<=/model/).+(?=/[\w-]+/?$)",
            # The models are listed by another service, on another host.
            models_path="",
        )
        self._whole, self._streamed = whole, streamed

    def path(self, conversation: Conversation) -> str:
        action = self._streamed if conversation.stream else self._whole
        return f"/model/{quote(conversation.model, safe='')}/{action}"

    def claims(self, request: Request) -> bool:
        # An InvokeModel body of another model's shape still needs its errors in this one.
        return "/model/" in request.endpoint.path and "amz-sdk-request" in dict(request.headers)

    def wrap_request(self, body: Json) -> Json:
        return {key: value for key, value in body.items() if key not in ("model", "stream")}

    def unwrap_request(self, body: Json, endpoint: Endpoint) -> Json:
        model, _, action = endpoint.operation.removeprefix("/model/").rpartition("/")
        return body | {"model": unquote(model), "stream": action == self._streamed}

    def error_body(self, failure: Failure) -> Json:
        return {"message": failure.message}

    def error_headers(self, failure: Failure) -> Headers:
        usual = "Validation" if failure.status < 500 else "InternalServer"
        return [("x-amzn-errortype", f"{_ERRORS.get(failure.status, usual)}Exception")]

    def event_name(self, event: Json) -> str:
        return next((name for key, name in _EVENT_NAMES.items() if key in event), "metadata")

    def error_event_name(self, failure: Failure) -> str:
        usual = "validation" if failure.status < 500 else "internalServer"
        return f"{_STREAM_ERRORS.get(failure.status, usual)}Exception"

    def model_list(self, request: Request, model: str) -> Json | None:
        return None

    def token_count(self, request: Request, count: Callable[[Request], int]) -> Json | None:
        given = as_object((json_object(request.body) or {}).get("input"))
        action, body = "/converse", dumps(given.get("converse"))
        with suppress(ValueError):
            if encoded := text_at(as_object(given.get("invokeModel")), "body"):
                action, body = "/invoke", b64decode(encoded)
        counted = counted_request(request, "/count-tokens", action)
        return counted and {"inputTokens": count(replace(counted, body=body))}


ENVELOPE = BedrockEnvelope(
    "converse",
    "converse-stream",
    None,
    Operation(rf"({MODEL}/converse(?:-stream)?)", ("POST",)),
    Operation(rf"({MODEL}/count-tokens)", ()),
)
