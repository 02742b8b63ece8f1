"""Which hosts are recorded, which are let through, and which are ignored."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache

from ..errors import RetapeError
from ..store.cassette import Cassette
from ..wire.hosts import host_matches, is_provider_host
from ..wire.http.endpoints import origin_of
from ..wire.http.traffic import is_forwarded
from ..wire.side_hosts import IGNORED_HOSTS
from .routes import THIS_MACHINE, Routes, is_loopback

# For `--live`: every host that is no provider's, no upstream's and not in the cassette.
OTHERS = "*"
# Begins the name of a cassette's note that a host was given to `--intercept`.
INTERCEPT_NOTE = "intercept:"

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[\w*-]+(?:\.[\w*-]+)*)\.?(?::(\d{1,5}))?", re.ASCII)
_SCHEME = re.compile(r"(?:https?|wss?)://")
_LONGEST_NAME = 253
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class HostPort:
    """A host and its port. In a pattern, the host may hold `*`, and no port means any."""

    host: str
    port: int | None = None

    def __str__(self) -> str:
        """As an HTTPS URL holds it."""
        return self.origin("https").removeprefix("https://")

    def origin(self, scheme: str) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        is_usual = self.port in (None, _DEFAULT_PORTS[scheme])
        return f"{scheme}://{host}" if is_usual else f"{scheme}://{host}:{self.port}"

    def covers(self, other: "HostPort") -> bool:
        same_machine = self.host in THIS_MACHINE and other.host in THIS_MACHINE
        host_fits = same_machine or host_matches(self.host, other.host)
        return host_fits and self.port in (None, other.port)


def parse_address(authority: str, default_port: int | None = None) -> HostPort | None:
    found = _AUTHORITY.fullmatch(authority.lower())
    if not found or len(found[1]) > _LONGEST_NAME or not 0 < int(found[2] or 1) < 65536:
        return None
    return HostPort(found[1].strip("[]"), int(found[2]) if found[2] else default_port)


@lru_cache(maxsize=256)
def address_of(origin: str) -> HostPort | None:
    """None unless it is the origin of an HTTP or HTTPS URL."""
    scheme, _, authority = origin.lower().partition("://")
    return parse_address(authority, _DEFAULT_PORTS[scheme]) if scheme in _DEFAULT_PORTS else None


def parse_pattern(text: str, flag: str) -> HostPort:
    """Takes a whole URL too, since that is what users have to hand."""
    authority = _SCHEME.sub("", text.strip().lower(), 1).partition("/")[0]
    address = parse_address(authority)
    if address is None or "*" in ".".join(address.host.split(".")[-2:]):
        raise RetapeError(
            f"{flag} takes the name of one host, and {text!r} is not one. Give it as "
            "api.example.com, localhost:8443 or '*.example.com'."
        )
    return address


class Treatment(Enum):
    """What becomes of the traffic to a host."""

    RECORD = auto()
    # On this machine, where only model calls and MCP are recorded.
    LOCAL = auto()
    LIVE = auto()
    # It passes while recording, and is refused quietly on replay.
    IGNORE = auto()


class HostRules:
    """What the user has said about hosts."""

    def __init__(
        self,
        intercept: Sequence[str] = (),
        live: Sequence[str] = (),
        ignore_host: Sequence[str] = (),
        *,
        https: bool = False,
    ) -> None:
        """With `https`, mitmproxy ends TLS."""
        self.https = https
        self._given = {"--intercept": intercept, "--live": live, "--ignore-host": ignore_host}
        self.others_are_live = OTHERS in map(str.strip, live)
        self.live = [parse_pattern(text, "--live") for text in live if text.strip() != OTHERS]
        self.intercept = [parse_pattern(text, "--intercept") for text in intercept]
        self.ignored = [parse_pattern(text, "--ignore-host") for text in ignore_host]
        rules = [
            *((pattern, Treatment.LIVE) for pattern in self.live),
            *((pattern, Treatment.IGNORE) for pattern in self.ignored),
            *((pattern, Treatment.RECORD) for pattern in self.intercept),
        ]
        # The narrowest pattern counts.
        self._rules = sorted(rules, key=lambda rule: ("*" in rule[0].host, not rule[0].port))

    @property
    def needs_proxy(self) -> bool:
        """Under `--live '*'` alone, a command gets its base URLs and nothing else."""
        return self.https or bool(self.intercept) or not self.others_are_live

    def treatment(self, target: HostPort) -> Treatment | None:
        return next((how for pattern, how in self._rules if pattern.covers(target)), None)

    def flags(self) -> list[str]:
        words = [word for flag, hosts in self._given.items() for h in hosts for word in (flag, h)]
        return ["--https", *words] if self.https else words


class HostPolicy:
    """The treatment of each host in one run."""

    def __init__(self, rules: HostRules, routes: Routes, cassettes: Sequence[Cassette]) -> None:
        self.rules, self._routes, self._cassettes = rules, routes, cassettes
        self.treatment = lru_cache(maxsize=256)(self._treatment)

    def is_expected(self, target: HostPort) -> bool:
        """Whether it is a provider, an upstream, or named by `--intercept` or a cassette."""
        named = self.rules.treatment(target) is Treatment.RECORD
        return named or is_provider_host(target.host) or _covered(self._known, target)

    def has_recording(self, url: str) -> bool:
        return any(url in cassette.reader().urls for cassette in self._cassettes)

    def _treatment(self, target: HostPort) -> Treatment:
        if given := self.rules.treatment(target):
            return given
        if self.is_expected(target):
            return Treatment.RECORD
        if self.rules.others_are_live:
            return Treatment.LIVE
        if any(host_matches(pattern, target.host) for pattern in IGNORED_HOSTS):
            return Treatment.IGNORE
        return Treatment.LOCAL if is_loopback(target.host) else Treatment.RECORD

    @cached_property
    def _known(self) -> list[HostPort]:
        sources = {(name, route.origin) for name, route in self._routes.by_name.items()}
        noted: list[str] = []
        for cassette in self._cassettes:
            reader = cassette.reader()
            sources |= set(zip(reader.routes, map(origin_of, reader.urls), strict=True))
            noted += (name for name in cassette.meta if name.startswith(INTERCEPT_NOTE))
        known = [parse_address(name.removeprefix(INTERCEPT_NOTE)) for name in noted]
        for name, origin in sources:
            address = address_of(origin)
            # That a server here has answered a model call does not bring in all its other paths.
            is_partial = is_forwarded(name) and origin.startswith("http:")
            if not (address and is_partial and is_loopback(address.host)):
                known.append(address)
        return list(filter(None, known))


def _covered(patterns: Iterable[HostPort], target: HostPort) -> bool:
    return any(pattern.covers(target) for pattern in patterns)
