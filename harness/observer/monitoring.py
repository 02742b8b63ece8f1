"""Watches functions through `sys.monitoring`, from Python 3.12."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .runs import RunReporter

_MONITORING: Any = getattr(sys, "monitoring", None)
# The others are set aside for debuggers, coverage, profilers and optimizers.
_FREE_IDS = (4, 3)


class MonitoringHooks:
    """Looks at each function's first start, and from then on only at those that may be tools."""

    def __init__(self, current: Callable[[], RunReporter | None]) -> None:
        self._current, events = current, _MONITORING.events
        self._running: dict[FrameType, tuple[RunReporter, int]] = {}
        self._id = next(each for each in _FREE_IDS if _MONITORING.get_tool(each) is None)
        _MONITORING.use_tool_id(self._id, "retape")
        _MONITORING.register_callback(self._id, events.PY_START, self._started)
        _MONITORING.register_callback(self._id, events.PY_RETURN, self._returned)
        _MONITORING.register_callback(self._id, events.PY_UNWIND, self._raised)

    def look_again(self) -> None:
        _MONITORING.restart_events()

    def switch(self, *, on: bool) -> None:
        events = _MONITORING.events
        _MONITORING.set_events(self._id, events.PY_START | events.PY_UNWIND if on else 0)

    def loading(self, code: CodeType) -> None:
        """Nothing needs doing before a function starts."""

    def _started(self, code: CodeType, _offset: int) -> Any:
        if not (reporter := self._current()):
            return None
        if not reporter.candidates.may_be_tool(code):
            return _MONITORING.DISABLE
        frame = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
        if number := reporter.start(code, frame):
            self._running[frame] = reporter, number
            _MONITORING.set_local_events(self._id, code, _MONITORING.events.PY_RETURN)
        return None

    def _returned(self, _code: CodeType, _offset: int, value: Any) -> None:
        self._end(None, value)

    def _raised(self, _code: CodeType, _offset: int, error: BaseException) -> None:
        if self._running:
            self._end(error, None)

    def _end(self, error: BaseException | None, value: Any) -> None:
        frame = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
        if run := self._running.pop(frame, None):
            run[0].end(run[1], error, value)
