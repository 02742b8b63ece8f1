"""`pytest --retape-sweep`, in suites of its own."""

import json
import re
import shlex

from support import ROOT

ENV = {"PYTHONPATH": str(ROOT / "tests/support")}
HEAD = """
import time, unittest
from pathlib import Path
import till_agent
pytestmark = pytest.mark.retape

@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "paid.log"

def restarting():
    try: till_agent.task()
    except Exception: till_agent.task()
"""
FAULTS = ("--retape-fault=500", "--retape-fault=500@after-tool")


def summary(output):
    return dict(re.findall(r"(?m)^test_it.py::(\S+): (.*)", output))


def test_each_kind_of_test_is_swept_or_says_why_not(suite, tmp_path):
    tests = """
@pytest.fixture(scope="module")
def once():
    with open(Path(__file__).with_name("setups"), "a") as file: file.write("x")

@pytest.mark.retape(strict=True)
def test_careful(log, once):
    assert till_agent.task(2) and log.read_text() == "paid\\n"

class TestGroup:
    @pytest.mark.asyncio
    async def test_stops(self):
        assert not vars(self)
        self.used = await asyncio.to_thread(till_agent.task)

    def test_restarts(self): restarting()

class Old(unittest.TestCase):
    def test_stops(self): till_agent.task()

def test_subtests(subtests):
    with subtests.test(): till_agent.task()

@pytest.mark.retape(require="recovered")
def test_must_recover(): till_agent.task()

def test_own_faults(retape):
    retape.inject("500")
    till_agent.task(2)

def test_silent(): pass

@pytest.mark.skip
def test_skipped(): pass
"""
    assert "8 passed" in suite(HEAD + tests, "--retape-mode=once", env=ENV)
    tests += "\ndef test_new(): till_agent.task()"
    output = suite(HEAD + tests, *FAULTS, "-n2", "--retape-report=known.json", env=ENV)
    stopped = "Passed: 2 runs (2 stopped)."
    assert summary(output) == {
        "test_careful": "Passed: 2 runs (2 recovered).",
        "TestGroup::test_stops": stopped,
        "TestGroup::test_restarts": "Failed: 2 runs (1 recovered, 1 unsafe).",
        "Old::test_stops": stopped,
        "test_subtests": stopped,
        "test_must_recover": "Failed: 2 runs (2 stopped).",
        "test_own_faults": "Not swept: it arms its own faults.",
        "test_silent": "Not swept: it sends no request.",
        "test_skipped": "Not swept: it fails or is skipped with no fault.",
        "test_new": "Not swept: it fails or is skipped with no fault.",
    }, output
    assert "3 failed, 6 passed, 1 skipped" in output and "--retape-mode=once" in output
    assert (tmp_path / "setups").read_text() == "xx"
    assert len(json.loads((tmp_path / "known.json").read_text())["sweeps"]) == 6
    [command] = set(re.findall(r"reproduce: .*?pytest (\S*test_restarts .*)", output))
    again = suite(HEAD + tests, *shlex.split(command), env=ENV)
    assert "UNSAFE: refund ran twice, in 1 run" in again and "1 failed in" in again
    known = suite(HEAD + tests, *shlex.split(command), env=ENV | {"RETAPE_BASELINE": "known.json"})
    assert "known: refund ran twice" in known and "1 passed in" in known


def test_a_hung_run_ends_and_its_fixtures_are_torn_down(suite, tmp_path):
    tests = """
@pytest.fixture(autouse=True)
def counted():
    yield
    with open(Path(__file__).with_name("teardowns"), "a") as file: file.write("x")

def test_sync():
    try: till_agent.task()
    except Exception:
        try: time.sleep(600)
        except BaseException: time.sleep(600)

@pytest.mark.asyncio
async def test_async():
    try: till_agent.task()
    except Exception: await asyncio.Event().wait()
"""
    suite(HEAD + tests, "--retape-mode=once", env=ENV)
    output = suite(HEAD + tests, "--retape-fault=500", env=ENV | {"RETAPE_DEADLINE": "4"})
    assert set(summary(output).values()) == {"Failed: 1 run (1 hung)."}, output
    assert "reproduce: RETAPE_DEADLINE=4 pytest test_it.py::test_sync --retape-sweep" in output
    assert len((tmp_path / "teardowns").read_text()) == 2 + 2 * 4


def test_a_sweep_that_tried_nothing_does_not_pass(suite, tmp_path):
    tests = (
        "seen = []\ndef test_keeps_state(): seen.append(till_agent.task()); assert len(seen) == 1"
    )
    suite(HEAD + tests, "--retape-mode=once", env=ENV)
    output = suite(HEAD + tests, "--retape-sweep", env=ENV)
    assert "two runs with no fault differ" in output and "1 failed" in output
    assert "No test has the marker" in suite("def test_a(): pass", "--retape-report=r.json")
    assert json.loads((tmp_path / "r.json").read_text()) == {"passed": False, "sweeps": []}
    assert "only replays" in suite("", "--retape-sweep", "--retape-mode=once")
