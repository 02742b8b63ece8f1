"""`check` with every rule, against the OpenAI SDK's stream helpers, which only assemble.

Both read the same streams from memory. Times are the best of several rounds of CPU time.
"""

import json
import random
import time
from collections.abc import Callable
from dataclasses import replace

import httpx2
import openai
from workload import text

from retape.analyzers.check.checker import check_run
from retape.store.cassette import Cassette
from retape.wire.http.exchange import Exchange
from retape.wire.neutral import model
from retape.wire.writer import write_request, write_response

Row = tuple[str, str, str]

BASE_URL = "http://provider.invalid/v1"
ROUNDS = 5
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string", "pattern": "^src/"}, "content": {"type": "string"}},
    "required": ["path", "content"],
    "additionalProperties": False,
}


def session(protocol: str, number: int, turns: int, size: int) -> list[Exchange]:
    """An agent that writes a file each turn, with about `size` characters in each response."""
    rng = random.Random(number)
    messages = [model.Message("user", [model.Text(f"Task {number}")])]
    asked = model.Conversation("gpt-4o", tools=[model.Tool("write", "", SCHEMA)], stream=True)
    exchanges = []
    for step in range(turns):
        arguments = json.dumps({"path": f"src/{step}.py", "content": text(rng, size // 2)})
        call = model.ToolCall(f"call_{number}_{step}", "write", arguments)
        parts = [model.Text(text(rng, size // 2)), call]
        turn = model.Turn(parts, model.Stop.TOOL_CALL, usage=model.Usage(900, 300))
        conversation = replace(asked, messages=list(messages))
        request = write_request(protocol, conversation, BASE_URL, None)
        exchanges.append(Exchange(request, write_response(request, conversation, turn)))
        result = model.ToolResult(call.id, "written")
        messages += [model.Message("assistant", parts), model.Message("tool", [result])]
    return exchanges


def sessions(protocol: str, count: int, size: int, turns: int = 4) -> list[Exchange]:
    return [e for number in range(count) for e in session(protocol, number, turns, size)]


def best_seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def check(exchanges: list[Exchange]) -> int:
    (result,) = check_run([Cassette("bench", exchanges)])
    assert result.understood == len(exchanges) and not result.findings, result.findings
    return result.events


def assemble(protocol: str, exchanges: list[Exchange]) -> Callable[[], None]:
    waiting: list[Exchange] = []

    def answer(_: httpx2.Request) -> httpx2.Response:
        response = waiting.pop().response
        return httpx2.Response(200, headers=response.headers, content=response.body)

    transport = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = openai.OpenAI(api_key="none", base_url=BASE_URL, http_client=transport)

    def job() -> None:
        waiting.extend(exchanges)
        while waiting:
            if protocol == "openai-chat":
                helper = client.chat.completions.stream(model="gpt-4o", messages=[])
            else:
                helper = client.responses.stream(model="gpt-4o", input="")
            with helper as stream:
                stream.until_done()

    return job


def speed_row(protocol: str, count: int, size: int) -> Row:
    exchanges = sessions(protocol, count, size)
    events = check(exchanges)
    ours = events / best_seconds(lambda: check(exchanges))
    theirs = events / best_seconds(assemble(protocol, exchanges))
    return (
        f"check, {protocol}, {events // len(exchanges):,} events a response",
        f"{ours:,.0f} events/s",
        f"OpenAI SDK stream helper: {theirs:,.0f} events/s ({ours / theirs:.1f}x)",
    )


def growth_row(what: str, small: list[Exchange], large: list[Exchange]) -> Row:
    sizes = [sum(len(e.request.body) + len(e.response.body) for e in x) for x in (small, large)]
    growth = best_seconds(lambda: check(large)) / best_seconds(lambda: check(small))
    return f"check, {what}", f"{growth:.1f}x the time for {sizes[1] / sizes[0]:.1f}x the bytes", "-"


def run() -> list[Row]:
    chat = "openai-chat"
    rows = [
        speed_row(protocol, count, size)
        for protocol in (chat, "openai-responses")
        for count, size in ((10, 400), (5, 2000), (1, 10_000))
    ]
    return [
        *rows,
        growth_row("ten times the sessions", sessions(chat, 20, 1000), sessions(chat, 200, 1000)),
        growth_row("ten times the turns", session(chat, 0, 30, 1000), session(chat, 0, 300, 1000)),
    ]


if __name__ == "__main__":
    for row in run():
        print(" | ".join(row))
