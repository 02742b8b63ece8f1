"""What `record` and `replay` share: serve a session, report on it, and exit."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import typer

from ..errors import RetapeError
from ..harness.foreground import serve
from ..proxy.setup import Setup
from ..proxy.transports.server import Server, run
from ..report.live import LiveReport
from .options import DEFAULT_PORT


def hosts_to_intercept(
    context: typer.Context, https: bool, named: Sequence[str] | None
) -> Sequence[str] | None:
    """None without `--https`. The settings may name hosts for only those runs that have it."""
    if https:
        return named or ()
    if named and list(named) != (context.default_map or {}).get("intercept"):
        raise RetapeError("--intercept does nothing without --https. Pass both.")
    return None


def serve_and_exit(
    setup: Setup,
    argv: Sequence[str],
    *,
    host: str,
    port: int | None,
    allow_host: Sequence[str] | None,
    quiet: bool,
    read_only: Sequence[str] | None,
    deadline: float | None,
    intercept: Sequence[str] | None = None,
) -> NoReturn:
    if port is None:
        port = 0 if argv else DEFAULT_PORT
    judged = bool(argv and setup.faults)
    setup = replace(setup, keep=judged)
    report = LiveReport(quiet=quiet)
    served = run(
        serve(
            setup,
            Server(host, port, allow_host or (), os.environ.get("RETAPE_TOKEN")),
            argv,
            report,
            report.serving,
            deadline,
            intercept,
        )
    )
    report.summary(setup, served.outcome)
    if judged:
        from .verdict import conclude

        raise typer.Exit(conclude(served, read_only or (), report))
    raise typer.Exit(served.exit_status)
