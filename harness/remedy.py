"""The command that records what a replay missed."""

import shlex
from collections.abc import Sequence

from ..proxy.hosts import HostRules
from ..proxy.routes import MOCK_ORIGIN, recorded_routes
from ..replay.miss.explanation import Miss
from ..store.cassette import Cassette
from ..store.redact.user_rules import SecretRules
from ..wire.hosts import VENDORS
from ..wire.http.traffic import is_forwarded


def recording_command(
    cassettes: Sequence[Cassette],
    argv: Sequence[str],
    rules: SecretRules,
    hosts: HostRules,
    miss: Miss,
) -> str:
    cassette = miss.nearest.cassette if miss.nearest else cassettes[0]
    name, first = cassette.name, ""
    if not cassette.reader().on_tape:
        name = cassette.name + ".tape"
        first = shlex.join(["retape", "import", cassette.name, "-o", name]) + " && "
    words = ["retape", "record", name, "--append", *rules.flags()]
    routes = recorded_routes([cassette])
    for route in routes.values():
        if is_forwarded(route.name):
            continue
        url = "mock" if route.origin == MOCK_ORIGIN else route.origin + route.versioned
        if route.name not in VENDORS or url != VENDORS[route.name].base_url:
            words += ["--upstream", f"{route.name}={url}" if route.name else url]
    words += hosts.flags()
    if argv:
        words += ["--", *argv]
    return f"If the change is meant, record it: {first}{shlex.join(words)}"
