"""Every host is recorded, and a replay lets nothing out. Each test runs on an island."""

import json
import shutil
import sys

import pytest
from support import RETAPE, query
from support.island import INTERNET, island_in

PYTHON = ("--", sys.executable, "-c")
GET = """
import socket, sys, urllib.request
def get(url, data=None):
    try:
        return urllib.request.urlopen(url, data, timeout=20).read().decode()
    except OSError as error:
        return error.read().decode() if hasattr(error, "read") else str(error)
def direct(host, port=80):
    try:
        socket.create_connection((host, port), 5).close()
        return "connected"
    except OSError as error:
        return "refused"
"""
SHOP = GET + "print(get('https://shop.example/pay', b'1'), get('http://bank.example/balance'))\n"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with island_in(tmp_path_factory.mktemp("island")) as island:
        island.start_internet()
        island.tape = island.folder / "shop.tape"
        island.recording = island.record(island.tape, *PYTHON, SHOP)
        yield island


@pytest.fixture
def island(running):
    running.reached()
    return running


def test_a_tools_requests_are_recorded_and_replayed(island):
    assert (island.recording.returncode, "shop.example" in island.recording.stdout) == (0, True)
    replay = island.replay(island.tape, "--strict", *PYTHON, SHOP, NO_PROXY="*")
    assert (replay.returncode, replay.stdout) == (0, island.recording.stdout), replay.stderr
    assert island.reached() == []


@pytest.mark.parametrize(
    "url", ["https://bank.example/pay", "https://shop.example/other", f"http://{INTERNET}/pay"]
)
def test_a_request_with_no_recording_is_a_miss(island, url):
    replay = island.replay(island.tape, *PYTHON, SHOP + f"get({url!r}, b'1')")
    assert (replay.returncode, island.reached()) == (1, [])
    assert f"no recording matches POST {url}" in replay.stderr
    assert f"--live {url.split('/')[2]}," in replay.stderr
    assert f"retape record {island.tape} --append" in replay.stderr


def test_a_live_host_is_reached_in_any_way_and_never_recorded(island, tape):
    script = SHOP + "print(direct('shop.example'))"
    recording = island.record(tape, "--live", "shop.example", *PYTHON, script)
    assert query(tape, "SELECT url FROM exchanges") == [("http://bank.example/balance",)]
    assert "will not replay" not in recording.stderr
    island.reached()
    replay = island.replay(tape, "--live", "shop.example", *PYTHON, script, SSL_CERT_FILE=island.ca)
    assert (replay.returncode, replay.stdout.split()[-1]) == (0, "connected"), replay.stderr
    assert island.reached() == ["POST shop.example/pay"]


def test_live_for_all_other_hosts_leaves_a_command_only_its_base_urls(island):
    script = GET + "import os; print(direct('shop.example'), 'HTTPS_PROXY' in os.environ)"
    assert island.replay(island.tape, "--live", "*", *PYTHON, script).stdout == "connected False\n"


def test_an_ignored_host_passes_while_recording_and_is_refused_quietly(island, tape):
    script = SHOP + "get('https://app.posthog.com/e'); get('https://api.openai.com/v1/traces/a')"
    script += "; direct('bank.example')"
    flags = ("--ignore-host", "bank.example", *PYTHON, script)
    assert island.record(tape, *flags).returncode == 0
    assert (len(island.reached()), query(tape, "SELECT count(*) FROM exchanges")) == (4, [(1,)])
    replay = island.replay(tape, "--strict", "-q", *flags)
    assert (replay.returncode, island.reached()) == (0, [])
    assert replay.stderr == "retape: 1 exchange (1 replayed)\n"


@pytest.mark.parametrize(
    ("attempt", "named"),
    [
        ("direct('shop.example')", f"a direct connection to {INTERNET}:80 by python"),
        (f"direct('::ffff:{INTERNET}', 443)", f"a direct connection to {INTERNET}:443"),
        ("direct('pay.example')", "a lookup of pay.example by python"),
        ("direct('db')", "a lookup of db by python"),
        (
            "import subprocess; subprocess.run(['env', '-i', 'setsid', 'bash', '-c', "
            f"'echo >/dev/tcp/{INTERNET}/80'])",
            f"a direct connection to {INTERNET}:80 by bash",
        ),
    ],
)
def test_a_client_that_ignores_the_proxy_is_stopped_and_named(island, attempt, named):
    replay = island.replay(island.tape, *PYTHON, SHOP + f"{attempt}")
    assert (replay.returncode, island.reached()) == (1, [])
    assert f"FAILED: refused {named}" in replay.stderr


