"""The official SDKs record and replay with no change but their environment."""

import json
import sys

from support import ROOT, retape

CLIENTS = """
import asyncio, json
import anthropic, openai
from google import genai

user = [{"role": "user", "content": "Say hello."}]
chat = dict(model="m", messages=user)
message = dict(chat, max_tokens=99)
content = dict(model="m", contents="Say hello.")
response = dict(model="m", input="Say hello.")

def blocking():
    o, a, g = openai.OpenAI(), anthropic.Anthropic(), genai.Client()
    for create, request in ((o.chat.completions.create, chat), (o.responses.create, response),
                            (a.messages.create, message)):
        yield [create(**request)]
        yield list(create(**request, stream=True))
    yield [g.models.generate_content(**content)]
    yield list(g.models.generate_content_stream(**content))

async def concurrent():
    o, a, g = openai.AsyncOpenAI(), anthropic.AsyncAnthropic(), genai.Client().aio
    answers = []
    for create, request in ((o.chat.completions.create, chat), (o.responses.create, response),
                            (a.messages.create, message)):
        answers.append([await create(**request)])
        answers.append([event async for event in await create(**request, stream=True)])
    answers.append([await g.models.generate_content(**content)])
    answers.append([event async for event in await g.models.generate_content_stream(**content)])
    return answers

answers = [*blocking(), *asyncio.run(concurrent())]
skip = {"sdk_http_response"}
print(json.dumps([[e.model_dump_json(exclude=skip) for e in answer] for answer in answers]))
"""


def test_sync_and_async_streamed_and_not(tape):
    command = ("--", sys.executable, "-c", CLIENTS)
    live = retape("record", tape, "--upstream", "mock", *command)
    assert live.returncode == 0, live.stderr
    answers = json.loads(live.stdout)
    assert [len(answer) > 1 for answer in answers] == [False, True] * 8
    again = retape("replay", tape, "--strict", *command)
    assert (again.returncode, again.stdout) == (0, live.stdout), again.stderr
    shown = json.loads(retape("show", tape, "--format", "json").stdout)["exchanges"]
    assert {(exchange["ending"], exchange["turn"]["stop"]) for exchange in shown} == {
        ("finished", "complete")
    }


def test_the_example_agent_replays_its_real_recording():
    agent = ("--", sys.executable, "examples/agent.py")
    result = retape("replay", "cassettes/weather.tape", "--strict", *agent, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("tool: get_weather({'city': 'Oslo'})\nanswer: The weather")
