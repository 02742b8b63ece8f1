"""Makes a server a forward proxy, and gives the variables that send a command through it."""

import sys
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec

from ...errors import RetapeError
from ...proxy.hosts import HostRules
from ...proxy.network import CA_VARIABLES
from ...proxy.transports.forward.authority import users_authority
from ...proxy.transports.forward.front import NO_PROXY_VARIABLES, PROXY_VARIABLES, Front
from ...proxy.transports.server import Server
from .preload.sitecustomize import withhold_in_this_process
from .rendezvous import RUN_VARIABLE
from .withheld import preload_settings


@asynccontextmanager
async def forwarding(
    server: Server, rules: HostRules, environ: Mapping[str, str], warn: Callable[[str], None]
) -> AsyncGenerator[None]:
    """`server` is listening already."""
    if rules.https:
        _require_mitmproxy()
    async with AsyncExitStack() as stack:
        try:
            authority = stack.enter_context(users_authority(environ))
        except OSError:
            # A container may have no folder to write in, and need no more than base URLs.
            warn("only base URLs lead here, since there is no folder for a CA. Set XDG_DATA_HOME.")
        else:
            server.front = Front(server, authority, environ)
            stack.push_async_callback(server.front.close)
            stack.callback(setattr, server, "front", None)
            # A test makes its clients in this very process.
            withhold_in_this_process()
        yield


def proxy_settings(
    server: Server, scope: str, rules: HostRules, environ: Mapping[str, str]
) -> dict[str, str]:
    if not (front := server.front):
        return {}
    settings = {RUN_VARIABLE: front.url(scope)}
    if rules.needs_proxy:
        settings |= dict.fromkeys(PROXY_VARIABLES, front.url(scope))
        # The user's own list says how to reach a host, and retape follows it when it does.
        settings |= dict.fromkeys(NO_PROXY_VARIABLES, server.url().removeprefix("http://"))
        settings |= dict.fromkeys(CA_VARIABLES, str(front.authority.bundle(environ)))
        # Node's own fetch reads the proxy variables only with this.
        settings["NODE_USE_ENV_PROXY"] = "1"
        settings |= preload_settings(environ)
    return settings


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
