"""`retape check` as users run it."""

import json
import os
import pty
import sys
from xml.etree import ElementTree

import pytest
from support import retape
from support.broken_traffic import CHAT, PROSE, Stream, call, exchange

from retape.report.progress import Progress
from retape.store.cassette import Cassette
from retape.store.tape.writer import save_cassette


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    for name, sent in {
        "good.tape": exchange(CHAT, PROSE),
        "odd.tape": Stream(exchange(CHAT, PROSE)).put("stop", "eos").done(),
        "bad.tape": exchange(CHAT, call(arguments='{"path": 1\x1b[2J\uffff'), stream=False),
    }.items():
        save_cassette(folder / name, Cassette(name, [sent]), overwrite=False)
    return lambda *arguments: retape("check", *arguments, cwd=folder)


def test_text_reads_like_a_compilers(check):
    done = check("bad.tape")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "bad.tape:1:1: error: the arguments of \"save\" are not JSON: Expecting ',' delimiter: "
        "line 1 column 11 (char 10) [arguments-not-json, provider]",
        '    | {"path": 1\\x1b[2J\uffff',
        "    help: Answer with an error result and never repair the JSON. "
        "Use strict tools where offered.",
        "",
        "Failed: 1 error, 0 warnings in 1 exchange (1 event) of 1 cassette.",
    ]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("good.tape --fail-on warning", 0),
        ("odd.tape", 0),
        ("odd.tape --fail-on warning", 1),
        ("bad.tape --ignore arguments-not-json", 0),
        ("missing.tape", 2),
    ],
)
def test_exit_status(check, arguments, status):
    assert check(*arguments.split()).returncode == status


def test_a_mistyped_rule_gets_a_suggestion(check):
    done = check("good.tape", "--ignore", "usage-zeor")
    assert done.returncode == 2 and "Did you mean usage-zero?" in done.stderr


def test_json(check):
    report = json.loads(check("good.tape", "bad.tape", "--format", "json").stdout)
    (finding,) = report["findings"]
    assert report["passed"] is False
    assert (
        finding.items()
        >= {
            "cassette": "bad.tape",
            "exchange": 1,
            "event": 1,
            "rule": "arguments-not-json",
            "severity": "error",
            "area": "tool-schema",
            "side": "provider",
        }.items()
    )


def test_junit(check, tmp_path):
    done = check(".", "--format", "junit", "-o", tmp_path / "report.xml")
    root = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert (done.returncode, done.stdout) == (1, "")
    assert (root.get("tests"), root.get("failures")) == ("3", "1")
    assert "\\x1b[2J" in root.find("*/testcase/failure").text


def test_progress_is_drawn_on_a_terminal_and_then_cleared(monkeypatch):
    ours, theirs = pty.openpty()
    with open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setenv("TERM", "xterm")
        with Progress(delay=0) as progress:
            progress.update("a.tape", 1, 2000)
        expected, seen = b"\r\x1b[K[1/2,000] a.tape\r\x1b[K", b""
        while len(seen) < len(expected):
            seen += os.read(ours, 100)
    os.close(ours)
    assert seen == expected
