"""Keeps what commands print as a terminal would show it, and compares that with a saved copy."""

import difflib
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from support import ROOT, clean_env, retape

SNAPSHOTS = ROOT / "tests/e2e/snapshots"
NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?(?:e-\d+)?"
ENV = {"PATH": f"{Path(sys.executable).parent}:{clean_env()['PATH']}"}

# Only a live run is masked. What is read from a cassette keeps its times.
VARYING = [
    (r"(?<=127\.0\.0\.1:)\d+", "PORT"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*(Z|\+00:00)?", "DATE"),
    (rf"\b{NUMBER} m?s\b(?: +(?=\d))?", "TIME "),
    (r"TIME (?=\W|$)", "TIME"),
    (rf'("(?:started|ended|\w*seconds|\w+_ms)": ?){NUMBER}', r"\1TIME"),
    (rf'(?<= time="){NUMBER}', "TIME"),
    (rf"^(  (?:started|head-ms|end-ms) ){NUMBER}$", r"\1TIME"),
    (rf"^ +{NUMBER}(?= [|~])", "      TIME"),
    # The answer to a miss can name the temporary folder.
    (rf"(?<=missed \(){NUMBER} kB", "SIZE"),
    (r'(?<="client_version": "retape )[^"]+', "VERSION"),
]


class Terminal:
    """Runs commands in a folder, and keeps each one's stdout, stderr and exit status."""

    def __init__(self, folder):
        self.folder = folder
        self.text = ""

    def run(self, command, live=False, **options):
        result = retape(*shlex.split(command), cwd=self.folder, env=ENV, **options)
        errors = f"[stderr]\n{result.stderr}" if result.stderr else ""
        self.add(f"$ retape {command}\n{result.stdout}{errors}[exit {result.returncode}]", live)
        return result

    def live(self, command):
        """For a command whose output holds ports or times of this very run."""
        return self.run(command, live=True)

    def request(self, server, method, path, body=None):
        sent = b"" if body is None else json.dumps(body).encode()
        response = server.ask(path, sent, method=method)
        asked = f"> {method} {path} {sent.decode()}".rstrip()
        self.add(f"{asked}\n{response.body.decode().rstrip()}\n[status {response.status}]", True)

    def add(self, text, live=False):
        for pattern, mask in VARYING if live else ():
            text = re.sub(pattern, mask, text, flags=re.MULTILINE)
        self.text += text.replace(str(self.folder), "FOLDER") + "\n\n"

    def assert_matches(self, name):
        path = SNAPSHOTS / f"{name}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_bytes(self.text.encode())
        saved = path.read_bytes().decode()
        if saved != self.text:
            lines = difflib.unified_diff(
                saved.split("\n"), self.text.split("\n"), path.name, "now", lineterm=""
            )
            advice = "If this change is meant, run `make snapshots` and review the diff."
            pytest.fail("\n".join([*lines, advice]), pytrace=False)
