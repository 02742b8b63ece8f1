"""retape record"""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from . import options
from .startup import quick_imports


@options.with_proxy_flags
def command(
    context: typer.Context,
    cassette: Annotated[
        Path,
        typer.Argument(metavar="CASSETTE", description="The .tape file to write."),
    ],
    upstream: options.Upstreams = None,
    append: Annotated[
        bool, typer.Option("--append", description="Replay what matches, and record the rest.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Replace the cassette if the run succeeds.")
    ] = False,
    **_shared: object,
) -> None:
    """Relay an agent's requests, to its model and from its tools, and record them.

    With a command, runs it with its traffic led here. Without one, serves until Ctrl-C.
    """
    import os

    with quick_imports():
        # The session would import it later, and collections would then walk all of SQLAlchemy.
        import_module("..proxy.destination", __package__)
        from ..proxy.routes import recording_routes
        from ..proxy.setup import IfExists, Live, Saving
        from .proxying import serve_and_exit

    if append and overwrite:
        raise RetapeError("--append keeps the cassette and --overwrite replaces it. Pass one.")
    saving = Saving(cassette, IfExists.of(append=append, overwrite=overwrite))
    serve_and_exit(context, Live(recording_routes(upstream or (), os.environ)), saving)
