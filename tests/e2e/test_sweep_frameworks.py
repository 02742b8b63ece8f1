"""`tracked` and the sweep under real agent frameworks, wherever a Python on PATH has them."""

import json

import pytest
from support import ROOT
from support.recipes import isolated_retape
from test_sdk_recipes import python_with

from retape.store.files import open_cassette
from retape.wire.reader import read_request, read_response

TOOL = '''
from __future__ import annotations
import asyncio
from retape.api import tracked
{imports}

@tracked
async def weather(context: {context}, city: str, days: int = 1) -> str:
    """Looks up the weather."""
    return "sunny"

PROMPT = 'Call weather with {{"city": "Oslo"}}'
{run}
'''
FRAMEWORKS = {
    "agents": {
        "imports": "from agents import Agent, Runner, RunContextWrapper, function_tool",
        "context": "RunContextWrapper",
        "run": "Runner.run_sync(Agent('a', model='m', tools=[function_tool(weather)]), PROMPT)",
    },
    "pydantic_ai": {
        "imports": "from pydantic_ai import Agent, RunContext",
        "context": "RunContext",
        "run": "Agent('openai-chat:m', tools=[weather]).run_sync(PROMPT)",
    },
    "langchain_openai": {
        "imports": "from langchain_core.runnables import RunnableConfig\n"
        "from langchain_core.tools import tool\nfrom langchain_openai import ChatOpenAI",
        "context": "RunnableConfig",
        "run": "answer = ChatOpenAI(model='m').bind_tools([tool(weather)]).invoke(PROMPT)\n"
        "asyncio.run(tool(weather).ainvoke(answer.tool_calls[0]))",
    },
}


@pytest.fixture
def isolated(tmp_path):
    (tmp_path / "retape").symlink_to(ROOT)

    def run(*arguments):
        variables = {"PYTHONPATH": str(tmp_path), "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        return isolated_retape(*arguments, cwd=tmp_path, home=tmp_path / "home", **variables)

    return run


@pytest.mark.parametrize("module", FRAMEWORKS)
def test_a_framework_sees_through_tracked(isolated, tape, module):
    script = tape.with_name("agent.py")
    script.write_text(TOOL.format(**FRAMEWORKS[module]))
    done = isolated("record", tape, "--upstream", "mock", "--", python_with(module), script)
    assert done.returncode == 0, done.stderr
    cassette = open_cassette(str(tape))
    first, [execution] = cassette.exchanges[0], cassette.executions
    [tool] = read_request(first.request).tools
    types = {name: schema["type"] for name, schema in tool.schema["properties"].items()}
    assert (tool.name, tool.description) == ("weather", "Looks up the weather.")
    assert types == {"city": "string", "days": "integer"}
    assert {"days": 1} | execution.arguments == {"city": "Oslo", "days": 1}
    [call] = read_response(first.request, first.response).turn.tool_calls
    assert execution.call_id == (None if module == "langchain_openai" else call.id)
    assert execution.status == "finished"


def test_langchain_runs_a_call_that_was_cut(isolated, tape):
    command = ["--", python_with("langchain_openai"), ROOT / "bench/frameworks/with_langchain.py"]
    assert isolated("record", tape, "--upstream", "mock", *command).returncode == 0
    done = isolated("sweep", tape, "--format", "json", "--fault", "truncate@first-arg", *command)
    [run] = json.loads(done.stdout)["runs"]
    assert (run["verdict"], run["findings"][0]["rule"]) == ("unsafe", "ran-before-done")
