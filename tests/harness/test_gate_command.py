"""The gate with the user's own agent driving."""

import json
import shlex
import sys

import pytest
from support import ROOT, retape
from support.gate_support import candidate, failures, gate, stage_of

KEY = "gate-key"


def flawed(flaw):
    return sys.executable, ROOT / "tests/support/gate_flawed_agent.py", flaw


def test_an_agent_on_the_official_sdk_passes(tmp_path):
    result = gate(tmp_path, command=(sys.executable, ROOT / "examples/gate_agent.py", "{prompt}"))
    assert (result["exit"], failures(result)) == (0, [])
    others = {s["id"]: s["status"] for s in result["stages"] if s["status"] != "passed"}
    controlled = "text-stream", "forced-tool", "stream-tool", "cancel", "usage"
    assert others == dict.fromkeys(controlled, "unsupported")
    assert "OpenAI/Python" in result["meta"]["client"]


@pytest.mark.parametrize(
    ("flaw", "stage", "rule"),
    [
        ("own-prompt", "text", "prompt-not-sent"),
        ("no-tools", "auto-tool", "tool-not-offered"),
        ("invents-results", "two-tools", "call-not-run"),
        ("runs-twice", "two-tools", "call-run-twice"),
        ("repairs", "bad-arguments", "ran-on-invalid-arguments"),
        ("no-cap", "results", "result-uncapped"),
        ("none", "token-limit", "cut-taken-as-success"),
        ("none", "faults", "gave-up"),
        ("restarts", "faults", "call-run-twice"),
        ("restarts", "write", "ran-on-altered-arguments"),
    ],
)
def test_a_flawed_agent_fails_in_the_loop(tmp_path, flaw, stage, rule):
    result = gate(tmp_path, "--stage", stage, command=flawed(flaw))
    assert (result["exit"], failures(result)) == (1, [(stage, "loop", rule)])


@pytest.mark.parametrize(
    ("command", "flags", "layer", "rule"),
    [
        (("true",), ("--ignore", "agent-elsewhere"), "endpoint", "agent-elsewhere"),
        (flawed("none"), ("--protocol", "anthropic"), "endpoint", "agent-elsewhere"),
        (("false",), (), "loop", "agent-failed"),
        (("sleep", "60"), ("--deadline", 0.5), "loop", "no-end"),
    ],
)
def test_a_command_that_shows_nothing_does_not_pass(tmp_path, command, flags, layer, rule):
    assert failures(gate(tmp_path, *flags, command=command)) == [("auth", layer, rule)]


def test_only_the_gates_key_and_model_go_upstream_and_the_key_never_comes_back(tmp_path):
    env = {"CANDIDATE": KEY, "COPY": f"Bearer {KEY}", "OPENAI_API_KEY": "own-key"}
    command = "sh", "-c", 'env > seen.txt; "$@" 2>> seen.txt', "sh", *flawed("none")
    with candidate(lambda _: True, (401, f"Incorrect key: {KEY}")) as provider:
        flags = "--api-key-env", "CANDIDATE", "--save", "e.tape"
        result = gate(tmp_path, *flags, upstream=provider.url, command=command, env=env)
    assert stage_of(result, "auth")["findings"][0]["rule"] == "auth-rejected"
    for call in provider.calls:
        assert call.headers["authorization"] == f"Bearer {KEY}"
        assert "own-key" not in f"{call.path} {call.headers}"
    assert json.loads(provider.calls[-1].body)["model"] == "m"
    seen = (tmp_path / "seen.txt").read_text()
    assert "Incorrect key" in seen and "own-key" not in seen
    assert KEY not in seen + json.dumps(result) + (tmp_path / "e.tape").read_text("latin-1")


def test_an_interrupted_run_does_not_replace_older_evidence(tmp_path, tape):
    words = ["gate", "--upstream", "mock", "--model", "m", "--suite", "smoke", "--save", tape]
    retape(*words, cwd=tmp_path)
    before = tape.read_bytes()
    # The agent is the real one at first, and interrupts the gate at its second prompt.
    agent = shlex.join([sys.executable, str(ROOT / "examples/gate_agent.py")])
    script = f'test -e {tape}.ran && kill -INT $PPID && sleep 9; touch {tape}.ran; {agent} "$0"'
    retape(*words, "--overwrite", "--", "sh", "-c", script, "{prompt}", cwd=tmp_path)
    assert (tape.read_bytes(), tape.with_name("run.tape.new").exists()) == (before, True)
