"""Error responses in each provider's own shape, so that SDKs raise and retry as in production."""

import math
from http.client import responses as REASONS

from ..adapters.base.envelope import Envelope, Failure
from ..adapters.registry import ADAPTERS, COMMON
from ..http.exchange import Headers, Request, Response
from ..json.exact import dumps
from ..mcp.json_rpc import error_answer, message_in


def envelope_of(request: Request) -> Envelope:
    """By the path, or for a path that providers share, by what the SDK added to the request."""
    claiming = (adapter for adapter in ADAPTERS.values() if adapter.envelope.claims(request))
    return (request.endpoint.adapter or next(claiming, COMMON)).envelope


def error_response(request: Request, status: int, message: str) -> Response:
    """An error of retape's own, in a shape from which the SDK shows the message."""
    if rpc := message_in(request):
        body = dumps(error_answer(rpc.get("id"), message))
        return Response(status, [("content-type", "application/json")], body)
    envelope, failure = envelope_of(request), Failure(status, message)
    headers = [("content-type", "application/json"), *envelope.error_headers(failure)]
    return Response(status, headers, dumps(envelope.error_body(failure)))


def provider_error(request: Request, failure: Failure) -> Response:
    """An error as the provider itself sends it."""
    envelope = envelope_of(request)
    headers = [("content-type", "application/json"), *envelope.error_headers(failure)]
    if failure.request_id:
        headers.append((envelope.request_id_header, failure.request_id))
    headers += _retry_headers(failure.retry_after)
    body = dumps(envelope.error_body(failure))
    return Response(failure.status, headers, body, [(len(body), 0.0)])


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
