"""An outage that outlasts every retry of one request, and lets a restarted task through."""

import time

from ..wire.edit.draft import View
from ..wire.http.exchange import Ending, Response
from .fault import FaultSpec
from .statuses import error_with

_STATUS = 503
# Far longer than the official SDKs retry. An agent that never gives up sees it end.
_SECONDS = 30


def refusal(spec: FaultSpec, view: View) -> Response:
    status = spec.options.get("status", _STATUS)
    return error_with(status, None, spec, view) if status else Response(0, ending=Ending.CUT)


class Outage:
    """Follows a run's requests, each known by a step that its retries share."""

    def __init__(self, spec: FaultSpec) -> None:
        self._seconds: float = spec.options.get("seconds", _SECONDS)
        self._earlier: set[int] = set()
        self._struck: int | None = None
        self._until = 0.0

    def begin(self, step: int) -> None:
        if self._struck is None:
            self._struck, self._until = step, time.monotonic() + self._seconds
            self._earlier.discard(step)

    def holds(self, step: int) -> bool:
        """It must see each request. One that came before it began shows a restart."""
        if self._struck is None:
            self._earlier.add(step)
        elif step in self._earlier:
            self._until = 0
        return step == self._struck and time.monotonic() < self._until
