"""The `retape` command. Each command imports what it needs when it runs."""

import gc
import os
import shlex
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from ..errors import RetapeError, one_of
from ..harness.settings.loader import find_settings
from ..report.terminal import inert

# `retape NAME` is the function `command` of the module NAME.
_COMMANDS = "record replay show check sweep gate rerun diff import_ export mcp tools serve"
# These run what follows `--`, and find it in their context's `obj`.
_WRAPPERS = dict.fromkeys(("record", "replay", "gate"), ("[-- COMMAND...]",)) | {
    "sweep": ("-- COMMAND...",),
    "mcp": ("-- SERVER...",),
}
# Elsewhere these flags mean something else: the provider on trial, the time for live requests,
# or the gate's own report.
_ONLY_FOR = dict.fromkeys(("deadline", "jobs", "baseline"), ("sweep",)) | {
    "upstream": ("record", "serve")
}

app = typer.Typer(
    description="Record an agent's LLM traffic, replay it offline, "
    "break it on purpose and check it.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's help and tracebacks cost more than all the rest of a start, and show local variables.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"retape {version('retape')}")
        raise typer.Exit


@app.callback()
def _apply_settings(
    context: typer.Context,
    _version: Annotated[
        bool,
        typer.Option(
            "--version", description="Show the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    name = context.invoked_subcommand or ""
    # It runs wherever a client starts it, and its run has the settings.
    settings = {} if name == "mcp" else find_settings().changed()
    context.default_map = {
        name: {key: value for key, value in settings.items() if name in _ONLY_FOR.get(key, (name,))}
    }


class _Subcommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if self.name in _WRAPPERS and not ctx.obj:
            self._check_for_command(args)
        return super().parse_args(ctx, args)

    def _check_for_command(self, args: list[str]) -> None:
        """Without `--`, a command's words would be taken for cassettes and for retape's flags."""
        from shutil import which

        options = (p for p in self.params if p.param_type_name == "option")
        valued = {flag for p in options if not getattr(p, "is_flag", False) for flag in p.opts}
        words = [
            at
            for at, w in enumerate(args)
            if w[:1] != "-" and (at == 0 or args[at - 1] not in valued)
        ]
        for at in words:
            # On some file systems every file may be executed, a cassette too.
            is_cassette = os.path.exists(args[at]) and not _is_program(args[at])
            is_extra = self.name == "mcp" or (at != words[0] and self.name in ("record", "sweep"))
            is_program = which(args[at]) and not is_cassette and len(words) > 1
            if is_extra or is_program:
                cassette = (
                    ["CASSETTE"] if at == words[0] and self.name not in ("gate", "mcp") else []
                )
                named = cassette or [args[word] for word in words if word < at]
                typed = shlex.join(["retape", self.name or "", *named, "--", args[at], "..."])
                raise RetapeError(f"put `--` before the command to run: {typed}")

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Fills in `{protocols}`. Importing the adapters any sooner would slow every start."""
        for option in self.params:
            if isinstance(option, TyperOption) and option.help and "{protocols}" in option.help:
                from ..wire.adapters.registry import PROTOCOLS

                option.help = option.help.format(protocols=one_of(PROTOCOLS))
        super().format_options(ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Each argument as its metavar spells it, and the wrapped command."""
        arguments = [p.metavar or "" for p in self.params if p.param_type_name == "argument"]
        return ["[OPTIONS]", *arguments, *_WRAPPERS.get(self.name or "", ())]


def _is_program(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))
    return False


def _add_commands(typed: list[str]) -> None:
    """Only the one that was typed, if any was: each costs a millisecond to set up."""
    modules = {module.rstrip("_"): module for module in _COMMANDS.split()}
    for name in [name for name in modules if name in typed] or modules:
        command = import_module(f".{modules[name]}", __package__).command
        app.command(name, cls=_Subcommand)(command)


def main() -> None:
    arguments, wrapped = sys.argv[1:], []
    if "--" in arguments and arguments[0] in _WRAPPERS:
        split = arguments.index("--")
        arguments, wrapped = arguments[:split], arguments[split + 1 :]
    _add_commands(arguments[:1])
    # By default, a long cassette's transcript is searched for cycles over and over as it grows.
    gc.set_threshold(20_000)
    try:
        if not wrapped and sys.argv[-1] == "--":
            raise RetapeError("nothing follows `--`. Give the command to run, or leave `--` out.")
        app(arguments, prog_name="retape", obj=wrapped)
    except RetapeError as error:
        print(f"retape: error: {inert(str(error))}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)
