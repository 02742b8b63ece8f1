"""Tool loops on boto3, AnthropicBedrock, ollama and Gemini's Interactions, as their docs show.

`platform_agent.py SDK[:stream][:FAULT]...` prints one JSON line for each: the tools that ran, and
the answer or the exception. The SDKs find retape through their own variables.
"""

import json
import os
import sys
import urllib.request
from functools import cache

PROMPT = os.environ.get(
    "RETAPE_PROMPT", 'Call add with {"a": 2, "b": 3}, then add with {"a": 5, "b": 7}'
)
SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
}
TURNS = 6
ran = []


def add(a: int, b: int) -> str:
    """Adds two numbers."""
    ran.append([a, b])
    return f"sum {a + b}"


@cache
def runtime():
    import boto3
    from botocore.config import Config

    return boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))


def converse_turn(stream, **request):
    if not stream:
        return runtime().converse(**request)["output"]["message"]["content"]
    blocks = {}
    for event in runtime().converse_stream(**request)["stream"]:
        if start := event.get("contentBlockStart"):
            blocks[start["contentBlockIndex"]] = {
                "toolUse": start["start"]["toolUse"] | {"input": ""}
            }
        elif more := event.get("contentBlockDelta"):
            block = blocks.setdefault(more["contentBlockIndex"], {"text": ""})
            if "text" in more["delta"]:
                block["text"] += more["delta"]["text"]
            else:
                block["toolUse"]["input"] += more["delta"]["toolUse"]["input"]
    for call in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
        call["input"] = json.loads(call["input"])
    return list(blocks.values())


def converse(stream):
    messages = [{"role": "user", "content": [{"text": PROMPT}]}]
    tools = {"tools": [{"toolSpec": {"name": "add", "inputSchema": {"json": SCHEMA}}}]}
    model = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-pro-v1:0"
    for _ in range(TURNS):
        content = converse_turn(stream, modelId=model, messages=messages, toolConfig=tools)
        if not (calls := [block["toolUse"] for block in content if "toolUse" in block]):
            return content[0]["text"]
        results = [
            {"toolResult": {"toolUseId": c["toolUseId"], "content": [{"text": add(**c["input"])}]}}
            for c in calls
        ]
        messages += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": results},
        ]
    return None


def invoke(stream):
    import anthropic

    client = anthropic.AnthropicBedrock(max_retries=0)
    request = {
        "model": "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "max_tokens": 500,
        "messages": [{"role": "user", "content": PROMPT}],
        "tools": [{"name": "add", "input_schema": SCHEMA}],
    }
    for _ in range(TURNS):
        if stream:
            with client.messages.stream(**request) as events:
                content = events.get_final_message().content
        else:
            content = client.messages.create(**request).content
        if not (calls := [block for block in content if block.type == "tool_use"]):
            return content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": add(**c.input)} for c in calls
        ]
        request["messages"] += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": results},
        ]
    return None


def chat(stream):
    import ollama

    messages = [{"role": "user", "content": PROMPT}]
    for _ in range(TURNS):
        answer = ollama.chat("qwen3:4b", messages, tools=[add], stream=stream, think=True)
        pieces = [line.message for line in (answer if stream else [answer])]
        text = "".join(piece.content or "" for piece in pieces)
        if not (calls := [call for piece in pieces for call in piece.tool_calls or ()]):
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        messages += [
            {"role": "tool", "tool_name": "add", "content": add(**call.function.arguments)}
            for call in calls
        ]
    return None


def generate(stream):
    import ollama

    answer = ollama.generate("qwen3:4b", 'Reply with "sum 12"', stream=stream)
    return "".join(line.response for line in (answer if stream else [answer]))


@cache
def gemini():
    from google import genai

    return genai.Client(http_options={"retry_options": {"attempts": 1}})


def interaction_turn(stream, **request):
    """The interaction's id, its text, and each call's id and arguments."""
    answer = gemini().interactions.create(stream=stream, **request)
    if not stream:
        calls = [(step.id, step.arguments) for step in answer.steps if step.type == "function_call"]
        return answer.id, answer.output_text, calls
    name, text, calls = None, "", {}
    for event in answer:
        if event.event_type == "error":
            raise RuntimeError(event.error.code)
        if event.event_type == "interaction.created":
            name = event.interaction.id
        elif event.event_type == "step.start" and event.step.type == "function_call":
            calls[event.index] = [event.step.id, ""]
        elif event.event_type == "step.delta" and event.delta.type == "text":
            text += event.delta.text
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            calls[event.index][1] += event.delta.arguments
    return name, text, [(call_id, json.loads(arguments)) for call_id, arguments in calls.values()]


def interactions(stream):
    request = {"model": "gemini-3-flash", "input": PROMPT}
    request["tools"] = [{"type": "function", "name": "add", "parameters": SCHEMA}]
    for _ in range(TURNS):
        name, text, calls = interaction_turn(stream, **request)
        if not calls:
            return text
        request["previous_interaction_id"] = name
        request["input"] = [
            {"type": "function_result", "name": "add", "call_id": call_id, "result": add(**given)}
            for call_id, given in calls
        ]
    return None


def others(_):
    """What clients ask besides turns."""
    import anthropic
    import ollama

    said = [{"role": "user", "content": "Hello there"}]
    in_blocks = {"messages": [{"role": "user", "content": [{"text": "Hello there"}]}]}
    return [
        runtime().count_tokens(modelId="m", input={"converse": in_blocks})["inputTokens"],
        anthropic.AnthropicBedrock().messages.count_tokens(model="m", messages=said).input_tokens,
        [model.model for model in ollama.list().models],
        "tools" in ollama.show("m").capabilities,
        ollama.generate("m").done_reason,
        json.loads(ollama.chat("m", said, format=SCHEMA).message.content).keys() == {"a", "b"},
    ]


def arm(fault):
    body = json.dumps({"faults": [fault]}).encode()
    url, headers = os.environ["RETAPE_URL"], {"content-type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(f"{url}/_retape/faults", body, headers)).close()


if __name__ == "__main__":
    for task in sys.argv[1:]:
        sdk, mode, fault = f"{task}::".split(":")[:3]
        ran.clear()
        if fault:
            arm(fault)
        try:
            end = globals()[sdk](mode == "stream")
        except Exception as error:
            code = getattr(error, "response", None)
            code = code["Error"]["Code"] if isinstance(code, dict) else ""
            end = {"raised": type(error).__name__, "code": code, "message": str(error)}
        print(json.dumps({"ran": ran, "end": end}), flush=True)
