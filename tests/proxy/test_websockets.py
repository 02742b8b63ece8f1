"""WebSockets, message by message, and Responses over one."""

import json
import signal
import sys
import threading
import time
from contextlib import contextmanager
from uuid import uuid4

import pytest
from support import ROOT, Proxy, eventually, query, retape
from support.https_support import ForwardProxy
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from retape.replay.mock.provider import MockProvider
from retape.store.files import open_cassette
from retape.wire.framing.sse import SseFramer
from retape.wire.http.exchange import Request

KEY = "sk-proj-Zq81mPx4own7Lk29Hd83Bv61Tt50RrAa44Cc"


@contextmanager
def upstream(handler, **options):
    with serve(handler, "127.0.0.1", 0, max_size=None, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        server.shutdown()


def realtime(socket):
    socket.send(json.dumps({"type": "session.created", "id": str(uuid4())}))
    for message in socket:
        if isinstance(message, bytes):
            socket.send(message[::-1])
        elif (asked := json.loads(message))["type"] == "bye":
            socket.close(4001, "so long")
        elif asked["type"] == "crash":
            socket.socket.shutdown(2)
        elif asked["type"] == "spell":
            for start in range(0, len(asked["text"]), 5):
                socket.send(json.dumps({"delta": asked["text"][start : start + 5]}))
        else:
            time.sleep(asked.get("wait", 0))
            socket.send(json.dumps({"error": {"event_id": asked["event_id"]}, "id": str(uuid4())}))


def opened(proxy, path="/v1/realtime?model=m", **options):
    return connect(f"ws://127.0.0.1:{proxy.port}{path}", proxy=None, max_size=None, **options)


def say(socket, kind, **members):
    """Gives the id of the answer, which must name the event."""
    event_id = str(uuid4())
    socket.send(json.dumps({"type": kind, "event_id": event_id, **members}))
    answer = json.loads(socket.recv(20))
    assert answer["error"]["event_id"] == event_id
    return answer["id"]


def conversation(proxy, ending="bye"):
    with opened(proxy, subprotocols=["a", "realtime"]) as socket:
        heard = [socket.subprotocol, socket.recv(20), say(socket, "hello", wait=0.3)]
        socket.send(bytes(range(256)) * 20_000)
        heard.append(socket.recv(20))
        socket.send(json.dumps({"type": ending}))
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(20)
    return [*heard, closed.value.rcvd and (closed.value.rcvd.code, closed.value.rcvd.reason)]


@pytest.mark.parametrize(("ending", "closed"), [("bye", (4001, "so long")), ("crash", None)])
def test_a_channel_replays_as_it_was_also_from_its_text(tape, ending, closed):
    with (
        upstream(realtime, subprotocols=["realtime"]) as url,
        Proxy("record", tape, "--upstream", url) as proxy,
    ):
        heard = conversation(proxy, ending)
    assert (heard[0], heard[-1]) == ("realtime", closed)
    assert query(tape, "SELECT status, ending FROM exchanges") == [
        (101, "finished" if closed else "cut")
    ]
    rows = query(tape, "SELECT sender || ' ' || kind, ms FROM messages")
    assert [row[0] for row in rows[:4]] == [
        "server text",
        "client text",
        "server text",
        "client binary",
    ]
    assert rows[2][1] - rows[1][1] >= 300
    text = tape.with_name("run.tape.txt")
    assert retape("export", tape, "-o", text).returncode == 0
    assert list(open_cassette(str(text)).exchanges) == list(open_cassette(str(tape)).exchanges)
    with Proxy("replay", tape, "--strict") as proxy:
        assert (conversation(proxy, ending), proxy.stop()) == (heard, 0)
    with Proxy("replay", text, "--speed", "1") as proxy:
        began = time.monotonic()
        assert conversation(proxy, ending) == heard and time.monotonic() - began > 0.3


@pytest.fixture(scope="module")
def two_channels(tmp_path_factory):
    tape, ids = tmp_path_factory.mktemp("channels") / "two.tape", {}
    with upstream(realtime) as url, Proxy("record", tape, "--upstream", url) as proxy:
        for text in ("<b>one</b>", "two"):
            with opened(proxy) as socket:
                socket.recv(20)
                ids[text] = say(socket, "hello", text=text)
    return tape, ids


def test_channels_that_open_alike_are_told_apart_by_their_messages(two_channels):
    tape, ids = two_channels
    with Proxy("replay", tape, "--strict") as proxy:
        for text in reversed(ids):
            with opened(proxy) as socket:
                socket.recv(20)
                assert say(socket, "hello", text=text) == ids[text]
        assert proxy.stop() == 0


def test_a_message_that_differs_is_a_miss_with_a_diff(two_channels):
    with Proxy("replay", two_channels[0], "--strict") as proxy:
        with opened(proxy) as socket, pytest.raises(ConnectionClosed, match=r"1008.*no recording"):
            socket.recv(20)
            say(socket, "hello", text="three")
        with opened(proxy):
            pass
        with pytest.raises(InvalidStatus):
            opened(proxy, "/v1/realtime?model=other")
        assert proxy.stop() == 1
    assert '- recorded: "<b>one</b>"' in proxy.stderr and '+ received: "three"' in proxy.stderr
    assert "closed before its last message: exchange 1" in proxy.stderr


def test_reports_show_each_message(two_channels):
    tape, ids = two_channels
    assert ids["two"] in retape("show", tape).stdout
    exchange = json.loads(retape("show", tape, "--format", "json").stdout)["exchanges"][0]
    assert [(each["sender"], each["kind"]) for each in exchange["messages"]] == [
        ("server", "text"),
        ("client", "text"),
        ("server", "text"),
        ("client", "close"),
    ]
    page = retape("show", tape, "--format", "html").stdout
    assert ids["two"] in page and "<b>one</b>" not in page


def test_each_message_outlives_a_kill_and_no_secret_is_in_them(tape):
    with (
        upstream(realtime) as url,
        Proxy("record", tape, "--upstream", url) as proxy,
        opened(proxy) as socket,
    ):
        socket.recv(20)
        socket.send(json.dumps({"type": "spell", "text": f"the key {KEY} is it"}))
        while not json.loads(socket.recv(20))["delta"].endswith("it"):
            pass
        proxy.stop(signal.SIGKILL)
    (exchange,) = open_cassette(str(tape)).exchanges
    _, asked, *spelt = (json.loads(message.data) for message in exchange.response.messages)
    assert asked["text"].startswith("the key [REDACTED") and exchange.response.ending == "cut"
    assert "".join(each["delta"] for each in spelt) == asked["text"]


def test_a_refused_upgrade_is_an_ordinary_exchange(tape):
    def redirect(socket, _):
        response = socket.respond(307, "elsewhere")
        response.headers["location"] = "/other"
        return response

    def refusal(proxy):
        upgrade = {"connection": "upgrade", "upgrade": "websocket"}
        refused = proxy.ask("/v1/realtime", headers=upgrade, method="GET")
        return refused.status, refused.body

    with (
        upstream(realtime, process_request=redirect) as url,
        Proxy("record", tape, "--upstream", url) as proxy,
    ):
        assert refusal(proxy) == (307, b"elsewhere")
    with Proxy("replay", tape) as proxy:
        assert refusal(proxy) == (307, b"elsewhere")


@pytest.mark.parametrize("named", [True, False])
def test_through_the_forward_proxy_loopback_is_recorded_only_if_named(tape, named):
    with (
        upstream(realtime) as url,
        ForwardProxy("record", tape, *("--intercept", url) * named) as proxy,
        connect(url.replace("http", "ws"), proxy=proxy.settings["HTTP_PROXY"]) as socket,
    ):
        assert socket.recv(20) and say(socket, "hello")
    assert tape.exists() == named


def live(socket):
    """Gemini Live sends its JSON in binary messages."""
    for asked in map(json.loads, socket):
        turn = {"modelTurn": {"parts": [{"text": str(uuid4())}]}, "turnComplete": True}
        if "type" in asked:
            socket.send(json.dumps({"type": "session.updated", "event_id": str(uuid4())}))
        else:
            answer = {"setupComplete": {}} if "setup" in asked else {"serverContent": turn}
            socket.send(json.dumps(answer).encode())


LIVE_SDKS = """
import asyncio, uuid, google.genai, openai
with openai.OpenAI(api_key="k").realtime.connect(model="m") as realtime:
    realtime.session.update(session={"type": "realtime"}, event_id=str(uuid.uuid4()))
    print(realtime.recv().event_id)
async def main():
    async with google.genai.Client(api_key="k").aio.live.connect(model="m") as session:
        await session.send_client_content(turns={"role": "user", "parts": [{"text": "Hi"}]})
        async for message in session.receive():
            print(message.text)
asyncio.run(main())
"""


def test_the_sdks_for_realtime_and_gemini_live(tape):
    command = ("--", sys.executable, "-c", LIVE_SDKS)
    with upstream(live) as url:
        recording = retape("record", tape, "--upstream", url, *command)
    assert (recording.returncode, len(recording.stdout.split())) == (0, 2), recording.stderr
    replay = retape("replay", tape, "--strict", *command)
    assert (replay.returncode, replay.stdout) == (0, recording.stdout), replay.stderr


def responses(socket):
    """A strict server for Responses, which has a rate limit for the model `busy`."""
    provider = MockProvider()
    for asked in map(json.loads, socket):
        assert asked.pop("type") == "response.create" and "stream" not in asked
        lane = {name: asked.pop(name) for name in ["stream_id"] if name in asked}
        if asked["model"] == "busy":
            error = {"type": "rate_limit", "message": "wait", "headers": {"retry-after": "1"}}
            socket.send(json.dumps({"type": "error", "status": 429, "error": error}))
            continue
        body = json.dumps(asked | {"stream": True}).encode()
        for raw in SseFramer().split(
            provider.answer(Request("POST", "/v1/responses", [], body)).body
        ):
            socket.send(json.dumps(json.loads(raw.data) | lane))


def turn(connection, **asked):
    """The turn's last event."""
    connection.response.create(**{"model": "m"} | asked)
    return next(e for e in connection if e.type in ("response.completed", "error"))


def sdk(proxy):
    from openai import OpenAI

    return OpenAI(base_url=proxy.url + "/v1", api_key=KEY).responses.connect(max_retries=0)


def tool_loop(proxy):
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]
    with sdk(proxy) as connection:
        first = turn(connection, input="Call weather", tools=tools, stream_id="a")
        result = {"type": "function_call_output", "output": "sunny"}
        result["call_id"] = first.response.output[-1].call_id
        last = turn(connection, input=[result], tools=tools, previous_response_id=first.response.id)
    return first.stream_id, last.response.output[-1].content[0].text


