"""Points a recorded request at another provider or model, and says when that cannot work."""

import re
from contextlib import suppress
from hashlib import blake2b
from urllib.parse import unquote, urlsplit

from ..adapters.base.envelope import Envelope
from ..adapters.registry import adapter_at
from ..hosts import VERSION
from ..http.exchange import Headers, Request, header, without
from ..json.exact import dumps
from ..json.shapes import as_object, json_object, objects
from ..json.spans import members
from ..neutral.model import Reasoning, ToolCall
from ..provider.errors import envelope_of
from ..provider.signatures import waives_signature
from ..reader import read_request, turn_adapter

_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
# These describe one attempt. A provider would answer a known idempotency key from its cache.
_ATTEMPT_HEADERS = (
    "accept-encoding",
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "idempotency-key",
    "x-amz-content-sha256",
    "x-amz-date",
    "x-stainless-retry-count",
)
_ACCOUNT_HEADERS = (
    "openai-organization",
    "openai-project",
    "chatgpt-account-id",
    "x-goog-user-project",
)
# Gemini signs text parts too, and the neutral model does not keep those signatures.
_THOUGHT_SIGNATURE = re.compile(rb'"thought(?:S|_s)ignature"\s*:\s*"([^"]+)"')
_STORED_FILE = re.compile(
    rb'"file_id"\s*:\s*"file[-_]|"vector_store_ids"\s*:\s*\[\s*"'
    rb'|"file(?:U|_u)ri"\s*:\s*"https://generativelanguage\.'
)


def question_digest(request: Request) -> str:
    """Equal for requests that ask the same, of whichever provider and model."""
    body, endpoint = request.body, request.endpoint
    if document := json_object(body):
        with suppress(ValueError):
            body = dumps({k: v for k, v in document.items() if k != "model"}, sort_keys=True)
    method = endpoint.operation.rpartition("/")[2].rpartition(":")[2]
    return blake2b(method.encode(errors="replace") + body, digest_size=12).hexdigest()


def same_origin(request: Request, base_url: str) -> bool:
    return urlsplit(request.url.lower())[:2] == urlsplit(base_url.lower())[:2]


def obstacle(request: Request, base_url: str) -> str | None:
    """Why the request cannot be sent there, if it cannot."""
    if not (adapter := turn_adapter(request)):
        return "it is not a model call"
    if not (conversation := read_request(request)):
        return "its body cannot be read"
    body = json_object(request.body) or {}
    if conversation.hidden_history:
        return "it depends on history that the provider stored"
    if body.get("background") is True:
        return "its answer is made in the background"
    if isinstance(body.get("agent"), str):
        return "the provider would run one of its own agents"
    kinds = [tool.get("type") for _, tool in objects(body.get("tools"))]
    if body.get("mcp_servers") or "mcp" in kinds or "mcp_server" in kinds:
        return "the provider would run its MCP tools"
    if same_origin(request, base_url):
        return None
    parts = [part for message in conversation.messages for part in message.parts]
    signatures = [part.signature for part in parts if isinstance(part, Reasoning | ToolCall)]
    signatures += [s.decode(errors="replace") for s in _THOUGHT_SIGNATURE.findall(request.body)]
    if any(signature and not waives_signature(signature) for signature in signatures):
        return "it holds another provider's signatures"
    if any(isinstance(part, Reasoning) and part.id for part in parts):
        return "it names reasoning that another provider stored"
    if as_object(body.get("prompt")) or _STORED_FILE.search(request.body):
        return "it names a prompt or file that another provider stored"
    there = adapter_at(base_url, adapter.protocol)
    if there is not adapter and there.envelope.vendor.serves(base_url):
        return "that provider carries the protocol in another form"
    return adapter.envelope.obstacle(request, base_url)


def retarget(request: Request, base_url: str, model: str | None) -> Request:
    """The body keeps every byte but the model's name."""
    endpoint, base = request.endpoint, urlsplit(base_url.rstrip("/"))
    envelope, at_home = envelope_of(request), same_origin(request, base_url)
    path = endpoint.path if at_home and not base.path else envelope.relocated(endpoint, base)
    path = re.sub("%3[aA]", ":", path)
    if model:
        path = envelope.with_model(path, model)
    body = request.body
    if named := model or _deployment_left_behind(request, envelope, path):
        body = _body_with_model(body, named, add=not re.search(envelope.model_in_path, path))
    # Azure's dated versions mean nothing where the path has a version.
    dated = at_home or not re.search(VERSION, path)
    query = [p for p in endpoint.query.split("&") if dated or not p.startswith("api-version=")]
    url = base._replace(path=path, query="&".join(query)).geturl()
    headers = without(request.headers, *_ATTEMPT_HEADERS, *(() if at_home else _ACCOUNT_HEADERS))
    return Request(request.method, url, headers, body)


def key_header(recorded: Request, sent: Request, key: str) -> Headers:
    """The header that this provider was given its key in, or else the one that its SDK uses."""
    used = [name for name in _KEY_HEADERS if header(recorded.headers, name)]
    if used and same_origin(recorded, sent.url):
        name = used[0]
    elif "/projects/" in sent.endpoint.path:
        name = "authorization"
    else:
        name = envelope_of(sent).key_header(sent, used)
    return [(name, f"Bearer {key}" if name == "authorization" else key)]


def _deployment_left_behind(request: Request, envelope: Envelope, path: str) -> str | None:
    """Azure needs no model in the body, and every other provider does."""
    in_path = re.compile(envelope.model_in_path).search
    recorded = in_path(request.endpoint.operation)
    if not recorded or in_path(path) or "model" in (json_object(request.body) or {}):
        return None
    return unquote(recorded[0])


def _body_with_model(body: bytes, model: str, *, add: bool) -> bytes:
    # Latin-1 keeps character offsets equal to byte offsets.
    text = body.decode("latin-1")
    opening = text.index("{")
    found = [member for member in members(text, opening) if member.key == "model"]
    for member in reversed(found):
        body = body[: member.start] + dumps(model) + body[member.end :]
    if add and not found:
        return b'%s"model":%s,%s' % (body[: opening + 1], dumps(model), body[opening + 1 :])
    return body
