"""How the Gemini API and Vertex carry Interactions."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import SplitResult

from ...framing.framer import Framing
from ...hosts import GEMINI, VERSION
from ...json.shapes import Json, text_at
from ...stream.grammar import DONE
from ..base.envelope import NOWHERE, Envelope, Failure, Operation
from ..gemini.envelope import ENVELOPE as GENERATE_CONTENT

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Request
    from ...neutral.model import Conversation

_ERRORS = {
    401: "authentication",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    409: "aborted",
    429: "rate_limit_exceeded",
    499: "cancelled",
    501: "unimplemented",
    503: "service_unavailable",
    504: "deadline_exceeded",
}
# Chat and customer services have `interactions` too, but seldom under such a version.
_GOOGLES_PREFIX = re.compile(r"/v\d(?:alpha|beta)\d?(?:/projects/[^/]+/locations/[^/]+)?$")
_ANSWERER = re.compile(rb'"(?:model|agent)"\s*:\s*"')
_INPUT = re.compile(rb'"(?:input|previous_interaction_id|continuation_token)"\s*:')


class InteractionsEnvelope(Envelope):
    """Gemini's hosts, keys and model list, with errors and named events of its own."""

    def path(self, conversation: Conversation) -> str:
        return "/interactions"

    def headers(self, conversation: Conversation, api_key: str) -> dict[str, str | None]:
        return GENERATE_CONTENT.headers(conversation, api_key)

    def key_header(self, sent: Request, recorded: list[str]) -> str:
        return GENERATE_CONTENT.key_header(sent, recorded)

    def model_list(self, request: Request, model: str) -> Json | None:
        return GENERATE_CONTENT.model_list(request, model)

    def error_body(self, failure: Failure) -> Json:
        usual = "invalid_request" if failure.status < 500 else "api_error"
        code = failure.code or _ERRORS.get(failure.status, usual)
        return {"error": {"code": code, "message": failure.message}}

    def error_event(self, failure: Failure) -> Json:
        return {"event_type": "error", **self.error_body(failure)}

    def event_name(self, event: Json) -> str:
        return text_at(event, "event_type")

    def relocated(self, endpoint: Endpoint, base: SplitResult) -> str:
        version = "" if re.search(VERSION, base.path) else "/v1beta"
        return base.path + version + endpoint.operation


def _confirm(endpoint: Endpoint, method: str, body: bytes) -> bool:
    if endpoint.at_provider:
        return True
    if endpoint.operation == "/interactions":
        return method == "POST" and bool(_ANSWERER.search(body) and _INPUT.search(body))
    return bool(_GOOGLES_PREFIX.search(endpoint.prefix))


ENVELOPE = InteractionsEnvelope(
    vendor=GEMINI,
    operations=(
        Operation(r"(/interactions)", ("POST",), _confirm),
        Operation(r"(/interactions/[^/]+)", ("GET",), _confirm),
        Operation(r"(/interactions/[^/]+/cancel)", (), _confirm),
    ),
    framings=(Framing.SSE,),
    newline=b"\n",
    wrapper=None,
    request_id_header=GENERATE_CONTENT.request_id_header,
    trailer=("done", DONE),
    model_in_path=NOWHERE,
    models_path=GENERATE_CONTENT.models_path,
)
