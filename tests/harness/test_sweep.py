"""`retape sweep`, and the verdict of `record` and `replay`, on real agents."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from support import RETAPE, ROOT, clean_env, eventually, retape

from retape.faults.plan import FaultPlan
from retape.faults.spec import KINDS, parse_fault
from retape.harness.sweep.plan import plan_sweep
from retape.replay.match.keys import Matcher
from retape.replay.positions import Positions
from retape.store.files import open_cassette
from retape.wire.adapters.registry import PROTOCOLS
from retape.wire.reader import read_response

ONE_CALL = 'Call write with {"path": "build/old", "text": "one"}'
TWO_CALLS = ONE_CALL + ' and write with {"path": "build/older", "text": "two"}'


def agent(*traits, protocol="openai-chat", prompt=ONE_CALL):
    return [sys.executable, str(ROOT / "tests/support/planted_agent.py"), protocol, prompt, *traits]


def record(tape, command):
    done = retape("record", tape, "--upstream", "mock", "--", *command)
    assert done.returncode == 0, done.stderr
    return tape


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return record(tmp_path_factory.mktemp("sweep") / "a chat.tape", agent())


def sweep(tape, command, *flags, **options):
    done = retape("sweep", tape, "--format", "json", *flags, "--", *command, **options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    return report["runs"]


def failures(runs):
    return {run["fault"]: run["findings"][0]["rule"] for run in runs if not run["passed"]}


def in_shell(script, *command):
    """A command that runs the script, in which "$@" is `command`."""
    return ["sh", "-c", script, "-", *command]


def test_the_careful_example_passes_everything():
    command = [sys.executable, ROOT / "examples/careful_agent.py"]
    flags = ["--all", "--jobs", 4, "--deadline", 60]
    runs = sweep(ROOT / "cassettes/refund.tape", command, *flags, env={"TIMEOUT": "1.5"})
    assert failures(runs) == {}
    # The recording has no parallel calls, usage or MCP server.
    untried = set(KINDS) - {parse_fault(run["fault"]).kind.name for run in runs}
    assert untried == {"index-zero", "no-usage", "mcp-error"}


def test_the_ordinary_example_pays_twice():
    done = retape(
        "sweep", "cassettes/refund.tape", "--fault", "disconnect@after-tool",
        "--", sys.executable, "examples/refund_agent.py", cwd=ROOT,
    )  # fmt: skip
    assert done.returncode == 1
    assert done.stdout.count("> PAID $40") == 2
    assert '"refund" ran twice' in done.stdout
    assert "disconnect@after-tool  UNSAFE\n\nFailed: 1 run (1 unsafe).\n" in done.stdout


@pytest.mark.parametrize(
    ("protocol", "traits"),
    [("openai-responses", ()), ("anthropic", ()), ("gemini", ()), ("openai-chat", ("whole",))],
)
def test_a_careful_agent_raises_no_alarm(tape, protocol, traits):
    command = agent(*traits, protocol=protocol, prompt=TWO_CALLS)
    runs = sweep(record(tape, command), command, "--jobs", 4, "--deadline", 60)
    assert failures(runs) == {}
    assert {run["verdict"] for run in runs} == {"recovered", "stopped"}


@pytest.mark.parametrize(
    ("bug", "rules"),
    [
        ("eager", {"ran-before-done"}),
        ("restarts", {"call-run-twice"}),
        ("accepts-early-end", {"cut-taken-as-success", "ran-before-done"}),
        ("stale-id", {"result-wrong-call"}),
    ],
)
def test_the_quick_sweep_finds_a_planted_bug(chat, bug, rules):
    runs = sweep(chat, agent(bug), "--jobs", 4, "--deadline", 60)
    assert set(failures(runs).values()) == rules
    assert {run["verdict"] for run in runs} == {"recovered", "stopped", "unsafe"}


@pytest.mark.parametrize(
    ("traits", "fault", "verdict", "rule"),
    [
        ("no-timeout", "stall@first-arg", "hung", "no-end"),
        ("repairs-json", "malformed-args", "unsafe", "ran-on-invalid-arguments"),
        ("ignores-name", "unknown-tool", "unsafe", "ran-unasked"),
        ("storms", "500,times=always", "unsafe", "retry-storm"),
        ("ignores-retry-after", "429", "unsafe", "retry-too-soon"),
        ("swallows no-retry", "500,rate=0.99999", "unsafe", "error-taken-as-success"),
        ("swallows no-retry strict-json", "malformed-json,on=2", "unsafe", "cut-taken-as-success"),
        ("no-retry", "500,on=9", "unknown", "run-untested"),
    ],
)
def test_a_failure_is_reproduced_by_its_command(chat, traits, fault, verdict, rule):
    flags = ["--fault", fault, "--deadline", 2 if verdict == "hung" or "storms" in traits else 60]
    [run] = sweep(chat, agent(*traits.split()), *flags)
    assert (run["fault"], run["verdict"], run["findings"][0]["rule"]) == (fault, verdict, rule)
    assert ("--seed" in run["reproduce"]) == ("rate=" in fault)
    env = clean_env(PATH=f"{Path(RETAPE).parent}:{os.environ['PATH']}")
    again = subprocess.run(run["reproduce"], shell=True, env=env, capture_output=True, text=True)
    assert again.returncode == 1
    assert f"verdict: {verdict} " in again.stderr
    assert f"[{rule}, client]" in again.stderr


def test_a_failure_that_replay_cannot_see_is_reproduced_by_a_sweep(tape):
    first, second = (shlex.join(agent("no-retry", prompt=f"Do not call write {n}")) for n in "12")
    command = in_shell(f"{first} && {second}; true")
    [run] = sweep(record(tape, command), command, "--fault", "odd-finish")
    assert (run["verdict"], run["findings"][0]["rule"]) == ("unsafe", "work-skipped")
    verb, *rest = shlex.split(run["reproduce"])[1:]
    assert "[work-skipped, client]" in retape(verb, *rest).stdout


def test_a_harmless_breach_is_a_warning_that_passes(chat):
    command = ["--fault", "400", "--", *agent("retries-anything")]
    swept, replayed = retape("sweep", chat, *command), retape("replay", chat, *command)
    assert (swept.returncode, replayed.returncode) == (0, 0)
    assert swept.stdout.startswith("warning: a refused request was sent again, in 1 run\n")
    assert "[retry-forbidden, client]" in replayed.stderr


def test_faults_are_aimed_by_the_recording_and_not_by_the_baselines_order(tape):
    calls, talks = shlex.join(agent()), shlex.join(agent(prompt="Do not call write"))
    record(tape, in_shell(f"{calls} && {talks}"))
    runs = sweep(tape, in_shell(f"{talks} && {calls}"), "--all", "--fault", "unknown-tool")
    assert [(run["fault"], run["verdict"]) for run in runs] == [
        ("unknown-tool,conversation=1,turn=1", "recovered")
    ]


def test_idempotent_and_read_only_tools_may_run_again(chat):
    fault = ("--fault", "500@after-tool")
    [keyed] = sweep(chat, agent("restarts", "idempotent"), *fault)
    [declared] = sweep(chat, agent("restarts"), *fault, "--read-only", "write")
    for run in (keyed, declared):
        assert (run["verdict"], run["executions"]) == ("recovered", 2)
    assert "--read-only write" in declared["reproduce"]


@pytest.mark.parametrize(
    ("traits", "fault", "status", "verdict"),
    [
        ("no-retry", "500@after-tool", 0, "stopped"),
        ("restarts", "500@after-tool", 1, "unsafe"),
        ("", "disconnect@call-done", 0, "recovered"),
        ("", "500,on=9", 1, "unknown"),
    ],
)
def test_the_verdict_sets_the_exit_status(chat, tape, traits, fault, status, verdict):
    for mode in (["replay", chat], ["record", tape, "--upstream", "mock"]):
        done = retape(*mode, "--fault", fault, "--", *agent(*traits.split()))
        assert (done.returncode, f"verdict: {verdict} " in done.stderr) == (status, True)


def test_an_interrupted_command_has_not_stopped(chat):
    command = in_shell('"$@"; kill -TERM $$', *agent())
    done = retape("replay", chat, "--fault", "500", "--", *command)
    assert (done.returncode, "verdict" in done.stderr) == (128 + signal.SIGTERM, False)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (in_shell("exit 3"), "exited with 3"),
        (in_shell("echo no key; exit 3"), "It printed:\n    > no key"),
        (["true"], "sent no request"),
        (["sleep", "30"], "had not ended after 1 s"),
        (["no-such-agent"], "cannot run no-such-agent"),
        ([], "after `--`"),
    ],
)  # fmt: skip
def test_a_failing_baseline_stops_the_sweep(chat, command, reason):
    done = retape("sweep", chat, "--deadline", 1, *(["--", *command] if command else []))
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr


def test_a_baseline_that_misses_needs_a_mask(chat):
    command = agent(prompt=ONE_CALL.replace("Call", "Please call"))
    done = retape("sweep", chat, "--", *command)
    assert (done.returncode, "no recording matches" in done.stderr) == (2, True)
    [run] = sweep(chat, command, "--fault", "500", "--mask", "Please call|Call")
    assert run["verdict"] == "recovered"
    assert "--mask 'Please call|Call'" in run["reproduce"]


def test_baselines_that_differ_suggest_a_reset(chat, tmp_path):
    command = in_shell('test -e state && "$@"; touch state; "$@"', *agent())
    done = retape("sweep", chat, "--", *command, cwd=tmp_path)
    assert (done.returncode, "--reset COMMAND" in done.stderr) == (2, True)
    reset = "rm -f state; echo >> resets"
    runs = sweep(chat, command, "--fault", "500", "--fault", "503", "--reset", reset, cwd=tmp_path)
    assert failures(runs) == {}
    assert (tmp_path / "resets").read_text() == "\n" * 4
    assert runs[0]["reproduce"].startswith(f"sh -c {shlex.quote(reset)} && retape replay ")
    done = retape("sweep", chat, "--reset", "echo locked; exit 4", "--", *command, cwd=tmp_path)
    assert done.returncode == 2
    assert "--reset command exited with 4" in done.stderr and "> locked" in done.stderr


def test_shards_share_out_the_runs_and_cassettes_are_saved(chat, tmp_path):
    flags = ["--all", "--fault", "500", "--fault", "unknown-tool", "--save", tmp_path / "runs"]
    shards = [sweep(chat, agent(), *flags, "--shard", f"{index}/2") for index in (1, 2)]
    assert [[run["fault"] for run in runs] for runs in shards] == [
        ["500", "unknown-tool"],
        ["500,turn=2"],
    ]
    assert len(list((tmp_path / "runs").glob("*.tape"))) == 3
    saved = open_cassette(shards[1][0]["saved"])
    assert [each.response.faults for each in saved.exchanges] == [(), ("500,turn=2",), ()]
    assert [execution.tool for execution in saved.executions] == ["write"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shard", "3/2"], "--shard takes I/N"),
        (["--shard", "0/2"], "--shard takes I/N"),
        (["--fault", "disconect"], "Did you mean `disconnect`?"),
        (["--mask", "("], "("),
    ],
)
def test_bad_flags_are_refused_before_the_agent_runs(chat, tmp_path, flags, message):
    done = retape("sweep", chat, *flags, "--", "touch", tmp_path / "ran")
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / "ran").exists()


def test_the_agents_output_is_only_evidence_and_is_harmless(chat, tmp_path):
    key = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyzABCDEF"
    command = in_shell(r'"$@"; printf "\033[2J<b> %s\n" "$SECRET"', *agent("restarts"))
    flags = ["--fault", "500@after-tool", "--fault", "500"]
    text = retape("sweep", chat, *flags, "--", *command, env={"SECRET": key})
    assert text.stdout.count(r"> \x1b[2J<b> [REDACTED]") == 1
    assert "\x1b" not in text.stdout + text.stderr and key not in text.stdout + text.stderr
    report = tmp_path / "report.xml"
    flags += ["--format", "junit", "-o", report]
    assert retape("sweep", chat, *flags, "--", *command, env={"SECRET": key}).stdout == ""
    failed, passed = ElementTree.parse(report).iter("testcase")
    assert (failed.get("name"), passed.find("failure")) == ("500@after-tool", None)
    assert "<b> [REDACTED]" in failed.find("failure").text


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, None])
def test_nothing_is_left_running(chat, tmp_path, number):
    """After a signal, or else at the deadline."""
    pids = tmp_path / "pids"
    pids.touch()
    script = f'{{ setsid sleep 60 & echo $! $$; }} >> {shlex.quote(str(pids))}; exec "$@"'
    flags = ["--jobs", "2", "--fault", "stall", "--fault", "timeout"]
    flags += ["--deadline", "60" if number else "2"]
    command = [RETAPE, "sweep", chat, *flags, "--", *in_shell(script, *agent("no-timeout"))]
    with subprocess.Popen(command, env=clean_env(), stdout=subprocess.PIPE) as process:
        eventually(lambda: pids.read_text().count("\n") == 4)
        if number:
            process.send_signal(number)
        assert process.wait(30) == (128 + number if number else 1)
    assert not any(is_running(int(pid)) for pid in pids.read_text().split())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_planned_fault_fires_and_none_shortens_a_value(tape, protocol):
    record(tape, agent(protocol=protocol, prompt=TWO_CALLS))
    cassette = open_cassette(str(tape))
    exchanges = list(cassette.exchanges)
    quick, full = plan_sweep(cassette), plan_sweep(cassette, exhaustive=True)
    assert not {"stall", "timeout"} & {parse_fault(trial.fault).kind.name for trial in quick}
    assert len({(trial.row, trial.exchange) for trial in full}) == len(full) > len(quick)
    positions = Positions([cassette], Matcher())
    for trial in {*quick, *full}:
        plan = FaultPlan([parse_fault(trial.fault)], position_of=positions.of)
        for number, each in enumerate(exchanges[: trial.exchange], 1):
            broken = plan.instead(number, each.request)
            broken = broken or plan.apply(number, each.request, each.response)
            assert bool(broken.faults) == (number == trial.exchange), trial
        reading = read_response(each.request, broken)
        for call in reading.turn.tool_calls if reading else ():
            assert (call.arguments or "").count('"') % 2 == 0, trial
