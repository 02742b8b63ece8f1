"""How the Gemini API and Vertex carry generateContent."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, parse_qs, quote

from ...framing.framer import Framing
from ...hosts import GEMINI, VERSION
from ...json.exact import dumps
from ...json.shapes import Json, json_object
from ..base.envelope import Envelope, Failure, Operation, counted_request, models_answer

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Request
    from ...neutral.model import Conversation

_MODEL = r"/(?:models|tunedModels|endpoints)/[^:]+:"
_RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo"
_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    501: "UNIMPLEMENTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class GeminiEnvelope(Envelope):
    """The path holds the model, and says whether the response is streamed."""

    def path(self, conversation: Conversation) -> str:
        model = quote(conversation.model, safe="/@")
        if not model.startswith(("models/", "tunedModels/", "publishers/", "projects/")):
            model = f"models/{model}"
        method = "streamGenerateContent?alt=sse" if conversation.stream else "generateContent"
        return f"/{model}:{method}"

    def headers(self, conversation: Conversation, api_key: str) -> dict[str, str | None]:
        return {"x-goog-api-key": api_key}

    def key_header(self, sent: Request, recorded: list[str]) -> str:
        return "x-goog-api-key"

    def claims(self, request: Request) -> bool:
        in_query = re.search(r"(?:^|&)key=", request.endpoint.query)
        return bool(in_query or dict(request.headers).get("x-goog-api-key"))

    def stream_framing(self, request: Request) -> Framing:
        asks_for_sse = parse_qs(request.endpoint.query).get("alt") == ["sse"]
        return Framing.SSE if asks_for_sse else Framing.JSON_ARRAY

    def error_body(self, failure: Failure) -> Json:
        kind = _ERRORS.get(
            failure.status, "INVALID_ARGUMENT" if failure.status < 500 else "INTERNAL"
        )
        error: Json = {"code": failure.status, "message": failure.message, "status": kind}
        if failure.retry_after is not None:
            error["details"] = [{"@type": _RETRY_INFO, "retryDelay": f"{failure.retry_after:g}s"}]
        return {"error": error}

    def model_list(self, request: Request, model: str) -> Json | None:
        return models_answer(request, model, _model, lambda entry: {"models": [entry]})

    def token_count(self, request: Request, count: Callable[[Request], int]) -> Json | None:
        if not (counted := counted_request(request, ":countTokens", ":generateContent")):
            return None
        if inner := (json_object(request.body) or {}).get("generateContentRequest"):
            counted.body = dumps(inner)
        return {"totalTokens": count(counted)}

    def relocated(self, endpoint: Endpoint, base: SplitResult) -> str:
        recorded = re.search(rf"({VERSION})/(?:models|tunedModels)/", endpoint.path)
        version = recorded[1] if recorded else "/v1beta"
        return base.path + ("" if re.search(VERSION, base.path) else version) + endpoint.operation

    def with_model(self, path: str, model: str) -> str:
        root, operation = re.split(f"(?={_MODEL})", path, maxsplit=1)
        if model.startswith("tunedModels/"):
            return f"{root}/{quote(model)}:{operation.rpartition(':')[2]}"
        operation = re.sub(r"^/(?:tunedModels|endpoints)/[^:]+(?=:)", "/models/any", operation)
        return super().with_model(root + operation, model)


def _model(name: str) -> Json:
    methods = ["generateContent", "countTokens"]
    return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods}


ENVELOPE = GeminiEnvelope(
    vendor=GEMINI,
    operations=(
        Operation(rf"({_MODEL}(?:streamG|g)enerateContent)", ("POST",)),
        Operation(rf"({_MODEL}(?:countTokens|\w*[eE]mbedContents?))", ()),
    ),
    framings=(Framing.SSE, Framing.JSON_ARRAY),
    newline=b"\r\n",
    wrapper=None,
    # Gemini names its responses in the body alone, but gateways before it add OpenAI's header.
    request_id_header="x-request-id",
    model_in_path=r"(?<=/models/)[^:]+(?=:)",
    models_path="/models",
)
