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

_MODULES = {"RetapeError": "..errors", "tracked": "..harness.tracked_tools"} | dict.fromkeys(
    (
        "always_error",
        "delayed_value",
        "echo_json",
        "fixture_tools",
        "read_fixture",
        "write_fixture",
    ),
    "..harness.fixtures.functions",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, ".recording"), __name__), name)
