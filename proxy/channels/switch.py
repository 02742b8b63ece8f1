"""Hands a request to its session, by way of a channel if it opens one or belongs to one."""

from functools import partial

from ...wire.coding_agents import falls_back_on_http
from ...wire.http.exchange import Request, header
from ...wire.http.traffic import socket_calls_at
from ...wire.mcp.messages import is_mcp, is_standing
from ..pipeline import Call, own_error
from ..session import Session
from ..transports.connection import Connection, SocketConnection
from .event_stream import MAILBOX, EventStreamLink

# Codex falls back on HTTP at once after a 426, and after nothing else.
_USE_HTTP = 426


async def deliver(session: Session, request: Request, client: Connection) -> None:
    if isinstance(client, SocketConnection):
        await _open_socket(session, request, client)
    elif may_be_older_mcp(request):
        await EventStreamLink(session, request, client).run()
    elif MAILBOX not in request.url:
        await session.handle(request, client)
    elif mailbox := session.mailboxes.get(request.url.rpartition(MAILBOX)[2]):
        await mailbox(request, client)
    else:
        await client.send(own_error(request, 404, "the event stream of this session is closed."))


def may_be_older_mcp(request: Request) -> bool:
    return request.method == "GET" and is_standing(request) and not is_mcp(request)


async def _open_socket(session: Session, request: Request, client: SocketConnection) -> None:
    calls = socket_calls_at(request)
    if calls and falls_back_on_http(header(request.headers, "user-agent") or ""):
        await client.send(own_error(request, _USE_HTTP, "go on over HTTP."))
    elif not session.takes_channels or (calls and session.would_miss(request)):
        why = "this run takes no WebSocket here. Use HTTP streaming, or record the WebSocket."
        session.tally.add_turned_away(request, _USE_HTTP, why)
        await client.send(own_error(request, _USE_HTTP, why))
    elif calls:
        from .call_socket import CallSocket

        await CallSocket(session, request, client, calls).run()
    else:
        await session.handle(request, client, partial(_with_peer, client))


def _with_peer(client: SocketConnection, call: Call) -> None:
    call.peer = client
