import base64
import gzip
import json
import random
import re
import signal
import struct
import zlib

import pytest
from support import DONE, Provider, Proxy, chat, chat_event

from retape.store.redact.placeholders import Numbers
from retape.store.redact.redactor import Redactor
from retape.wire.http.exchange import ChannelMessage, Exchange, MessageKind, Request, Response
from retape.wire.reader import read_response

OWN = "Zq81mPx4-own/key+7Hh2LwTt90"
RANDOM = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8s9T0"
SHAPED = "sk-proj-" + RANDOM
SSE = [("content-type", "text/event-stream")]


def redacted(body, path="/v1/chat/completions", headers=SSE, chunks=(), warn=None):
    request = Request("POST", path, [("authorization", f"Bearer {OWN}")], b"{}")
    return Redactor(warn=warn).exchange(
        Exchange(request, Response(200, headers, body, list(chunks)))
    )


def call_event(index, arguments, name=None):
    call = {"index": index, "function": {"arguments": arguments} | ({"name": name} if name else {})}
    return (
        b"data: %s\n\n"
        % json.dumps({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}).encode()
    )


@pytest.mark.parametrize("key", ["test", "ollama", "not-needed", "dummy-api-key"])
def test_a_short_placeholder_does_not_mangle_bodies(key):
    request = Redactor().request(
        Request("POST", "/", [("x-api-key", key)], f"a {key}".encode()), Numbers()
    )
    assert (request.headers, request.body) == ([("x-api-key", "[REDACTED]")], f"a {key}".encode())


