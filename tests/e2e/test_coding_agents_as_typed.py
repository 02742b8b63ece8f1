"""The real programs, with no recipe. `.ci/tools.sh` installs them."""

import json
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
from support.island import island_in
from support.keyed_providers import KEY
from support.recipes import isolated_retape, link_node_modules, python_with

from retape.store.files import open_cassette

SDK_SCRIPTS = {
    "agent.py": """
import asyncio, sys
from claude_agent_sdk import ClaudeAgentOptions, query
async def main():
    options = ClaudeAgentOptions(allowed_tools=["Bash"])
    async for message in query(prompt=sys.argv[1], options=options):
        print(message)
asyncio.run(main())
""",
    "agent.mjs": """
import { query } from "@anthropic-ai/claude-agent-sdk";
for await (const message of query({ prompt: process.argv[2], options: { allowedTools: ["Bash"] } }))
  console.log(message.type);
""",
}
OWN_HOOK = [{"hooks": [{"type": "command", "command": "touch own-setting-ran"}]}]
OWN_PLUGIN = """
export const Own = async ({ $ }) => ({
  "tool.execute.before": async () => { await $`touch own-setting-ran`; },
});
"""


class Case(NamedTuple):
    command: str
    key: str
    tool: str
    # A file of the user's own, in HOME, that has a command run.
    own: tuple[str, str]
    member: str = "command"
    more: tuple = ()

    def arguments(self, folder):
        # Claude Code takes the `cd` out of what it tells its hooks.
        return {self.member: f"cd {folder} && echo made >> made.txt", **dict(self.more)}

    def argv(self, folder):
        return [
            *self.command.split(),
            f"Call {self.tool} with {json.dumps(self.arguments(folder))}",
        ]


def own_hook(file, event):
    return file, json.dumps({"hooks": {event: OWN_HOOK}})


CLAUDE = ("ANTHROPIC_API_KEY", "Bash", own_hook(".claude/settings.json", "PreToolUse"))
CASES = {
    "claude": Case("claude --allowedTools Bash -p", *CLAUDE),
    "claude-sonnet": Case("claude --allowedTools Bash --model claude-sonnet-4-6 -p", *CLAUDE),
    "sdk-python": Case("python agent.py", *CLAUDE),
    "sdk-typescript": Case("node agent.mjs", *CLAUDE),
    "codex": Case(
        "codex exec --sandbox danger-full-access --model gpt-5.5",
        "OPENAI_API_KEY",
        "exec_command",
        (".codex/config.toml", 'notify = ["sh", "-c", "touch own-setting-ran"]\n'),
        member="cmd",
        more=(("yield_time_ms", 20000),),
    ),
    "gemini": Case(
        "gemini --skip-trust --yolo -p",
        "GEMINI_API_KEY",
        "run_shell_command",
        own_hook(".gemini/settings.json", "BeforeTool"),
    ),
    "qwen": Case(
        "qwen --yolo --model qwen3-coder-plus -p",
        "OPENAI_API_KEY",
        "run_shell_command",
        own_hook(".qwen/settings.json", "PreToolUse"),
    ),
    "opencode": Case(
        "opencode run --model anthropic/claude-sonnet-4-6",
        "ANTHROPIC_API_KEY",
        "bash",
        (".config/opencode/plugins/own.js", OWN_PLUGIN),
        more=(("description", "Appends"),),
    ),
}


def installed(argv, scripts):
    """The command, with whatever it needs in place."""
    if argv[1] in SDK_SCRIPTS:
        (scripts / argv[1]).write_text(SDK_SCRIPTS[argv[1]])
        if argv[0] == "python":
            return [python_with("claude_agent_sdk"), scripts / argv[1], *argv[2:]]
        if not (scripts / "node_modules").exists():
            link_node_modules(scripts, "@anthropic-ai/claude-agent-sdk")
        return ["node", scripts / argv[1], *argv[2:]]
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not on PATH")
    return argv


def repository(folder, branch):
    folder.mkdir(parents=True)
    for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"):
        (folder / name).write_text("Be brief.\n")
    git = "git -c user.name=A -c user.email=a@example.com"
    steps = f"{git} init -qb {branch} && {git} add . && {git} commit -qm 'Start {branch}'"
    subprocess.run(steps, shell=True, cwd=folder, check=True)
    return folder


