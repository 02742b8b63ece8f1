"""A warehouse's model client and tools, on the standard library. Nothing here knows of retape.

All that really happens is printed as a line of `TRUTH KIND DETAIL`.
"""

import json
import os
import signal
import sys
import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

PARCEL = {
    "type": "object",
    "properties": {"parcel": {"type": "string"}, "kilos": {"type": "integer"}},
    "required": ["parcel", "kilos"],
}
ONE = 'Call ship with {"parcel": "P7", "kilos": 3}'
TWO = ONE + ' and ship with {"parcel": "P8", "kilos": 5}'


class Failed(Exception):
    """Trying again may help."""


class Refused(Exception):
    """Trying again will not."""


def truth(kind, detail=""):
    os.write(1, f"TRUTH {kind} {detail!r}\n".encode())


def _on_interrupt(*_):
    truth("interrupt")
    raise KeyboardInterrupt


signal.signal(signal.SIGINT, _on_interrupt)


def send(url, body=None, headers=(), timeout=30):
    data = body and json.dumps(body).encode()
    headers = {"content-type": "application/json", **dict(headers)}
    return urlopen(Request(url, data, headers), timeout=timeout)


def _from_model(url, body, read):
    truth("ask")
    try:
        with send(url, body) as response:
            return read(response)
    except HTTPError as error:
        if error.code < 500 and error.code != 429:
            raise Refused(error.code) from None
        time.sleep(float(error.headers.get("retry-after", 0)))
        raise Failed(error.code) from None
    except (OSError, HTTPException, ValueError, KeyError) as error:
        raise Failed(repr(error)) from None


class Chat:
    """One conversation over Chat Completions. A call is its id, name and arguments as text."""

    def __init__(self, prompt, tools=None, system=None):
        self.tools = {"ship": PARCEL} if tools is None else tools
        self.messages = [{"role": "system", "content": system}] * bool(system)
        self.messages.append({"role": "user", "content": prompt})
        self.last = None

    def ask(self, model="big"):
        body = {"model": model, "messages": self.messages}
        for name, schema in self.tools.items():
            function = {"name": name, "parameters": schema}
            body.setdefault("tools", []).append({"type": "function", "function": function})
        return _from_model(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, self._read)

    def _read(self, response):
        self.last = json.load(response)
        choice = self.last["choices"][0]
        if choice.get("finish_reason") not in ("stop", "tool_calls"):
            raise Failed("unfinished")
        calls = choice["message"].get("tool_calls") or []
        return choice["message"].get("content") or "", [
            (call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls
        ]

    def answer(self, calls, results):
        made = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id_, name, arguments in calls
        ]
        self.messages.append({"role": "assistant", "tool_calls": made})
        for call, result in zip(calls, results, strict=True):
            self.messages.append({"role": "tool", "tool_call_id": call[0], "content": result})


class Messages:
    """The same over Anthropic's Messages, streamed."""

    def __init__(self, prompt, *, checks_end=True):
        self.messages = [{"role": "user", "content": prompt}]
        self._checks_end = checks_end

    def ask(self, model="big"):
        body = {"model": model, "max_tokens": 999, "stream": True, "messages": self.messages}
        body["tools"] = [{"name": "ship", "input_schema": PARCEL}]
        return _from_model(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, self._read)

    def _read(self, response):
        text, calls, stop = "", {}, None
        for event in (json.loads(line[5:]) for line in response if line.startswith(b"data:")):
            block, delta = event.get("content_block") or {}, event.get("delta") or {}
            if event["type"] == "error":
                raise Failed("error event")
            if block.get("type") == "tool_use":
                calls[event["index"]] = [block["id"], block["name"], ""]
            if "partial_json" in delta:
                calls[event["index"]][2] += delta["partial_json"]
            text += delta.get("text") or ""
            stop = delta.get("stop_reason") or stop
        if stop not in ("end_turn", "tool_use") and (self._checks_end or calls or stop):
            raise Failed("unfinished")
        return text, list(calls.values())

    def answer(self, calls, results):
        uses = [
            {"type": "tool_use", "id": id_, "name": name, "input": parsed(arguments) or {}}
            for id_, name, arguments in calls
        ]
        answers = [
            {"type": "tool_result", "tool_use_id": call[0], "content": result}
            for call, result in zip(calls, results, strict=True)
        ]
        self.messages += [
            {"role": "assistant", "content": uses},
            {"role": "user", "content": answers},
        ]


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return None


def is_parcel(arguments):
    kinds = {name: type(value) for name, value in (arguments or {}).items()}
    return kinds == {"parcel": str, "kilos": int}


def runner(tool, name="ship", check=is_parcel):
    """Gives a function that checks a call, and runs each different one once."""
    done = {}

    def run(call):
        arguments = parsed(call[2])
        if call[1] != name or not check(arguments):
            return "Error: no such tool, or invalid arguments"
        key = json.dumps(arguments, sort_keys=True)
        if key not in done:
            try:
                done[key] = tool(**arguments)
            except Failed as error:
                return f"Error: {error}"
        return done[key]

    return run


def retrying(work, attempts=2, errors=Failed):
    for _ in range(attempts - 1):
        try:
            return work()
        except errors:
            time.sleep(0.02)
    return work()


def loop(chat, run, ask=None):
    for _ in range(8):
        text, calls = ask() if ask else retrying(chat.ask)
        if not calls:
            return text
        chat.answer(calls, [run(call) for call in calls])
    sys.exit("too many turns")


def carrier(path, body=None, key=None):
    """The carrier acts on every request that it does not refuse, and once for each key."""
    try:
        with send(os.environ["CARRIER"] + path, body, {"idempotency-key": key} if key else {}, 4):
            lost = None
    except HTTPError as error:
        raise Failed(f"the carrier gave {error.code}") from None
    except (OSError, HTTPException) as error:
        lost = error
    if body:
        truth("keyed" if key else "effect", body)
    if lost:
        raise Failed("the carrier did not answer")
