"""Where each request goes. A key must reach only its own provider, so nothing is guessed."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote, urlsplit

from ..errors import RetapeError
from ..store.cassette import Cassette
from ..wire.hosts import OPENAI, OPT_IN_VENDORS, VENDORS, is_provider_host
from ..wire.http.endpoints import Endpoint, locate, origin_of
from ..wire.http.traffic import is_forwarded

BARE = ""
MOCK_ORIGIN = "http://mock.invalid"
THIS_MACHINE = ("127.0.0.1", "localhost", "::1")
_META_PREFIX = "route:"
# Notes each earlier upstream of a route, where a later run added to the cassette from another.
_FORMER_PREFIX = "former-route:"
_NAMED = re.compile(r"([\w-]+)=(.*)", re.DOTALL)
_TRAILING_VERSION = re.compile(r"/v1(?:alpha|beta)?$")


@dataclass(frozen=True, slots=True)
class Route:
    """A path prefix of the proxy, and the upstream that it leads to."""

    name: str
    origin: str
    # The base path as OpenAI's SDK takes it, which holds the API version.
    versioned: str = "/v1"
    # The base path as the other SDKs take it: they add the version themselves.
    stem: str = ""
    # The `user:password` of the upstream's URL.
    userinfo: str = field(default="", repr=False)
    # Whether the client believes that it speaks to the origin, so that its paths are right.
    verbatim: bool = False
    # Whether replay made it up, for a name that no cassette was recorded through.
    guessed: bool = False

    @property
    def prefix(self) -> str:
        return f"/_/{self.name}" if self.name else ""

    @property
    def password(self) -> str:
        return unquote(self.userinfo.partition(":")[2])

    def resolve(self, target: str) -> str:
        """The provider's URL for a path and query that the client sent on this route."""
        if self.verbatim:
            return self.origin + target
        rest = target.removeprefix(self.stem)
        if not rest.startswith("/v1") and (version := self._version_left_out(locate(rest))):
            return self.origin + self.stem + version + rest
        if self.stem and (target + "/").startswith((self.stem + "/", self.stem + "?")):
            return self.origin + target
        endpoint = locate(target)
        if endpoint.adapter and endpoint.adapter.envelope.vendor.adds_version:
            return self.origin + self.stem + target
        if target.startswith("/v1/") and self.versioned:
            return self.origin + self.versioned + target.removeprefix("/v1")
        unversioned = endpoint.protocol and endpoint.path == endpoint.operation
        return self.origin + (self.versioned if unversioned else self.stem) + target

    def _version_left_out(self, endpoint: Endpoint) -> str:
        """Some clients read the vendor's variable, and expect the version to be in it already."""
        vendor = endpoint.adapter and endpoint.adapter.envelope.vendor
        if not (vendor and vendor.adds_version and vendor.version == "/v1") or endpoint.query:
            return ""
        if endpoint.path != endpoint.operation:
            return ""
        has_one = vendor.serves(self.origin) or self.versioned == self.stem + vendor.version
        return vendor.version if has_one and not self.stem.endswith(vendor.version) else ""


