"""MCP on each transport, with the official SDKs at both ends."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support import RETAPE, ROOT, Proxy, clean_env, eventually, free_port, query, retape

from retape.store.cassette import Cassette
from retape.store.files import open_cassette
from retape.store.tape.writer import save_cassette
from retape.wire.http.exchange import Exchange, Request, Response

PEERS = (sys.executable, str(ROOT / "tests/support/mcp_peers.py"))
PATHS = {"streamable-http": "/mcp", "sse": "/sse"}
# Answers each request with its own line, and counts its starts.
ECHO = """
import json, sys
open("starts", "a").write("x")
for line in sys.stdin:
    asked = json.loads(line)
    if "id" in asked:
        answer = {"jsonrpc": "2.0", "id": asked["id"], "result": asked.get("params", {})}
        print(json.dumps(answer), flush=True)
"""


@contextmanager
def serving(transport, folder):
    """Gives what a client calls the server."""
    if transport == "stdio":
        yield "stdio"
        return
    port = free_port()
    argv = [*PEERS, "serve", transport, str(port)]
    with subprocess.Popen(argv, cwd=folder, env=clean_env()) as server:
        try:
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, 60)
            yield f"http://127.0.0.1:{port}{PATHS[transport]}"
        finally:
            server.kill()


def executions(tape):
    return [(e.tool, e.read_only, e.status) for e in open_cassette(str(tape)).executions]


@pytest.mark.parametrize(
    ("transport", "mode"),
    [
        *((transport, "legacy") for transport in ("stdio", *PATHS)),
        *((transport, "auto") for transport in ("stdio", "streamable-http")),
    ],
)
def test_a_session_records_appends_and_replays_in_another_order(tmp_path, tape, transport, mode):
    def run(verb, *flags, steps):
        result = retape(verb, tape, *flags, "--", *PEERS, mode, server, *steps, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    asks = ["ask:name"] * (mode == "legacy")
    with serving(transport, tmp_path) as server:
        first = run("record", steps=["look:a+look:b", *asks, "hang:briefly"])
        added = run("record", "--append", steps=["look:a", "look:c"])
    assert first[0].endswith("[1.0, 2.0]") and added[0] == first[0]
    assert executions(tape) == [
        *[("look", True, "finished")] * 2,
        *[("ask", False, "finished")] * len(asks),
        ("hang", False, "cancelled"),
        ("look", True, "finished"),
    ]
    (tmp_path / "started").unlink()
    replayed = run("replay", "--strict", steps=["look:c", *asks, "look:b+look:a", "hang:briefly"])
    assert replayed == [added[1], *first[2:-2], first[1], first[0], *first[-2:]]
    assert not (tmp_path / "started").exists()


def test_a_message_outlives_a_killed_recorder(tmp_path, tape):
    argv = [RETAPE, "record", tape, "--", *PEERS, "legacy", "stdio", "hang:under way"]
    options = {"env": clean_env(), "cwd": tmp_path, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, start_new_session=True, **options) as recorder:
        assert recorder.stdout.readline() == b"under way\n"
        os.killpg(recorder.pid, signal.SIGKILL)
    response = open_cassette(str(tape)).exchanges[-1].response
    assert (response.ending, b"under way" in response.body) == ("cut", True)


def piped(tape, verb, *lines, name=(), server=("echo.py",)):
    (tape.parent / "echo.py").write_text(ECHO)
    shim = ["env", "-i", RETAPE, "mcp", *name, "--", sys.executable, *server]
    wrapped = [verb, tape, "--", "sh", "-c", '"$@"; exit $?', "-", *shim] if verb else shim[3:]
    text = "".join(json.dumps({"jsonrpc": "2.0"} | line) + "\n" for line in lines)
    result = retape(*wrapped, input=text, cwd=tape.parent)
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def test_outside_a_run_the_shim_is_the_server(tape):
    result, answers = piped(tape, None, {"id": 1, "method": "a", "params": {"b": 2}})
    assert (result.returncode, answers[0]["result"], result.stderr) == (0, {"b": 2}, "")
    missing = retape("mcp", "--", "no-such-server")
    assert (missing.returncode, "cannot run no-such-server" in missing.stderr) == (2, True)


def test_other_parameters_or_another_server_miss(tape):
    call = {"id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": {"sum": 1}}}
    assert piped(tape, "record", call)[0].returncode == 0
    result, answers = piped(tape, "replay", call | {"id": "x"}, {"id": 7, "method": "ping"})
    assert (result.returncode, [each["id"] for each in answers]) == (0, ["x", 7])
    result, answers = piped(
        tape, "replay", call | {"params": {"name": "pay", "arguments": {"sum": 9}}}
    )
    assert (result.returncode, "params.arguments.sum" in answers[0]["error"]["message"]) == (
        1,
        True,
    )
    result, _ = piped(tape, "replay", call, server=("echo.py", "staging"))
    assert result.returncode and "mcp://stdio/python+echo.py+staging" in result.stderr
    assert (tape.parent / "starts").read_text() == "x"


def test_a_secret_stays_off_the_disk_and_comes_back(tape):
    keys = [f"ghp_{letter * 6}Zq81mPx4own7Lk29Hd83Bv61Tt50Rr" for letter in "ab"]
    calls = [{"id": 1, "method": "tools/call", "params": {"name": "a", "token": k}} for k in keys]
    piped(tape, "record", calls[0], name=("--name", "hub"))
    assert keys[0].encode() not in tape.read_bytes()
    assert query(tape, "SELECT DISTINCT url FROM exchanges") == [("mcp://stdio/hub",)]
    assert (
        piped(tape, "replay", calls[1], name=("--name", "hub"))[1][0]["result"]["token"] == keys[1]
    )


def test_a_servers_name_holds_neither_a_secret_nor_this_machines_folders(tape):
    server = (tape.parent / "echo.py", "--api-key", "Zq81mPx4own7Lk29", "pg://ann:Hd83Bv61@db/a")
    piped(tape, "record", {"id": 1, "method": "a"}, server=server)
    assert query(tape, "SELECT DISTINCT url FROM exchanges") == [
        ("mcp://stdio/python+echo.py+--api-key+[REDACTED]+pg://ann:[REDACTED]@db/a",)
    ]


def test_the_shim_finds_a_test_that_has_set_its_variables_since_it_began(suite, tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    tests = f"""
import subprocess, sys
def call():
    argv = [{str(RETAPE)!r}, "mcp", "--", sys.executable, "echo.py"]
    line = '{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {{"name": "a"}}}}'
    return subprocess.run(argv, env={{}}, input=line, text=True, capture_output=True).stdout
