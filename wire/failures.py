"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from .adapters.base.envelope import Failure
from .adapters.registry import ADAPTERS, COMMON
from .http.exchange import Response
from .json.exact import dumps
from .provider import errors
from .provider.errors import gateway_error


def provider_error(request, *failure):
    return errors.provider_error(request, Failure(*failure))


def error_response(protocol, *failure):
    body = dumps(ADAPTERS.get(protocol, COMMON).envelope.error_body(Failure(*failure)))
    return Response(failure[0], [("content-type", "application/json")], body)


def error_event(protocol, *failure):
    return ADAPTERS[protocol].envelope.error_event(Failure(*failure))
