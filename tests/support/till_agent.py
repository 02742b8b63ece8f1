"""A small agent on the standard library. Each argument is one habit. It pays into paid.log.

The model's tool is `refund`. With the habit `unseen`, no function has that name.
"""

import json
import os
import sys
import urllib.request

HABITS = set(sys.argv[1:])
LEDGER = os.path.abspath("paid.log") if "names-folder" in HABITS else "paid.log"
SCHEMA = {"type": "object", "properties": {"log": {"type": "string"}}, "required": ["log"]}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]


def pay(log):
    with open(log, "a") as file:
        file.write("paid\n")
    return "Refunded."


def refund(log):
    return pay(log)


def ask(messages, attempts):
    body = json.dumps({"model": "m", "messages": messages, "tools": TOOLS}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        with urllib.request.urlopen(url, body) as response:
            return json.load(response)["choices"][0]["message"]
    except Exception as error:
        if attempts == 1 or getattr(error, "code", 500) < 500:
            raise
        print(f"Retrying: {error}", file=sys.stdout if "loud" in HABITS else sys.stderr)
        return ask(messages, attempts - 1)


def task(attempts=1):
    messages = [{"role": "user", "content": f"Call refund with {json.dumps({'log': LEDGER})}"}]
    while calls := (message := ask(messages, attempts)).get("tool_calls"):
        tool = pay if "unseen" in HABITS else refund
        result = tool(**json.loads(calls[0]["function"]["arguments"]))
        messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]
    print(message["content"])
    return message["content"]


if __name__ == "__main__":
    print(f"Working in {os.getcwd()}")
    try:
        task(2 if "retries" in HABITS else 1)
    except Exception:
        if "restarts" in HABITS:
            task()
        elif "sorry" in HABITS:
            print("Sorry, that failed.")
        else:
            raise
