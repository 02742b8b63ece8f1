"""`retape export`: a cassette as text."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from ..report.terminal import count, inert
from .options import secret_rules


def command(
    context: typer.Context,
    cassette: Annotated[
        str,
        typer.Argument(
            metavar="CASSETTE", description="A cassette, or a file in any import format."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", description="Write the text here, not to stdout."
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Replace FILE if it holds something else.")
    ] = False,
) -> None:
    """Write a cassette as text to review, edit and replay."""
    from ..report.output import write_report
    from ..store.files import for_report, open_cassette
    from ..store.text.writer import write_text

    rules = secret_rules(context)
    source = for_report(open_cassette(cassette, rules), rules)
    text = write_text(source)
    if output and not overwrite and _holds_other_than(output, text.encode()):
        raise RetapeError(
            f"{output} already exists and differs. Name a new file, or pass --overwrite."
        )
    write_report(text, output)
    if output:
        summary = f"exported {count(len(source.exchanges), 'exchange')} to {output}"
        print(f"retape: {inert(summary)}", file=sys.stderr)


def _holds_other_than(path: Path, data: bytes) -> bool:
    try:
        return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") not in (b"", data)
    except OSError:
        return True
