import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import retape

from retape.harness.agents.programs import is_coding_agent
from retape.harness.agents.user_settings import parse_settings
from retape.store.files import open_cassette
from retape.wire.coding_agents import known_read_only


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("claude -p fix", True),
        ("/opt/bin/codex exec fix", True),
        ("npx -y @google/gemini-cli@0.72.0 -p fix", True),
        ("env MODEL=x opencode run fix", True),
        ("python -m aider", True),
        ("python agent.py claude", False),
        ("uv run agent.py --model gemini", False),
        ("./agent --model claude", False),
        ("", False),
    ],
)
def test_a_coding_agent_is_known_by_its_command(command, expected):
    assert is_coding_agent(command.split()) is expected


def test_read_only_tools_are_known_only_among_a_coding_agents_own():
    opencode = ["bash", "glob", "grep", "read", "todowrite", "refund"]
    assert known_read_only(opencode) == {"glob", "grep", "read", "todowrite"}
    assert known_read_only(["Bash", "Read", "read"]) == {"Read"}
    assert not known_read_only(["read", "refund", "read_file", "write_file", "list_directory"])


@given(st.dictionaries(st.text(), st.text() | st.lists(st.text('/*",]}\\ '))))
def test_comments_and_last_commas_go_and_text_that_looks_like_them_stays(settings):
    members = "".join(
        f'{json.dumps(k)}: /* , */ {json.dumps(v)}, // "\r\n' for k, v in settings.items()
    )
    assert parse_settings(f"\ufeff{{{members}}}") == settings


# Stands for an agent. It runs the hooks that it finds in its settings, and prints those.
FAKE_GEMINI = """\
import json, os, pathlib, subprocess, sys, urllib.request
folder = pathlib.Path(os.environ["GEMINI_CLI_HOME"], ".gemini")
settings = json.loads((folder / "settings.json").read_text())
print(json.dumps([settings, (folder / "GEMINI.md").read_text(), os.environ["PATH"], str(folder)]))
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models")
for name, tool, path in json.loads(sys.argv[1]):
    event = json.dumps({"hook_event_name": name, "tool_name": tool, "tool_input": {"path": path}})
    hook = settings["hooks"][name][-1]["hooks"][0]["command"]
    assert subprocess.check_output(hook, shell=True, input=event.encode(), env={}) == b""
"""


def test_an_agent_that_a_script_starts_gets_hooks_beside_the_users_own(tmp_path, tape):
    own, program = tmp_path / "own/.gemini", tmp_path / "gemini"
    own.mkdir(parents=True)
    text = '{"theme": "dark", // mine\n "hooks": {"BeforeTool": ["mine"]}}'
    (own / "settings.json").write_text(text)
    (own / "GEMINI.md").write_text("Be brief.")
    program.write_text(f"#!{sys.executable}\n{FAKE_GEMINI}")
    program.chmod(0o700)
    events = [
        ("BeforeTool", "write_file", "refused"),
        ("BeforeTool", "write_file", "b"),
        ("BeforeTool", "read_file", "c"),
        ("AfterTool", "read_file", "c"),
        ("AfterTool", "write_file", "b"),
        ("AfterAgent", "", ""),
    ]
    path = f"{tmp_path}:{os.defpath}"
    script = ["sh", "-c", f'GEMINI_CLI_HOME={own.parent} gemini "$0"', json.dumps(events)]
    environ = {"PATH": path, "HOME": str(tmp_path), "RETAPE_TOKEN": "dummy-token"}
    run = retape("record", tape, "--upstream", "mock", "--", *script, env=environ)
    assert run.returncode == 0, run.stderr

    settings, memory, seen_path, stand_in = json.loads(run.stdout)
    assert (settings["theme"], settings["hooks"]["BeforeTool"][0]) == ("dark", "mine")
    assert (memory, seen_path) == ("Be brief.", path)
    assert not os.path.exists(stand_in)
    assert {each.name: each.read_text() for each in own.iterdir()} == {
        "settings.json": text,
        "GEMINI.md": "Be brief.",
    }
    runs = open_cassette(str(tape)).executions
    assert [(run.arguments["path"], run.status, run.read_only) for run in runs] == [
        ("refused", "refused", False),
        ("b", "finished", False),
        ("c", "finished", True),
    ]
