"""Tells a model's traffic from that of the agent's tools."""

import re
from functools import lru_cache

from ..adapters.base.socket_calls import SocketCalls
from ..hosts import is_provider_host
from ..json.shapes import json_object
from .endpoints import authority_of, locate
from .exchange import Request

_INPUTS = frozenset({"documents", "input", "messages", "prompt"})
_MODEL_LIST = re.compile(r"/v1/models(?:/[^/]+)?$")


def is_for_model(request: Request) -> bool:
    """Also true of embeddings, and of a protocol that retape does not read."""
    endpoint = request.endpoint
    if endpoint.protocol or request.method != "POST":
        return bool(endpoint.protocol)
    names_model = b'"model"' in request.body and _names_model(request.body)
    return names_model or endpoint.operation.endswith("/embeddings")


# Routing, recording and the transcript each ask this of one request.
@lru_cache(maxsize=4)
def _names_model(body: bytes) -> bool:
    members = json_object(body) or {}
    return isinstance(members.get("model"), str) and not _INPUTS.isdisjoint(members)


def lists_models(request: Request) -> bool:
    return request.method == "GET" and bool(_MODEL_LIST.search(request.endpoint.path))


def socket_calls_at(request: Request) -> SocketCalls | None:
    """For a WebSocket's opening request: how it carries model calls, if it does."""
    endpoint = locate(request.url)
    takes_calls = endpoint.adapter and endpoint.turn_methods == ("POST",)
    return endpoint.adapter.envelope.socket_calls() if endpoint.adapter and takes_calls else None


def is_forwarded(route: str) -> bool:
    """Whether a route of this name stands for a host that the client named, not a base URL."""
    return ":" in route


def is_tool_traffic(request: Request) -> bool:
    """Whether it came by no base URL, and is for neither a model nor a model's provider."""
    if not is_forwarded(request.route) or is_for_model(request):
        return False
    return not is_provider_host(authority_of(request.url))
