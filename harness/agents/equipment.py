"""Equips a command, so that any coding agent in it reaches retape and reports its tools."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from ...proxy.routes import BARE, recorded_routes
from ...proxy.session import Session
from ...proxy.transports.server import Server
from ...wire.coding_agents import SUPPLIES_PREFIX
from ...wire.hosts import VENDORS
from . import shim
from .claude_code import claude_settings
from .hook_events import HookListener
from .programs import WRAPPERS, program_in
from .start import AgentStart, Supplies

# It prints nothing, so it adds nothing to what the model is sent, and approves nothing. It has the
# address in it, since agents give their hooks only some of the environment.
_HOOK = """\
import http.client, sys
connection = http.client.HTTPConnection({address!r})
connection.request("POST", {path!r}, sys.stdin.buffer.read(), {headers!r})
sys.exit(connection.getresponse().status != 200)
"""


@contextmanager
def equipped(
    argv: Sequence[str],
    environ: dict[str, str],
    session: Session,
    server: Server,
    copy: Path | None,
) -> Generator[tuple[Sequence[str], dict[str, str]]]:
    """Gives the command and the environment to start it with. `copy` is of the working folder."""
    try:
        folder = tempfile.mkdtemp(prefix=SUPPLIES_PREFIX)
    except OSError:
        # A container may have no folder to write in. No coding agent could run there.
        yield argv, environ
        return
    endpoint = os.path.basename(folder)
    server.control.endpoints["POST", endpoint] = HookListener(session).take
    try:
        supplies = _supplies(os.path.realpath(folder), endpoint, environ, session, copy)
        yield _set_up(argv, environ | claude_settings(supplies, environ), supplies)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        del server.control.endpoints["POST", endpoint]


def _supplies(
    folder: str, endpoint: str, environ: dict[str, str], session: Session, copy: Path | None
) -> Supplies:
    routes, url = session.routes, f"{environ['RETAPE_URL']}/_retape/{endpoint}"
    named = recorded_routes(session.setup.replay.cassettes) if routes.offline else routes.given
    vendors = [name for name in VENDORS if name in named or BARE in named]
    hook = shlex.join([sys.executable, "-IS", f"{folder}/hook.py"])
    supplies = Supplies(
        folder, hook, url, routes.offline, vendors, _counterparts(copy) if copy else {}
    )
    address, _, path = url.removeprefix("http://").partition("/")
    headers = {"authorization": f"Bearer {environ.get('RETAPE_TOKEN', '')}"}
    supplies.write("hook.py", _HOOK.format(address=address, path=f"/{path}", headers=headers))
    return supplies


def _counterparts(copy: Path) -> dict[str, str]:
    """Up to the root of the repository, if the copy is in one."""
    own = Path.cwd()
    pairs = list(zip((own, *own.parents), (copy, *copy.parents), strict=False))
    top = next((level for level, (_, each) in enumerate(pairs) if (each / ".git").exists()), 0)
    return {str(original): str(copied) for original, copied in pairs[: top + 1]}


def _set_up(
    argv: Sequence[str], environ: dict[str, str], supplies: Supplies
) -> tuple[Sequence[str], dict[str, str]]:
    name, index = program_in(argv) or ("", 0)
    if name in shim.SETUPS and not (argv[index] == name and argv[0] in WRAPPERS):
        start = AgentStart(list(argv[index + 1 :]), environ, supplies)
        shim.SETUPS[name](start)
        return [*argv[: index + 1], *start.arguments], start.environ
    path = environ.get("PATH", os.defpath)
    installed = [name for name in shim.SETUPS if shutil.which(name, path=path)]
    for name in installed:
        words = [sys.executable, "-Pm", shim.__name__, json.dumps(asdict(supplies)), name]
        script = f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'
        supplies.write(str(supplies.programs / name), script).chmod(0o700)
    if installed:
        environ["PATH"] = f"{supplies.programs}{os.pathsep}{path}"
    return argv, environ
