"""A script configures each real program, which is then replayed as if on another machine."""

import json
import shutil
import subprocess

import pytest
from support.recipes import isolated_retape, recipe

from retape.store.files import open_cassette


def shell_call(tool, member, **more):
    return lambda command: f"Call {tool} with {json.dumps({member: command, **more})}"


def script_call(command):
    script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    return f"Call exec with {json.dumps(script)}"


bash_call = shell_call("bash", "command", description="Writes a file")
AGENTS = [
    ("Codex", "codex", "gpt-5.5", shell_call("exec_command", "cmd")),
    ("Codex", "codex", "gpt-6.3-astra", script_call),
    ("Gemini CLI", "gemini", "gemini-3.8-flash", shell_call("run_shell_command", "command")),
    ("opencode", "opencode", "openai/gpt-5.5", bash_call),
    ("opencode", "opencode", "anthropic/claude-sonnet-4-6", bash_call),
    ("opencode", "opencode", "chat/gpt-5.5", bash_call),
]


@pytest.mark.parametrize(
    ("heading", "program", "model", "call"), AGENTS, ids=[a[2] for a in AGENTS]
)
def test_a_recording_acts_on_the_folder_of_its_replay(
    tmp_path, tape, heading, program, model, call
):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    script = tmp_path / "agent.sh"
    script.write_text(recipe(heading))

    def run(arguments, folder, machine, zone, text="made"):
        temporary = tmp_path / machine / "tmp"
        for path in (folder, temporary):
            path.mkdir(parents=True, exist_ok=True)
        for name in ("AGENTS.md", "GEMINI.md"):
            (folder / name).write_text("Be brief.\n")
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        prompt = call(f"echo {text} > '{folder}/made.txt' && pwd")
        variables = {"TMPDIR": str(temporary), "TZ": zone, "MODEL": model}
        command = [*arguments, "--", "sh", script, prompt]
        return isolated_retape(*command, cwd=folder, home=temporary.with_name("home"), **variables)

    first, second = tmp_path / "ann/home/shop", tmp_path / "builds/job 7/répo"
    # These two zones never have the same date.
    recording = run(["record", tape, "--upstream", "mock"], first, "ann", "Pacific/Kiritimati")
    assert recording.returncode == 0, recording.stderr
    assert (first / "made.txt").read_text() == "made\n", recording.stderr
    (first / "made.txt").unlink()
    assert [run.read_only for run in open_cassette(str(tape)).executions].count(False) == 1

    replay = run(["replay", tape, "--strict"], second, "runner", "Etc/GMT+12")
    assert replay.returncode == 0, replay.stderr
    assert (second / "made.txt").read_text() == "made\n"
    assert not (first / "made.txt").exists()

    (second / "made.txt").unlink()
    changed = run(["replay", tape], second, "runner", "Etc/GMT+12", text="other")
    assert changed.returncode != 0
    assert "no recording matches" in changed.stderr
    assert not (second / "made.txt").exists()
