"""The provider that retape itself sends requests to, in a rerun or the gate, and its key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

from ..errors import RetapeError
from ..proxy.routes import BARE, MOCK_ORIGIN, Route, parse_route
from ..store.redact.callers import CALLER_HEADER
from ..store.redact.names import is_credential
from ..wire.edit.requests import key_header, retarget
from ..wire.hosts import vendor_at
from ..wire.http.exchange import Request
from ..wire.json.shapes import json_object

_DEFAULT_PORT = re.compile(r":443(?=/|$)")
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")


@dataclass(frozen=True, slots=True)
class ProviderTarget:
    """A base URL, and the one key that may be sent to it."""

    route: Route
    # Without a user or password.
    base_url: str
    key: str | None = field(repr=False)

    @classmethod
    def at(
        cls, upstream: str, key_variable: str | None, environ: Mapping[str, str]
    ) -> "ProviderTarget":
        route = parse_route(BARE, upstream)
        path = "" if route.origin == MOCK_ORIGIN else urlsplit(upstream.strip()).path
        base_url = route.origin + path.rstrip("/")
        return cls(route, base_url, key_for(base_url, key_variable, environ))

    @property
    def secrets(self) -> list[str]:
        return [secret for secret in (self.key, self.route.password) if secret]

    def aim(self, request: Request, model: str | None, *, foreign: bool = False) -> Request:
        """The request as this provider is to get it: for `model`, with this key and no other.

        A `foreign` one loses its account headers, even if its URL already leads here.
        """
        endpoint = request.endpoint
        retargetable = endpoint.protocol and json_object(request.body)
        if foreign and retargetable:
            request = replace(request, url=f"{endpoint.path}?{endpoint.query}")
        sent = _without_credentials(request)
        if retargetable:
            sent = retarget(sent, self.base_url, model)
        if self.key:
            sent.headers += key_header(request, sent, self.key)
        return sent


def _without_credentials(request: Request) -> Request:
    """Redacted or not, they were meant for another provider."""
    headers = [
        (n, v)
        for n, v in request.headers
        if not (is_credential(n) or n.startswith(CALLER_HEADER) or "[REDACTED" in v)
    ]
    url, _, query = request.url.partition("?")
    kept = [p for p in query.split("&") if p and not is_credential(unquote(p.partition("=")[0]))]
    return replace(request, url=f"{url}?{'&'.join(kept)}" if kept else url, headers=headers)


def key_for(base_url: str, variable: str | None, environ: Mapping[str, str]) -> str | None:
    """The key in `variable`; without one, a vendor's own key for its own host, or else none."""
    if variable is not None:
        if key := _read(variable, environ):
            return key
        # The user may have passed the key itself, which must not be printed.
        named = variable if _VARIABLE_NAME.fullmatch(variable) else "the variable"
        raise RetapeError(
            f"{named} is not set, or is empty. --api-key-env takes the name of the environment "
            "variable that holds the key, without a $."
        )
    vendor = vendor_at(_DEFAULT_PORT.sub("", base_url))
    if not (vendor and (names := vendor.api_key_variables)):
        return None
    if key := next(filter(None, (_read(name, environ) for name in names)), None):
        return key
    raise RetapeError(
        f"{vendor.base_url} needs a key. Set {names[0]}, or name another variable "
        "with --api-key-env."
    )


def _read(variable: str, environ: Mapping[str, str]) -> str:
    key = environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RetapeError(f"{variable} holds a character that no key has. Set it to the key alone.")
    return key
