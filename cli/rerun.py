"""`retape rerun`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from . import options


def command(
    context: typer.Context,
    cassette: Annotated[
        str,
        typer.Argument(metavar="CASSETTE", description="The recording whose requests are sent."),
    ],
    upstream: Annotated[
        str, typer.Option(metavar="URL", description="The provider's base URL, or `mock`.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="CASSETTE", description="The .tape file to write."),
    ],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="Ask this model, not the recorded one."),
    ] = None,
    api_key_env: Annotated[
        str | None,
        typer.Option(
            metavar="VARIABLE",
            description="The variable that holds the key. A vendor's own host gets its usual one.",
        ),
    ] = None,
    jobs: Annotated[int, typer.Option(ge=1, metavar="N", description="Requests at a time.")] = 1,
    timeout: Annotated[
        float, typer.Option(gt=0, metavar="SECONDS", description="How long one answer may take.")
    ] = 600,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Replace the output if the run gets through.")
    ] = False,
    redact: options.Redact = None,
    keep: options.Keep = None,
) -> None:
    """Record another model's answers to a cassette's requests.

    No tool runs. Compare the result with `retape diff`.
    """
    import os
    import sys

    from ..harness.provider import ProviderTarget
    from ..harness.rerun import RerunOptions, rerun
    from ..proxy.transports.server import run
    from ..report.progress import Progress
    from ..report.rerun import rerun_text
    from ..store.files import open_cassette

    rules = options.secret_rules(context)
    source = open_cassette(cassette, rules)
    if output.exists() and output.samefile(cassette):
        raise RetapeError(f"{output} is the cassette that is being rerun. Name another with -o.")
    if model is not None and not model.strip():
        raise RetapeError("--model is empty. Name a model, or leave the flag out.")
    provider = ProviderTarget.at(upstream, api_key_env, os.environ)
    wanted = RerunOptions(provider, model, jobs, timeout, rules)
    with Progress() as progress:
        result = run(
            rerun(
                source, wanted, output, os.environ, overwrite=overwrite, on_progress=progress.update
            )
        )
    if text := rerun_text(cassette, result):
        print(text, file=sys.stderr)
    if result.error:
        raise RetapeError(result.error)
    raise typer.Exit(1 if result.failed else 0)
