"""The readers against what the official SDKs assemble from real traffic."""

import json
from functools import cache

from support import SHARED, logged_exchanges, needs_shared, traffic_files

from retape.report.turns import turn_json
from retape.wire.neutral.events import Kind
from retape.wire.reader import event_labels, read_request, read_response

pytestmark = needs_shared

exchanges_of = cache(logged_exchanges)

# Where the SDK's answer is known to be wrong.
CORRECTIONS = {
    ("openai-chat/openrouter--llm-tools-streaming-variant-a.jsonl", 0): {
        "tool_calls": [{"id": "0", "name": "llm_version", "arguments": {}}]
    },
    ("openai-chat/openai--openai-moderation-stream.jsonl", 0): {
        "usage": {"input": 13, "output": 11}
    },
}


def expected_rows():
    return map(json.loads, (SHARED / "traffic/expected.jsonl").read_bytes().splitlines())


def turn_of(row):
    exchange = exchanges_of(SHARED / "traffic" / row["file"])[row["index"]]
    return read_response(exchange.request, exchange.response).turn


def test_every_turn_is_what_the_sdk_assembles():
    rows = [row for row in expected_rows() if "sdk_error" not in row]
    wrong = []
    for row in rows:
        row |= CORRECTIONS.get((row["file"], row["index"]), {})
        ours = turn_json(turn_of(row))
        ours["stop"] = ours.pop("raw_stop")
        ours["usage"] = ours["usage"] or {"input": None, "output": None}
        wrong += [(row["file"], row["index"], ours[k], row[k]) for k in ours if ours[k] != row[k]]
    assert len(rows) > 400
    assert wrong == []


def test_where_the_sdk_raises_only_real_errors_are_errors():
    for row in (row for row in expected_rows() if "sdk_error" in row):
        turn = turn_of(row)
        if "error" in row["file"]:
            assert turn.stop == "error" and turn.error
        else:
            assert turn.stop == "complete" and turn.text


def test_every_event_and_part_stands_at_its_path():
    checked = 0
    for path in [*traffic_files(), *SHARED.glob("drift/*.jsonl"), *SHARED.glob("cases/*/*.jsonl")]:
        for exchange in exchanges_of(path) if path.parent.name != "more-samples" else ():
            if not exchange.request.endpoint.gives_turn:
                continue
            body = json.loads(exchange.request.body or "{}")
            for message in read_request(exchange.request).messages if body else ():
                assert all(at(body, part.path) is not None for part in message.parts)
            if reading := read_response(exchange.request, exchange.response):
                assert len(event_labels(reading)) == len(reading.raw)
                for event in reading.events:
                    if event.kind not in (Kind.CALL, Kind.CALL_DONE, Kind.END, Kind.REASONING):
                        assert at(reading.payloads[event.number - 1], event.path) == event.value
                        checked += 1
    assert checked > 5000


def at(value, path):
    for step in path:
        value = value[step]
    return value
