"""The Python API. Each name is imported when it is first used, since pytest loads this package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..errors import RetapeError
    from ..harness.fixtures.functions import (
        always_error,
        delayed_value,
        echo_json,
        fixture_tools,
        read_fixture,
        write_fixture,
    )
    from ..harness.tracked_tools import tracked
    from .recording import Recording, RunFailed, cassette

__all__ = [
    "Recording",
    "RetapeError",
    "RunFailed",
    "always_error",
    "cassette",
    "delayed_value",
    "echo_json",
    "fixture_tools",
    "read_fixture",
    "tracked",
    "write_fixture",
]

# Where each name is defined, but for the fixture tools.
_MODULES = {
    **dict.fromkeys(("Recording", "RunFailed", "cassette"), ".recording"),
    "RetapeError": "..errors",
    "tracked": "..harness.tracked_tools",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "..harness.fixtures.functions")
    return getattr(import_module(module, __name__), name)
