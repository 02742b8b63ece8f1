"""`retape show`: what a cassette holds."""

from typing import Annotated, Literal

import typer

from .options import Cassettes, Output, secret_rules


def command(
    context: typer.Context,
    cassettes: Cassettes,
    exchange: Annotated[
        int | None,
        typer.Option(
            ge=1, metavar="N", description="Show only this exchange, whole. The first is 1."
        ),
    ] = None,
    events: Annotated[
        bool,
        typer.Option(
            "--events", description="Add a row for each raw event; with --exchange, its text."
        ),
    ] = False,
    form: Annotated[
        Literal["text", "json", "html"],
        typer.Option("--format", description="The report's format."),
    ] = "text",
    output: Output = None,
) -> None:
    """Print the conversation, its tool calls and the raw events."""
    from ..report.output import write_report
    from ..report.page import Page
    from ..report.show.json import render_json
    from ..report.show.text import render_text
    from ..report.show.view import having_exchange, view_cassette, view_exchange
    from ..store.files import open_reported

    opened = open_reported(cassettes, secret_rules(context))
    if exchange is not None:
        opened = having_exchange(opened, exchange)
    if form == "html":
        from ..report.html.pages import show_html

        write_report(show_html(opened, exchange), output)
        return
    if exchange is None:
        views = (view_cassette(cassette, events=events) for cassette in opened)
    else:
        views = (view_exchange(cassette, exchange, events=events) for cassette in opened)
    if form == "json":
        write_report(render_json(views), output)
    else:
        write_report(render_text(views, Page() if output else Page.for_stdout()), output)