@pytest.fixture(scope="module")
def turns(tmp_path_factory):
    tape = tmp_path_factory.mktemp("responses") / "turns.tape"
    with upstream(responses) as url, Proxy("record", tape, "--upstream", url) as proxy:
        said = tool_loop(proxy)
    return tape, said


def test_responses_over_a_websocket_are_turns_like_any_other(turns):
    tape, said = turns
    assert said[0] == "a" and "sunny" in said[1] and KEY.encode() not in tape.read_bytes()
    shown = json.loads(retape("show", tape, "--format", "json").stdout)
    assert [each["status"] for each in shown["exchanges"]] == [101, 200, 200]
    assert shown["calls"][0]["results"][0]["content"] == "sunny"
    assert retape("check", tape, "--fail-on", "warning").returncode == 0
    with Proxy("replay", tape, "--strict") as proxy:
        assert (tool_loop(proxy), proxy.stop()) == (said, 0)


def test_the_mock_answers_over_a_websocket(tape):
    with Proxy("record", tape, "--upstream", "mock") as proxy:
        lane, text = tool_loop(proxy)
    assert lane == "a" and "sunny" in text


def test_a_refusal_has_its_status_and_append_connects_when_it_must(tape):
    with upstream(responses) as url:
        with Proxy("record", tape, "--upstream", url) as proxy, sdk(proxy) as connection:
            first = turn(connection, input='Say "a"').response.id
        with (
            Proxy("record", tape, "--append", "--upstream", url) as proxy,
            sdk(proxy) as connection,
        ):
            assert turn(connection, input='Say "a"').response.id == first
            assert turn(connection, input="a", model="busy").status == 429
    assert query(tape, "SELECT status FROM exchanges") == [(101,), (200,), (429,)]
    with Proxy("replay", tape) as proxy, sdk(proxy) as connection:
        assert turn(connection, input="a", model="busy").error.message == "wait"
        assert "no recording matches" in turn(connection, input="b").error.message


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        ("429", "error 429"),
        ("stream-error@first-arg", "error None"),
        ("disconnect@first-arg", "closed None"),
        ("truncate@first-arg", "closed 1000"),
    ],
)
def test_a_fault_strikes_a_turn_in_the_channel(turns, fault, seen):
    asked = json.loads(open_cassette(str(turns[0])).exchanges[1].request.body)
    with (
        Proxy("replay", turns[0], "--fault", fault) as proxy,
        opened(proxy, "/v1/responses") as socket,
    ):
        socket.send(json.dumps(asked | {"type": "response.create"}))
        try:
            while (event := json.loads(socket.recv(20)))["type"] != "error":
                assert event["type"] != "response.completed"
            assert f"error {event.get('status')}" == seen
        except ConnectionClosed as closed:
            assert f"closed {closed.rcvd and closed.rcvd.code}" == seen
        eventually(lambda: f"fault {fault}" in proxy.stderr)


def test_a_client_is_sent_back_to_http_where_that_is_what_was_recorded(turns):
    for tape, agent in ((ROOT / "cassettes/weather.tape", "any"), (turns[0], "codex_exec/0.177.4")):
        with Proxy("replay", tape) as proxy:
            with pytest.raises(InvalidStatus, match="426"):
                opened(proxy, "/v1/responses", user_agent_header=agent)
            assert proxy.stop() == 0
