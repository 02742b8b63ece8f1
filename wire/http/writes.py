"""Whether a tool's request may change something, and what keeps a second one from doing so."""

import re
from urllib.parse import parse_qsl

from ..json.shapes import json_object, text_at
from .exchange import Request

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# Stripe's and the IETF's spelling, then Square's, Twilio's, PayPal's, OASIS's and AWS's.
_KEY_NAME = re.compile(
    r"(?i)(?:[\w-]+[-_])?idempotenc[ey][-_]?(?:key|token)"
    r"|paypal-request-id|repeatability-request-id|(?:x-amzn-)?client[-_]?(?:request)?token"
)
_GRAPHQL_QUERY = re.compile(r"\s*(?:#.*\n\s*)*(?:query\b|\{)")
_GRAPHQL_MUTATION = re.compile(r"\bmutation\b")


def may_change(request: Request) -> bool:
    """A GraphQL query and a sign-in by OAuth are sent as POST, and change nothing."""
    if request.method in _SAFE_METHODS:
        return False
    members = _members(request)
    query = text_at(members, "query") if "graphql" in request.url.lower() else ""
    only_asks = _GRAPHQL_QUERY.match(query) and not _GRAPHQL_MUTATION.search(query)
    return not (only_asks or "grant_type" in members)


def idempotency_key(request: Request) -> str | None:
    pairs = [*request.headers, *parse_qsl(request.endpoint.query), *_members(request).items()]
    return next((str(value) for name, value in pairs if value and _KEY_NAME.fullmatch(name)), None)


def _members(request: Request) -> dict[str, object]:
    """Those of a body of JSON, or of a form."""
    return json_object(request.body) or dict(parse_qsl(request.body.decode(errors="replace")))
