"""What a test's mode means for its cassette, in pytest, the Python API and the HTTP API."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import RetapeError
from ..proxy.routes import recording_routes, refuse_shared_upstream
from ..proxy.setup import Setup
from ..replay.match.keys import Matcher
from ..replay.miss.explanation import Miss
from ..store.cassette import Cassette
from ..store.files import open_cassette
from ..store.owners import recorded_at
from ..store.redact.user_rules import SecretRules

MODES = ("replay", "once", "append", "overwrite")


def setup_for(
    path: Path, settings: Mapping[str, Any], environ: Mapping[str, str], how: str
) -> Setup:
    """`how` is the way to ask for a mode, with `{}` for its name.

    If the settings name a `test`, the cassette is shared, and the mode is for that test's part.
    """
    mode, owner = settings.get("mode", "replay"), settings.get("test")
    if mode not in MODES:
        raise RetapeError(f"there is no mode `{mode}`. Choose from {', '.join(MODES)}.")
    setup = Setup(
        owner=owner,
        everyone=settings.get("everyone", ()),
        speed=settings.get("speed"),
        faults=settings.get("faults", ()),
        seed=settings.get("seed"),
        matcher=Matcher(settings.get("ignore_path", ()), settings.get("mask", ())),
        secret_rules=SecretRules.of(settings),
        reuse_faults=True,
        keep=True,
        environ=environ,
    )
    to_read = path.exists() and (owner or mode in ("replay", "once"))
    cassette = open_cassette(str(path), setup.secret_rules) if to_read else None
    recorded = cassette and (not owner or owner in recorded_at(cassette))
    if mode == "replay" or (mode == "once" and recorded):
        return _replaying(replace(setup, strict=settings.get("strict", False)), path, cassette, how)
    routes = recording_routes(settings.get("upstream", ()), environ)
    refuse_shared_upstream(routes, environ)
    return replace(
        setup,
        cassettes=[cassette or Cassette(str(path), [])] if owner and mode != "overwrite" else (),
        upstreams=routes,
        save_to=path,
        append=mode == "append",
        overwrite=mode == "overwrite",
        tentative=True,
    )


def _replaying(setup: Setup, path: Path, cassette: Cassette | None, how: str) -> Setup:
    # A test that sends nothing has no cassette, so a missing one fails only at a request.
    if cassette is None:
        remedy = f"{path} does not exist. Record it with {how.format('once')}."
    else:
        remedy = f"If the change is meant, record it again with {how.format('overwrite')}."

    def advise(_: Miss) -> str:
        return remedy

    return replace(setup, cassettes=[cassette or Cassette(str(path), [])], remedy=advise)