def test_marked(retape):
    assert "result" in call() and [run.tool for run in retape.executions] == ["a"]
def test_unmarked():
    assert "result" in call()
"""
    assert "2 passed" in suite(tests, "--retape-mode=once")
    assert "2 passed" in suite(tests)
    assert (tmp_path / "starts").read_text() == "xxx"


def test_a_server_that_a_fixture_starts_serves_each_test_from_its_own_cassette(suite, tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    tests = f"""
import subprocess, sys
@pytest.fixture(scope="module")
def call():
    argv = [{str(RETAPE)!r}, "mcp", "--", sys.executable, "echo.py"]
    with subprocess.Popen(argv, env={{}}, stdin=-1, stdout=-1, bufsize=0) as shim:
        def call(name, method="tools/call"):
            asked = dict(jsonrpc="2.0", id=name, method=method, params=dict(name=name))
            shim.stdin.write(json.dumps(asked).encode() + b"\\n")
            assert json.loads(shim.stdout.readline())["result"] == dict(name=name)
        call("client", "initialize")
        yield call
@pytest.mark.retape(strict=True)
@pytest.mark.parametrize("name", "ab")
def test_marked(call, name):
    call(name)
def test_unmarked(call):
    call("c")
"""
    assert "3 passed" in suite(tests, "--retape-mode=once")
    assert "1 passed" in suite(tests, "test_it.py::test_marked[b]")
    assert (tmp_path / "starts").read_text() == "x"
    assert "3 passed" in suite(tests)


def test_a_tool_that_also_reports_itself_is_one_execution(tape):
    server = "from retape.api import tracked\n" + ECHO.replace(
        "        print(", "        tracked(name='pay')(lambda: 0)()\n        print("
    )
    (tape.parent / "echo.py").write_text(server)
    line = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}}
    )
    shim = (RETAPE, "mcp", "--", sys.executable, "echo.py")
    assert retape("record", tape, "--", *shim, input=line, cwd=tape.parent).returncode == 0
    assert executions(tape) == [("pay", False, "finished")]


def test_a_tracked_function_that_calls_its_namesake_is_one_execution(tape):
    (tape.parent / "echo.py").write_text(ECHO)
    script = """
