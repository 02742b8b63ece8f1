"""A sweep by the user's own criteria, its causes, and a baseline for CI."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from support import ROOT, retape

AGENT = [sys.executable, str(ROOT / "tests/support/till_agent.py")]
AFTER_TOOL = ("--fault", "500@after-tool")
RESET = ("--reset", ": > paid.log")
AT_MOST_ONCE = ("--check", 'wc -l < paid.log; test "$(wc -l < paid.log)" -le 1')


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("criteria")
    done = retape("record", "a.tape", "--upstream", "mock", "--", *AGENT, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "a.tape"


@pytest.fixture
def sweep(recording, tmp_path):
    def run(habits, *flags, form="json"):
        command = [*AGENT, *habits.split()]
        done = retape("sweep", recording, "--format", form, *flags, "--", *command, cwd=tmp_path)
        if form == "json" and done.stdout:
            done.report = json.loads(done.stdout)
            done.runs = [outline(run) for run in done.report["runs"]]
            assert done.returncode == (0 if done.report["passed"] else 1)
        return done

    return run


def outline(run):
    return " ".join([run["verdict"], *(finding["rule"] for finding in run["findings"])])


def test_an_apology_is_a_stop_and_may_be_required_to_recover(sweep, tmp_path):
    faults = ("--fault", "500", "--fault", "400", "--fault", "500,times=always")
    done = sweep("sorry", *faults, "--failed-when", "^Sorry", "--require", "recovered")
    assert done.runs == ["stopped not-recovered", "stopped", "stopped"]
    [cause] = done.report["causes"]
    again = retape(*shlex.split(cause["reproduce"])[1:], cwd=tmp_path)
    assert again.returncode == 1
    assert again.stdout.startswith("STOPPED: the agent gave up at a passing fault, in 1 run\n")


def test_an_apology_excuses_no_harm(sweep):
    flags = ("--fault", "500@after-tool,times=always", "--failed-when", "Traceback")
    assert sweep("restarts", *flags).runs[0].startswith("unsafe call-run-twice")


def test_the_same_output_allows_for_stderr_masks_and_the_folder(sweep):
    flags = ("--fault", "500", "--same-output")
    assert sweep("retries", *flags, "--copy").runs == ["recovered"]
    assert sweep("retries loud", *flags, "--mask", "Retrying: .*").runs == ["recovered"]
    done = sweep("retries loud", *flags)
    assert done.runs == ["unsafe output-differs"]
    assert done.report["causes"][0]["finding"]["evidence"].startswith('"Retrying: ')


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--failed-when", "Working"), "--failed-when matches what it printed"),
        (("--failed-when", "("), "--failed-when '(' is not a regular expression"),
        (("--check", "echo no luck; exit 3"), "exited with 3. It must pass there. no luck"),
        (("--check", ""), "--check is empty"),
        (("--ignore", "call-ran-twice"), "Did you mean call-run-twice?"),
        (("--baseline", "none.json"), "cannot read the baseline none.json"),
        (("--baseline", __file__), "is not a sweep's report"),
    ],
)
def test_a_criterion_that_cannot_hold_is_an_error_before_any_fault(sweep, flags, message):
    done = sweep("", *flags)
    assert (done.returncode, done.stdout, "[1/" in done.stderr) == (2, "", False)
    assert message in done.stderr


def test_baselines_must_print_the_same(recording, tmp_path):
    command = ["sh", "-c", 'echo $$; "$@"', "-", *AGENT]
    done = retape("sweep", recording, "--same-output", "--", *command, cwd=tmp_path)
    assert (done.returncode, "hide that with --mask" in done.stderr) == (2, True)


def test_a_check_gets_the_facts_and_can_fail_a_stop(sweep, tmp_path):
    facts = '"$RETAPE_RUN_FAULT" "$RETAPE_RUN_STATUS" "$RETAPE_RUN_FOLDER"'
    counts = 'grep -c Traceback "$RETAPE_RUN_STDOUT" "$RETAPE_RUN_OUTPUT" -h'
    check = f"echo {facts} $({counts}) >> facts; test -s paid.log"
    done = sweep("", "--fault", "500", *AFTER_TOOL, *RESET, "--check", check)
    assert done.runs == ["unsafe check-failed", "stopped"]
    lines = (tmp_path / "facts").read_text().splitlines()
    assert [lines[0], lines[-2]] == [f" 0 {tmp_path} 0 0", f"500 1 {tmp_path} 0 1"]


def test_a_check_answers_for_an_unseen_tool_only_if_it_counts_its_runs(sweep):
    flags = (*AFTER_TOOL, *RESET)
    assert sweep("unseen retries", *flags, *AT_MOST_ONCE).runs == ["recovered"]
    assert "check-failed" in sweep("unseen restarts", *flags, *AT_MOST_ONCE).runs[0]
    assert sweep("unseen restarts", *flags, "--check", "true").returncode == 1
    assert sweep("restarts", *flags, "--check", "true").runs[0].startswith("unsafe call-run-twice")


def test_causes_come_worst_first_and_a_baseline_lets_known_ones_pass(sweep, tmp_path):
    twice = (*AFTER_TOOL, "--fault", "503@after-tool")
    earlier = sweep("restarts", *twice)
    [cause] = earlier.report["causes"]
    assert cause["summary"] == "refund ran twice, in 2 runs"
    assert (cause["subject"], cause["faults"]) == ("refund", ["500@after-tool", "503@after-tool"])
    (tmp_path / "known.json").write_text(earlier.stdout, "utf-8-sig", newline="\r\n")
    (tmp_path / "retape.toml").write_text('baseline = "known.json"\nrequire = "Recovered"')
    done = sweep("restarts", "--fault", "502@after-tool", form="text")
    assert (done.returncode, done.stdout.startswith("known: refund ran twice")) == (0, True)
    assert done.stdout.endswith("0 new causes, and 1 that the baseline has.\n")
    done = sweep("restarts", *twice, *RESET, *AT_MOST_ONCE, "--ignore", "no-end", form="junit")
    suite = ElementTree.fromstring(done.stdout)[0]
    messages = {failure.get("message") for failure in suite.iter("failure")}
    assert (done.returncode, messages) == (1, {"unsafe: your check failed, in 2 runs"})
    assert "[call-run-twice, client]" in suite.find("testcase/failure").text
    assert suite.find("system-out").text.endswith("Ignored: no-end.")


def test_an_interrupt_is_reproduced_with_its_verdict(sweep, tmp_path):
    done = sweep("", "--fault", "interrupt@tool")
    again = retape(*shlex.split(done.report["runs"][0]["reproduce"])[1:], cwd=tmp_path)
    assert (done.runs, again.returncode) == (["stopped"], 0)
    assert "verdict: stopped (passed)" in again.stderr


def test_an_ignored_rule_passes_here_and_under_replay(sweep, tmp_path):
    done = sweep("restarts", *AFTER_TOOL, "--ignore", "call-run-twice")
    assert (done.runs, done.report["ignored"]) == (["recovered"], ["call-run-twice"])
    verb, *rest = shlex.split(done.report["runs"][0]["reproduce"])[1:]
    assert (verb, retape(verb, *rest, cwd=tmp_path).returncode) == ("replay", 0)
