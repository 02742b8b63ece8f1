"""Answers CONNECT: each host is intercepted, tunnelled or refused, before any byte goes on."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import cached_property, partial

from ....errors import RetapeError
from ....wire.mcp.shim_lines import SHIM_HOST
from ...channels.inner import InnerTasks
from ...hosts import HostPort, Treatment, parse_address
from ...network import CA_VARIABLES
from ...outcome import ProblemKind
from ...routes import is_loopback
from ...session import Session
from ..server import Server, Tunnelled
from .authority import Authority, distrust
from .credentials import CHALLENGE, NEEDS_PASSWORD, Caller, ProxyCredentials
from .passage import IGNORED, Passage, needs_no_password
from .sniffing import Speech, sniff
from .tunnel import Dialer, Stream, splice, stream_of

PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy")
NO_PROXY_VARIABLES = ("NO_PROXY", "no_proxy")
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_WEB_PORTS = (80, 443)
# On any other port, a client that is silent for this long waits for the server to speak first.
_SILENCE_SECONDS = 2


class Front:
    """The forward proxy on a server's port."""

    def __init__(self, server: Server, authority: Authority, environ: Mapping[str, str]) -> None:
        """`environ` is the user's own, for what passes while its scope has no session."""
        self._server, self.authority, self._environ = server, authority, environ
        self.credentials = ProxyCredentials()
        self.passage = Passage(environ)
        self._tasks = InnerTasks()
        # The open tunnels that lead beyond this machine, each with its scope and host.
        self._tunnels: dict[asyncio.Task[object], tuple[str, HostPort]] = {}
        proxy = Dialer(environ).http_proxy()
        if proxy and server.is_at(proxy.raw_host or "", proxy.port):
            raise RetapeError(
                f"HTTPS_PROXY is {proxy.origin()}, which is retape itself. Start retape in a "
                "shell without the settings that it printed."
            )

    def url(self, scope: str) -> str:
        """The value for HTTPS_PROXY."""
        return self._server.url().replace("://", f"://{self.credentials.userinfo(scope)}@")

    def accept(self, client: socket.socket, authority: str, caller: Caller, early: bytes) -> None:
        """Takes over a connection whose CONNECT has been read, and `early` after it."""
        self._tasks.start(self._serve(client, authority, caller, early))

    def accept_tls(self, client: socket.socket, hello: bytes) -> None:
        """Takes over a connection that speaks TLS to the server itself."""

        async def serve() -> None:
            tls = self.authority.server_tls(client.getsockname()[0])
            with suppress(OSError):
                await self._server.adopt(await self._unread(client, hello), None, tls)

        self._tasks.start(serve())

    def close_tunnels(self, scope: str) -> None:
        """Ends those that the scope's new session would not have opened."""
        session = self._server.sessions.get(scope)
        for task, (own, target) in self._tunnels.items():
            if session and own == scope and session.hosts.treatment(target) is not Treatment.LIVE:
                task.cancel()

    async def close(self) -> None:
        await self._tasks.close()
        await self.passage.close()

    async def _serve(
        self, client: socket.socket, authority: str, caller: Caller, early: bytes
    ) -> None:
        client = await self._unread(client, early)
        session, target = self._server.sessions.get(caller.scope), parse_address(authority)
        with closing(client), suppress(OSError):
            try:
                await self._route(client, target, caller, session)
            except RetapeError as error:
                if session:
                    session.tally.fail(str(error))

    async def _unread(self, client: socket.socket, early: bytes) -> socket.socket:
        """Bytes cannot be put back into a socket, so they go through a pair of them."""
        if early:
            ours, theirs = socket.socketpair()
            self._tasks.start(splice(await stream_of(client, early), await stream_of(ours)))
            client = theirs
        client.setblocking(False)
        return client

    async def _route(
        self,
        client: socket.socket,
        target: HostPort | None,
        caller: Caller,
        session: Session | None,
    ) -> None:
        if not (target and target.port) or "*" in target.host:
            _refuse(client, 400, "CONNECT takes HOST:PORT.")
        elif self._server.is_at(target.host, target.port):
            # Some clients send even a loopback base URL through their proxy.
            client.send(_ESTABLISHED)
            await self._server.adopt(_taken(client), None)
        elif not (caller.knows_password or (session and needs_no_password(session, target))):
            _refuse(client, 407, NEEDS_PASSWORD.format(f"a tunnel to {target}"))
        elif target.host == SHIM_HOST:
            await self._serve_shim(client, caller.scope, session)
        elif not session or (how := session.hosts.treatment(target)) is Treatment.LIVE:
            await self._tunnel(client, target, caller, session)
        elif how is not Treatment.IGNORE:
            client.send(_ESTABLISHED)
            await self._look_inside(client, target, caller, session)
        elif session.routes.offline:
            _refuse(client, 403, IGNORED.format(target))
        else:
            await self._tunnel(client, target, caller, session)

    async def _look_inside(
        self, client: socket.socket, target: HostPort, caller: Caller, session: Session
    ) -> None:
        is_web = target.port in _WEB_PORTS or session.hosts.is_expected(target)
        speech = await sniff(client, None if is_web else _SILENCE_SECONDS)
        is_recorded = session.hosts.treatment(target) is Treatment.RECORD
        inside = Tunnelled(target.origin("http" if speech is Speech.HTTP else "https"), caller)
        warn = session.tally.warn
        if speech is Speech.HTTP:
            await self._server.adopt(_taken(client), inside)
        elif (
            is_recorded
            and session.setup.hosts.https
            and speech in (Speech.TLS, Speech.TLS_FOR_HTTP_2)
        ):
            hand_over = partial(self._hand_over, inside)
            await self._mitm.serve(await stream_of(_taken(client)), target, hand_over, warn)
        elif is_recorded and speech is Speech.TLS:
            await self._end_tls(client, target, inside, warn)
        elif speech is not Speech.NOTHING and _may_pass_unread(session, target, caller, speech):
            await self._tunnel(client, target, caller, session, answered=True)

    async def _end_tls(
        self,
        client: socket.socket,
        target: HostPort,
        inside: Tunnelled,
        warn: Callable[[str], None],
    ) -> None:
        tls = self.authority.server_tls(target.host)
        try:
            await self._server.adopt(_taken(client), inside, tls)
        except OSError:
            warn(distrust(target))

    async def _tunnel(
        self,
        client: socket.socket,
        target: HostPort,
        caller: Caller,
        session: Session | None,
        *,
        answered: bool = False,
    ) -> None:
        try:
            host = await Dialer(session.setup.environ if session else self._environ).open(target)
        except RetapeError as error:
            if not answered:
                _refuse(client, 502, str(error))
            return
        task = asyncio.current_task()
        assert task
        if not is_loopback(target.host):
            self._tunnels[task] = caller.scope, target
        try:
            ours = await stream_of(_taken(client))
            ours[1].write(b"" if answered else _ESTABLISHED)
            await splice(ours, host)
        finally:
            host[1].close()
            self._tunnels.pop(task, None)

    async def _serve_shim(self, client: socket.socket, scope: str, session: Session | None) -> None:
        from ...channels.stdio import StdioLink

        if session is None:
            _refuse(client, 404, "no cassette is in use.")
            return
        # What the server itself sends is not recorded, since it does not run on replay.
        names = (
            *PROXY_VARIABLES,
            *NO_PROXY_VARIABLES,
            *CA_VARIABLES,
            *session.routes.base_urls(""),
        )
        own = {name: session.setup.environ.get(name) for name in names}
        client.send(_ESTABLISHED)
        reader, writer = await stream_of(_taken(client), lines=True)
        with closing(writer):
            current = partial(self._server.sessions.get, scope)
            await StdioLink(session, current, writer, own).run(reader)

    async def _hand_over(self, inside: Tunnelled) -> Stream:
        """Connects to the server by a socket pair, which no other process can imitate."""
        ours, theirs = socket.socketpair()
        await self._server.adopt(theirs, inside)
        return await stream_of(ours)

    @cached_property
    def _mitm(self):
        from .mitm import Interceptor

        return Interceptor(self.authority)


