"""retape serve"""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from ..harness.settings.model import Mode, Settings
from . import options


def command(
    context: typer.Context,
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", description="The only place that cassettes may be in."),
    ],
    mode: Annotated[
        Mode,
        typer.Option(description="What tests may do with their cassettes. replay never records."),
    ] = Settings.mode,
    upstream: options.Upstreams = None,
    ignore: options.Ignore = None,
    ignore_path: options.IgnorePaths = None,
    mask: options.Masks = None,
    redact: options.Redact = None,
    keep: options.Keep = None,
    host: options.Host = Settings.host,
    port: Annotated[
        int, typer.Option(ge=0, le=65535, metavar="N", description="The port to listen on.")
    ] = options.DEFAULT_PORT,
    allow_host: options.AllowHost = None,
    quiet: options.Quiet = Settings.quiet,
) -> None:
    """Let tests in any language choose their cassettes over HTTP."""
    import os

    from ..api.http import CassetteApi
    from ..harness.process.signals import caught
    from ..proxy.transports.server import run
    from ..report.live import LiveReport
    from ..store.redact.redactor import Redactor
    from .proxying import server_for

    if not folder.is_dir() and (mode == "replay" or folder.exists()):
        raise RetapeError(f"{folder} is not a folder. Name the one that holds the cassettes.")
    settings = options.settings_of(context)
    server = server_for(settings)
    report = LiveReport(quiet=quiet)
    redactor = Redactor(os.environ, settings.secret_rules())
    server.on_turned_away = lambda why: report.turned_away(redactor.text(why))

    async def serve() -> None:
        signals = caught()
        api = CassetteApi(server, folder, settings, os.environ.copy(), report)
        async with server:
            report.serving({"RETAPE_URL": server.url(), **server.control.settings()})
            await signals.get()
            await api.close()

    run(serve())
    report.flush()
