"""The environment that points an unmodified agent at the proxy."""

import os
from collections.abc import Callable, Mapping

from ...proxy.routes import MOCK_ORIGIN, Routes
from ...store.redact.placeholders import PLACEHOLDER_KEY
from ...wire.hosts import PROVIDER_KEY_VARIABLES, VENDORS

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def pointing_at(routes: Routes, url: str) -> dict[str, str]:
    return {**routes.base_urls(url), "RETAPE_URL": url}


def agent_settings(routes: Routes, url: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to set on top of `environ`."""
    settings = pointing_at(routes, url) | no_proxy(environ)
    if routes.offline:
        return settings | placeholder_keys(environ)
    for name, vendor in VENDORS.items():
        route, _ = routes.pick(f"/_/{name}/")
        # The mock needs no key, but SDKs refuse to start without one.
        if route.origin == MOCK_ORIGIN and not any(map(environ.get, vendor.key_variables)):
            settings[vendor.key_variables[0]] = PLACEHOLDER_KEY
    return settings


def placeholder_keys(environ: Mapping[str, str]) -> dict[str, str]:
    """With these, a request that goes around the proxy cannot spend or leak a real key."""
    present = [name for name in PROVIDER_KEY_VARIABLES if name in environ]
    needed = [vendor.key_variables[0] for vendor in VENDORS.values()]
    # openai-agents uploads its traces to OpenAI whatever the base URL is.
    return dict.fromkeys([*present, *needed], PLACEHOLDER_KEY) | {
        "OPENAI_AGENTS_DISABLE_TRACING": "1"
    }


def absent_keys(environ: Mapping[str, str]) -> dict[str, str]:
    """Placeholders for the vendors whose key is not set, since SDKs refuse to start without one."""
    vendors = (v for v in VENDORS.values() if not any(map(environ.get, v.key_variables)))
    return {vendor.key_variables[0]: PLACEHOLDER_KEY for vendor in vendors}


def no_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    both = f"{environ.get('no_proxy', '')},{environ.get('NO_PROXY', '')}"
    listed = both.replace(",", " ").split()
    # Most clients know `*` only when it stands alone.
    hosts = "*" if "*" in listed else ",".join(dict.fromkeys([*listed, *_LOOPBACK]))
    return {"NO_PROXY": hosts, "no_proxy": hosts}


class _Overlay:
    """Sets variables in this process, and remembers the user's own values beneath them."""

    def __init__(self) -> None:
        self._hidden: list[dict[str, str | None]] = []

    def beneath(self) -> dict[str, str]:
        """The environment as it would be without retape, which is where upstreams are found."""
        environ: dict[str, str | None] = dict(os.environ)
        for hidden in reversed(self._hidden):
            environ |= hidden
        return {name: value for name, value in environ.items() if value is not None}

    def apply(self, settings: Mapping[str, str]) -> Callable[[], None]:
        """Gives the function that undoes it."""
        hidden = {name: os.environ.get(name) for name in settings}
        self._hidden.append(hidden)
        os.environ.update(settings)

        def undo() -> None:
            self._hidden = [other for other in self._hidden if other is not hidden]
            for name, value in hidden.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

        return undo


overlay = _Overlay()
