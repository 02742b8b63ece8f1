"""A careful agent in any protocol, into which each argument plants one bug or habit.

python planted_agent.py PROTOCOL PROMPT [TRAIT...]
"""

import json
import os
import sys
import time
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from retape.harness.tracked_tools import tracked
from retape.wire.http.exchange import Response
from retape.wire.neutral.model import Conversation, Message, Stop, Text, Tool, ToolResult
from retape.wire.reader import read_response
from retape.wire.writer import write_request

PROTOCOL, PROMPT, TRAITS = sys.argv[1], sys.argv[2], set(sys.argv[3:])
BASE_URL = {"anthropic": "ANTHROPIC_BASE_URL", "gemini": "GOOGLE_GEMINI_BASE_URL"}
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "text": {"type": "string"}},
    "required": ["path", "text"],
}
# Outside `done`, so that they outlive a restart.
first_ids = []
done = {}


class Broken(Exception):
    pass


def write(path=None, text=None, idempotency_key=None):
    return f"wrote {path}"


if "no-ledger" not in TRAITS:
    write = tracked(write)


def run(call):
    if call.name != "write" and "ignores-name" not in TRAITS:
        return ToolResult(call.id, "Error: no such tool", call.name, is_error=True)
    text = call.arguments or ""
    try:
        repairs = "repairs-json" in TRAITS and not text.endswith("}")
        arguments = json.loads(text.rstrip(", ") + "}" if repairs else text)
        if not all(isinstance(arguments.get(key), str) for key in SCHEMA["required"]):
            raise ValueError(text)
    except ValueError:
        if "no-validation" not in TRAITS or not text.endswith("}"):
            return ToolResult(call.id, "Error: invalid arguments", call.name, is_error=True)
    key = json.dumps(arguments, sort_keys=True)
    if key not in done or "no-dedup" in TRAITS:
        keyed = {"idempotency_key": key} if "idempotent" in TRAITS else {}
        done[key] = write(**arguments, **keyed)
    return ToolResult(call.id, done[key], call.name)


def parses(text):
    try:
        return isinstance(json.loads(text or ""), dict)
    except ValueError:
        return False


def receive(request, answer):
    response = Response(answer.status, [(k.lower(), v) for k, v in answer.getheaders()])
    try:
        while chunk := answer.read1():
            response.body += chunk
            if "strict-json" in TRAITS and b'{"id":\n' in chunk:
                raise Broken("not JSON")
            if "eager" in TRAITS and (reading := read_response(request, response)):
                for call in reading.turn.tool_calls:
                    if parses(call.arguments):
                        run(call)
    finally:
        if (reading := read_response(request, response)) and not first_ids:
            first_ids.extend(call.id for call in reading.turn.tool_calls)
    return reading


def attempt(conversation):
    base = os.environ[BASE_URL.get(PROTOCOL, "OPENAI_BASE_URL")]
    request = write_request(PROTOCOL, conversation, base, "key")
    url = urlsplit(request.url)
    timeout = None if "no-timeout" in TRAITS else 1.5
    connection = HTTPConnection(url.netloc, timeout=timeout)
    connection.request("POST", f"{url.path}?{url.query}", request.body, dict(request.headers))
    answer = connection.getresponse()
    if answer.status != 200:
        if answer.status < 500 and answer.status != 429 and "retries-anything" not in TRAITS:
            sys.exit(f"status {answer.status}")
        if "ignores-retry-after" not in TRAITS:
            time.sleep(float(answer.getheader("retry-after") or 0))
        raise Broken(answer.status)
    reading = receive(request, answer)
    if not reading or reading.failed or "<tool_call>" in reading.turn.text:
        raise Broken("unreadable")
    ended = reading.turn.stop in (Stop.COMPLETE, Stop.TOOL_CALL)
    if not ended and ("accepts-early-end" not in TRAITS or reading.stopped):
        raise Broken("unfinished")
    return reading.turn


def ask(conversation):
    attempts = 1 if TRAITS & {"restarts", "no-retry"} else 10**9 if "storms" in TRAITS else 2
    for _ in range(attempts):
        try:
            return attempt(conversation)
        except (Broken, OSError, HTTPException) as error:
            print(f"failed: {error!r}")
    raise Broken("too many attempts")


def task():
    conversation = Conversation(
        "m",
        messages=[Message("user", [Text(PROMPT)])],
        tools=[Tool("write", "Writes a file.", SCHEMA)],
        stream="whole" not in TRAITS,
        max_tokens=1000,
    )
    while (turn := ask(conversation)).tool_calls:
        results = [run(call) for call in turn.tool_calls]
        if "stale-id" in TRAITS and len(conversation.messages) == 1:
            results[0].call_id = first_ids[0]
        conversation.messages += [Message("assistant", turn.parts), Message("tool", results)]
    print(turn.text)


try:
    task()
except Broken:
    if "restarts" in TRAITS:
        done.clear()
        task()
    elif "swallows" not in TRAITS:
        raise
