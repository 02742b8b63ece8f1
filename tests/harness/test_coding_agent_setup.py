import pytest

from retape.harness.agents.programs import is_coding_agent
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
