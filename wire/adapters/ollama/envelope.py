"""How Ollama carries its own protocol."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ...framing.framer import Framing
from ...hosts import OLLAMA
from ...json.shapes import Json, json_object, text_at
from ..base.envelope import CREATED_AT, NOWHERE, Envelope, Failure, Operation

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Request
    from ...neutral.model import Conversation

_OTHER_PATHS = re.compile(r"/api/(tags|show|version|ps|chat|generate)/?$")
_MODEL = re.compile(rb'"model"\s*:\s*"')
# With neither, the request only loads or unloads the model.
_INPUT = re.compile(rb'"(?:messages"\s*:\s*\[\s*\{|prompt"\s*:\s*"[^"])')
# A web app's `/api/chat` is usually the AI SDK's, whose messages have parts.
_UI_MESSAGES = re.compile(rb'"trigger"\s*:\s*"(?:submit|regenerate)-message"')


class OllamaEnvelope(Envelope):
    """A stream has one JSON object a line, and an error is an object with one string."""

    def path(self, conversation: Conversation) -> str:
        return "/chat"

    def claims(self, request: Request) -> bool:
        found = _OTHER_PATHS.search(request.endpoint.path)
        return bool(found and (request.method == "GET" or _MODEL.search(request.body)))

    def error_body(self, failure: Failure) -> Json:
        return {"error": failure.message}

    def model_list(self, request: Request, model: str) -> Json | None:
        """Clients also ask for a model's abilities, or have it loaded, before their first turn."""
        found = _OTHER_PATHS.search(request.endpoint.path)
        asked = text_at(json_object(request.body) or {}, "model")
        entry: Json = {"name": model, "model": model, "modified_at": CREATED_AT, "details": {}}
        loaded = {"model": asked, "created_at": CREATED_AT, "done": True, "done_reason": "load"}
        answers: dict[str, Json] = {
            "tags": {"models": [entry]},
            "ps": {"models": [entry]},
            "version": {"version": "0.0.0"},
            "show": {
                "capabilities": ["completion", "tools", "thinking"],
                "details": {},
                "model_info": {},
            },
            "chat": loaded | {"message": {"role": "assistant", "content": ""}},
            "generate": loaded | {"response": ""},
        }
        return answers[found[1]] if found else None


def _confirm(endpoint: Endpoint, method: str, body: bytes) -> bool:
    asks_for_turn = method == "POST" and _MODEL.search(body) and _INPUT.search(body)
    return bool(asks_for_turn) and not _UI_MESSAGES.search(body)


ENVELOPE = OllamaEnvelope(
    vendor=OLLAMA,
    operations=(Operation(r"/api(/(?:chat|generate))", ("POST",), _confirm),),
    framings=(Framing.NDJSON,),
    newline=b"\n",
    wrapper=None,
    # Only Ollama's hosted service sends one.
    request_id_header="x-request-id",
    model_in_path=NOWHERE,
    models_path="/tags",
)
