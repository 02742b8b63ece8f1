"""The command that records what a replay missed."""

import shlex
from collections.abc import Mapping, Sequence

from ..proxy.routes import INTERCEPTED, MOCK_ORIGIN, Route, recorded_routes
from ..replay.miss.explanation import Miss
from ..store.cassette import Cassette
from ..store.redact.user_rules import SecretRules
from ..wire.hosts import VENDORS, is_provider_host


def recording_command(
    cassettes: Sequence[Cassette],
    argv: Sequence[str],
    rules: SecretRules,
    miss: Miss,
    intercept: Sequence[str] | None = None,
) -> str:
    """`intercept` is None unless the replay ran with `--https`."""
    cassette = miss.nearest.cassette if miss.nearest else cassettes[0]
    name, first = cassette.name, ""
    if not cassette.reader().on_tape:
        name = cassette.name + ".tape"
        first = shlex.join(["retape", "import", cassette.name, "-o", name]) + " && "
    words = ["retape", "record", name, "--append", *rules.flags()]
    routes = recorded_routes([cassette])
    for route in routes.values():
        if route.name.startswith(INTERCEPTED):
            continue
        url = "mock" if route.origin == MOCK_ORIGIN else route.origin + route.versioned
        if route.name not in VENDORS or url != VENDORS[route.name].base_url:
            words += ["--upstream", f"{route.name}={url}" if route.name else url]
    if intercept is not None:
        hosts = dict.fromkeys([*intercept, *_unlisted_hosts(routes, miss)])
        words += ["--https", *(word for host in hosts for word in ("--intercept", host))]
    if argv:
        words += ["--", *argv]
    return f"If the change is meant, record it: {first}{shlex.join(words)}"


def _unlisted_hosts(routes: Mapping[str, Route], miss: Miss) -> list[str]:
    """The hosts that replay found in the cassette, which recording needs `--intercept` for."""
    urls = [route.origin for name, route in routes.items() if name.startswith(INTERCEPTED)]
    if miss.nearest and miss.nearest.route not in routes:
        urls.append(miss.nearest.request().url)
    hosts = (url.split("/")[2] for url in urls if url.startswith("https://"))
    return [host for host in hosts if not is_provider_host(host)]
