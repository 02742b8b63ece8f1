"""Each command's whole output, held in snapshots/. `make snapshots` writes those files anew.

These tests use only the command line and HTTP, so no change to the internals should touch them.
snapshots/inputs/record.sh made the cassettes that they read.
"""

import difflib
import json
import re
import shutil
import subprocess
import sys

import pytest
from support import RETAPE, ROOT, Provider, Proxy, clean_env
from support.snapshots import SNAPSHOTS, Terminal

PROTOCOLS = ["chat", "responses", "anthropic", "gemini"]
ALL = " ".join(PROTOCOLS)
CLEAN = " ".join(f"{protocol}.tape.txt" for protocol in PROTOCOLS)
AGENT = "-- python -S agent.py"
GATE = "gate --upstream mock --model m --seed 1"
FAULTS = """
    400 429 502 truncate@first-arg truncate@call-done stream-error@first-arg malformed-json
    unknown-tool invalid-args malformed-args duplicate-call duplicate-call,id=new null-content
    missing-content args-as-object index-zero no-call-id tool-as-text no-usage no-done odd-finish
    no-finish length
""".split()  # noqa: SIM905

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def terminal(tmp_path):
    folder = tmp_path.resolve() / "project"
    shutil.copytree(SNAPSHOTS / "inputs", folder)
    shutil.copytree(ROOT / "cassettes", folder / "cassettes")
    return Terminal(folder)


def without_fault_labels(terminal, protocol):
    """`check` excuses what was injected. Without the labels it looks like a provider's doing."""
    text = (terminal.folder / f"faulty-{protocol}.tape.txt").read_text()
    name = f"broken-{protocol}.tape.txt"
    (terminal.folder / name).write_text(re.sub(r"(?m)^  fault .*\n", "", text))
    return name


def test_help(terminal):
    listing = terminal.run("--help").stdout.partition("Commands:")[2]
    for command in re.findall(r"(?m)^  (\w+)", listing):
        terminal.run(f"{command} --help")
    terminal.assert_matches("help")


def test_mistakes(terminal):
    terminal.run("shw")
    terminal.run("show absent.tape")
    terminal.run("show agent.py")
    terminal.run("show chat.tape.txt --exchange 9")
    terminal.run("check chat.tape.txt --ignore no-such-rule")
    terminal.run("record cassettes/weather.tape --upstream mock -- true")
    terminal.run("replay chat.tape.txt --fault disconect -- true")
    terminal.run("replay chat.tape.txt --fault 429,bytes=1 -- true")
    terminal.live("replay chat.tape.txt -- no-such-program")
    terminal.run("gate --upstream mock --model m --protocol none")
    terminal.run("gate chat.tape.txt")
    (terminal.folder / "retape.toml").write_text("ignore-paths = 1\n")
    terminal.run("replay chat.tape.txt -- true")
    terminal.assert_matches("mistakes")


@each_protocol
def test_show(terminal, protocol):
    terminal.run(f"show {protocol}.tape.txt --events")
    terminal.run(f"show {protocol}.tape.txt --exchange 2")
    terminal.run(f"show faulty-{protocol}.tape.txt")
    terminal.run(f"show faulty-{protocol}.tape.txt --format json")
    terminal.assert_matches(f"show-{protocol}")


def test_show_several_conversations(terminal):
    terminal.run("show unstreamed.tape.txt")
    terminal.run("show unstreamed.tape.txt --format json")
    terminal.run("show cassettes/weather.tape cassettes/refund.tape cassettes/greeting.tape")
    terminal.run("show cassettes/refund.tape --exchange 1 --events")
    terminal.run("show cassettes/refund.tape --exchange 2 --events --format json")
    terminal.assert_matches("show")


def test_check(terminal):
    for form in ("text", "json", "junit"):
        terminal.run(f"check {CLEAN} unstreamed.tape.txt -v --format {form}")
    terminal.run("check chat.tape.txt responses.tape.txt --max-calls 1 --fail-on warning")
    terminal.run("check cassettes -v")
    terminal.assert_matches("check")


def test_the_rule_list(terminal):
    terminal.run("check --list-rules")
    terminal.assert_matches("rules")


@each_protocol
def test_check_with_findings(terminal, protocol):
    terminal.run(f"check faulty-{protocol}.tape.txt -v")
    for form in ("text", "json", "junit"):
        terminal.run(f"check {without_fault_labels(terminal, protocol)} -v --format {form}")
    terminal.assert_matches(f"check-{protocol}")