@dataclass(frozen=True, slots=True)
class Routes:
    """All the routes of one proxy."""

    by_name: Mapping[str, Route]
    # In replay no route leads anywhere, so this one stands in for any that is not known.
    fallback: Route | None = None
    # The names that `--upstream` gave to the mock, or to a server on this machine.
    stand_ins: frozenset[str] = frozenset()
    # All the names that `--upstream` gave.
    given: frozenset[str] = frozenset()

    @property
    def offline(self) -> bool:
        return self.fallback is not None

    def pick(self, target: str, *, to_model: bool = False) -> tuple[Route, str]:
        """The route that a request came in by, and its target less the route's prefix.

        The target is a whole URL for a request that came by the forward proxy.
        """
        if not target.startswith("/"):
            origin = origin_of(target)
            return self._forwarded(origin, to_model), target.removeprefix(origin)
        name = BARE
        if target.startswith("/_/"):
            name, _, rest = target[3:].partition("/")
            target = "/" + rest
        if route := self.by_name.get(name):
            return route, target
        if name and BARE in self.by_name and name in VENDORS:
            return self.by_name[BARE], target
        if self.fallback:
            return replace(self.fallback, name=name), target
        choices = ", ".join(route.prefix or "/" for route in self.by_name.values())
        flag = f"--upstream {name}=URL" if name else "--upstream URL"
        raise RetapeError(
            f"{f'/_/{name}' if name else 'a path outside /_/NAME'} has no upstream, and retape "
            f"never guesses one. Put one of {choices} in the base URL, or record with {flag}."
        )

    def _forwarded(self, origin: str, to_model: bool) -> Route:
        """Leads to the very host that was asked for, unless a stand-in takes a model's place."""
        scheme, _, authority = origin.partition("://")
        vendor = next((n for n, v in VENDORS.items() if v.serves(origin)), "")
        for route in self.by_name.values():
            if route.origin == origin or (self.offline and vendor and route.name == vendor):
                return replace(route, origin=origin, userinfo="", verbatim=True, guessed=False)
        name = vendor if vendor in self.by_name else BARE
        asked = Route(f"{scheme}:{authority}", origin, verbatim=True)
        if name in self.stand_ins:
            route = self.by_name[name]
            is_mocked = route.origin == MOCK_ORIGIN and to_model and not stays_here(asked)
            if is_provider_host(authority) or is_mocked:
                return route
        return asked

    def base_urls(self, url: str) -> dict[str, str]:
        """The variables that point each SDK at the proxy that is served at `url`."""
        settings: dict[str, str] = {}
        for name, vendor in VENDORS.items():
            route = self.by_name.get(name) or self.by_name[BARE]
            base = url + route.prefix + (route.stem if vendor.adds_version else route.versioned)
            settings |= dict.fromkeys(vendor.base_url_variables, base)
        bare = self.by_name.get(BARE)
        for name, vendor in OPT_IN_VENDORS.items():
            takes_it = bare and (bare.origin == MOCK_ORIGIN or vendor.serves(bare.origin))
            if route := self.by_name.get(name, bare if takes_it else None):
                base = url + route.prefix + route.stem.removesuffix(vendor.version)
                settings |= dict.fromkeys(vendor.base_url_variables, base)
        return settings


def parse_route(name: str, url: str, *, source: str = "--upstream", exact: bool = False) -> Route:
    """With `exact`, the SDK gets this base path as it is. Otherwise its `/v1` is optional."""
    if url.strip().lower() == "mock":
        return Route(name, MOCK_ORIGIN)
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        parts, valid = None, False
    if not (parts and valid) or parts.query or parts.fragment:
        raise RetapeError(
            f"{source} is not a base URL. Give one as the SDK would take it, with a scheme and no "
            "query, such as https://api.openai.com/v1 or http://localhost:11434, or give `mock`."
        )
    userinfo, _, host = parts.netloc.rpartition("@")
    path = parts.path.rstrip("/")
    as_given = exact and name in VENDORS and VENDORS[name].adds_version
    stem = path if as_given else _TRAILING_VERSION.sub("", path)
    versioned = path if exact or re.search(OPENAI.versioned, path) else path + OPENAI.version
    return Route(name, f"{parts.scheme}://{host}", versioned, stem, userinfo)


def recording_routes(upstreams: Sequence[str], environ: Mapping[str, str]) -> Routes:
    routes: dict[str, Route] = {}
    for upstream in upstreams:
        named = _NAMED.fullmatch(upstream.strip())
        name, url = (named[1].lower(), named[2]) if named else (BARE, upstream)
        if name in routes:
            raise RetapeError(
                f"two upstreams are given for {name or 'the bare route'}. "
                "Give each its own name, as in --upstream openai=URL --upstream anthropic=URL."
            )
        routes[name] = parse_route(name, url)
    stand_ins = frozenset(name for name, route in routes.items() if stays_here(route))
    given = frozenset(routes)
    if BARE not in routes:
        for name, vendor in VENDORS.items():
            variable = next(filter(environ.get, vendor.base_url_variables), None)
            url = environ[variable] if variable else vendor.base_url
            if name not in routes:
                routes[name] = parse_route(name, url, source=f"${variable}", exact=True)
    return Routes(routes, stand_ins=stand_ins, given=given)


