"""A minimal tool loop on each official SDK. It runs whatever the SDK hands it."""

import asyncio
import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import anthropic
import openai
import uvloop
from google import genai
from google.genai import types

from retape.proxy.routes import recording_routes
from retape.proxy.session import Session
from retape.proxy.setup import Faults, Live, Replay, Setup
from retape.proxy.transports.server import Server

SCHEMA = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "cwd": {"type": "string"}},
    "required": ["command"],
    "additionalProperties": False,
}
TURNS = 6
WITH_USAGE = {"stream_options": {"include_usage": True}}


@dataclass
class Loop:
    url: str
    stream: bool
    options: dict = field(default_factory=dict)
    ran: list = field(default_factory=list)

    def run_tool(self, name, arguments):
        self.ran.append((name, json.loads(arguments) if isinstance(arguments, str) else arguments))
        return f"output {len(self.ran)}"

    def ask(self, protocol, prompt):
        """The final text."""
        return getattr(self, protocol.replace("-", "_"))(prompt)

    def openai_chat(self, prompt):
        request = {
            "model": "m",
            "messages": [{"role": "user", "content": prompt}],
            "tools": [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}],
        }
        with openai.OpenAI(base_url=self.url + "/v1", api_key="test", **self.options) as client:
            for _ in range(TURNS):
                if self.stream:
                    with client.chat.completions.stream(**request, **WITH_USAGE) as stream:
                        message = stream.get_final_completion().choices[0].message
                else:
                    message = client.chat.completions.create(**request).choices[0].message
                if not message.tool_calls:
                    return message.content
                request["messages"].append(message.model_dump(exclude_none=True, warnings=False))
                for call in message.tool_calls:
                    output = self.run_tool(call.function.name, call.function.arguments)
                    result = {"role": "tool", "tool_call_id": call.id, "content": output}
                    request["messages"].append(result)
        raise AssertionError("the loop did not end")

    def openai_responses(self, prompt):
        tool = {"type": "function", "name": "shell", "parameters": SCHEMA, "strict": False}
        request = {"model": "m", "input": [{"role": "user", "content": prompt}], "tools": [tool]}
        with openai.OpenAI(base_url=self.url + "/v1", api_key="test", **self.options) as client:
            for _ in range(TURNS):
                if self.stream:
                    with client.responses.stream(**request) as stream:
                        response = stream.get_final_response()
                else:
                    response = client.responses.create(**request)
                calls = [item for item in response.output if item.type == "function_call"]
                if not calls:
                    return response.output_text
                request["input"] += [i.to_dict(warnings=False) for i in response.output]
                for call in calls:
                    output = self.run_tool(call.name, call.arguments)
                    result = {"type": "function_call_output", "call_id": call.call_id}
                    request["input"].append(result | {"output": output})
        raise AssertionError("the loop did not end")

    def anthropic(self, prompt):
        request = {
            "model": "m",
            "max_tokens": 500,
            "messages": [{"role": "user", "content": prompt}],
            "tools": [{"name": "shell", "input_schema": SCHEMA}],
        }
        with anthropic.Anthropic(base_url=self.url, api_key="test", **self.options) as client:
            for _ in range(TURNS):
                if self.stream:
                    with client.messages.stream(**request) as stream:
                        message = stream.get_final_message()
                else:
                    message = client.messages.create(**request)
                calls = [block for block in message.content if block.type == "tool_use"]
                if not calls:
                    return "".join(block.text for block in message.content)
                results = [
                    {"type": "tool_result", "tool_use_id": call.id}
                    | {"content": self.run_tool(call.name, call.input)}
                    for call in calls
                ]
                request["messages"].append({"role": "assistant", "content": message.content})
                request["messages"].append({"role": "user", "content": results})
        raise AssertionError("the loop did not end")

    def gemini(self, prompt):
        declared = types.FunctionDeclaration(name="shell", parameters_json_schema=SCHEMA)
        request = {
            "model": "m",
            "contents": [types.UserContent(prompt)],
            "config": {"tools": [types.Tool(function_declarations=[declared])]},
        }
        with closing(gemini_client(self.url, **self.options)) as client:
            for _ in range(TURNS):
                if self.stream:
                    chunks = list(client.models.generate_content_stream(**request))
                else:
                    chunks = [client.models.generate_content(**request)]
                parts = [part for chunk in chunks for part in chunk.parts or ()]
                calls = [part.function_call for part in parts if part.function_call]
                if not calls:
                    return "".join(part.text or "" for part in parts)
                results = [
                    {
                        "id": c.id,
                        "name": c.name,
                        "response": {"output": self.run_tool(c.name, c.args)},
                    }
                    for c in calls
                ]
                answers = [types.Part(function_response=result) for result in results]
                request["contents"] += [types.ModelContent(parts), types.UserContent(answers)]
        raise AssertionError("the loop did not end")


def gemini_client(url, timeout=None):
    options = {"base_url": url, "timeout": timeout and int(timeout * 1000)}
    return genai.Client(api_key="test", vertexai=False, http_options=options)


@contextmanager
def mock_proxies():
    """Gives `open(*faults)`, which starts a run on the mock and gives its URL and session.

    With `cassettes=`, the run is a strict replay of them.
    """
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = Server()

    def wait(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result(30)

    async def start(faults, cassettes):
        mode = Replay(cassettes, strict=True) if cassettes else Live(recording_routes(["mock"], {}))
        setup = Setup(mode, faults=Faults(faults), keep=True, environ={})
        session = Session(setup)
        scope = f"run{len(server.sessions)}"
        server.attach(session, scope)
        return server.url(scope), session

    wait(server.__aenter__())
    try:
        yield lambda *faults, cassettes=(): wait(start(faults, cassettes))
    finally:
        for session in server.sessions.values():
            wait(session.close(succeeded=True))
        wait(server.__aexit__())
        loop.call_soon_threadsafe(loop.stop)