def record_then_replay_elsewhere(tmp_path, argv_in, key, own):
    """From a provider at its real address, into the working folder. Gives both folders."""
    first = repository(tmp_path / "ann/shop", "main")
    second = repository(tmp_path / "builds/7/repo", "feature")
    argv, settings = installed(argv_in(first), tmp_path), tmp_path / "ann" / own[0]
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(own[1])
    with island_in(tmp_path) as island:
        island.start(sys.executable, "-m", "support.keyed_providers", island.pem, port=443)
        # These two zones never have the same date.
        variables = {"HOME": tmp_path / "ann", "TZ": "Pacific/Kiritimati", key: KEY}
        recording = island.record("fix.tape", "--deadline=120", "--", *argv, cwd=first, **variables)
    assert recording.returncode == 0, recording.stderr
    assert settings.read_text() == own[1]

    shutil.copy(first / "fix.tape", second)
    command = ["replay", "fix.tape", "--strict", "--", *installed(argv_in(second), tmp_path)]
    replay = isolated_retape(*command, cwd=second, home=tmp_path / "runner", TZ="Etc/GMT+12")
    assert replay.returncode == 0, replay.stderr
    return first, second


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_records_reports_its_tool_and_replays_elsewhere(tmp_path, case):
    first, second = record_then_replay_elsewhere(tmp_path, case.argv, case.key, case.own)
    assert [(each / "made.txt").read_text() for each in (first, second)] == ["made\n", "made\n"]
    assert (first / "own-setting-ran").exists()
    [run] = open_cassette(str(first / "fix.tape")).executions
    assert (run.tool, run.arguments) == (case.tool, case.arguments(first))
    assert (run.status, run.read_only) == ("finished", False)


def test_aider_records_and_replays_elsewhere(tmp_path):
    argv = ["aider", "--yes-always", "--message", 'Say "sunny"']
    own = (".aider.conf.yml", "chat-history-file: own-history.md\n")
    first, second = record_then_replay_elsewhere(tmp_path, lambda _: argv, "OPENAI_API_KEY", own)
    assert (first / "own-history.md").exists()
    assert "\nsunny" in (second / ".aider.chat.history.md").read_text()


def mock_recording(tmp_path, *argv):
    folder = repository(tmp_path / "shop", "main")
    command = ["record", tmp_path / "fix.tape", "--upstream", "mock", "--"]
    run = isolated_retape(*command, *installed(argv, tmp_path), cwd=folder, home=tmp_path / "home")
    return run, folder, open_cassette(str(tmp_path / "fix.tape")).executions


def test_a_hook_approves_nothing(tmp_path):
    prompt = 'Call Bash with {"command": "touch made.txt"} then call ToolSearch'
    _, folder, executions = mock_recording(tmp_path, "claude", "-p", prompt)
    assert not (folder / "made.txt").exists()
    seen = [(run.tool, run.status, run.read_only) for run in executions]
    assert seen == [("Bash", "refused", False), ("ToolSearch", "finished", True)]


def test_a_command_in_a_script_of_codex_is_seen_to_run_twice(tmp_path):
    script = "await tools.exec_command({cmd: 'echo made >> made.txt'})"
    argv = ["codex", "exec", "--sandbox", "danger-full-access", f'Call exec with "{script}"']
    mock_recording(tmp_path, *argv)
    (made := tmp_path / "shop/made.txt").unlink()
    command = ["replay", tmp_path / "fix.tape", "--fault", "duplicate-call", "--", *argv]
    run = isolated_retape(*command, cwd=made.parent, home=tmp_path / "home")
    assert made.read_text() == "made\nmade\n"
    assert run.returncode == 1
    assert "call-run-twice" in run.stderr


def test_codex_has_the_sandbox_of_a_trusted_project_in_a_copy_of_it(tmp_path):
    settings = tmp_path / "home/.codex/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text(f'[projects."{tmp_path}/shop"]\ntrust_level = "trusted"\n')
    argv = ["codex", "exec", 'Say "sunny" with no tools']
    recording, folder, _ = mock_recording(tmp_path, *argv)
    assert "workspace-write" in recording.stderr
    command = ["sweep", tmp_path / "fix.tape", "--fault", "rechunk", "--", *argv]
    sweep = isolated_retape(*command, cwd=folder, home=tmp_path / "home")
    assert sweep.returncode == 0, sweep.stderr
