"""Which hosts are intercepted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ....errors import RetapeError
from ....store.cassette import Cassette
from ....wire.hosts import PROVIDER_HOSTS, host_matches
from ...routes import Routes

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[\w*-]+(?:\.[\w*-]+)*)\.?(?::(\d{1,5}))?", re.ASCII)
_LONGEST_NAME = 253
_PLAIN_HTTP_PORT = 80


@dataclass(frozen=True, slots=True)
class HostPort:
    """A host and its port. In a pattern, the host may hold `*`, and no port means any."""

    host: str
    port: int | None = None

    def __str__(self) -> str:
        """As a URL holds it."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (None, 443) else f"{host}:{self.port}"

    def covers(self, other: "HostPort") -> bool:
        # Some clients tunnel plain HTTP too, which has no TLS to terminate.
        port_fits = other.port == self.port if self.port else other.port != _PLAIN_HTTP_PORT
        return port_fits and host_matches(self.host, other.host)


def parse_address(authority: str, default_port: int | None = None) -> HostPort | None:
    found = _AUTHORITY.fullmatch(authority.lower())
    if not found or len(found[1]) > _LONGEST_NAME or not 0 < int(found[2] or 1) < 65536:
        return None
    return HostPort(found[1].strip("[]"), int(found[2]) if found[2] else default_port)


def parse_intercept(text: str) -> HostPort:
    """Takes a whole URL too, since that is what users have to hand."""
    authority = text.strip().lower().removeprefix("https://").partition("/")[0]
    address = parse_address(authority)
    if address is None or "*" in ".".join(address.host.split(".")[-2:]):
        raise RetapeError(
            f"--intercept takes the name of an HTTPS host, and {text!r} is not one. Give it as "
            "llm.example.com, llm.example.com:8443 or '*.example.com'."
        )
    return address


def intercepted_hosts(
    named: Iterable[str], routes: Routes, cassettes: Sequence[Cassette]
) -> list[HostPort]:
    """The providers' hosts, those that are `named`, the upstreams' and the cassettes'."""
    origins = {route.origin for route in routes.by_name.values()}
    for cassette in cassettes:
        origins.update("/".join(url.split("/", 3)[:3]) for url in set(cassette.reader().urls))
    known = (
        parse_address(origin.removeprefix("https://"), 443)
        for origin in sorted(origins)
        if origin.startswith("https://")
    )
    return [*map(HostPort, PROVIDER_HOSTS), *map(parse_intercept, named), *filter(None, known)]
