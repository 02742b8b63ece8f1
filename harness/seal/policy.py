"""What becomes of a connection that does not go through the proxy."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from ipaddress import IPv6Address, ip_address

from ...proxy.hosts import HostPort, Treatment
from ...proxy.outcome import ProblemKind
from ...proxy.routes import is_loopback
from ...proxy.session import Session
from ...proxy.transports.server import Server

DNS_PORT = 53
UNSEALED = "a client that ignores the proxy could reach the network, since {}."
NO_SECCOMP = "this system allows no seccomp listener ({})"
_REMEDY = (
    "Have its client follow HTTPS_PROXY, as Node does from 22.21 and aiohttp with trust_env, or "
    "pass --live {}"
)


class Seal:
    """Judges and names direct connections. Its methods may be called from any thread."""

    def __init__(self, session: Session, server: Server, loop: asyncio.AbstractEventLoop) -> None:
        self._session, self._server, self._loop = session, server, loop
        # While recording it only names them, since they will not replay.
        self.refuses = session.routes.offline
        self._rules = session.setup.hosts
        self._live, self._ignored = _Resolved(self._rules.live), _Resolved(self._rules.ignored)
        self._told: set[str] = set()

    @property
    def allows_lookups(self) -> bool:
        """A live host has to be found."""
        return not self.refuses or bool(self._rules.live)

    def allows(
        self,
        address: str,
        port: int,
        who: Callable[[], str | None],
        *,
        stream: bool,
        name: str = "",
    ) -> bool:
        """`name` is what the address was looked up by, if that is known.

        `who` names the program. It gives None for one whose traffic is no part of the run.
        """
        address = _unmapped(address)
        if _is_here(address) or self._server.is_at(address, port):
            return True
        how = self._session.hosts.treatment(HostPort(name or address, port))
        if how is Treatment.LIVE or self._live.has(address, port):
            return True
        # A datagram socket is often connected only to learn this machine's own address.
        is_told = stream and how is not Treatment.IGNORE and not self._ignored.has(address, port)
        if is_told and (program := who()):
            shown = HostPort(name or address).origin("http").removeprefix("http://")
            self._tell(f"a direct connection to {shown}:{port}", program, shown)
        return not self.refuses or (not stream and port == DNS_PORT and self.allows_lookups)

    def refuse_lookup(self, name: str, program: str) -> None:
        """A client that follows the proxy leaves names to it, so this one meant to connect."""
        name = name.lower().rstrip(".")
        own = ("", "localhost", socket.gethostname().lower().partition(".")[0])
        is_own = is_loopback(name) or name.partition(".")[0] in own
        # A resolver tries again with each of its search domains.
        is_retry = any(name.startswith(f"{earlier}.") for earlier in list(self._told))
        self._told.add(name)
        ignored = self._session.hosts.treatment(HostPort(name, 443)) is Treatment.IGNORE
        if not (is_own or is_retry or ignored or name.endswith(".arpa")):
            self._tell(f"a lookup of {name}", program, name)

    def cannot_hold(self, why: str) -> None:
        if self.refuses:
            message = UNSEALED.format(why)
            self._once(partial(self._session.tally.warn, message), message)

    def is_shim(self, pid: int) -> bool:
        return pid in self._session.shims

    def _tell(self, what: str, program: str, host: str) -> None:
        tally, remedy = self._session.tally, _REMEDY.format(host)
        if self.refuses:
            message = f"refused {what} by {program}: replay uses no network. {remedy}"
            self._once(partial(tally.add_problem, ProblemKind.REFUSAL, message), what)
        else:
            message = f"{program} made {what}, which is not recorded and will not replay. {remedy}"
            self._once(partial(tally.warn, message), what)

    def _once(self, say: Callable[[], None], about: str) -> None:
        if about not in self._told:
            self._told.add(about)
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(say)


class _Resolved:
    """The addresses of some hosts, since a connection shows no name."""

    def __init__(self, hosts: Sequence[HostPort]) -> None:
        self._hosts = [each for each in hosts if "*" not in each.host]
        self._known: set[tuple[str, int | None]] = set()

    def has(self, address: str, port: int) -> bool:
        """A name's addresses change, so it is looked up again for one that is not yet known."""
        wanted = {(address, port), (address, None)}
        for host in self._hosts if wanted.isdisjoint(self._known) else ():
            with suppress(OSError, UnicodeError):
                found = socket.getaddrinfo(host.host, None)
                self._known |= {(str(each[4][0]), host.port) for each in found}
        return not wanted.isdisjoint(self._known)


def seal_of(session: Session, server: Server, loop: asyncio.AbstractEventLoop) -> Seal | None:
    """None under `--live '*'`."""
    return None if session.setup.hosts.others_are_live else Seal(session, server, loop)


def _unmapped(address: str) -> str:
    with suppress(ValueError):
        parsed = ip_address(address.partition("%")[0])
        return str((isinstance(parsed, IPv6Address) and parsed.ipv4_mapped) or parsed)
    return address


def _is_here(address: str) -> bool:
    return address in ("", "0.0.0.0", "::") or is_loopback(address)
