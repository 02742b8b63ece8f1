"""`-- COMMAND`: its environment, its signals and what is left afterwards."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from support import RETAPE, ROOT, Provider, clean_env, eventually, retape

DEMO = ROOT / "cassettes" / "weather.tape"
ASK = """
import os, sys, urllib.request as u
try: u.urlopen(os.environ['OPENAI_BASE_URL'] + '/x', b'')
except OSError: pass
"""
COUNT_SIGNALS = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print("ready", flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.6)
sys.exit(40 + len(seen))
"""


def python(script, *arguments):
    return ["--", sys.executable, "-c", script, *arguments]


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_the_command_keeps_its_stdio_and_arguments(tape):
    with Provider() as provider:
        result = retape(
            "record",
            tape,
            "--upstream",
            provider.url,
            *python(ASK + "print(input(), sys.argv[1:])", "--", "--port"),
            input="typed\n",
        )
    assert (result.returncode, result.stdout) == (0, "typed ['--', '--port']\n")
    assert "#1 POST /v1/x 200" in result.stderr
    assert "\x1b" not in result.stderr


def test_replay_replaces_provider_keys_and_points_every_sdk_here():
    real = {
        "OPENAI_API_KEY": "real",
        "GROQ_API_KEY": "real",
        "WEATHER_API_KEY": "tool's",
        "NO_PROXY": "corp.test",
    }
    result = retape(
        "replay", DEMO, *python("import os, json; print(json.dumps(dict(os.environ)))"), env=real
    )
    env = json.loads(result.stdout)
    url = env["RETAPE_URL"]
    assert "real" not in env.values()
    assert env["ANTHROPIC_API_KEY"] == env["GEMINI_API_KEY"] == env["OPENAI_API_KEY"] != ""
    assert (env["WEATHER_API_KEY"], env["OPENAI_AGENTS_DISABLE_TRACING"]) == ("tool's", "1")
    assert env["OPENAI_BASE_URL"] == env["OPENAI_API_BASE"] == url + "/v1"
    assert env["ANTHROPIC_BASE_URL"] == env["GOOGLE_GEMINI_BASE_URL"] == url
    assert env["NO_PROXY"] == env["no_proxy"] == urlsplit(url).netloc
    assert env["HTTPS_PROXY"] == env["http_proxy"] and env["HTTP_PROXY"].endswith(env["NO_PROXY"])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        (ASK, 1, "matched no recording"),
        (ASK + "sys.exit(7)", 7, "matched no recording"),
        ("", 1, "went around the proxy"),
        ("import os; os.kill(os.getpid(), 9)", 137, "no exchanges"),
    ],
)
def test_exit_status(script, status, message):
    result = retape("replay", DEMO, *python(script))
    assert (result.returncode, message in result.stderr) == (status, True)


def test_a_command_that_cannot_start_leaves_no_cassette(tape):
    result = retape("record", tape, "--", "no-such-program")
    assert (result.returncode, "cannot run no-such-program" in result.stderr) == (2, True)
    assert list(tape.parent.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once(number, kill):
    argv = [RETAPE, "replay", DEMO, *python(COUNT_SIGNALS, str(int(number)))]
    with subprocess.Popen(
        argv, env=clean_env(), stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stdout.readline()
        kill(process.pid, number)
        assert process.wait(30) == 41


def test_the_command_has_the_terminal_and_gets_ctrl_c_once():
    controller, terminal = pty.openpty()
    script = "assert open('/dev/tty').isatty()\n" + COUNT_SIGNALS
    argv = [RETAPE, "replay", DEMO, *python(script, str(int(signal.SIGINT)))]
    with subprocess.Popen(
        argv, env=clean_env(), preexec_fn=lambda: os.login_tty(terminal)
    ) as process:
        while b"ready" not in os.read(controller, 1000):
            pass
        os.write(controller, b"\x03")
        assert process.wait(30) == 41
    os.close(controller)
    os.close(terminal)


def test_nothing_that_the_command_started_is_left_running():
    script = """
import subprocess, sys
stubborn = "import signal as s; s.signal(15, s.SIG_IGN); print(flush=True); s.alarm(60); s.pause()"
for detached in (False, True):
    argv = [sys.executable, "-c", stubborn]
    child = subprocess.Popen(argv, start_new_session=detached, stdout=-1, stderr=-3)
    child.stdout.readline()
    print(child.pid)
"""
    pids = [int(pid) for pid in retape("replay", DEMO, *python(script)).stdout.split()]
    assert len(pids) == 2
    eventually(lambda: not any(map(is_running, pids)), 5)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("record a.tape --upstream mock sh -c true", "record a.tape -- sh ..."),
        ("replay a.tape b.tape sh agent.sh", "replay a.tape b.tape -- sh ..."),
        ("sweep a.tape --reset true sh agent.sh", "sweep a.tape -- sh ..."),
        ("record a.tape agent.py", "record a.tape -- agent.py ..."),
        ("record sh agent.sh", "record CASSETTE -- sh ..."),
    ],
)
def test_a_missing_separator_gets_a_hint(tmp_path, typed, meant):
    result = retape(*typed.split(), cwd=tmp_path)
    assert (result.returncode, f"retape {meant}" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    ("headers", "advice"),
    [
        ({"Origin": "http://app.test:3000"}, "--allow-host app.test"),
        ({"Host": "rebound.test"}, "--allow-host rebound.test"),
    ],
)
def test_a_request_that_is_turned_away_is_logged_with_the_right_advice(tape, headers, advice):
    script = (
        "import http.client, os; c = http.client.HTTPConnection(os.environ['RETAPE_URL'][7:]);"
        f"c.request('GET', '/v1/realtime?key=Zq81mPx4', headers={headers!r}); c.getresponse()"
    )
    result = retape("record", tape, "--upstream", "mock", "--", sys.executable, "-c", script)
    assert (result.returncode, result.stderr.count(advice)) == (1, 2)
    assert "GET /v1/realtime was refused" in result.stderr
    assert "went around" not in result.stderr