@each_protocol
def test_diff(terminal, protocol):
    broken = without_fault_labels(terminal, protocol)
    terminal.run(f"diff {protocol}.tape.txt faulty-{protocol}.tape.txt")
    terminal.run(f"diff {protocol}.tape.txt unstreamed.tape.txt")
    for form in ("text", "json", "junit"):
        terminal.run(f"diff {protocol}.tape.txt {broken} --format {form}")
    terminal.assert_matches(f"diff-{protocol}")


def test_import_and_export(terminal):
    terminal.run("export cassettes/weather.tape")
    terminal.run("import faulty-gemini.tape.txt cassettes/greeting.tape -o joined.tape")
    terminal.run("import chat.tape.txt -o joined.tape")
    terminal.run("export joined.tape")
    terminal.run("import gemini.tape.txt -o joined.tape --overwrite --redact 'A1[0-9]'")
    terminal.run("export joined.tape -o joined.tape.txt")
    terminal.run("show joined.tape.txt")
    terminal.assert_matches("import-export")


@each_protocol
def test_record(terminal, protocol):
    terminal.live(f"record run.tape --upstream mock {AGENT} {protocol}")
    terminal.live(f"record run.tape --upstream mock --append {AGENT} --no-stream {protocol}")
    terminal.live("export run.tape")
    faults = "--fault 500 --fault duplicate-call"
    terminal.live(f"record faulty.tape --upstream mock {faults} {AGENT} {protocol}")
    terminal.assert_matches(f"record-{protocol}")


@each_protocol
def test_replay(terminal, protocol):
    replay, agent = f"replay {protocol}.tape.txt", f"{AGENT} {protocol}"
    terminal.live(f"{replay} --strict {agent}")
    terminal.live(f"{replay} {agent} --prompt 'Call lookup'")
    terminal.live(f"{replay} --fault disconnect@after-tool {agent}")
    terminal.live(f"{replay} --fault unknown-tool --fault invalid-args --save saved.tape {agent}")
    terminal.live("show saved.tape")
    terminal.assert_matches(f"replay-{protocol}")


def test_replay_of_several_cassettes(terminal):
    terminal.live(f"replay unstreamed.tape.txt --strict {AGENT} --no-stream {ALL}")
    terminal.live(f"replay {CLEAN} --strict {AGENT} gemini chat")
    terminal.live(f"replay chat.tape.txt --fault 500,on=9 {AGENT} chat")
    terminal.live(f"replay faulty-chat.tape.txt {AGENT} chat")
    terminal.assert_matches("replay")


def first_request(cassette):
    """The path and the body of the first request in a text cassette."""
    request = cassette.read_text().partition("\nresponse ")[0]
    path = re.search(r"request POST http://mock.invalid(\S+)", request)[1]
    return path, "".join(re.findall(r"(?m)^  ~ (.*)", request))


@each_protocol
def test_the_bytes_of_each_fault_and_their_findings(terminal, protocol):
    path, body = first_request(terminal.folder / f"{protocol}.tape.txt")
    logs = terminal.folder / "logs"
    logs.mkdir()
    with Proxy("serve", terminal.folder) as server:

        def answer(*faults):
            choice = {"cassette": f"{protocol}.tape.txt", "faults": faults}
            assert server.ask("/_retape/cassette", choice, method="PUT").status == 200
            return server.ask(path, body.encode())

        whole = answer().body.decode().splitlines()
        for fault in FAULTS:
            response = answer(fault)
            text = response.body.decode()
            changes = list(difflib.unified_diff(whole, text.splitlines(), n=0, lineterm=""))[2:]
            # A hunk's header already says which lines are gone.
            new = [line for line in changes if not line.startswith("-")]
            terminal.add("\n".join([f"> {fault}", *new, f"[status {response.status}]"]))
            row = {
                "method": "POST",
                "url": f"http://mock.invalid{path}",
                "request_headers": {},
                "request_body": body,
                "status": response.status,
                "response_headers": {"content-type": response.getheader("content-type")},
                "response_body": text,
            }
            (logs / f"{fault}.jsonl").write_text(json.dumps(row))
    terminal.run("check logs -v")
    terminal.assert_matches(f"faults-{protocol}")


@each_protocol
def test_sweep(terminal, protocol):
    terminal.live(f"sweep {protocol}.tape.txt -q --deadline 100 {AGENT} {protocol}")
    terminal.assert_matches(f"sweep-{protocol}")