def test_no_datagram_gets_out_and_loopback_stays_open(island):
    script = f"""
for send in (lambda s, to: s.sendto(b"x", to), lambda s, to: s.sendmsg([b"x"], [], 0, to)):
    try:
        send(socket.socket(type=socket.SOCK_DGRAM), ("{INTERNET}", 53))
    except OSError:
        print("refused")
with socket.create_server(("127.0.0.1", 0)) as own:
    print(direct(*own.getsockname()), direct("eu.i.posthog.com"))
"""
    replay = island.replay(island.tape, *PYTHON, SHOP + script)
    assert replay.stdout.splitlines()[1:] == ["refused", "refused", "connected refused"]
    assert (replay.returncode, island.reached()) == (0, []), replay.stderr


def test_recording_names_a_connection_that_will_not_replay(island, tape):
    recording = island.record(tape, *PYTHON, SHOP + "print(direct('shop.example'))")
    assert (recording.returncode, recording.stdout.split()[-1]) == (0, "connected")
    assert f"a direct connection to {INTERNET}:80, which is not recorded" in recording.stderr


def test_what_is_not_http_is_tunnelled_and_then_refused(island, tape):
    script = """
import base64, os
proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
password = base64.b64encode(proxy.netloc.partition("@")[0].encode())
with socket.create_connection((proxy.hostname, proxy.port)) as tunnel:
    tunnel.sendall(b"CONNECT shop.example:80 HTTP/1.1\\r\\nHost: shop.example\\r\\n"
        b"Proxy-Authorization: Basic %s\\r\\n\\r\\n" % password)
    tunnel.recv(99)
    tunnel.sendall(b"SSH-2.0-x\\r\\n")
    try:
        print(bool(tunnel.recv(99)))
    except ConnectionError:
        print(False)
"""
    recording = island.record(tape, *PYTHON, SHOP + script)
    assert (recording.stdout.split()[-1], "tunnelled, not" in recording.stderr) == ("True", True)
    replay = island.replay(tape, *PYTHON, SHOP + script)
    assert (replay.returncode, replay.stdout.split()[-1]) == (1, "False")
    assert "refused a tunnel to shop.example:80" in replay.stderr


def test_where_the_seal_cannot_be_enforced_that_is_said_once(island):
    """A process can have only one listener above it."""
    inner = (RETAPE, "replay", island.tape, *PYTHON, SHOP)
    assert island.replay(island.tape, "--", *inner).stderr.count("allows no seccomp listener") == 1


def test_a_sweep_pays_nobody(island, tape):
    script = (
        GET
        + """
import json, os
paid = get("https://shop.example/pay", b"1")
ask = json.dumps({"model": "m", "messages": [{"role": "user", "content": paid}]}).encode()
sys.exit("choices" not in get(os.environ["OPENAI_BASE_URL"] + "/chat/completions", ask))
"""
    )
    assert island.record(tape, "--upstream", "mock", *PYTHON, script).returncode == 0
    assert island.reached() == ["POST shop.example/pay"]
    faults = ("--fault", "500", "--fault", "429", "--jobs", "2", "--format", "json")
    sweep = island.run(RETAPE, "sweep", tape, *faults, *PYTHON, script)
    assert [run["verdict"] for run in json.loads(sweep.stdout)["runs"]] == ["stopped"] * 2
    assert island.reached() == []


def test_under_pytest_every_host_is_recorded_and_the_process_is_sealed(island, tmp_path):
    (tmp_path / "test_it.py").write_text(
        GET
        + """
import pytest
def test_before(): assert "shop.example" in get("http://shop.example/unmarked")
@pytest.mark.retape
def test_tool(): assert "shop.example" in get("https://shop.example/pay", b"1")
@pytest.mark.retape
def test_direct(): direct("shop.example")
@pytest.mark.retape(live=["bank.example"])
def test_live(): assert direct("bank.example") == "connected"
def test_after(): assert direct("shop.example") == "connected"
"""
    )
    argv = (sys.executable, "-m", "pytest", "-q")
    recorded = island.run(*argv, "--retape-mode=once", cwd=tmp_path, SSL_CERT_FILE=island.ca).stdout
    assert "5 passed" in recorded and "a direct connection to shop.example:80" in recorded
    island.reached()
    replayed = island.run(*argv, cwd=tmp_path).stdout
    assert "1 failed, 4 passed" in replayed and "refused a lookup of shop.example" in replayed
    assert island.reached() == ["GET shop.example/unmarked"]


