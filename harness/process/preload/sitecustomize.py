"""Keeps a base-URL variable that retape has set from the Python clients that it would break.

Those keep their real URL, and so come through the forward proxy. This runs as each Python of a
command starts, whatever its version, and so it imports nothing that Python has not loaded by then.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# Names the base-URL variables that the user had set, which every client is meant to follow.
CHOSEN_VARIABLE = "RETAPE_CHOSEN_URLS"


def chooses_vertex(environ: "Mapping[str, str]") -> bool:
    mode = environ.get("GOOGLE_GENAI_USE_ENTERPRISE", environ.get("GOOGLE_GENAI_USE_VERTEXAI", ""))
    return mode.lower() in ("true", "1")


def _makes_azure_client() -> bool:
    frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while frame:
        made = frame.f_locals.get("self") if frame.f_code.co_name == "__init__" else None
        for each in type(made).__mro__:
            if each.__module__.startswith("langchain") and each.__name__.startswith("Azure"):
                return True
        frame = frame.f_back
    return False


_WOULD_BREAK = {
    # LangChain's classes for Azure refuse a base URL beside an endpoint.
    "OPENAI_API_BASE": _makes_azure_client,
    # When a variable chooses Vertex, google-genai takes this URL and drops the request's path.
    "GOOGLE_GEMINI_BASE_URL": lambda: chooses_vertex(os.environ),
}


def _is_withheld(name: "Any") -> bool:
    if name not in _WOULD_BREAK or name in os.environ.get(CHOSEN_VARIABLE, "").split():
        return False
    own = os.environ.get("RETAPE_URL")
    return bool(own) and dict(os.environ).get(name, "").startswith(own) and _WOULD_BREAK[name]()


def withhold_in_this_process() -> None:
    """Only `get` and `in` change, so a copy of the environment and a child process have it all."""
    usual: Any = type(os.environ)
    # It has been done before, or a test has put a mapping of its own there.
    if usual.__module__ != "os":
        return

    class _Environ(usual):
        def get(self, key: str, default: object = None) -> object:
            return default if _is_withheld(key) else usual.get(self, key, default)

        def __contains__(self, key: object) -> bool:
            return not _is_withheld(key) and usual.__contains__(self, key)

    os.environ.__class__ = _Environ


def _run_the_next() -> None:
    """This file stands before any other of its name, such as the user's or the system's."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(__file__)
    after = [entry for entry in sys.path[sys.path.index(here) :] if entry != here]
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = PathFinder.find_spec(__name__, after)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    withhold_in_this_process()
    _run_the_next()