def recorded_routes(cassettes: Sequence[Cassette]) -> dict[str, Route]:
    """The latest upstream of each route. Where cassettes differ, the first one's."""
    recorded: dict[str, Route] = {}
    for cassette in cassettes:
        for name, routes in past_routes(cassette).items():
            recorded.setdefault(name, routes[0])
    return recorded


def past_routes(cassette: Cassette) -> dict[str, list[Route]]:
    """Every upstream that each route has led to, the latest first."""
    past: dict[str, list[Route]] = {}
    for prefix in (_META_PREFIX, _FORMER_PREFIX):
        for key, value in cassette.meta.items():
            match value:
                case [str(origin), str(versioned), str(stem)] if key.startswith(prefix):
                    name = key.removeprefix(prefix).partition(" ")[0]
                    past.setdefault(name, []).append(Route(name, origin, versioned, stem))
                case _:
                    pass
    return past


def route_notes(cassette: Cassette | None, routes: Iterable[Route]) -> dict[str, Any]:
    """The notes to add to a cassette when it gets recordings through these routes."""
    latest, notes = recorded_routes([cassette] if cassette else []), dict[str, Any]()
    for route in routes:
        notes[_META_PREFIX + route.name] = _note(route)
        if (old := latest.get(route.name)) and _note(old) != _note(route):
            notes[f"{_FORMER_PREFIX}{old.name} {old.origin}{old.versioned}"] = _note(old)
    return notes


def _note(route: Route) -> list[str]:
    return [route.origin, route.versioned, route.stem]


def replay_routes(cassettes: Sequence[Cassette]) -> Routes:
    """The routes that the cassettes were recorded through, so that clients get the same paths."""
    recorded = recorded_routes(cassettes)
    based = [r for name, r in recorded.items() if not is_forwarded(name)] or [*recorded.values()]
    only = based[0] if len(based) == 1 else Route(BARE, "http://localhost")
    official: Mapping[str, Route] = {} if BARE in recorded else recording_routes((), {}).by_name
    guessed = {name: replace(route, guessed=True) for name, route in official.items()}
    guessed |= _opt_in_routes(cassettes, recorded)
    return Routes(guessed | recorded, replace(only, name=BARE, guessed=True))


def _opt_in_routes(
    cassettes: Sequence[Cassette], recorded: Mapping[str, Route]
) -> dict[str, Route]:
    """For each such vendor whose calls the cassettes hold, the route that they came by."""
    names = {vendor: name for name, vendor in OPT_IN_VENDORS.items()}
    routes: dict[str, Route] = {}
    for reader in map(Cassette.reader, cassettes):
        for url, came_by in dict(zip(reader.urls, reader.routes, strict=True)).items():
            adapter = locate(url).adapter
            if name := adapter and names.get(adapter.envelope.vendor):
                known = None if is_forwarded(came_by) else recorded.get(came_by)
                routes.setdefault(name, known or Route(name, origin_of(url), guessed=True))
    return routes


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback


def stays_here(route: Route) -> bool:
    return route.origin == MOCK_ORIGIN or is_loopback(urlsplit(route.origin).hostname or "")


def refuse_shared_upstream(routes: Routes, environ: Mapping[str, str]) -> None:
    """A bare upstream gets every SDK's requests, and so every vendor's key."""
    bare = routes.by_name.get(BARE)
    if not bare or stays_here(bare):
        return
    keys = {
        name: variable
        for name, vendor in VENDORS.items()
        for variable in vendor.key_variables
        if environ.get(variable) and name not in routes.by_name
    }
    if len(keys) > 1:
        raise RetapeError(
            f"{' and '.join(keys.values())} are set, and a bare --upstream would send them all to "
            f"{bare.origin}. Say whose key it is for, in the NAME=URL form: "
            f"--upstream {next(iter(keys))}={bare.origin}{bare.versioned}"
        )


def refuse_loop(routes: Routes, host: str, port: int) -> None:
    for route in routes.by_name.values():
        parts = urlsplit(route.origin)
        name = parts.hostname or ""
        if parts.port == port and (is_loopback(name) or name in (host, "0.0.0.0", "::")):
            raise RetapeError(
                f"the upstream of {route.name or 'the bare route'} is {route.origin}, which is "
                "retape itself. Unset the base-URL variable that points there, or name the "
                "provider with --upstream."
            )
