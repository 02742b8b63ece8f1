"""What `record` and `replay` share: serve a session, report on it, and exit."""

import os
from collections.abc import Sequence
from typing import NoReturn

import typer

from ..harness.foreground import serve
from ..harness.settings.model import Settings
from ..proxy.hosts import HostRules
from ..proxy.setup import Faults, Live, Replay, Saving, Setup
from ..proxy.transports.server import Server, run
from ..report.live import LiveReport
from .options import DEFAULT_PORT, settings_of


def host_rules(context: typer.Context) -> HostRules:
    settings = settings_of(context)
    return settings.host_rules(https=settings.https)


def server_for(settings: Settings, default_port: int = DEFAULT_PORT) -> Server:
    port = default_port if settings.port is None else settings.port
    return Server(settings.host, port, settings.allow_host, os.environ.get("RETAPE_TOKEN"))


def serve_and_exit(context: typer.Context, mode: Replay | Live, saving: Saving | None) -> NoReturn:
    """The rest of the session's setup comes from the command's flags, by way of its context."""
    settings, argv = settings_of(context), context.obj
    faults: Sequence[str] = context.params["fault"] or ()
    judged = bool(argv and faults)
    if judged and settings.ignore:
        from ..analyzers.rules.catalogue import known_rule_ids

        # A mistyped rule is refused before the command has run.
        known_rule_ids(settings.ignore)
    setup = Setup(
        mode,
        saving,
        faults=Faults(faults, settings.seed),
        hosts=host_rules(context),
        matcher=settings.matcher(),
        secret_rules=settings.secret_rules(),
        track=settings.track,
        keep=judged,
    )
    server = server_for(settings, 0 if argv else DEFAULT_PORT)
    report = LiveReport(quiet=settings.quiet)
    served = run(serve(setup, server, argv, report, report.serving, settings.deadline))
    report.summary(setup, served.outcome)
    if judged:
        from .verdict import conclude

        raise typer.Exit(conclude(served, settings, report))
    raise typer.Exit(served.exit_status)
