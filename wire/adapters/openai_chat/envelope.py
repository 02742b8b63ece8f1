"""How OpenAI, Azure and the servers that copy them carry Chat Completions."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from ...framing.framer import Framing
from ...hosts import OPENAI, is_azure_host
from ...json.shapes import Json
from ..base.envelope import CREATED, Envelope, Failure, Operation, models_answer

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Request
    from ...neutral.model import Conversation

# The type and the code of an error, by its status.
_ERRORS: dict[int, tuple[str, str | None]] = {
    401: ("invalid_request_error", "invalid_api_key"),
    429: ("requests", "rate_limit_exceeded"),
}


class OpenAiEnvelope(Envelope):
    """Azure's form, with a deployment in the path and the version in the query, is one of these."""

    def __init__(self, *operations: Operation) -> None:
        super().__init__(
            vendor=OPENAI,
            operations=operations,
            framings=(Framing.SSE,),
            newline=b"\n",
            wrapper=None,
            request_id_header="x-request-id",
            model_in_path=r"(?<=/deployments/)[^/]+",
            models_path="/models",
        )

    def path(self, conversation: Conversation) -> str:
        return "/chat/completions"

    def key_header(self, sent: Request, recorded: list[str]) -> str:
        return "api-key" if "api-version=" in sent.endpoint.query else "authorization"

    def error_body(self, failure: Failure) -> Json:
        usual = "invalid_request_error" if failure.status < 500 else "server_error"
        kind, code = _ERRORS.get(failure.status, (usual, None))
        code = failure.code or code
        return {"error": {"message": failure.message, "type": kind, "param": None, "code": code}}

    def model_list(self, request: Request, model: str) -> Json | None:
        return models_answer(
            request,
            model,
            lambda name: {"id": name, "object": "model", "created": CREATED, "owned_by": "retape"},
            lambda entry: {"object": "list", "data": [entry]},
        )

    def relocated(self, endpoint: Endpoint, base: SplitResult) -> str:
        root = base.path or ("/openai" if is_azure_host(base.hostname or "") else "")
        if "api-version=" in endpoint.query and root == "/openai":
            return root + endpoint.operation
        operation = re.sub(r"^/(?:deployments|endpoints)/[^/]+(?=/)", "", endpoint.operation)
        return urlsplit(self.vendor.api_url(root, operation)).path
