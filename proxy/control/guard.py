"""Keeps web pages out: they can reach a loopback port, by a form, a script or DNS rebinding."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from ..routes import is_loopback

_HOST = re.compile(r"(?:[\w+.-]+://)?(\[[^\]]*\]|[^:]*)")
# An address, or a name that public DNS cannot give out.
_PRIVATE_NAME = re.compile(r"\[.*\]|[\d.]+|[\w-]+|.*\.(?:internal|local)")


class Guard:
    """Checks a request's Host and Origin headers against the names that are allowed."""

    def __init__(self, listens_on: str, allowed_hosts: Sequence[str]) -> None:
        self._beyond_loopback = not is_loopback(listens_on)
        self._allowed = {_name(host) for host in allowed_hosts}
        self._is_ours = lru_cache(maxsize=64)(self._names_this_server)

    def objection(self, headers: Mapping[str, str]) -> str | None:
        if not self._is_ours(host := headers.get("Host", "localhost")):
            return f"the Host header is not this server's. To admit it, pass {_flag(host)}."
        origin = headers.get("Origin")
        from_page = origin is not None or headers.get("Sec-Fetch-Site", "none") != "none"
        if from_page and not (origin and _name(origin) in self._allowed):
            remedy = _flag(origin or "")
            return f"requests from web pages are refused. To admit one's host, pass {remedy}."
        return None

    def _names_this_server(self, host: str) -> bool:
        name = _name(host)
        private = self._beyond_loopback and bool(_PRIVATE_NAME.fullmatch(name))
        return private or is_loopback(name) or name in self._allowed


def _flag(host: str) -> str:
    name = _name(host)
    return f"--allow-host {name if re.fullmatch(r'[a-z0-9.-]{1,253}', name) else 'NAME'}"


def _name(host: str) -> str:
    found = _HOST.match(host.strip().lower())
    return found[1] if found else ""
