"""How the user's environment says to reach a host: through which proxy, trusting which CAs."""

import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib import request as urllib_request

from yarl import URL

from ..errors import RetapeError
from .routes import THIS_MACHINE

# OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR. These are the other clients' variables.
EXTRA_CA_VARIABLES = (
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "HTTPLIB2_CA_CERTS",
    "DENO_CERT",
)
CA_VARIABLES = ("SSL_CERT_FILE", *EXTRA_CA_VARIABLES)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


class Network:
    """Stands in for aiohttp's `trust_env`, which would also send credentials from ~/.netrc."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    @property
    def settings(self) -> frozenset[tuple[str, str]]:
        """All of the environment that it goes by."""
        names = (*CA_VARIABLES, "SSL_CERT_DIR")
        pairs = self._environ.items()
        return frozenset(p for p in pairs if p[0] in names or p[0].lower().endswith("_proxy"))

    def proxy_for(self, origin: URL, *, forwarded: bool = False) -> str | None:
        """What a client has `forwarded` to this machine stays on it."""
        if forwarded and origin.host in THIS_MACHINE:
            return None
        proxies = {
            name.lower().removesuffix("_proxy"): value
            # Lower case sorts last, and so wins.
            for name, value in sorted(self._environ.items())
            if name.lower().endswith("_proxy") and value
        }
        proxy = proxies.get(origin.scheme) or proxies.get("all")
        library: Any = urllib_request
        if not proxy or library.proxy_bypass_environment(origin.host_port_subcomponent, proxies):
            return None
        if "://" in proxy and not proxy.lower().startswith("http"):
            raise RetapeError(
                f"the proxy for {origin.host} is not an HTTP proxy, and retape speaks no other "
                "kind. Set HTTPS_PROXY to an http:// proxy, or add the host to NO_PROXY."
            )
        return proxy if "://" in proxy else f"http://{proxy}"

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return _trusting(self.roots())

    def roots(self) -> tuple[tuple[str, int], ...]:
        """The files of the CAs that a client would trust, each with its time of change."""
        environ = self._environ
        files = [environ.get(variable) for variable in CA_VARIABLES]
        if not environ.get("SSL_CERT_FILE"):
            # Importing certifi, to ask it, would take longer than all the rest.
            certifi = find_spec("certifi")
            public = certifi and Path(certifi.origin or "").with_name("cacert.pem")
            files += [ssl.get_default_verify_paths().openssl_cafile, public and str(public)]
        for folder in filter(None, environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
            files += sorted(map(str, Path(folder).glob("*")))
        roots: list[tuple[str, int]] = []
        for file in dict.fromkeys(filter(None, files)):
            # A variable that names nothing gave the client no roots either.
            with suppress(OSError):
                roots.append((file, os.stat(file).st_mtime_ns))
        return tuple(roots)


def certificates_in(roots: Iterable[tuple[str, int]]) -> list[bytes]:
    """Each once, as PEM, without any key or comment that stands beside it."""
    found: dict[bytes, bytes] = {}
    for file, _ in roots:
        with suppress(OSError):
            for pem in _CERTIFICATE.findall(Path(file).read_bytes()):
                found.setdefault(b"".join(pem.split()), pem.replace(b"\r", b"") + b"\n")
    return list(found.values())


@lru_cache(maxsize=8)
def _trusting(roots: tuple[tuple[str, int], ...]) -> ssl.SSLContext:
    """OpenSSL's own defaults would follow this process's variables, which a test has changed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for pem in certificates_in(roots):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=pem.decode("latin-1"))
    return context
