"""Turns the observer on and off in this process, and hands it on to its child processes."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from types import CodeType
from typing import Any, cast

from .candidates import Candidates
from .runs import RunReporter

# As JSON: the ledger's `url` and `token`, the `tools`, the names to `track`, and the `most` starts
# to report of one function.
ORDERS_VARIABLE = "RETAPE_OBSERVE"
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def observer_settings(orders: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that start the observer in each Python that inherits them."""
    path = [entry for entry in [environ.get("PYTHONPATH")] if entry]
    if _STARTUP not in "".join(path).split(os.pathsep):
        path.insert(0, _STARTUP)
    return {ORDERS_VARIABLE: json.dumps(orders), "PYTHONPATH": os.pathsep.join(path)}


def observe_from_environment() -> None:
    if orders := os.environ.get(ORDERS_VARIABLE):
        observe(json.loads(orders))


def observe(orders: Mapping[str, Any]) -> Callable[[], None]:
    """Observes this process until the function that it gives is called. The latest orders hold."""
    return _watch().add(orders)


@cache
def _watch() -> _Watch:
    return _Watch()


class _Watch:
    def __init__(self) -> None:
        self._reporters: list[RunReporter] = []
        self._candidates: Candidates | None = None
        # Whether code was loaded while nobody was watching.
        self._is_behind = False
        if hasattr(sys, "monitoring"):
            from .monitoring import MonitoringHooks as Hooks
        else:
            from .stand_ins import StandInHooks as Hooks
        self._hooks = Hooks(self._current)
        sys.addaudithook(self._audit)

    def add(self, orders: Mapping[str, Any]) -> Callable[[], None]:
        known, wanted = self._candidates, (orders["tools"], orders["track"])
        same = known if known and (known.tools, known.track) == wanted else None
        reporter = RunReporter(orders, same or Candidates(*wanted))
        self._reporters.append(reporter)
        self._catch_up()

        def stop() -> None:
            self._reporters.remove(reporter)
            self._catch_up()

        return stop

    def _current(self) -> RunReporter | None:
        return self._reporters[-1] if self._reporters else None

    def _catch_up(self) -> None:
        reporter = self._current()
        if reporter and (self._is_behind or reporter.candidates is not self._candidates):
            self._candidates, self._is_behind = reporter.candidates, False
            for module in list(sys.modules.values()):
                # A lazy module would load itself if it were asked.
                with suppress(AttributeError, KeyError, TypeError):
                    reporter.candidates.read(
                        object.__getattribute__(module, "__dict__")["__file__"]
                    )
            self._hooks.look_again()
        self._hooks.switch(on=bool(reporter))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            with suppress(Exception):
                self._loading(arguments[0])
        elif event == "subprocess.Popen" and isinstance(arguments[3], dict) and self._reporters:
            # MCP clients, among others, give a child only a few of their own variables.
            environ = cast("dict[str, str]", arguments[3])
            with suppress(Exception):
                environ.update(observer_settings(self._reporters[-1].orders, environ))

    def _loading(self, code: CodeType) -> None:
        if not (reporter := self._current()):
            self._is_behind = True
            return
        if reporter.candidates.read(code.co_filename):
            self._hooks.look_again()
        self._hooks.loading(code)
