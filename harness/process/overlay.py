"""Sets a run's variables in this very process, for a test."""

import os
import sys
from collections.abc import Callable, Mapping

from ...wire.hosts import is_provider_key
from .rendezvous import RUN_VARIABLE, announce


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
        _take_effect()

        def undo() -> None:
            self._hidden = [other for other in self._hidden if other is not hidden]
            for name, value in hidden.items():
                # A fixture may have set a key for the tests that follow.
                if os.environ.get(name) not in (settings[name], None) and is_provider_key(name):
                    continue
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
            _take_effect()

        return undo


def _take_effect() -> None:
    if url := os.environ.get(RUN_VARIABLE):
        announce(os.getpid(), url)
    # `urlopen` reads the proxy variables once, for an opener that it then keeps.
    urllib = sys.modules.get("urllib.request")
    if urllib and (opener := getattr(urllib, "_opener", None)):
        handlers = set(map(type, opener.handlers)) - {urllib.ProxyHandler}
        usual = set(map(type, urllib.build_opener().handlers))
        if handlers <= usual:
            urllib.install_opener(None)


overlay = _Overlay()
