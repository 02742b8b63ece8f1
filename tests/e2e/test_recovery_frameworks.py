"""Replay follows the fallbacks and retries that frameworks and SDKs make by themselves."""

import pytest
from support.recipes import isolated_retape
from test_sdk_recipes import python_with

TOOL = '''
def weather(city: str) -> str:
    """Looks up the weather."""
    print("ran")
    return "sunny"

PROMPT = 'Call weather with {"city": "Oslo"}'
'''
# Each has the module that it needs, the faults that it meets, and its code.
AGENTS = {
    "pydantic-ai": (
        "pydantic_ai",
        ["400", "invalid-args,on=2"],
        """
from pydantic_ai import Agent
from pydantic_ai.models.fallback import FallbackModel
model = FallbackModel("openai:gpt-5", "anthropic:claude-sonnet-4-5")
print(Agent(model, instructions="Be brief.", tools=[weather]).run_sync(PROMPT).output)
""",
    ),
    "langchain, to a host that was never recorded": (
        "langchain_openai",
        ["400,on=1", "400,on=3"],
        """
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
primary = ChatOpenAI(model="gpt-5", use_responses_api=True)
backup = ChatOpenAI(model="llama", base_url="https://llm.example/v1", streaming=True, temperature=0)
model = primary.bind_tools([weather]).with_fallbacks([backup.bind_tools([weather])])
answer = model.invoke(PROMPT)
print(model.invoke([PROMPT, answer, tool(weather).invoke(answer.tool_calls[0])]).text)
""",
    ),
    "openai-agents, with a sub-agent": (
        "agents",
        ["400,on=2"],
        """
from agents import Agent, Runner, function_tool
helper = Agent("helper", model="gpt-5", tools=[function_tool(weather)])
boss = Agent("boss", model="gpt-5", tools=[helper.as_tool("forecast", "Forecasts.")])
print(Runner.run_sync(boss, 'Call forecast with {"input": "Is it warm?"}').final_output)
""",
    ),
}


@pytest.mark.parametrize("name", AGENTS)
def test_the_run_ends_as_it_was_recorded(tmp_path, tape, name):
    module, faults, code = AGENTS[name]
    (tmp_path / "agent.py").write_text(TOOL + code)

    def run(verb, *flags):
        command = [tape, *flags, "--", python_with(module), "agent.py"]
        quiet = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        done = isolated_retape(verb, *command, cwd=tmp_path, home=tmp_path / "home", **quiet)
        assert done.returncode == 0, done.stderr
        return done.stdout

    recorded = run("record", "--upstream", "mock")
    assert recorded.count("ran\n") == 1
    assert run("replay", "--strict", *(f"--fault={fault}" for fault in faults)) == recorded
