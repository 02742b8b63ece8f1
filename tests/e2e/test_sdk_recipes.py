"""Each SDK and framework recipe in docs/agents.md records and replays as it stands.

A Python package is looked for in this interpreter, then in each `python` on PATH. The ai SDK is
looked for in NODE_PATH.
"""

import pytest
from support.recipes import isolated_retape, link_node_modules, python_with, recipe

MODULES = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google-genai": "google.genai",
    "openai-agents": "agents",
    "pydantic-ai": "pydantic_ai",
    "langchain-openai": "langchain_openai",
}


def record_and_replay(folder, tape, *command):
    outputs = []
    for arguments in (["record", tape, "--upstream", "mock"], ["replay", tape, "--strict"]):
        run = isolated_retape(
            *arguments, "--", *command, cwd=folder, home=folder / arguments[0],
            OPENAI_AGENTS_DISABLE_TRACING="1",
        )  # fmt: skip
        assert run.returncode == 0, run.stderr
        outputs.append(run.stdout)
    assert "sunny" in outputs[0]
    assert outputs[1] == outputs[0]


@pytest.mark.parametrize("package", MODULES)
def test_a_python_recipe(tmp_path, tape, package):
    python = python_with(MODULES[package])
    (tmp_path / "agent.py").write_text(recipe(package))
    record_and_replay(tmp_path, tape, python, "agent.py")


def test_the_ai_sdk_recipe(tmp_path, tape):
    link_node_modules(tmp_path, "ai", "@ai-sdk/openai")
    (tmp_path / "agent.mjs").write_text(recipe("ai SDK"))
    record_and_replay(tmp_path, tape, "node", "agent.mjs")
