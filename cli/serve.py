"""retape serve"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..errors import RetapeError
from . import options


def command(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The only place that cassettes may be in.")
    ],
    mode: Annotated[
        Literal["replay", "once", "append", "overwrite"],
        typer.Option(help="What tests may do with their cassettes. replay never records."),
    ] = "replay",
    upstream: options.Upstreams = None,
    ignore_path: options.IgnorePaths = None,
    mask: options.Masks = None,
    redact: options.Redact = None,
    keep: options.Keep = None,
    host: options.Host = "127.0.0.1",
    port: Annotated[
        int, typer.Option(ge=0, le=65535, metavar="N", help="The port to listen on.")
    ] = options.DEFAULT_PORT,
    allow_host: options.AllowHost = None,
    quiet: options.Quiet = False,
) -> None:
    """Let tests in any language choose their cassettes over HTTP."""
    import os

    from ..api.http import CassetteApi
    from ..harness.process.signals import caught
    from ..proxy.transports.server import Server, run
    from ..report.live import LiveReport
    from ..store.redact.redactor import Redactor

    if not folder.is_dir() and (mode == "replay" or folder.exists()):
        raise RetapeError(f"{folder} is not a folder. Name the one that holds the cassettes.")
    flags = {
        "upstream": upstream,
        "ignore_path": ignore_path,
        "mask": mask,
        "redact": redact,
        "keep": keep,
    }
    settings = {**(context.default_map or {}), "mode": mode} | {
        k: v or [] for k, v in flags.items()
    }
    server = Server(host, port, allow_host or (), os.environ.get("RETAPE_TOKEN"))
    report = LiveReport(quiet=quiet)
    redactor = Redactor(os.environ, options.secret_rules(context))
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
