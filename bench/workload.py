"""The benchmarks' requests and streams. Their text is drawn from the standard library's source."""

import argparse
import json
import random
from functools import cache
from pathlib import Path

from retape.wire.http.exchange import Exchange, Request, Response

PATH = "/v1/chat/completions"
EVENTS = 200
SSE = [("content-type", "text/event-stream")]


@cache
def _corpus() -> str:
    files = sorted(Path(argparse.__file__).parent.glob("[a-p]*.py"))
    return "".join(path.read_text(errors="replace") for path in files)


def text(rng: random.Random, size: int) -> str:
    start = rng.randrange(len(_corpus()) - size)
    return _corpus()[start : start + size]


def question(number: int) -> str:
    return f"Question {number:06}: what does this code do?"


def request_body(number: int, size: int, **members: object) -> bytes:
    """A conversation of about `size` bytes, in messages of about 1 KB, as the SDKs write it."""
    rng = random.Random(number)
    history = [
        {"role": ("user", "assistant")[turn % 2], "content": text(rng, 900)}
        for turn in range(size // 1000)
    ]
    messages = [*history, {"role": "user", "content": question(number)}]
    body = {"model": "gpt-4o", "stream": True, "messages": messages, **members}
    return json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()


def event(delta: dict[str, str], finish: str | None = None) -> bytes:
    chunk = {
        "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
        "object": "chat.completion.chunk",
        "created": 1798761600,
        "model": "gpt-4o",
        "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}],
    }
    return b"data: %s\n\n" % json.dumps(chunk, separators=(",", ":")).encode()


def answer_text(number: int, events: int = EVENTS) -> str:
    """Four characters for each event but the opening one, the finish and `[DONE]`."""
    return text(random.Random(-number - 1), 4 * (events - 3))


def stream(number: int, events: int = EVENTS) -> list[bytes]:
    answer = answer_text(number, events)
    deltas = [event({"content": answer[at : at + 4]}) for at in range(0, len(answer), 4)]
    return [
        event({"role": "assistant", "content": ""}),
        *deltas,
        event({}, "stop"),
        b"data: [DONE]\n\n",
    ]


def exchange(number: int, size: int = 1000, events: int = EVENTS, gap_ms: float = 0) -> Exchange:
    pieces, chunks, end = stream(number, events), [], 0
    for index, piece in enumerate(pieces, 1):
        end += len(piece)
        chunks.append((end, index * gap_ms))
    headers = [("content-type", "application/json")]
    request = Request("POST", "https://api.openai.com" + PATH, headers, request_body(number, size))
    return Exchange(request, Response(200, SSE, b"".join(pieces), chunks, end_ms=events * gap_ms))
