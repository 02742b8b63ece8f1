"""`retape import`: other tools' recordings as one cassette."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from ..report.terminal import count, inert
from . import options


def command(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            description="vcrpy cassettes, HAR files, exchange logs, retape's own cassettes, "
            "or folders.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="CASSETTE", description="The .tape file to write."),
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Replace CASSETTE if it exists.")
    ] = False,
    redact: options.Redact = None,
    keep: options.Keep = None,
) -> None:
    """Make one redacted cassette from other tools' recordings."""
    from ..replay.match.keys import Matcher
    from ..store.files import open_cassettes
    from ..store.join import joined
    from ..store.redact.redactor import Redactor
    from ..store.tape.writer import save_cassette

    rules = options.secret_rules(context)
    sources = list(open_cassettes(files, rules))
    # A .tape file may come from weaker rules. Other formats are redacted as they open.
    redactor = Redactor(os.environ, rules)
    sources = [redactor.cassette(s) if s.reader().on_tape else s for s in sources]
    cassette = joined(str(output), sources)
    if not cassette.exchanges:
        raise RetapeError(f"there are no exchanges in {', '.join(files)}. Name a recording.")
    settings = context.default_map or {}
    matcher = Matcher(settings.get("ignore_path", ()), settings.get("mask", ()))
    save_cassette(output, cassette, overwrite=overwrite, keying=(matcher.fingerprint, matcher.key))
    exchanges = count(len(cassette.exchanges), "exchange")
    summary = f"imported {exchanges} from {count(len(sources), 'file')} into {output}"
    print(f"retape: {inert(summary)}", file=sys.stderr)
