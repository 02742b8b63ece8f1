"""The base-URL variables that would break or misdirect one of a command's clients.

Such a client keeps its real URL, and so comes through the forward proxy. Nothing tells retape which
clients a command has, so it goes by the environment, the cassettes and the command's own script.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ...proxy.hosts import Treatment, address_of
from ...proxy.routes import BARE, MOCK_ORIGIN, Routes
from ...proxy.setup import Setup
from ...wire.hosts import GEMINI, OPENAI, VENDORS, Vendor, is_azure_host
from ...wire.http.endpoints import origin_of
from ...wire.http.traffic import is_forwarded

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts")
_SCRIPT_BYTES = 256 * 1024
_AZURE_CLIENT = re.compile(r"new (?:\w+\.)?Azure(?:Chat)?OpenAI\b")
_AZURE_IN_PYTHON = re.compile(r"Azure(?:Chat)?OpenAI")
_AZURE_VARIABLE = re.compile(r"(?m)^(?:export )?(?:AZURE_OPENAI_\w+|OPENAI_API_VERSION) ?= ?\S")
_VERTEX_MODE = re.compile(r"(?im)^[^#\n]*GOOGLE_GENAI_USE_(?:VERTEXAI|ENTERPRISE)\W+(?:true|1)\b")


def withheld_variables(
    setup: Setup, routes: Routes, recorded: set[tuple[str, str]], argv: Sequence[str]
) -> Iterator[str]:
    """`recorded` has the route and the URL of each recording."""
    environ, words = setup.environ, _words(setup.environ, argv)
    for name, vendor in VENDORS.items():
        own = next(filter(None, map(environ.get, vendor.base_url_variables)), vendor.base_url)
        address = address_of(origin_of(own))
        is_live = address and setup.hosts.treatment(address) is Treatment.LIVE
        if is_live and name not in routes.given:
            yield from (*vendor.base_url_variables, *vendor.overriding_variables)
    by_own_url = [url for route, url in recorded if is_forwarded(route) or MOCK_ORIGIN in url]
    # Azure's client for JavaScript throws if it finds a base URL, and so does LangChain's.
    recorded_azure = any(_is_azure(url) for url in by_own_url)
    set_for_azure = bool(_AZURE_VARIABLE.search(words))
    only_azure = set_for_azure and not (routes.offline or environ.get(OPENAI.key_variables[0]))
    named = any(is_azure_host(pattern.host) for pattern in setup.hosts.intercept)
    if _may_withhold(OPENAI, routes, environ):
        if recorded_azure or only_azure or named or _AZURE_CLIENT.search(words):
            yield from OPENAI.base_url_variables
        elif set_for_azure or _AZURE_IN_PYTHON.search(words):
            yield from OPENAI.base_url_variables[1:]
    # When the environment chooses Vertex, google-genai still reads Gemini's variable.
    if _VERTEX_MODE.search(words) and _may_withhold(GEMINI, routes, environ):
        yield from GEMINI.base_url_variables


def _may_withhold(vendor: Vendor, routes: Routes, environ: Mapping[str, str]) -> bool:
    """Not if the user has chosen that vendor's upstream, which only a base URL leads to."""
    if any(map(environ.get, vendor.base_url_variables)):
        return False
    chosen = [routes.by_name[n] for n in routes.given if n == BARE or VENDORS.get(n) is vendor]
    return all(route.origin == MOCK_ORIGIN for route in chosen)


def _is_azure(url: str) -> bool:
    return is_azure_host(origin_of(url).partition("://")[2]) or "/openai/deployments/" in url


def _words(environ: Mapping[str, str], argv: Sequence[str]) -> str:
    texts = [f"{n}={v}" for n, v in environ.items() if n.startswith(("AZURE", "GOOGLE", "OPENAI"))]
    for file in (".env", *(word for word in argv if word.endswith(_SCRIPTS))):
        # A secret manager may have put a pipe there, which reading would wait on.
        with suppress(OSError, ValueError):
            if Path(file).is_file():
                with open(file, encoding="utf-8-sig", errors="replace") as text:
                    texts.append(text.read(_SCRIPT_BYTES))
    return "\n".join([*texts, *argv])
