"""retape sweep"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from ..harness.settings.model import Required, Settings
from ..report.terminal import inert
from . import options


def command(
    context: typer.Context,
    cassette: Annotated[
        str,
        typer.Argument(
            metavar="CASSETTE", description="The agent's recording, or a folder of them."
        ),
    ],
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC", description="Try this, in a run of its own, and not the usual set."
        ),
    ] = None,
    exhaustive: Annotated[
        bool,
        typer.Option("--all", description="Try every fault everywhere, `stall` and `timeout` too."),
    ] = False,
    deadline: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            gt=0,
            description="End a run, as hung, after this long. By default 10 s or five baselines.",
        ),
    ] = None,
    jobs: Annotated[
        int, typer.Option(ge=1, metavar="N", description="Runs at once, if the tools can share.")
    ] = Settings.jobs,
    shard: Annotated[
        str,
        typer.Option(
            metavar="I/N", description="Run only the Ith of N shares.", show_default=False
        ),
    ] = "1/1",
    reset: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", description="A shell command to run before each run."),
    ] = None,
    copy: Annotated[
        bool | None,
        typer.Option(
            "--copy/--no-copy",
            description="Give each run a fresh copy of this folder. The default for coding agents.",
            show_default=False,
        ),
    ] = None,
    failed_when: Annotated[
        str | None,
        typer.Option(metavar="REGEX", description="Output that means that the agent gave up."),
    ] = None,
    same_output: Annotated[
        bool,
        typer.Option(
            "--same-output/--no-same-output",
            description="A run that recovers must print the baseline's stdout.",
        ),
    ] = Settings.same_output,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", description="A shell command that must pass after each run."
        ),
    ] = None,
    require: Annotated[
        Required | None,
        typer.Option(description="Fail an agent that stops at a fault that it could outlast."),
    ] = None,
    ignore: options.Ignore = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", description="An earlier JSON report. Fail only on new causes."
        ),
    ] = None,
    read_only: options.ReadOnly = None,
    track: options.Track = None,
    seed: options.Seed = None,
    ignore_path: options.IgnorePaths = None,
    mask: options.Masks = None,
    redact: options.Redact = None,
    keep: options.Keep = None,
    intercept: options.Intercept = None,
    live: options.LiveHosts = None,
    ignore_host: options.IgnoredHosts = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", description="Keep each run's cassette here.")
    ] = None,
    form: options.Format = "text",
    output: options.Output = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", description="No line for each run.")
    ] = False,
) -> None:
    """Replay under each fault, and say whether the agent survives.

    The agent's tools really run in each of those runs, and their requests are replayed.
    """
    from ..harness.process.signals import Interrupted, interruptible
    from ..harness.sweep.plan import parse_shard
    from ..harness.sweep.run import sweep
    from ..harness.sweep.sweeper import SweepOptions
    from ..proxy.transports.server import run
    from ..report.output import in_colour, write_report
    from ..report.sweep import formats as reports
    from ..store.files import open_cassettes
    from ..store.join import joined

    if not context.obj:
        raise RetapeError("give the agent's command after `--`, as in: -- python agent.py")
    wanted = SweepOptions(
        options.settings_of(context),
        faults=fault or (),
        exhaustive=exhaustive,
        shard=parse_shard(shard),
        save=save,
        keep=form == "html",
        known=_known(Path(baseline)) if baseline else (),
    )
    opened = list(open_cassettes([cassette], wanted.settings.secret_rules()))
    recording = opened[0] if len(opened) == 1 else joined(cassette, opened)
    if not quiet:
        _say("running the baseline twice")
    try:
        on_run = None if quiet else reports.say_progress
        result = run(interruptible(sweep(recording, context.obj, wanted, on_run, _say)))
    except Interrupted as interruption:
        _say(f"the sweep was stopped by {interruption}, so it has no result")
        raise typer.Exit(interruption.exit_status) from None
    if form == "text":
        report = reports.sweep_text(result, colour=in_colour(output))
    elif form == "html":
        from ..report.html.sweep import sweep_html

        report = sweep_html(result)
    else:
        report = (reports.sweep_json if form == "json" else reports.sweep_junit)(result)
    write_report(report, output)
    raise typer.Exit(0 if result.passed else 1)


def _known(path: Path) -> set[tuple[str, str]]:
    from ..harness.sweep.known import known_causes

    return known_causes(path, "`retape sweep --format json -o FILE`").get("", set())


def _say(message: str) -> None:
    print(f"retape: {inert(message)}", file=sys.stderr, flush=True)
