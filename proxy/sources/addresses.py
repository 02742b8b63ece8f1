"""Whether a recording was made at the address that a live request is sent to.

A key leaves out the host, and for a model call the path before its operation, so that a cassette
replays through another base URL. Nothing but the base URL may differ, and that is checked here.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from urllib.parse import urlsplit

from ...replay.library import RecordedExchange
from ...store.cassette import Cassette
from ...wire.hosts import VENDORS, is_provider_host
from ...wire.http.endpoints import locate, origin_of
from ...wire.http.traffic import is_forwarded
from ..routes import BARE, MOCK_ORIGIN, Route, Routes, past_routes, stays_here

# The parts of providers' base URLs. They name no model, agent or tenant.
_BASE_PATH = re.compile(
    r"(?:/(?:v\d\w*|api|openai|anthropic|gemini|paas|inference|compatible-mode|cortex|coding"
    r"|backend-api|codex|gateway|proxy|llm|projects/[^/]+/locations/[^/]+|publishers/\w+))*"
)
_VENDOR = re.compile("|".join(VENDORS))
_VENDOR_ORIGINS = {name: origin_of(vendor.base_url) for name, vendor in VENDORS.items()}
_FITS_KEPT = 4096


@dataclass(frozen=True, slots=True)
class LiveAddress:
    """Where a live request was sent."""

    route: Route
    # The path as the client gave it, less the route's prefix.
    path: str
    # Whether it is one of the protocols' calls, whose key has only the end of its path.
    has_protocol: bool
    # Whether it is for a model, which is the same model on whichever host.
    to_model: bool


class Addresses:
    """Compares the addresses of live requests with those of the recordings."""

    def __init__(
        self, routes: Routes, cassettes: Sequence[Cassette], environ: Mapping[str, str]
    ) -> None:
        self._routes = routes
        self._cassettes = cassettes
        self._environ = environ
        self._recorded = {id(cassette): past_routes(cassette) for cassette in cassettes}
        self._fit = lru_cache(maxsize=_FITS_KEPT)(self._measure)

    def fit(self, live: LiveAddress, recording: RecordedExchange) -> int:
        """0 if it is another address's recording. Of the others, the highest is meant."""
        return self._fit(live, id(recording.cassette), recording.route, recording.url)

    def difference(self, live: LiveAddress, recording: RecordedExchange) -> tuple[str, str, str]:
        """What keeps them apart, as it was recorded and as it was received."""
        path = locate(recording.url).path
        if live.has_protocol and not self._path_fit(live, self._route_of(recording), recording.url):
            return "the path before the operation", path, live.path
        host = "an unknown host" if live.route.guessed else live.route.origin
        recorded = origin_of(recording.url) + _served_at(recording.route)
        return "the upstream", recorded, host + _served_at(live.route.name)

    def _route_of(self, recording: RecordedExchange) -> Route | None:
        return self._base(id(recording.cassette), recording.route, recording.url)

    def _base(self, cassette: int, name: str, url: str) -> Route | None:
        """None for an import or an intercepted request, whose base URL is not known."""
        known = [] if is_forwarded(name) else self._recorded[cassette].get(name, [])
        bases = [route for route in known if f"{url}/".startswith(f"{route.origin}{route.stem}/")]
        return max(bases, key=lambda route: len(route.stem), default=None)

    def _measure(self, live: LiveAddress, cassette: int, name: str, url: str) -> int:
        base, origin = self._base(cassette, name, url), origin_of(url)
        same_route, same_host = name == live.route.name, origin == live.route.origin
        if not live.to_model:
            fits = self._host_fits(live.route, base, origin, url)
            return fits and 1 + 2 * same_host + same_route
        if base and not same_route and self._are_rivals(live.route, base, cassette):
            return 0
        path = self._path_fit(live, base, url) if live.has_protocol else 1
        # Through one route, a later run may have added to the recording from another host.
        by_host = same_host and (live.route.verbatim or not base)
        return path and 4 * path + 2 * by_host + same_route

    def _are_rivals(self, live: Route, recorded: Route, cassette: int) -> bool:
        """Whether they are two upstreams of one run, and not one upstream under two names."""
        if BARE in (live.name, recorded.name) or live.verbatim or _leads_like(live, recorded):
            return False
        names = self._recorded[cassette] if self._routes.offline else self._routes.by_name
        return live.name in names and recorded.name in names

    def _host_fits(self, live: Route, base: Route | None, origin: str, url: str) -> bool:
        if not live.guessed and f"{url}/".startswith(f"{live.origin}{live.stem}/"):
            return True
        if not self._routes.offline:
            return live.verbatim and origin == live.origin
        if live.verbatim:
            # The mock, or a server on this machine, may have stood in for that host.
            provider = is_provider_host(urlsplit(live.origin).netloc)
            stood_in = provider and (bool(base and stays_here(base)) or origin == MOCK_ORIGIN)
            return origin == live.origin or stood_in or bool(base and base.name == live.name)
        if base and base.name == live.name:
            return True
        if live.name in VENDORS and origin in _VENDOR_ORIGINS.values():
            return origin == _VENDOR_ORIGINS[live.name]
        # The client has not said which host it means, so there must be only one that it can mean.
        unnamed = live.guessed and (live.name == BARE or not base)
        return unnamed and len(self._hosts[locate(url).path]) == 1

    def _path_fit(self, live: LiveAddress, base: Route | None, url: str) -> int:
        recorded, received = locate(url).prefix, locate(live.path).prefix
        own = [base.versioned, base.stem] if base else []
        ours, theirs = _remainders(recorded, own), _remainders(received, self._bases)
        if ours & theirs:
            return 3 + (recorded == received and not base)
        # A base URL of the usual shape may stand on either side. An import's may have any shape.
        usual = [any(map(_BASE_PATH.fullmatch, paths)) for paths in (ours, theirs)]
        vendors = [set(_VENDOR.findall(min(paths, key=len))) for paths in (ours, theirs)]
        if all(vendors) and vendors[0] != vendors[1]:
            return 0
        return 2 if all(usual) else int(usual[1] and not base)

    @cached_property
    def routes(self) -> list[Route]:
        """Those of this run, and every one that the cassettes were recorded through."""
        past = (known for each in self._recorded.values() for known in each.values())
        return list(dict.fromkeys([*self._routes.by_name.values(), *chain.from_iterable(past)]))

    @cached_property
    def _bases(self) -> list[str]:
        """The base paths that a client may have been given."""
        variables = (name for vendor in VENDORS.values() for name in vendor.base_url_variables)
        given = [locate(self._environ.get(name, "")).path.rstrip("/") for name in variables]
        known = [path for route in self.routes for path in (route.versioned, route.stem)]
        return ["/v1", *given, *known]

    @cached_property
    def _hosts(self) -> dict[str, set[str]]:
        hosts: dict[str, set[str]] = {}
        for cassette in self._cassettes:
            for url in set(cassette.reader().urls):
                hosts.setdefault(locate(url).path, set()).add(origin_of(url))
        return hosts


def _served_at(route: str) -> str:
    return "" if is_forwarded(route) else f" at /_/{route}" if route else " at /"


def _remainders(prefix: str, bases: Sequence[str]) -> set[str]:
    """The prefix itself, and what is left of it after each base path that starts it."""
    starts = (base for base in bases if f"{prefix}/".startswith(f"{base}/"))
    return {prefix, *map(prefix.removeprefix, starts)}


def _leads_like(one: Route, other: Route) -> bool:
    return (one.origin, one.stem) == (other.origin, other.stem)
