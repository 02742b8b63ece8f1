"""The environment that points an unmodified agent at the proxy."""

from collections.abc import Mapping, Sequence

from ...proxy.routes import BARE, MOCK_ORIGIN, THIS_MACHINE, Routes
from ...proxy.setup import Setup
from ...proxy.transports.server import Server
from ...wire.hosts import VENDORS
from .interception import proxy_settings
from .keys import absent_vendor_keys, cloud_credentials, live_keys, placeholder_keys
from .withheld import withheld_variables


def pointing_at(routes: Routes, url: str) -> dict[str, str]:
    return {**routes.base_urls(url), "RETAPE_URL": url}


def redirection(setup: Setup, routes: Routes, server: Server, scope: str = "") -> dict[str, str]:
    """The variables that send a client's traffic to the session in this scope."""
    environ, settings = setup.environ, pointing_at(routes, server.url(scope))
    for name, vendor in VENDORS.items():
        # Left alone, such a variable leads through the forward proxy to the user's own choice.
        if routes.offline or routes.given & {name, BARE}:
            present = filter(environ.get, vendor.overriding_variables)
            settings |= dict.fromkeys(present, settings[vendor.base_url_variables[0]])
    if setup.hosts.needs_proxy:
        for name in withheld_variables(setup, routes):
            settings.pop(name, None)
    return settings | proxy_settings(server, scope, setup.hosts, environ)


def agent_settings(
    setup: Setup, routes: Routes, server: Server, scope: str = "", argv: Sequence[str] = ()
) -> dict[str, str]:
    """All the variables to set on top of the setup's own."""
    environ, rules = setup.environ, setup.hosts
    settings = no_proxy(environ) | redirection(setup, routes, server, scope)
    # A command whose run is kept is going to be judged.
    if argv and setup.keep:
        from ..observer.watch import observer_settings
        from .observation import observer_orders

        if orders := observer_orders(setup, server, scope):
            settings |= observer_settings(orders, {**environ, **settings})
    if not routes.offline:
        mocked = [name for name in VENDORS if routes.pick(f"/_/{name}/")[0].origin == MOCK_ORIGIN]
        return settings | absent_vendor_keys(mocked, environ)
    urls = sorted({url for cassette in setup.replay.cassettes for url in cassette.reader().urls})
    real = live_keys(rules)
    settings |= {n: v for n, v in placeholder_keys(environ, urls).items() if n not in real}
    if server.front and not rules.others_are_live:
        settings |= cloud_credentials(urls, rules, environ, server.front.authority.folder)
    return settings


def no_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """For a command that has only base URLs, and must reach them past the user's own proxy."""
    both = f"{environ.get('no_proxy', '')},{environ.get('NO_PROXY', '')}"
    listed = both.replace(",", " ").split()
    # Most clients know `*` only when it stands alone.
    hosts = "*" if "*" in listed else ",".join(dict.fromkeys([*listed, *THIS_MACHINE]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}
