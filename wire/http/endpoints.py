"""Which adapter and operation a request is for."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from ..adapters.base.adapter import Adapter
from ..adapters.registry import ADAPTERS
from ..hosts import is_provider_host

_URL = re.compile(r"([a-zA-Z][\w+.-]*://[^/?#]*)?([^?#]*)\??([^#]*)")


class Endpoint(NamedTuple):
    """What a URL asks of a provider."""

    path: str
    query: str
    # The part of the path that no base URL changes. For opaque traffic, the whole path.
    operation: str
    # None for opaque traffic.
    adapter: Adapter | None = None
    # The methods that get a model's turn from it.
    turn_methods: tuple[str, ...] = ()
    # The path before the operation.
    prefix: str = ""
    # Whether the host is a known provider's.
    at_provider: bool = False
    # For a path that other APIs have too: whether a method and a body are the protocol's.
    confirm: "Callable[[Endpoint, str, bytes], bool] | None" = None

    @property
    def protocol(self) -> str | None:
        return self.adapter.dialect.name if self.adapter else None

    @property
    def gives_turn(self) -> bool:
        """Whether it answers with a model's turn, as a token count or a batch does not."""
        return bool(self.turn_methods)

    def given(self, method: str, body: bytes) -> "Endpoint":
        """Itself, or an opaque endpoint if the rest of the request is another API's."""
        key = id(self), method, id(body)
        if not (known := _confirmed.get(key)):
            if len(_confirmed) >= _REMEMBERED:
                _confirmed.clear()
            is_own = self.confirm is None or self.confirm(self, method, body)
            found = self if is_own else Endpoint(self.path, self.query, self.path)
            known = _confirmed[key] = found, self, body
        return known[0]


# A request is asked for its endpoint many times on its way through. Hashing a body would cost more
# than most checks do, so each answer goes by identities, and keeps their objects alive.
_confirmed: dict[tuple[int, str, int], tuple[Endpoint, Endpoint, bytes]] = {}
_REMEMBERED = 4


@lru_cache(maxsize=512)
def locate(url: str) -> Endpoint:
    """By the URL alone. `Request.endpoint` also heeds the method and the body."""
    _, path, query = _parts(url)
    # Some clients escape the colons in a path.
    plain = path.replace("%3A", ":").replace("%3a", ":")
    for adapter in ADAPTERS.values():
        for pattern, methods, confirm in adapter.envelope.operations:
            if found := re.search(pattern + "/?$", plain):
                prefix, known = plain[: found.start(1)], is_provider_host(authority_of(url))
                return Endpoint(path, query, found[1], adapter, methods, prefix, known, confirm)
    return Endpoint(path, query, path or "/")


def origin_of(url: str) -> str:
    """Its scheme, host and port. Empty for a path alone."""
    return _parts(url)[0]


def authority_of(url: str) -> str:
    """Its host, and any port."""
    return origin_of(url).partition("://")[2]


def _parts(url: str) -> tuple[str, str, str]:
    parts = _URL.match(url)
    assert parts, "every part of the pattern is optional"
    return parts[1] or "", parts[2], parts[3]
