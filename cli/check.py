"""`retape check`."""

from typing import Annotated

import typer

from ..harness.settings.model import FailOn, Settings
from .options import Cassettes, Format, Ignore, Output, secret_rules


def _list_rules(wanted: bool) -> None:
    if wanted:
        from ..report.rule_list import rules_text

        print(rules_text())
        raise typer.Exit


def command(
    context: typer.Context,
    cassettes: Cassettes,
    fail_on: Annotated[
        FailOn, typer.Option(description="Exit 1 at a finding this severe.")
    ] = Settings.fail_on,
    ignore: Ignore = None,
    max_calls: Annotated[
        int | None,
        typer.Option(
            ge=0, metavar="N", description="The tool calls that one user message may lead to."
        ),
    ] = None,
    max_silence: Annotated[
        float,
        typer.Option(ge=0, metavar="SECONDS", description="How long a stream may send nothing."),
    ] = Settings.max_silence,
    form: Format = "text",
    output: Output = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", description="Also print findings of severity info.")
    ] = False,
    _: Annotated[
        bool,
        typer.Option(
            "--list-rules",
            callback=_list_rules,
            is_eager=True,
            description="List the rules and exit.",
        ),
    ] = False,
) -> None:
    """Check that provider and agent kept the protocol's contract."""
    from ..analyzers.check.checker import Options, check_run
    from ..analyzers.findings import Severity
    from ..analyzers.rules.catalogue import known_rule_ids
    from ..report import findings
    from ..report.output import in_colour, write_report
    from ..report.progress import Progress
    from ..store.files import open_reported

    options = Options(known_rule_ids(ignore or ()), max_calls, max_silence)
    opened, page = open_reported(cassettes, secret_rules(context)), None
    if form == "html":
        from ..report.html.pages import CheckPage

        page = CheckPage()
        opened = page.reading(opened)
    with Progress() as progress:
        results = check_run(opened, options, progress.update)
    threshold = Severity(fail_on)
    if form == "text":
        colour = in_colour(output)
        report = findings.check_text(results, threshold, verbose=verbose, colour=colour)
    elif page:
        report = page.html(results, threshold)
    else:
        report = (findings.check_json if form == "json" else findings.check_junit)(
            results, threshold
        )
    write_report(report, output)
    raise typer.Exit(1 if findings.fails(results, threshold) else 0)
