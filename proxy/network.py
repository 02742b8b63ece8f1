"""How the user's environment says to reach a host: through which proxy, trusting which CAs."""

import ssl
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib import request as urllib_request

from yarl import URL

from ..errors import RetapeError

# OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR itself. These are the other clients' variables.
EXTRA_CA_VARIABLES = (
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
)


class Network:
    """Stands in for aiohttp's `trust_env`, which would also send credentials from ~/.netrc."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def proxy_for(self, origin: URL) -> str | None:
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
        context = ssl.create_default_context()
        for path in {self._environ.get(variable) for variable in EXTRA_CA_VARIABLES}:
            if path:
                context.load_verify_locations(path)
        return context
