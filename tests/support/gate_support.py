"""Runs the gate as users do, against the mock behind a server that can spoil its answers."""

import json
import time
from dataclasses import replace

from retape.replay.mock.provider import MockProvider
from retape.wire.http.exchange import Request, end_to_end
from retape.wire.neutral.model import Stop, Text
from retape.wire.provider.errors import error_response
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_response
from support import Provider, retape

PROTOCOLS = ("openai-chat", "openai-responses", "anthropic", "gemini")
ALL_PROTOCOLS = [word for name in PROTOCOLS for word in ("--protocol", name)]


def gate(folder, *flags, upstream="mock", command=(), env=None):
    """The JSON result, with the exit status under `exit`."""
    arguments = ["gate", "--upstream", upstream, "--model", "m", "--format", "json", *flags]
    done = retape(*arguments, *(["--", *command] if command else []), cwd=folder, env=env)
    assert done.stdout, done.stderr
    return json.loads(done.stdout) | {"exit": done.returncode}


def failures(result):
    failed = [stage for stage in result["stages"] if stage["status"] == "failed"]
    return [(stage["id"], stage["layer"], stage["findings"][0]["rule"]) for stage in failed]


def stage_of(result, name):
    return next(stage for stage in result["stages"] if stage["id"] == name)


def says(text, stop=Stop.COMPLETE):
    return lambda turn: replace(turn, parts=[Text(text)], stop=stop)


def candidate(when=lambda _: False, then=None, *, models=None, rewrite=None):
    """For a conversation that `when` picks, `then` is a status and message, or changes the turn.

    `rewrite` changes each request's JSON in place before the model sees it.
    """
    mock = MockProvider()

    def answer(call):
        body = call.body
        if rewrite and body:
            rewrite(document := json.loads(body))
            body = json.dumps(document).encode()
        request = Request(call.command, call.path, end_to_end(call.headers.items()), body)
        if models and call.command == "GET":
            return call.reply(json.dumps({"data": models}).encode())
        response, asked = mock.answer(request), read_request(request)
        if asked and when(asked):
            if isinstance(then, tuple):
                response = error_response(request, *then)
            else:
                turn = then(read_response(request, response).turn)
                response = write_response(request, asked, turn)
        if not response.end_ms:
            return call.reply(response.body, response.status, response.headers)
        call.head(response.status, response.headers)
        start = 0
        for end, _ in response.chunks:
            call.chunk(response.body[start:end])
            start = end
            time.sleep(0.02)
        return call.chunk(b"")

    return Provider(answer)
