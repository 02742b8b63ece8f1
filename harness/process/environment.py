"""The environment that points an unmodified agent at the proxy."""

import os
from collections.abc import Callable, Iterable, Mapping

from ...proxy.routes import MOCK_ORIGIN, Routes
from ...store.redact.placeholders import PLACEHOLDER_KEY
from ...wire.hosts import PROVIDER_KEY_VARIABLES, VENDORS

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# openai-agents uploads its traces to OpenAI whatever the base URL is.
_NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}


def pointing_at(routes: Routes, url: str) -> dict[str, str]:
    return {**routes.base_urls(url), "RETAPE_URL": url}


def agent_settings(routes: Routes, url: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to set on top of `environ`."""
    settings = pointing_at(routes, url) | no_proxy(environ)
    if routes.offline:
        return settings | placeholder_keys(environ)
    mocked = [name for name in VENDORS if routes.pick(f"/_/{name}/")[0].origin == MOCK_ORIGIN]
    return settings | _absent_keys(mocked, environ)


def placeholder_keys(environ: Mapping[str, str]) -> dict[str, str]:
    """With these, a request that goes around the proxy cannot spend or leak a real key."""
    present = [name for name in PROVIDER_KEY_VARIABLES if name in environ]
    needed = [vendor.key_variables[0] for vendor in VENDORS.values()]
    return dict.fromkeys([*present, *needed], PLACEHOLDER_KEY) | _NO_TRACING


def absent_keys(environ: Mapping[str, str]) -> dict[str, str]:
    """For a run that may replay or record. The user's own values stay."""
    no_tracing = {name: value for name, value in _NO_TRACING.items() if name not in environ}
    return _absent_keys(VENDORS, environ) | no_tracing


def _absent_keys(vendors: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    """Placeholders for those whose key is not set, since SDKs refuse to start without one."""
    names = (VENDORS[vendor].key_variables for vendor in vendors)
    return {each[0]: PLACEHOLDER_KEY for each in names if not any(map(environ.get, each))}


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
                # A fixture may have set a key for the tests that follow.
                if name in PROVIDER_KEY_VARIABLES and os.environ.get(name) not in (
                    settings[name],
                    None,
                ):
                    continue
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

        return undo


overlay = _Overlay()
