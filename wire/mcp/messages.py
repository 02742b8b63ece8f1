"""What is MCP's own in a JSON-RPC request, on whichever transport it came."""

import re
from collections.abc import Iterator
from typing import Any

from ..http.exchange import Request, Response, header
from ..json.exact import dumps
from ..json.shapes import Json, as_object, objects, text_at, value_at
from .json_rpc import message_in

SESSION_HEADER = "mcp-session-id"
# The requests of a server on stdin and stdout are stored under this, and then its name.
STDIO_ORIGIN = "mcp://stdio"
# These open a session, and must be the first that a server gets.
OPENING = ("initialize", "notifications/initialized")
CANCELLED = "notifications/cancelled"
CALL_TOOL, LIST_TOOLS = "tools/call", "tools/list"
_LISTEN = "subscriptions/listen"

_METHOD = re.compile(
    r"initialize|ping|server/discover"
    r"|(?:completion|logging|notifications|prompts|resources|subscriptions|tools)/.+"
)
# Members of `_meta` that name an attempt, a trace or the client, and change no answer.
_BOOKKEEPING = re.compile(
    r"progressToken|traceparent|tracestate|baggage|sentry-trace|(?:call|item|session|thread|window)Id"
    r"|io\.modelcontextprotocol/clientInfo|claudecode/.*|x-codex-.*"
)


def is_mcp(request: Request) -> bool:
    if header(request.headers, SESSION_HEADER) or header(request.headers, "mcp-protocol-version"):
        return True
    return bool(_METHOD.fullmatch(method_of(request))) or request.url.startswith(STDIO_ORIGIN)


def method_of(request: Request) -> str:
    """Empty unless it posts a JSON-RPC request or notification."""
    return text_at(message_in(request) or {}, "method")


def cancelled_id(message: Json) -> Any:
    """None unless the message cancels a request."""
    is_cancel = message.get("method") == CANCELLED
    return value_at(message, ("params", "requestId")) if is_cancel else None


def drop_bookkeeping(message: Json) -> None:
    """Leaves a client's message with only what it asks."""
    if "method" not in message:
        # A client's roots are its working folders, which differ from machine to machine.
        as_object(message.get("result")).pop("roots", None)
        return
    if message.get("id") is not None:
        message["id"] = 0
    params = as_object(message.get("params"))
    meta = as_object(params.get("_meta"))
    for name in list(filter(_BOOKKEEPING.fullmatch, meta)):
        del meta[name]
    unheeded = {OPENING[0]: "clientInfo", CANCELLED: "requestId"}.get(text_at(message, "method"))
    params.pop(unheeded or "", None)
    if not meta:
        params.pop("_meta", None)
    if message.get("params") == {}:
        del message["params"]


def is_standing(request: Request) -> bool:
    """Whether its stream has no answer to end it, and carries what the server says unasked."""
    if request.method == "GET":
        accepted = header(request.headers, "accept") or ""
        wants_events = accepted.startswith("text/event-stream") and not request.endpoint.protocol
        return wants_events or is_mcp(request)
    return method_of(request) == _LISTEN


def goes_by_message(request: Request) -> bool:
    """Whether it is JSON-RPC or a standing stream, whose answers are a series of messages."""
    if request.method == "POST":
        return message_in(request) is not None
    return is_standing(request) or is_mcp(request)


def stock_answer(request: Request) -> Response | None:
    """For a request that a client sends or not as its timing falls, and that changes nothing."""
    message = message_in(request) or {}
    if message.get("method") == "ping":
        pong: Json = {"jsonrpc": "2.0", "id": message.get("id"), "result": {}}
        return Response(200, [("content-type", "application/json")], dumps(pong))
    if message.get("method") == CANCELLED:
        return Response(202)
    # With 405, a server says that it has no standing stream, or that its sessions do not end.
    is_optional = request.method in ("GET", "DELETE") and not request.url.startswith(STDIO_ORIGIN)
    return Response(405) if is_optional and is_mcp(request) else None


def failed_call(message: Json, text: str) -> Response:
    """MCP reports a tool's failure inside a result, so that the model can be shown it."""
    result = {
        "content": [{"type": "text", "text": text}],
        "isError": True,
        "resultType": "complete",
    }
    body = dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result})
    return Response(200, [("content-type", "application/json")], body)


def read_only_tools(answer: Json) -> Iterator[str]:
    """Those that an answer to `tools/list` says have no effects."""
    for _, tool in objects(value_at(answer, ("result", "tools"))):
        if value_at(tool, ("annotations", "readOnlyHint")) is True:
            yield text_at(tool, "name")


def tool_called(message: Json) -> tuple[str, Any]:
    params = as_object(message.get("params"))
    return text_at(params, "name"), params.get("arguments", {})


def resumes_call(message: Json) -> bool:
    """Whether it is a call that the server asked to have again, with more input."""
    return not {"inputResponses", "requestState"}.isdisjoint(as_object(message.get("params")))


def call_status(answer: Json) -> str:
    """What an answer to `tools/call` makes of the execution."""
    result = as_object(answer.get("result"))
    if result.get("resultType") == "input_required":
        return "started"
    return "failed" if "error" in answer or result.get("isError") else "finished"
