"""How Anthropic and Vertex carry Messages."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import SplitResult

from ...framing.framer import Framing
from ...hosts import ANTHROPIC
from ...json.shapes import Json, present, text_at
from ..base.envelope import CREATED_AT, Envelope, Failure, Operation, counted_request, models_answer
from ..base.lookalikes import is_model_call

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Request
    from ...neutral.model import Conversation

_VERSION = "2026-10-21"
_THREADS_BETA = "message-threads-2026-08-12"
# Other APIs have `messages` too, under a thread or a channel.
_BASE = r"(?:^|/v\d\w*|/anthropic)"
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicEnvelope(Envelope):
    """Vertex's form, with the model in the path, is one of these."""

    def path(self, conversation: Conversation) -> str:
        return "/messages"

    def headers(self, conversation: Conversation, api_key: str) -> dict[str, str | None]:
        return {
            "authorization": api_key and f"Bearer {api_key}",
            "anthropic-version": _VERSION,
            "anthropic-beta": conversation.previous_id and _THREADS_BETA,
        }

    def key_header(self, sent: Request, recorded: list[str]) -> str:
        # Clients differ, and the candidate has to accept the one that was recorded.
        return "x-api-key" if "x-api-key" in recorded else "authorization"

    def claims(self, request: Request) -> bool:
        return bool(dict(request.headers).get("anthropic-version"))

    def event_name(self, event: Json) -> str:
        return text_at(event, "type")

    def error_body(self, failure: Failure) -> Json:
        usual = "invalid_request_error" if failure.status < 500 else "api_error"
        details = {"error_code": failure.code} if failure.code else None
        kind = _ERRORS.get(failure.status, usual)
        error = present(type=kind, message=failure.message, details=details)
        return present(type="error", error=error, request_id=failure.request_id)

    def model_list(self, request: Request, model: str) -> Json | None:
        page = {"has_more": False, "first_id": model, "last_id": model}
        return models_answer(request, model, _model, lambda entry: {"data": [entry], **page})

    def token_count(self, request: Request, count: Callable[[Request], int]) -> Json | None:
        counted = counted_request(request, "/messages/count_tokens", "/messages")
        counted = counted or counted_request(request, "/count-tokens:rawPredict", "/any:rawPredict")
        return counted and {"input_tokens": count(counted)}

    def unwrap_request(self, body: Json, endpoint: Endpoint) -> Json:
        in_path = endpoint.operation.partition("/models/")[2].partition(":")[0]
        return body | {"model": in_path} if in_path and not text_at(body, "model") else body

    def obstacle(self, request: Request, base_url: str) -> str | None:
        if not _is_vertex(request.endpoint) or base_url.rstrip("/").endswith("/anthropic"):
            return None
        return "it is in Vertex's form, which needs a base URL that ends in /publishers/anthropic"

    def relocated(self, endpoint: Endpoint, base: SplitResult) -> str:
        if _is_vertex(endpoint):
            return base.path + endpoint.operation
        return super().relocated(endpoint, base)


def _is_vertex(endpoint: Endpoint) -> bool:
    return endpoint.operation.endswith("awPredict")


def _model(name: str) -> Json:
    return {
        "type": "model",
        "id": name,
        "display_name": name,
        "created_at": CREATED_AT,
        "lifecycle": "active",
    }


ENVELOPE = AnthropicEnvelope(
    vendor=ANTHROPIC,
    operations=(
        Operation(_BASE + r"(/messages)", ("POST",), is_model_call),
        Operation(_BASE + r"(/messages/(?:count_tokens|batches.*))", (), is_model_call),
        Operation(r"/anthropic(/models/count-tokens:rawPredict)", ()),
        Operation(r"/anthropic(/models/[^:]+:(?:streamR|r)awPredict)", ("POST",)),
    ),
    framings=(Framing.SSE,),
    newline=b"\n",
    wrapper=None,
    request_id_header="request-id",
    model_in_path=r"(?<=/models/)[^:]+(?=:)",
    models_path="/models",
)