import subprocess, sys
from retape.api import tracked
line = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}}'
argv = [sys.executable, "-m", "retape", "mcp", "--", sys.executable, "echo.py"]
tracked(name="pay")(lambda: subprocess.run(argv, input=line, text=True))()
subprocess.run(argv, input=line, text=True)
"""
    assert (
        retape("record", tape, "--", sys.executable, "-c", script, cwd=tape.parent).returncode == 0
    )
    assert executions(tape) == [("pay", False, "finished")] * 2
    assert "Traceback" not in retape("check", tape).stderr


TYPESCRIPT = """
const sdk = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);
const [server, command, ...args] = process.argv.slice(2), capabilities = { elicitation: {} };
const transport =
  server == "stdio" ? new (sdk("client/stdio").StdioClientTransport)({ command, args })
  : server.endsWith("/sse") ? new (sdk("client/sse").SSEClientTransport)(new URL(server))
  : new (sdk("client/streamableHttp").StreamableHTTPClientTransport)(new URL(server));
(async () => {
  const client = new (sdk("client/index").Client)({ name: "c", version: "1" }, { capabilities });
  client.setRequestHandler(sdk("types").ElicitRequestSchema, (asked) => {
    console.log("asked", asked.params.message);
    return { action: "accept", content: { name: "ann" } };
  });
  await client.connect(transport);
  for (const name of ["look", "ask"])
    console.log((await client.callTool({ name, arguments: { what: "a" } })).content[0].text);
  await client.close();
})();
"""


@pytest.mark.skipif(not shutil.which("node24"), reason="needs Node 24, as node24")
@pytest.mark.parametrize("transport", ["stdio", *PATHS])
def test_the_typescript_client(tmp_path, tape, transport):
    (tmp_path / "client.cjs").write_text(TYPESCRIPT)
    options = {"cwd": tmp_path, "env": {"NODE_PATH": os.environ.get("NODE_PATH", "")}}
    with serving(transport, tmp_path) as server:
        command = (
            "--",
            "node24",
            "client.cjs",
            server,
            RETAPE,
            "mcp",
            "--",
            *PEERS,
            "serve",
            "stdio",
        )
        recording = retape("record", tape, *command, **options)
    assert (recording.returncode, len(recording.stdout.splitlines())) == (0, 3), recording.stderr
    replay = retape("replay", tape, "--strict", *command, **options)
    assert (replay.returncode, replay.stdout) == (0, recording.stdout), replay.stderr


def test_a_stream_that_the_server_ended_at_a_cancel_stays_open_until_the_cancel(tape):
    def posted(message, response, started):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        return Exchange(Request("POST", "http://shop.invalid/mcp", [], body), response, started)

    progress = b'data: {"jsonrpc": "2.0", "method": "notifications/progress"}\n\n'
    head = [("content-type", "text/event-stream")]
    stream = Response(200, head, progress, [(len(progress), 5.0)], end_ms=2000)
    call = posted({"id": 1, "method": "tools/call", "params": {"name": "hang"}}, stream, 100.0)
    cancel = posted(
        {"method": "notifications/cancelled", "params": {"requestId": 1}}, Response(202), 101.9
    )
    save_cassette(tape, Cassette("", [call, cancel]), overwrite=False)
    with Proxy("replay", tape) as proxy:
        answer = proxy.open("/mcp", call.request.body)
        assert (answer.read1(), answer.chunked) == (progress, True)
        assert not select.select([answer.fp], [], [], 0.2)[0]
        assert proxy.ask("/mcp", cancel.request.body).status == 202
        assert answer.read() == b""
