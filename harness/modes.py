"""What a test's mode means for its cassette, in pytest, the Python API and the HTTP API."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..proxy.routes import recording_routes, refuse_shared_upstream
from ..proxy.setup import Faults, IfExists, Live, Replay, Saving, Setup, Share
from ..store.cassette import Cassette
from ..store.files import open_cassette
from ..store.owners import recorded_at
from .settings.model import Settings


def setup_for(
    path: Path,
    settings: Settings,
    environ: Mapping[str, str],
    how: str,
    faults: Sequence[str] = (),
    share: Share | None = None,
) -> Setup:
    """`how` is the way to ask for a mode, with `{}` for its name.

    With a `share`, the mode applies to that test's part of the cassette alone.
    """
    wanted, matcher, rules = settings.mode, settings.matcher(), settings.secret_rules()
    to_read = path.exists() and (share or wanted in ("replay", "once"))
    cassette = open_cassette(str(path), rules) if to_read else None
    recorded = cassette and (not share or share.owner in recorded_at(cassette))
    # A test that sends nothing has no cassette, so a missing one fails only at a request.
    cassettes = [cassette or Cassette(str(path), [])]
    if wanted == "replay" or (wanted == "once" and recorded):
        remedy = (
            f"If the change is meant, record it again with {how.format('overwrite')}."
            if cassette
            else f"{path} does not exist. Record it with {how.format('once')}."
        )
        mode, saving = Replay(cassettes, settings.speed, settings.strict, lambda _: remedy), None
    else:
        routes = recording_routes(settings.upstream, environ)
        refuse_shared_upstream(routes, environ)
        shared = cassettes if share and wanted != "overwrite" else ()
        mode = Live(routes, Replay(shared, settings.speed))
        if_exists = IfExists.of(append=wanted == "append", overwrite=wanted == "overwrite")
        saving = Saving(path, if_exists, tentative=True)
    return Setup(
        mode,
        saving,
        share=share,
        faults=Faults(faults, settings.seed, reuse_recorded=True),
        hosts=settings.host_rules(),
        matcher=matcher,
        secret_rules=rules,
        track=settings.track,
        keep=True,
        environ=environ,
    )
