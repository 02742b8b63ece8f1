"""Decides whether a forwarded request is recorded, and lets it pass if not."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from ....errors import RetapeError
from ....store.redact.placeholders import PLACEHOLDER_KEY
from ....wire.hosts import OPT_IN_VENDORS
from ....wire.http.exchange import Ending, Request, Response, header
from ....wire.http.traffic import is_for_model, lists_models, socket_calls_at
from ....wire.mcp.messages import is_mcp
from ....wire.mcp.shim_lines import SHIM_HOST
from ....wire.side_hosts import is_ignored, placeholder_sign_in
from ...channels.event_stream import MAILBOX, EventStreamLink, uncompressed
from ...channels.lookahead import Lookahead
from ...channels.switch import deliver, may_be_older_mcp
from ...hosts import HostPort, Treatment
from ...network import Network
from ...pipeline import OWN_ERROR_HEADER, Call, ClientGone, Passing, Sink, now, own_error
from ...routes import Route
from ...session import Session
from ...sources.upstream import Upstream
from ..connection import Connection, SocketConnection
from .credentials import CHALLENGE, NEEDS_PASSWORD, Caller

IGNORED = "{} is ignored, and replay uses no network."


def needs_no_password(session: Session, target: HostPort) -> bool:
    """Such a client gets only what a base URL would give it too."""
    if session.hosts.treatment(target) is not Treatment.RECORD or target.host == SHIM_HOST:
        return False
    return session.routes.offline or session.hosts.is_expected(target)


class Passage:
    """What passes here is no part of a run, and so outlasts its session."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._upstreams: dict[object, Upstream] = {}
        self._latest: tuple[Mapping[str, str], Upstream] | None = None

    async def answer(
        self,
        request: Request,
        target: HostPort,
        client: Connection,
        caller: Caller,
        session: Session | None,
    ) -> None:
        how = _treatment(session, request, target) if session else Treatment.LIVE
        if session and how is Treatment.IGNORE and session.routes.offline:
            refusal = own_error(
                request, 403, IGNORED.format(request.origin + request.endpoint.path)
            )
            await client.send(placeholder_sign_in(request, PLACEHOLDER_KEY) or refusal)
        elif not (caller.knows_password or (session and needs_no_password(session, target))):
            refusal = own_error(request, 407, NEEDS_PASSWORD.format(f"a request to {target}"))
            await client.send(replace(refusal, headers=[*refusal.headers, CHALLENGE]))
        elif session and how is Treatment.RECORD:
            await deliver(session, request, client)
        elif session and how is Treatment.LOCAL and may_be_older_mcp(request):
            await self._pass_unless_mcp(request, client, session)
        else:
            await self._pass(request, client, client, session)

    async def close(self) -> None:
        for upstream in self._upstreams.values():
            await upstream.close()

    def _upstream_for(self, environ: Mapping[str, str]) -> Upstream:
        """Runs with the same network settings share their connections."""
        if not (self._latest and self._latest[0] is environ):
            if (settings := Network(environ).settings) not in self._upstreams:
                self._upstreams[settings] = Upstream(environ, str)
            self._latest = environ, self._upstreams[settings]
        return self._latest[1]

    async def _pass(
        self, request: Request, client: Connection, sink: Sink, session: Session | None
    ) -> None:
        upstream = self._upstream_for(session.setup.environ if session else self._environ)
        # A server on this machine may go by a Host header that its client has chosen.
        sent = replace(request, headers=[*request.headers, *client.host_header])
        route = Route("", request.origin, verbatim=True)
        call = Call(0, sent, sent, route, "", now())
        call.peer = client if isinstance(client, SocketConnection) else None
        try:
            await upstream(call, _Unseen(sink))
        except RetapeError as error:
            await sink.send(own_error(request, 502, str(error)))
        except ClientGone:
            pass

    async def _pass_unless_mcp(
        self, request: Request, client: Connection, session: Session
    ) -> None:
        ahead = Lookahead()
        passing = asyncio.create_task(self._pass(uncompressed(request), client, ahead, session))
        try:
            if await ahead.is_mcp():
                await EventStreamLink(session, request, client).run(lambda _, to: ahead.hand_on(to))
            else:
                await ahead.hand_on(client)
        except ClientGone:
            pass
        finally:
            passing.cancel()


def _treatment(session: Session, request: Request, target: HostPort) -> Treatment:
    how = session.hosts.treatment(target)
    if how is Treatment.LOCAL:
        was_mcp = may_be_older_mcp(request) and session.hosts.has_recording(request.url)
        return Treatment.RECORD if was_mcp or _is_model_or_mcp(request) else how
    is_named = session.hosts.rules.treatment(target) is not None
    return Treatment.IGNORE if not is_named and is_ignored(request) else how


def _is_model_or_mcp(request: Request) -> bool:
    if is_for_model(request) or lists_models(request) or is_mcp(request) or MAILBOX in request.url:
        return True
    at_vendor = any(vendor.serves(request.origin) for vendor in OPT_IN_VENDORS.values())
    return at_vendor or bool(request.opens_channel and socket_calls_at(request))


class _Unseen(Passing):
    """A server that is down must look so, and not like one that answers 502."""

    async def send(self, response: Response) -> None:
        is_own = header(response.headers, OWN_ERROR_HEADER) and response.status > 500
        await (self._sink.end(Ending.CUT) if is_own else self._sink.send(response))
