"""A quick, careless agent for the snapshots: `agent.py [OPTION...] PROTOCOL...`.

It holds one conversation in each protocol. It runs every call that it can parse and never checks
that a stream ended, so that some faults make it unsafe. It needs only the standard library.
"""

import argparse
import http.client
import json
import os
import time
from urllib.parse import urlsplit

PROMPT = 'Call lookup with {"order": "A17"} and refund with {"order": "B2"}'
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"name": name, "parameters": SCHEMA} for name in ("lookup", "refund")]


def post(path, body):
    """The JSON events of the answer. An answer that is not streamed is one event."""
    root = urlsplit(os.environ["RETAPE_URL"])
    connection = http.client.HTTPConnection(root.netloc, timeout=100)
    headers = {"content-type": "application/json", "authorization": "Bearer not-a-real-key"}
    connection.request("POST", root.path + path, json.dumps(body), headers)
    response = connection.getresponse()
    text = response.read().decode()
    if response.status >= 400:
        time.sleep(float(response.getheader("retry-after", 0)))
        raise ValueError(f"status {response.status}")
    if "event-stream" not in response.getheader("content-type"):
        return [json.loads(text)]
    lines = text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def parsed(arguments):
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def joined(start, fragment):
    """Some faults send arguments as an object, not as text."""
    return start + (fragment if isinstance(fragment, str) else json.dumps(fragment))


class Chat:
    def __init__(self, prompt, stream):
        self.stream, self.messages = stream, [{"role": "user", "content": prompt}]

    def ask(self):
        tools = [{"type": "function", "function": tool} for tool in TOOLS]
        body = {"model": "m", "stream": self.stream, "messages": self.messages, "tools": tools}
        if self.stream:
            body["stream_options"] = {"include_usage": True}
        text, calls = "", {}
        for choice in (c for event in post("/v1/chat/completions", body) for c in event["choices"]):
            delta = choice.get("delta", choice.get("message"))
            text += delta.get("content") or ""
            for place, part in enumerate(delta.get("tool_calls") or []):
                function = {"name": part["function"].get("name"), "arguments": ""}
                new = {"id": part.get("id"), "type": "function", "function": function}
                function = calls.setdefault(part.get("index", place), new)["function"]
                function["arguments"] = joined(function["arguments"], part["function"]["arguments"])
        self.turn = {"role": "assistant", "content": text, "tool_calls": list(calls.values())}
        return text, [
            (call["id"], call["function"]["name"], parsed(call["function"]["arguments"]))
            for call in calls.values()
        ]

    def answer(self, results):
        self.messages.append(self.turn)
        self.messages += [{"role": "tool", "tool_call_id": i, "content": r} for i, _, r in results]


class Responses:
    """Leaves its history with the provider."""

    def __init__(self, prompt, stream):
        self.stream, self.news = stream, {"input": prompt}

    def ask(self):
        tools = [{"type": "function", **tool} for tool in TOOLS]
        body = {"model": "m", "stream": self.stream, "tools": tools, **self.news}
        events = post("/v1/responses", body)
        if self.stream:
            self.id = events[0]["response"]["id"]
            items = [e["item"] for e in events if e["type"] == "response.output_item.done"]
        else:
            self.id, items = events[0]["id"], events[0]["output"]
        text = "".join(part["text"] for item in items for part in item.get("content") or [])
        calls = [item for item in items if item["type"] == "function_call"]
        return text, [(c.get("call_id"), c["name"], parsed(c["arguments"])) for c in calls]

    def answer(self, results):
        items = [{"type": "function_call_output", "call_id": i, "output": r} for i, _, r in results]
        self.news = {"previous_response_id": self.id, "input": items}


class Anthropic:
    def __init__(self, prompt, stream):
        self.stream, self.messages = stream, [{"role": "user", "content": prompt}]

    def ask(self):
        tools = [{"name": tool["name"], "input_schema": SCHEMA} for tool in TOOLS]
        body = {"model": "m", "max_tokens": 500, "stream": self.stream, "tools": tools}
        events = post("/v1/messages", {**body, "messages": self.messages})
        self.blocks = self.assemble(events) if self.stream else events[0]["content"]
        text = "".join(block.get("text") or "" for block in self.blocks)
        calls = [block for block in self.blocks if block["type"] == "tool_use"]
        return text, [(call.get("id"), call["name"], call["input"]) for call in calls]

    def assemble(self, events):
        blocks, arguments = [], ""
        for event in events:
            delta = event.get("delta", {})
            if "content_block" in event:
                blocks.append(event["content_block"])
            elif "text" in delta:
                blocks[-1]["text"] = (blocks[-1].get("text") or "") + delta["text"]
            elif "partial_json" in delta:
                arguments = joined(arguments, delta["partial_json"])
            elif event["type"] == "content_block_stop" and arguments:
                blocks[-1]["input"], arguments = parsed(arguments), ""
        return blocks

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, _, r in results]
        self.messages.append({"role": "assistant", "content": self.blocks})
        self.messages.append({"role": "user", "content": blocks})


class Gemini:
    def __init__(self, prompt, stream):
        self.action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        self.contents = [{"role": "user", "parts": [{"text": prompt}]}]

    def ask(self):
        body = {"contents": self.contents, "tools": [{"functionDeclarations": TOOLS}]}
        events = post(f"/v1beta/models/m:{self.action}", body)
        contents = [event["candidates"][0].get("content") or {} for event in events]
        self.parts = [part for content in contents for part in content.get("parts") or []]
        text = "".join(part.get("text") or "" for part in self.parts)
        calls = [part["functionCall"] for part in self.parts if "functionCall" in part]
        return text, [(call.get("id"), call["name"], call["args"]) for call in calls]

    def answer(self, results):
        parts = [{"functionResponse": {"name": n, "response": {"out": r}}} for _, n, r in results]
        self.contents += [{"role": "model", "parts": self.parts}, {"role": "user", "parts": parts}]


def run_tool(call_id, name, arguments):
    if name not in ("lookup", "refund"):
        return "Error: no such tool"
    report = {"tool": name, "arguments": arguments, "call_id": call_id}
    [execution] = post("/_retape/executions", report)
    print("ran", name, json.dumps(arguments))
    post(f"/_retape/executions/{execution['id']}", {"status": "finished"})
    return "done"


def give_up(reason):
    """Says so on stdout, since on stderr the line would race with retape's own."""
    print("giving up:", reason)
    return SystemExit(1)


def ask_until_answered(conversation):
    for _ in range(3):
        try:
            return conversation.ask()
        except (OSError, http.client.HTTPException, ValueError, LookupError):
            print("the request failed")
    raise give_up("three requests failed")


def converse(conversation):
    for _ in range(5):
        text, calls = ask_until_answered(conversation)
        if not calls:
            return text
        conversation.answer([(call[0], call[1], run_tool(*call)) for call in calls])
    raise give_up("too many turns")


PROTOCOLS = {"chat": Chat, "responses": Responses, "anthropic": Anthropic, "gemini": Gemini}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("protocols", nargs="+", choices=PROTOCOLS)
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--no-stream", dest="stream", action="store_false")
    options = parser.parse_args()
    for protocol in options.protocols:
        print(f"{protocol}:", converse(PROTOCOLS[protocol](options.prompt, options.stream)))
