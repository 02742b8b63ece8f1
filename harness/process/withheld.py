"""Keeps the base-URL variables from the clients that they would break or misdirect.

Nothing tells retape which clients a command has, so a variable is seldom left out. Instead, each
Python and each Node starts with a file from `preload/`, which hides it from such a client alone.
"""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...proxy.hosts import Treatment, address_of
from ...proxy.routes import BARE, Routes
from ...proxy.setup import Setup
from ...wire.hosts import GEMINI, VENDORS
from ...wire.http.endpoints import origin_of
from .preload.sitecustomize import CHOSEN_VARIABLE, chooses_vertex

_PRELOADS = Path(__file__).with_name("preload")


def withheld_variables(setup: Setup, routes: Routes) -> Iterator[str]:
    """Those that no client of the command gets."""
    environ = setup.environ
    for name, vendor in VENDORS.items():
        own = next(filter(None, map(environ.get, vendor.base_url_variables)), "")
        address = address_of(origin_of(own or vendor.base_url))
        is_live = address and setup.hosts.treatment(address) is Treatment.LIVE
        if is_live and name not in routes.given:
            yield from (*vendor.base_url_variables, *vendor.overriding_variables)
        # Only a base URL leads to an upstream that the user has chosen.
        elif vendor is GEMINI and not (own or routes.given & {name, BARE}):
            yield from vendor.base_url_variables if chooses_vertex(environ) else ()


def preload_settings(environ: Mapping[str, str]) -> dict[str, str]:
    require = f"--require {json.dumps(str(_PRELOADS / 'node.cjs'), ensure_ascii=False)}"
    # An empty entry would put the working folder on Python's path.
    paths = filter(None, (str(_PRELOADS), environ.get("PYTHONPATH")))
    variables = (name for vendor in VENDORS.values() for name in vendor.base_url_variables)
    return {
        "NODE_OPTIONS": f"{require} {environ.get('NODE_OPTIONS', '')}".rstrip(),
        "PYTHONPATH": os.pathsep.join(paths),
        CHOSEN_VARIABLE: " ".join(filter(environ.get, variables)),
    }