def test_sweep_in_each_format(terminal):
    faults = "--fault 500 --fault duplicate-call --fault 500,on=9"
    for form in ("text", "json", "junit"):
        terminal.live(f"sweep chat.tape.txt {faults} --deadline 100 --format {form} {AGENT} chat")
    terminal.live(f"sweep chat.tape.txt {AGENT} gemini")
    terminal.assert_matches("sweep")


def test_gate_on_the_mock(terminal):
    names = ["openai-chat", "openai-responses", "anthropic", "gemini"]
    protocols = " ".join(f"--protocol {name}" for name in names)
    terminal.live(f"{GATE} {protocols} --save all.tape")
    terminal.assert_matches("gate-mock")


@pytest.mark.quick
def test_gate_on_a_broken_mock(terminal):
    terminal.live(f"{GATE} --suite smoke --save good.tape --format json")
    terminal.live(f"{GATE} --suite smoke --fault invalid-args --keep-going --save bad.tape")
    terminal.live("gate bad.tape --baseline good.tape --format junit")
    terminal.assert_matches("gate-broken")


@pytest.mark.parametrize("form", ["text", "json", "junit"])
def test_gate_on_saved_evidence(terminal, form):
    terminal.run(f"gate cassettes/gate-llama.tape --format {form}")
    terminal.assert_matches(f"gate-llama-{form}")


def test_rerun(terminal):
    terminal.live("rerun unstreamed.tape.txt --upstream mock --model other -o new.tape")
    terminal.live("show new.tape")
    terminal.live("rerun faulty-chat.tape.txt --upstream mock -o retried.tape")
    for status in (400, 401):
        with Provider(lambda call, status=status: call.reply(b'{"error":"no"}', status)) as refuser:
            terminal.live(f"rerun chat.tape.txt --upstream {refuser.url}/v1 -o {status}.tape")
    terminal.assert_matches("rerun")


def test_tools(terminal):
    pytest.importorskip("mcp")
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    calls = [
        {"name": "echo_json", "arguments": {"fixture_id": "a", "value": 1}},
        {"name": "read_fixture", "arguments": {"fixture_id": "a", "path": "../secret"}},
        {"name": "always_error", "arguments": {}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([RETAPE, "tools"], env=clean_env(), text=True, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(**message):
            send(**message)
            answer = json.loads(server.stdout.readline())["result"]
            return json.dumps(answer, indent=1, sort_keys=True)

        # The answer to this one is the MCP library's, and changes with its version.
        ask(id=1, method="initialize", params=hello)
        send(method="notifications/initialized")
        terminal.add("> tools/list\n" + ask(id=2, method="tools/list"))
        for number, call in enumerate(calls, 3):
            answer = ask(id=number, method="tools/call", params=call)
            terminal.add(f"> tools/call {json.dumps(call)}\n{answer}")
        _, errors = server.communicate(timeout=100)
    terminal.add(f"{errors}[exit {server.returncode}]")
    terminal.assert_matches("tools")


@pytest.mark.quick
def test_serve(terminal):
    with Proxy("serve", ".", "--mode", "once", "--upstream", "mock", cwd=terminal.folder) as server:

        def control(method, endpoint, body=None):
            terminal.request(server, method, f"/_s/one/_retape/{endpoint}", body)

        def run_agent(*arguments):
            argv = [sys.executable, "-S", terminal.folder / "agent.py", *arguments]
            env = clean_env(RETAPE_URL=f"{server.url}/_s/one")
            terminal.add(subprocess.run(argv, env=env, capture_output=True, text=True).stdout)

        control("GET", "health")
        control("GET", "exchanges")
        control("PUT", "cassette", {"cassette": "../outside.tape"})
        control("PUT", "cassette", {"cassette": "new.tape"})
        run_agent(*PROTOCOLS)
        control("GET", "findings")
        control("DELETE", "cassette")

        control("PUT", "cassette", {"cassette": "new.tape", "faults": ["500"]})
        control("POST", "faults", {"faults": ["no-such-fault"]})
        control("POST", "faults", {"faults": ["duplicate-call"]})
        run_agent(*PROTOCOLS)
        control("GET", "exchanges")
        control("GET", "findings")
        control("POST", "verdict", {"succeeded": True})
        control("DELETE", "cassette")

        control("PUT", "cassette", {"cassette": "chat.tape.txt", "mode": "replay"})
        terminal.request(server, "POST", "/_s/one/v1/chat/completions", {"model": "m"})
        control("POST", "executions", {"arguments": {}})
        control("GET", "nothing")
        control("DELETE", "cassette")
        status = server.stop()
    terminal.add(f"[stderr]\n{server.stderr}[exit {status}]", live=True)
    terminal.assert_matches("serve")
