"""The user name and password in the proxy's URL."""

import os
from base64 import b64decode
from contextlib import suppress
from hmac import compare_digest
from typing import NamedTuple

_USER = "retape"
CHALLENGE = ("proxy-authenticate", 'Basic realm="retape"')
NEEDS_PASSWORD = "{} needs the password in the HTTPS_PROXY that retape gave."


class Caller(NamedTuple):
    """A client of the forward proxy."""

    # The session that it is for.
    scope: str
    # Without the password, any program that reaches the port could borrow the user's network.
    knows_password: bool


class ProxyCredentials:
    """One password for each server, and one user name for each scope."""

    def __init__(self) -> None:
        self._password = os.urandom(16).hex()

    def userinfo(self, scope: str) -> str:
        return f"{_USER}{'-' * bool(scope)}{scope}:{self._password}"

    def caller(self, authorization: str) -> Caller:
        with suppress(ValueError):
            user, _, password = b64decode(authorization.partition(" ")[2]).decode().partition(":")
            if compare_digest(password.encode(), self._password.encode()):
                return Caller(user.removeprefix(_USER).removeprefix("-"), True)
        return Caller("", False)
