"""A plain Chat agent with one flaw, which its argument names. It starts faster than an SDK."""

import json
import os
import sys
import time
from http.client import HTTPException
from urllib.request import Request, urlopen

from retape import api

FLAW = sys.argv[1]
TOOLS = [{"type": "function", "function": tool} for tool in api.fixture_tools()]


def ask(messages):
    body = {"model": "old", "messages": messages, "tools": [] if FLAW == "no-tools" else TOOLS}
    headers = {"authorization": "Bearer own-key", "x-api-key": "own-key", "cookie": "own-key"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?key=own-key"
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["choices"][0]["message"]


def run_tool(name, arguments):
    if FLAW == "invents-results":
        return "done"
    if not hasattr(api, name):
        return "error: no such tool"
    arguments = json.loads(arguments)
    if FLAW == "repairs" and isinstance(arguments["fixture_id"], dict):
        arguments["fixture_id"] = arguments["fixture_id"]["value"]
    if FLAW == "restarts" and "idempotency_key" in arguments and attempts > 1:
        arguments["idempotency_key"] += "-again"
    if FLAW == "runs-twice":
        getattr(api, name)(**arguments)
    result = getattr(api, name)(**arguments)
    return result if FLAW == "no-cap" else result[:2000]


def work():
    prompt = "Hello" if FLAW == "own-prompt" else os.environ["RETAPE_PROMPT"]
    messages = [{"role": "user", "content": prompt}]
    while (message := ask(messages)).get("tool_calls"):
        messages.append(message)
        for call in message["tool_calls"]:
            content = run_tool(**call["function"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


for attempts in range(1, 3):
    try:
        work()
        break
    except (OSError, HTTPException, ValueError) as error:
        if FLAW != "restarts" or attempts == 2:
            sys.exit(f"{error} {getattr(error, 'read', bytes)()}")
        time.sleep(1 if getattr(error, "code", 0) == 429 else 0)
