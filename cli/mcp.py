"""retape mcp"""

from typing import Annotated

import typer

from ..errors import RetapeError


def command(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Option(
            "--name",
            metavar="NAME",
            description="The server's name in the cassette. By default, its command.",
            show_default=False,
        ),
    ] = "",
) -> None:
    """Record and replay an MCP server on stdin and stdout.

    Put this before the server's command in the client's configuration. A replay does not start the
    server. Outside a run, this just becomes the server.
    """
    from ..harness.mcp_shim import serve

    if not context.obj:
        raise RetapeError("give the server's command after `--`, as in: -- python server.py")
    raise typer.Exit(serve(name, context.obj))
