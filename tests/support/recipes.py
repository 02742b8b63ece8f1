"""Runs the recipes of docs/agents.md where nothing but loopback can be reached."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import RETAPE, ROOT

_NAMESPACE = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


def recipe(heading):
    page = (ROOT / "docs/agents.md").read_text()
    return re.search(rf"(?s)\n### {re.escape(heading)}\n.*?```\w+\n(.*?)```", page)[1]


@functools.cache
def _can_isolate():
    try:
        return subprocess.run([*_NAMESPACE, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def isolated_retape(verb, *arguments, cwd, home, **variables):
    """With an empty environment and a scratch HOME. retape gives the command placeholder keys."""
    if not _can_isolate():
        pytest.skip("cannot make a network namespace: needs Linux, unshare, ip and user namespaces")
    Path(home).mkdir(parents=True, exist_ok=True)
    # Agents retry for minutes. At its deadline retape ends all of them, and says what it saw.
    return subprocess.run(
        [*_NAMESPACE, RETAPE, verb, "--deadline", "55", *map(str, arguments)],
        cwd=cwd,
        env={"PATH": os.environ["PATH"], "HOME": str(home), **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=150,
    )
