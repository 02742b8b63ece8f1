"""What a provider serves besides turns, and the habits in which providers differ."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import unquote

from .composing import CREATED, json_object, opaque_id
from .endpoints import Protocol
from .http.exchange import Request, header
from .json.exact import dumps
from .json.shapes import Json
from .neutral.model import Reasoning

_MODELS = re.compile(r"/models(?:/([^:]+?))?/?$")
_GEMINI_KEY = re.compile(r"(?:^|&)key=")
# A token count's operation, and the one that answers the same body with a turn.
_COUNTS = {
    "/responses/input_tokens": "/responses",
    "/messages/count_tokens": "/messages",
    "/count-tokens:rawPredict": "/any:rawPredict",
    ":countTokens": ":generateContent",
}


def protocol_of(request: Request) -> Protocol | None:
    """By the path, or for a path that providers share, by the SDK's headers."""
    if request.endpoint.protocol:
        return request.endpoint.protocol
    if header(request.headers, "anthropic-version"):
        return Protocol.ANTHROPIC
    if header(request.headers, "x-goog-api-key") or _GEMINI_KEY.search(request.endpoint.query):
        return Protocol.GEMINI
    return None


def asks_for_turn(request: Request) -> bool:
    return request.method == "POST" and request.endpoint.gives_turn


def counted_request(request: Request) -> Request | None:
    """For a token count, the request whose tokens are to be counted."""
    endpoint = request.endpoint
    for counting, generating in _COUNTS.items():
        if request.method == "POST" and endpoint.protocol and endpoint.operation.endswith(counting):
            inner = (json_object(request.body) or {}).get("generateContentRequest")
            url = unquote(endpoint.path).replace(counting, generating)
            return replace(request, url=url, body=dumps(inner) if inner else request.body)
    return None


def token_count(request: Request, count: int) -> Json:
    protocol = request.endpoint.protocol
    if protocol is Protocol.OPENAI_RESPONSES:
        return {"object": "response.input_tokens", "input_tokens": count}
    return {"totalTokens" if protocol is Protocol.GEMINI else "input_tokens": count}


def models(request: Request, name: str) -> Json | None:
    """The list that holds this one model, or the model that the path names."""
    found = _MODELS.search(request.endpoint.path)
    if request.method != "GET" or not found:
        return None
    protocol = protocol_of(request)
    model = _model(protocol, unquote(found[1] or name))
    if found[1]:
        return model
    if protocol is Protocol.ANTHROPIC:
        return {"data": [model], "has_more": False, "first_id": name, "last_id": name}
    return (
        {"models": [model]} if protocol is Protocol.GEMINI else {"object": "list", "data": [model]}
    )


def _model(protocol: Protocol | None, name: str) -> Json:
    if protocol is Protocol.ANTHROPIC:
        return {
            "type": "model",
            "id": name,
            "display_name": name,
            "created_at": f"{datetime.fromtimestamp(CREATED, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "lifecycle": "active",
        }
    if protocol is Protocol.GEMINI:
        methods = ["generateContent", "countTokens"]
        return {
            "name": f"models/{name}",
            "displayName": name,
            "supportedGenerationMethods": methods,
        }
    return {"id": name, "object": "model", "created": CREATED, "owned_by": "retape"}


def unknown_previous(protocol: Protocol) -> tuple[int, str]:
    """The status and code on which an SDK sends the whole history again."""
    if protocol is Protocol.ANTHROPIC:
        return 404, "thread_not_found"
    return 400, "previous_response_not_found"


def signs_calls(protocol: Protocol) -> bool:
    """Whether a turn's signature is on its first call, and not on its reasoning."""
    return protocol is Protocol.GEMINI


def reasoning(protocol: Protocol, text: str, signature: str) -> Reasoning:
    if protocol is Protocol.OPENAI_RESPONSES:
        return Reasoning(text, opaque_id("rs_", signature), signature)
    return Reasoning(text, signature=signature if protocol is Protocol.ANTHROPIC else None)
