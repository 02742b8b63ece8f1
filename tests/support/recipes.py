"""Runs the recipes of docs/agents.md where nothing but loopback can be reached."""

import functools
import os
import re
import subprocess
import sys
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


def python_with(module):
    probe = f"import importlib.util as u; assert u.find_spec({module!r})"
    for python in [Path(sys.executable), *(Path(each, "python") for each in os.get_exec_path())]:
        command = [python, "-I", "-c", probe]
        if python.is_file() and subprocess.run(command, capture_output=True).returncode == 0:
            return python
    return pytest.skip(f"{module} is not installed")


def link_node_modules(folder, *packages):
    """`import` does not read NODE_PATH."""
    for each in filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep)):
        if all(Path(each, package).is_dir() for package in packages):
            return (folder / "node_modules").symlink_to(Path(each).resolve())
    return pytest.skip(f"not in NODE_PATH: {', '.join(packages)}")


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
