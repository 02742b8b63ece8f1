"""Error responses in each provider's own shape, so that SDKs raise and retry as in production."""

import math
from http.client import responses as REASONS
from typing import Any

from .endpoints import Protocol
from .http.exchange import Headers, Response
from .json.exact import dumps

# The type and the code.
_OPENAI: dict[int, tuple[str, str | None]] = {
    401: ("invalid_request_error", "invalid_api_key"),
    429: ("requests", "rate_limit_exceeded"),
}
_ANTHROPIC = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_GEMINI = {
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
_RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo"


def error_object(protocol: Protocol | None, status: int, message: str) -> dict[str, Any]:
    """Opaque traffic gets OpenAI's shape, which most gateways share."""
    ours = status < 500
    if protocol is Protocol.ANTHROPIC:
        kind = _ANTHROPIC.get(status, "invalid_request_error" if ours else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
    if protocol is Protocol.GEMINI:
        kind = _GEMINI.get(status, "INVALID_ARGUMENT" if ours else "INTERNAL")
        return {"error": {"code": status, "message": message, "status": kind}}
    kind, code = _OPENAI.get(status, ("invalid_request_error" if ours else "server_error", None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_response(protocol: Protocol | None, status: int, message: str) -> Response:
    body = dumps(error_object(protocol, status, message))
    return Response(status, [("content-type", "application/json")], body)


def response_headers(protocol: Protocol | None, media_type: str, request_id: str) -> Headers:
    """Gemini names its responses in the body alone, but gateways before it add OpenAI's header."""
    id_header = "request-id" if protocol is Protocol.ANTHROPIC else "x-request-id"
    headers = [("content-type", media_type), (id_header, request_id)]
    if media_type.startswith("text/event-stream"):
        headers.append(("cache-control", "no-cache"))
    return headers


def provider_error(
    protocol: Protocol | None,
    status: int,
    message: str,
    request_id: str,
    retry_after: float | None = None,
    code: str | None = None,
) -> Response:
    """An error as the provider itself sends it. `code` names a cause that SDKs act on."""
    document = error_object(protocol, status, message)
    headers = response_headers(protocol, "application/json", request_id)
    error = document["error"]
    if protocol is Protocol.ANTHROPIC:
        document["request_id"] = request_id
        error |= {"details": {"error_code": code}} if code else {}
    elif protocol is Protocol.GEMINI:
        if retry_after is not None:
            error["details"] = [{"@type": _RETRY_INFO, "retryDelay": f"{retry_after:g}s"}]
    elif code:
        error["code"] = code
    body = dumps(document)
    return Response(status, headers + _retry_headers(retry_after), body, [(len(body), 0.0)])


def gateway_error(status: int, retry_after: float | None = None) -> Response:
    """The page of a load balancer that could not reach the provider."""
    title = f"{status} {REASONS.get(status, 'Error')}"
    body = (
        f"<html>\r\n<head><title>{title}</title></head>\r\n"
        f"<body>\r\n<center><h1>{title}</h1></center>\r\n</body>\r\n</html>\r\n"
    ).encode()
    headers = [("content-type", "text/html"), *_retry_headers(retry_after)]
    return Response(status, headers, body, [(len(body), 0.0)])


def _retry_headers(seconds: float | None) -> Headers:
    if seconds is None:
        return []
    # Retry-After holds whole seconds. The SDKs prefer the finer header where there is one.
    headers = [("retry-after", str(math.ceil(seconds)))]
    if seconds % 1:
        headers.append(("retry-after-ms", str(round(seconds * 1000))))
    return headers


def error_event(protocol: Protocol | None, status: int, message: str) -> dict[str, Any]:
    """The event that reports an error inside a stream that began with a 200."""
    document = error_object(protocol, status, message)
    if protocol is not Protocol.OPENAI_RESPONSES:
        return document
    error = document["error"]
    code = error["code"] or error["type"]
    return {"type": "error", "code": code, "message": message, "param": None}