@pytest.mark.parametrize("secret", [OWN, SHAPED])
@pytest.mark.parametrize(
    ("path", "event"),
    [
        ("/v1/chat/completions", '{"choices":[{"index":0,"delta":{"content":%s}}]}'),
        ("/v1/chat/completions", '{"choices":[{"delta":{"content":"","reasoning_content":%s}}]}'),
        ("/v1/responses", '{"type":"response.output_text.delta","output_index":1,"delta":%s}'),
        ("/v1/messages", '{"index": 1, "delta": {"type": "input_json_delta", "partial_json": %s}}'),
        (
            "/v1/models/m:streamGenerateContent",
            '{"candidates":[{"content":{"parts":[{"text": %s}]}}]}',
        ),
    ],
)
def test_a_secret_split_across_deltas_goes(secret, path, event):
    rng, text = random.Random(9), f"it is {secret}, so"
    for _ in range(40):
        cuts = sorted(rng.sample(range(1, len(text)), rng.randint(1, 12)))
        pieces = [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        body = "".join(f"data: {event % json.dumps(piece)}\n\n" for piece in pieces).encode()
        ends = [*sorted(rng.sample(range(1, len(body)), 30)), len(body)]
        once = redacted(body, path, chunks=[(end, float(end)) for end in ends])
        before, after = event.split("%s")
        lines = once.response.body.decode().split("\n\n")[:-1]
        assert (
            "".join(json.loads(line[6 + len(before) : -len(after)]) for line in lines)
            == "it is [REDACTED:1], so"
        )
        offsets = [end for end, _ in once.response.chunks]
        assert (offsets, offsets[-1]) == (sorted(set(offsets)), len(once.response.body))
        assert Redactor().exchange(once) == once


def test_interleaved_calls_are_redacted_and_it_says_so():
    first, second = f'{{"a":"{SHAPED}"}}', '{"b":"' + "x" * 60 + '"}'
    body = call_event(0, "", "deploy") + call_event(1, "", "other")
    body += b"".join(
        call_event(0, first[n : n + 1]) + call_event(1, second[n]) for n in range(len(second))
    )
    warnings = []
    exchange = redacted(body, warn=warnings.append)
    calls = read_response(exchange.request, exchange.response).turn.tool_calls
    assert [call.arguments for call in calls] == ['{"a":"[REDACTED:1]"}', second]
    assert ["arguments of deploy" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "value",
    [
        "/next?page=2&token={}",
        "https://h.test/a?sig={}",
        '<https://h.test/?api_key={}>; rel="next"',
    ],
)
def test_credentials_go_from_urls_in_headers(value):
    headers = redacted(b"", headers=[("location", value.format(RANDOM))]).response.headers
    assert headers == [("location", value.format("[REDACTED]"))]


@pytest.mark.parametrize("wrapped", [False, True])
def test_aws_event_streams_stay_valid(wrapped):
    def message(payload):
        prelude = struct.pack(">II", 16 + len(payload), 0)
        start = prelude + struct.pack(">I", zlib.crc32(prelude)) + payload
        return start + struct.pack(">I", zlib.crc32(start))

    def stream(*texts):
        events = [b'{"delta":{"text":"%s"}}' % text.encode() for text in texts]
        if wrapped:
            events = [b'{"bytes":"%s","p":"abc"}' % base64.b64encode(event) for event in events]
        return b"".join(map(message, events))

    headers = [("content-type", "application/vnd.amazon.eventstream")]
    body = stream("a " + SHAPED[:12], SHAPED[12:], " b", f" {OWN}")
    exchange = redacted(body, "/model/m/converse-stream", headers, [(len(body), 1.0)])
    expected = stream("a [REDACTED:1]", "", " b", " [REDACTED:2]")
    assert (exchange.response.body, exchange.response.chunks) == (expected, [(len(expected), 1.0)])


def test_no_byte_written_or_printed_holds_a_key_and_replay_takes_another(tape):
    secrets = [
        OWN,
        SHAPED,
        "query-key-" + RANDOM[:9],
        "cookie-value",
        "url-password-123",
        "env-key-" + RANDOM[9:20],
    ]

    def answer(call):
        body = chat_event(f"bad key {OWN} {secrets[2]} {secrets[4]}") + DONE
        headers = [
            *SSE,
            ("content-encoding", "gzip"),
            ("set-cookie", "s=cookie-value"),
            ("x-echo", OWN),
        ]
        call.stream([gzip.compress(body)], 401, headers)

    def ask(proxy, key, in_query, shaped, tail=""):
        body = gzip.compress(json.dumps(chat(f"{key} {shaped} {secrets[5]}{tail}")).encode())
        headers = {"x-api-key": key, "cookie": "s=cookie-value", "content-encoding": "gzip"}
        return proxy.ask(f"/v1/chat/completions?key={in_query}", body, headers)

    env = {"GROQ_API_KEY": secrets[5]}
    with Provider(answer) as provider:
        upstream = provider.url.replace("://", f"://me:{secrets[4]}@")
        with Proxy("record", tape, "--upstream", upstream, env=env) as recorder:
            assert OWN.encode() in gzip.decompress(ask(recorder, OWN, secrets[2], SHAPED).body)
            recorder.stop(signal.SIGKILL)
    assert provider.calls[0].headers["x-api-key"] == OWN
    with Proxy("replay", tape, env=env) as player:
        assert ask(player, "another-" + RANDOM, "x", "sk-" + RANDOM[::-1]).status == 401
        miss = ask(player, OWN, secrets[2], SHAPED, "!")
    assert miss.status == 400
    assert tape.with_name(".run.tape.work").joinpath("log").stat().st_size > 0
    written = b"".join(path.read_bytes() for path in tape.parent.rglob("*") if path.is_file())
    written += miss.body + (recorder.stderr + player.stderr).encode()
    assert [secret for secret in secrets if secret.encode() in written] == []


@pytest.mark.parametrize("step", [1, 3, 11])
def test_a_secret_spread_over_a_long_channel_is_in_none_of_its_messages(step):
    key = "ghp_Zq81mPx4own7Lk29Hd83Bv61Tt50RrAa44Cc"
    text = f"some words, {key}, and " * 12 + "the end"
    said = [
        json.dumps({"delta": text[at : at + step], "padding": "." * 700}).encode()
        for at in range(0, len(text), step)
    ]
    messages = [ChannelMessage(False, MessageKind.TEXT, data) for data in said]
    channel = Exchange(Request("GET", "https://a.test/live"), Response(101, messages=messages))
    stored = Redactor({}).exchange(channel).response.messages
    joined = "".join(json.loads(message.data)["delta"] for message in stored)
    assert re.sub(r"\[REDACTED:\d+\]", key, joined) == text and key[8:16] not in joined
