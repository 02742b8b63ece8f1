"""`retape diff`."""

from typing import Annotated, Literal

import typer

from ..harness.settings.model import FailOn, Settings
from .options import Ignore, Output, secret_rules


def command(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", description="The baseline cassette.")],
    new: Annotated[
        str, typer.Argument(metavar="NEW", description="Its rerun, or another recording.")
    ],
    fail_on: Annotated[
        FailOn, typer.Option(description="A new finding this severe is a regression.")
    ] = Settings.fail_on,
    ignore: Ignore = None,
    form: Annotated[
        Literal["text", "json", "junit"],
        typer.Option("--format", description="The report's format."),
    ] = "text",
    output: Output = None,
) -> None:
    """Compare two cassettes by structure, not wording. Exit 1 on a regression."""
    from ..analyzers.diff.comparison import compare
    from ..analyzers.findings import Severity
    from ..analyzers.rules.catalogue import known_rule_ids
    from ..report.diff import diff_json, diff_junit, diff_text
    from ..report.output import write_report
    from ..report.progress import Progress
    from ..store.files import for_report, open_cassette

    rules = secret_rules(context)
    with Progress() as progress:
        comparison = compare(
            for_report(open_cassette(old, rules), rules),
            for_report(open_cassette(new, rules), rules),
            ignore=known_rule_ids(ignore or ()),
            fail_on=Severity(fail_on),
            on_progress=progress.update,
        )
    render = {"text": diff_text, "json": diff_json, "junit": diff_junit}[form]
    write_report(render(comparison), output)
    raise typer.Exit(0 if comparison.passed else 1)