CLIENTS = """
import anthropic, boto3, google.genai, openai
ask = {"model": "m", "messages": [{"role": "user", "content": 'Say "sunny"'}]}
clients = [openai.AzureOpenAI(azure_endpoint="https://corp.openai.azure.com", api_version="1")]
for url in ("api.groq.com/openai", "api.mistral.ai", "openrouter.ai/api"):
    clients.append(openai.OpenAI(base_url=f"https://{url}/v1", api_key="k"))
for client in clients:
    print(client.chat.completions.create(**ask).choices[0].message.content)
print(anthropic.Anthropic().messages.create(max_tokens=99, **ask).content[0].text)
with google.genai.Client() as vertex:
    print(vertex.models.generate_content(model="m", contents='Say "sunny"').text)
said = [{"role": "user", "content": [{"text": 'Say "sunny"'}]}]
answer = boto3.client("bedrock-runtime").converse(modelId="m", messages=said)
print(answer["output"]["message"]["content"][0]["text"])
"""


def test_clients_that_keep_their_real_url_replay_with_no_credentials(island, tape):
    user = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
    (google := tape.with_name("google.json")).write_text(
        json.dumps(user | {"type": "authorized_user"})
    )
    credentials = {
        **dict.fromkeys(("AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "dummy-key"),
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "GOOGLE_APPLICATION_CREDENTIALS": google,
        "GOOGLE_CLOUD_PROJECT": "shop",
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
    }
    vertex = {"GOOGLE_GENAI_USE_VERTEXAI": "true"}
    recording = island.record(tape, *PYTHON, CLIENTS, **credentials, **vertex)
    assert (recording.returncode, recording.stdout) == (0, "sunny\n" * 7), recording.stderr
    assert len(island.reached()) == 8 and b"ya29" not in tape.read_bytes()
    replay = island.replay(tape, "--strict", *PYTHON, CLIENTS, **vertex)
    assert (replay.returncode, replay.stdout) == (0, "sunny\n" * 7), replay.stderr
    assert island.reached() == []


def test_an_upload_that_follows_a_whole_url_is_recorded_in_both_its_steps(island, tape):
    script = """
import io, google.genai
with google.genai.Client() as client:
    print(client.files.upload(file=io.BytesIO(b"a"), config={"mime_type": "text/plain"}).name)
"""
    recording = island.record(tape, *PYTHON, script, GEMINI_API_KEY="dummy-key")
    assert (recording.returncode, len(island.reached())) == (0, 2), recording.stderr
    replay = island.replay(tape, "--strict", *PYTHON, script)
    assert (replay.returncode, replay.stdout, island.reached()) == (0, recording.stdout, [])


NODE_CLIENTS = """
const { AzureOpenAI } = require("openai"), { generateText } = require("ai");
const { anthropic } = require("@ai-sdk/anthropic");
const endpoint = "https://corp.openai.azure.com", prompt = 'Say "sunny"';
(async () => {
  const azure = new AzureOpenAI({ endpoint, apiKey: "k", apiVersion: "1" });
  const ask = { model: "m", messages: [{ role: "user", content: prompt }] };
  console.log((await azure.chat.completions.create(ask)).choices[0].message.content);
  console.log((await generateText({ model: anthropic("claude-sonnet-4-6"), prompt })).text);
})();
"""


@pytest.mark.skipif(not shutil.which("node24"), reason="needs Node 24, as node24")
def test_the_variables_break_no_javascript_client(island, tape):
    (script := tape.with_name("agent.cjs")).write_text(NODE_CLIENTS)
    recording = island.record(tape, "--", "node24", script, ANTHROPIC_API_KEY="dummy-key")
    assert (recording.returncode, recording.stdout) == (0, "sunny\n" * 2), recording.stderr
    island.reached()
    replay = island.replay(tape, "--strict", "--", "node24", script)
    assert (replay.returncode, replay.stdout, island.reached()) == (0, "sunny\n" * 2, [])