def _may_pass_unread(session: Session, target: HostPort, caller: Caller, speech: Speech) -> bool:
    """For what is not HTTP/1.1. Says why, unless it stays on this machine."""
    if is_loopback(target.host):
        return caller.knows_password
    what = "HTTP/2 alone, which needs --https" if speech is Speech.TLS_FOR_HTTP_2 else "no HTTP"
    remedy = f"The client speaks {what}. To let it through on replay too, pass --live {target}"
    if session.routes.offline:
        session.tally.add_problem(ProblemKind.REFUSAL, f"refused a tunnel to {target}. {remedy}")
        return False
    session.tally.warn(f"{target} is tunnelled, not recorded. {remedy}")
    return caller.knows_password


def _taken(client: socket.socket) -> socket.socket:
    """The same connection, for a transport to own and close."""
    return socket.socket(fileno=client.detach())


def _refuse(client: socket.socket, status: int, message: str) -> None:
    """The reason phrase is all that most clients show of a refused CONNECT."""
    text = f"retape: {' '.join(message.split())}".encode("ascii", "replace").decode()
    head = [f"HTTP/1.1 {status} {text}", f"Content-Length: {len(text)}", "Connection: close"]
    head += [": ".join(CHALLENGE)] * (status == 407)
    client.send("\r\n".join([*head, "", text]).encode())
