"""Arguments and flags that several commands share."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..harness.settings.model import NAMES, Settings

if TYPE_CHECKING:
    from ..store.redact.user_rules import SecretRules

DEFAULT_PORT = 8787

Cassettes = Annotated[
    list[str],
    typer.Argument(
        metavar="CASSETTE...",
        description="Cassettes, files in any import format, or folders of them.",
        show_default=False,
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", description="Write the report here, not to stdout."
    ),
]
Format = Annotated[
    Literal["text", "json", "junit", "html"],
    typer.Option("--format", description="The report's format."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="RULE", description="Leave out this rule's findings.")
]
Upstreams = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]URL",
        description="The provider's base URL, or `mock`. With NAME, only for that route.",
    ),
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", description="The address to listen on.")]
Port = Annotated[
    int | None,
    typer.Option(
        ge=0,
        le=65535,
        metavar="N",
        description=f"The port to listen on. By default {DEFAULT_PORT}, "
        "or a free one with a command.",
    ),
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", description="Also admit this name in the Host and Origin headers."
    ),
]
Https = Annotated[
    bool,
    typer.Option("--https/--no-https", description="End TLS with mitmproxy, which speaks HTTP/2."),
]
Intercept = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST", description="Record all of this host, though it is on loopback."),
]
LiveHosts = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST", description="Never record this host, and always let it be reached."
    ),
]
IgnoredHosts = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST", description="Never record this host, and refuse it quietly on replay."
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", description="No line for each exchange.")]
Faults = Annotated[
    list[str] | None,
    typer.Option(
        "--fault",
        metavar="SPEC",
        description="Inject KIND[@POINT][,option=value...], such as 429 or disconnect@first-arg.",
    ),
]
Seed = Annotated[
    int | None, typer.Option(metavar="N", description="Makes random faults repeatable.")
]
IgnorePaths = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore-path",
        metavar="PATH",
        description="Match without this part of the body, such as metadata.trace_id.",
    ),
]
Masks = Annotated[
    list[str] | None,
    typer.Option("--mask", metavar="REGEX", description="Match without the text that this finds."),
]
Redact = Annotated[
    list[str] | None,
    typer.Option(
        "--redact", metavar="REGEX", description="Also keep the text that this finds secret."
    ),
]
Keep = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="REGEX", description="Never redact the text that this finds."),
]
ReadOnly = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TOOL", description="This tool has no effects, so running it again is safe."
    ),
]
Track = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", description="Also count the runs of the Python function with this name."
    ),
]
Deadline = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", gt=0, description="End the command, as hung, after this long."),
]


def _proxy_flags(
    fault: Faults = None,
    seed: Seed = None,
    read_only: ReadOnly = None,
    track: Track = None,
    ignore: Ignore = None,
    deadline: Deadline = None,
    ignore_path: IgnorePaths = None,
    mask: Masks = None,
    redact: Redact = None,
    keep: Keep = None,
    host: Host = Settings.host,
    port: Port = None,
    allow_host: AllowHost = None,
    https: Https = Settings.https,
    intercept: Intercept = None,
    live: LiveHosts = None,
    ignore_host: IgnoredHosts = None,
    quiet: Quiet = Settings.quiet,
):
    """Only its signature is used."""


def with_proxy_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `**` parameter with the flags that `record` and `replay` share."""
    *own, _ = signature(command).parameters.values()
    vars(command)["__signature__"] = Signature([*own, *signature(_proxy_flags).parameters.values()])
    command.__annotations__ |= _proxy_flags.__annotations__
    return command


def settings_of(context: typer.Context) -> Settings:
    """The command's flags, and the settings for which it has none."""
    given = {**(context.default_map or {}), **context.params}
    return Settings(**{name: given[name] for name in NAMES if given.get(name) is not None})


def secret_rules(context: typer.Context) -> "SecretRules":
    return settings_of(context).secret_rules()
