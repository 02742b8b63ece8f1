"""Starts the observer in each Python that has this folder on its path, then steps aside."""

import os
import sys

_OLDEST_PYTHON = (3, 9)


def _start_observer(package: str) -> None:
    from importlib import import_module
    from types import ModuleType

    # The agent may have no retape, or another version of it.
    module = sys.modules["_retape_observer"] = ModuleType("_retape_observer")
    module.__path__ = [package]
    import_module("_retape_observer.watch").observe_from_environment()


def _run() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    try:
        if sys.version_info >= _OLDEST_PYTHON:
            _start_observer(os.path.dirname(folder))
    finally:
        # The user's own takes this module's place. `site` ignores the error if there is none.
        del sys.modules[__name__]
        __import__(__name__)


_run()
