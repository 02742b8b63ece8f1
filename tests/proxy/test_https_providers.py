"""Clients that ask for the providers' real hosts, where nothing but loopback can be reached."""

import json
import shutil
import sys

import pytest
from support import query
from support.https_support import FRONT
from support.recipes import isolated_retape

SDKS = """
import anthropic, google.genai, openai
ask = {"model": "m", "messages": [{"role": "user", "content": 'Say "sunny"'}]}
for base_url in ("https://api.openai.com/v1", "https://api.groq.com/openai/v1", None):
    with openai.OpenAI(base_url=base_url).chat.completions.stream(**ask) as stream:
        print(stream.get_final_completion().choices[0].message.content)
claude = anthropic.Anthropic(base_url="https://api.anthropic.com")
print(claude.messages.create(max_tokens=99, **ask).content[0].text)
options = {"base_url": "https://generativelanguage.googleapis.com"}
with google.genai.Client(http_options=options) as gemini:
    print(gemini.models.generate_content(model="m", contents='Say "sunny"').text)
"""

# Stands in for the namespace's name servers, and says whether one was asked.
DNS = """
import re, select, socket, subprocess, urllib.request
for address in re.findall(r"(?m)^nameserver\\s+([\\d.]+)", open("/etc/resolv.conf").read()):
    subprocess.run(["ip", "addr", "replace", address + "/32", "dev", "lo"], check=True)
with socket.socket(type=socket.SOCK_DGRAM) as dns:
    dns.bind(("", 53))
    try:
        urllib.request.urlopen("https://telemetry.test", timeout=1)
    except OSError as error:
        print(bool(select.select([dns], [], [], 0.2)[0]), error)
"""

CODEX = """
CODEX_API_KEY="$OPENAI_API_KEY" codex exec --skip-git-repo-check --model gpt-5.5 "$1"
"""
GEMINI = """
mkdir -p ~/.gemini
echo '{"security": {"auth": {"selectedType": "gemini-api-key"}},
  "skills": {"enabled": false}}' > ~/.gemini/settings.json
GEMINI_CLI_TRUST_WORKSPACE=true gemini --model gemini-3.8-flash --prompt "$1"
"""
OPENCODE = """
OPENCODE_DISABLE_MODELS_FETCH=1 opencode run --title t --model anthropic/claude-sonnet-4-6 "$1"
"""
NO_BASE_URLS = "unset OPENAI_BASE_URL OPENAI_API_BASE ANTHROPIC_BASE_URL GOOGLE_GEMINI_BASE_URL"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "work").mkdir()
    return lambda *words, **variables: isolated_retape(
        *words, cwd=tmp_path / "work", home=tmp_path / "home", **variables
    )


def test_the_official_sdks_need_only_the_variables(run, tape):
    command = (*FRONT, "--", sys.executable, "-c", SDKS)
    recording = run("record", tape, "--upstream", "mock", *command, NO_PROXY=".openai.com")
    assert (recording.returncode, recording.stdout) == (0, "sunny\n" * 5), recording.stderr
    replay = run("replay", tape, "--strict", *command, NO_PROXY="*")
    assert (replay.returncode, replay.stdout) == (0, "sunny\n" * 5), replay.stderr


def test_replay_looks_up_no_name(run, tape):
    command = (*FRONT, "--", sys.executable, "-c", DNS)
    recording = run("record", tape, *command, RES_OPTIONS="timeout:1 attempts:1")
    assert recording.stdout, recording.stderr
    if recording.stdout.startswith("False"):
        pytest.skip("this system's resolver cannot be watched")
    log = tape.with_suffix(".jsonl")
    exchange = {"method": "GET", "url": "https://llm.test/", "status": 200, "response_body": "x"}
    log.write_text(json.dumps(exchange | {"request_headers": {}, "response_headers": {}}))
    replay = run("replay", log, *command)
    assert replay.stdout.startswith("False"), replay.stderr
    assert (replay.returncode, "--ignore-host telemetry.test" in replay.stderr) == (1, True)


@pytest.mark.parametrize(
    ("program", "script"),
    [("codex", CODEX), ("gemini", GEMINI), ("opencode", OPENCODE)],
    ids=["codex", "gemini", "opencode"],
)
def test_a_coding_agent_needs_no_base_url(run, tape, program, script):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    command = (*FRONT, "--", "sh", "-c", NO_BASE_URLS + script, "-", 'Say "sunny"')
    recording = run("record", tape, "--upstream", "mock", *command)
    assert recording.returncode == 0, recording.stderr
    assert query(tape, "SELECT 1 FROM responses WHERE status = 200")
    replay = run("replay", tape, *command)
    assert (replay.returncode, replay.stdout) == (0, recording.stdout), replay.stderr
    assert replay.stdout.strip()
