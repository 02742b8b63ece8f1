"""Turns `--https` on for a server, and gives the variables that send a command through it."""

import re
import sys
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib.util import find_spec

from ...errors import RetapeError
from ...proxy.setup import Setup
from ...proxy.transports.https.hosts import HostPort, intercepted_hosts, parse_address
from ...proxy.transports.server import Server
from ...wire.hosts import host_matches
from .environment import no_proxy

_EVERY_HOST = re.compile(r"(?<![^,\s])\*(?![^,\s])")


@asynccontextmanager
async def intercepting(
    server: Server, setup: Setup, named: Sequence[str], warn: Callable[[str], None]
) -> AsyncGenerator[dict[str, str]]:
    """`server` is listening already. `named` are the hosts of `--intercept`."""
    routes = setup.routes()
    hosts = intercepted_hosts(named, routes, setup.replay.cassettes)
    _require_mitmproxy()
    from ...proxy.transports.https.authority import CA_VARIABLES, users_authority
    from ...proxy.transports.https.front import Front

    with users_authority(setup.environ) as authority:
        server.front = front = Front(server, setup, hosts, authority, warn)
        # While recording, plain HTTP goes its usual way. In replay it is refused like the rest.
        schemes = ("https", "http") if routes.offline else ("https",)
        lower = {f"{scheme}_proxy": front.url for scheme in schemes}
        lower["no_proxy"] = _bypassed(setup.environ, hosts, server)
        try:
            yield {
                **{name.upper(): value for name, value in lower.items()},
                **lower,
                # Node's own fetch reads the proxy variables only with this.
                "NODE_USE_ENV_PROXY": "1",
                **dict.fromkeys(CA_VARIABLES, str(authority.bundle)),
            }
        finally:
            server.front = None
            await front.close()


def _require_mitmproxy() -> None:
    if find_spec("mitmproxy"):
        return
    install = "in retape's checkout, run: pip install '.[https]'"
    if sys.version_info < (3, 12):
        version = ".".join(map(str, sys.version_info[:2]))
        raise RetapeError(
            f"--https needs mitmproxy, which needs Python 3.12 or newer, and this is {version}. "
            f"Install retape[https] on a newer Python: {install}"
        )
    raise RetapeError(f"--https needs mitmproxy. Install retape[https]: {install}")


def _bypassed(environ: Mapping[str, str], hosts: Sequence[HostPort], server: Server) -> str:
    """The user's NO_PROXY, less each entry that would take an intercepted host around retape."""
    listed = {name: _EVERY_HOST.sub("", environ.get(name, "")) for name in ("no_proxy", "NO_PROXY")}
    entries = no_proxy(listed)["NO_PROXY"].split(",")
    kept = [entry for entry in entries if not any(_exempts(entry, host) for host in hosts)]
    own = server.url().removeprefix("http://")
    return ",".join(kept if own.rpartition(":")[0].strip("[]") in kept else [*kept, own])


def _exempts(entry: str, pattern: HostPort) -> bool:
    """An entry stands for a domain and all under it."""
    domain = parse_address(entry.rpartition("://")[2].lstrip("*.")) or HostPort(entry)
    labels = pattern.host.split(".")
    parents = (".".join(labels[start:]) for start in range(len(labels)))
    return any(host_matches(parent, domain.host) for parent in parents if parent != "*")
