"""How OpenAI and Azure carry Responses."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ...json.shapes import Json, text_at
from ..base.envelope import Failure, Operation, counted_request
from ..base.lookalikes import is_model_call
from ..openai_chat.envelope import OpenAiEnvelope

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Request
    from ...neutral.model import Conversation
    from ..base.socket_calls import SocketCalls


class ResponsesEnvelope(OpenAiEnvelope):
    """OpenAI's envelope, with named events and with responses that can be fetched again."""

    def path(self, conversation: Conversation) -> str:
        return "/responses"

    def socket_calls(self) -> SocketCalls:
        from .socket_calls import ResponsesSocket

        return ResponsesSocket()

    def event_name(self, event: Json) -> str:
        return text_at(event, "type")

    def error_event(self, failure: Failure) -> Json:
        error = self.error_body(failure)["error"]
        code = error["code"] or error["type"]
        return {"type": "error", "code": code, "message": failure.message, "param": None}

    def token_count(self, request: Request, count: Callable[[Request], int]) -> Json | None:
        counted = counted_request(request, "/responses/input_tokens", "/responses")
        return counted and {"object": "response.input_tokens", "input_tokens": count(counted)}


def _confirm(endpoint: Endpoint, method: str, body: bytes) -> bool:
    if endpoint.operation.startswith("/deployments/"):
        return True
    return is_model_call(endpoint, method, body, usual="/resp_" in endpoint.operation)


ENVELOPE = ResponsesEnvelope(
    Operation(r"(/responses/(?:compact|input_tokens|[^/]+/(?:cancel|input_items)))", (), _confirm),
    Operation(r"((?:/deployments/[^/]+)?/responses)", ("POST",), _confirm),
    Operation(r"((?:/deployments/[^/]+)?/responses/[^/]+)", ("GET", "POST"), _confirm),
)
