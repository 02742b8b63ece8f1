"""retape replay"""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import RetapeError
from ..harness.settings.model import Settings
from . import options
from .startup import quick_imports


@options.with_proxy_flags
def command(
    context: typer.Context,
    cassettes: options.Cassettes,
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", description="Keep the recorded gaps, at X times the pace."),
    ] = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict/--no-strict", description="Fail unless each recording plays exactly once."
        ),
    ] = Settings.strict,
    save: Annotated[
        Path | None, typer.Option(metavar="CASSETTE", description="Record what this replay serves.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Let --save replace a cassette.")
    ] = False,
    **_shared: object,
) -> None:
    """Answer an agent's requests from cassettes, with no network.

    With a command, runs it with its traffic led here. Without one, serves until Ctrl-C.
    """
    from functools import partial

    with quick_imports():
        from ..harness.remedy import recording_command
        from ..proxy.setup import IfExists, Replay, Saving
        from ..store.files import open_cassettes
        from .proxying import host_rules, serve_and_exit

    if speed is not None and not speed > 0:
        raise RetapeError("--speed must be above 0. Leave it out to replay instantly.")
    rules = options.secret_rules(context)
    opened = list(open_cassettes(cassettes, rules))
    if save and any(Path(each.name).resolve() == save.resolve() for each in opened):
        raise RetapeError(f"--save names {save}, which is being replayed. Name another file.")
    remedy = partial(recording_command, opened, context.obj, rules, host_rules(context))
    saving = save and Saving(save, IfExists.of(overwrite=overwrite))
    serve_and_exit(context, Replay(opened, speed, strict, remedy), saving)
