"""Faults that stand in for the provider's answer."""

import math
from dataclasses import replace
from http.client import responses as REASONS

from ..wire.adapters.base.composition import opaque_id
from ..wire.adapters.base.envelope import Failure
from ..wire.edit.draft import View
from ..wire.http.exchange import Ending, Response
from ..wire.json.exact import dumps
from ..wire.mcp.json_rpc import error_answer, message_in
from ..wire.mcp.messages import failed_call
from ..wire.provider.errors import envelope_of, gateway_error, provider_error
from .fault import FaultSpec

_RATE_LIMIT_SECONDS = 1


def error_message(status: int) -> str:
    reason = "Overloaded" if status == 529 else REASONS.get(status, f"Error {status}")
    return f"{reason} (injected by retape)"


def status(spec: FaultSpec, view: View) -> Response:
    code = int(spec.kind.name)
    names_a_wait = code == 429 and envelope_of(view.request).sends_retry_after
    wait = spec.options.get("retry-after", _RATE_LIMIT_SECONDS if names_a_wait else None)
    if spec.options.get("body", "html" if code == 502 else "json") == "html":
        return gateway_error(code, wait)
    return error_with(code, wait, spec, view)


def error_with(code: int, wait: float | None, spec: FaultSpec, view: View) -> Response:
    request_id = opaque_id("req_", spec.text, len(view.request.body))
    response = provider_error(view.request, Failure(code, error_message(code), request_id, wait))
    if rpc := message_in(view.request):
        body = dumps(error_answer(rpc.get("id"), error_message(code)))
        return replace(response, body=body, chunks=[])
    return response


def mcp_error(spec: FaultSpec, view: View) -> Response:
    return failed_call(message_in(view.request) or {}, f"Error: {error_message(500)}")


def timeout(spec: FaultSpec, view: View) -> Response:
    return Response(0, end_ms=spec.options.get("seconds", math.inf) * 1000, ending=Ending.CUT)
