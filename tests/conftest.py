import os
import subprocess
import sys

import pytest
from support import clean_env
from support.quick import QuickRun

from retape.wire.hosts import is_provider_key

CLIENT = """
import asyncio, json, os, urllib.request
import pytest

def ask(text, base=None):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    url = (base or os.environ["OPENAI_BASE_URL"]) + "/chat/completions"
    try:
        return json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]["content"]
    except OSError as error:
        return str(error)
"""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run only the tests of `make quick`.")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: runs under --quick although it starts a process")
    if config.getoption("quick"):
        config.pluginmanager.register(QuickRun())


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """No key, base URL or proxy of whoever runs the tests reaches a client in this process."""
    for name in list(os.environ):
        outside = name.upper().endswith(("_PROXY", "_BASE_URL", "_API_BASE"))
        if outside or name.startswith("RETAPE_") or is_provider_key(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", clean_env()["XDG_DATA_HOME"])


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.tape"


@pytest.fixture
def suite(tmp_path):
    """Runs pytest on a suite of its own, as a user would."""

    def run(tests, *arguments, ini="", env=None, upstream="mock"):
        (tmp_path / "test_it.py").write_text(CLIENT + tests)
        (tmp_path / "pytest.ini").write_text(f"[pytest]\n{ini}")
        environ = clean_env(PYTHONDONTWRITEBYTECODE="1", RETAPE_UPSTREAM=upstream, **(env or {}))
        argv = [sys.executable, "-m", "pytest", "-q", "--strict-markers", *arguments]
        result = subprocess.run(
            argv, cwd=tmp_path, env=environ, capture_output=True, text=True, timeout=100
        )
        return result.stdout + result.stderr

    run.folder = tmp_path / "cassettes" / "test_it"
    return run
