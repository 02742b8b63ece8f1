"""Planted keys and oversized input, through every command that could meet them."""

import gzip
import json
import resource
import sys
import zlib

import pytest
from support import CHAT, DONE, Provider, chat, chat_event, retape

from retape.wire.http.content_coding import decoded

OWN = "own-Zq81mPx4key7Hh2LwTt90"
SHAPED = "sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"
ESCAPE = "\x1b]0;title\x07"
AGENT = f"""
import json, os, urllib.request as u
print({SHAPED!r})
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
try: u.urlopen(url, json.dumps({chat("hi")!r}).encode())
except OSError: pass
"""


def row(request, body, status=200, media="text/event-stream"):
    return {
        "method": "POST",
        "url": f"https://h.test{CHAT}?key={OWN}",
        "request_headers": {"authorization": f"Bearer {OWN}"},
        "request_body": request if isinstance(request, str) else json.dumps(request),
        "status": status,
        "response_headers": {"content-type": media},
        "response_body": body,
    }


def write_log(path, *rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_no_command_writes_or_prints_a_planted_key_or_a_live_escape(tmp_path):
    split = (
        b"".join(map(chat_event, [ESCAPE, " ", SHAPED[:5], SHAPED[5:], " ", OWN[:9], OWN[9:]]))
        + DONE
    )
    orphan = {"role": "tool", "tool_call_id": "x", "content": f"{SHAPED} {OWN} {ESCAPE}"}
    refusal = json.dumps({"error": {"message": f"bad key {OWN} {ESCAPE}"}})
    log = write_log(
        tmp_path / "log.jsonl",
        row(chat("hi"), split.decode()),
        row(chat(messages=[orphan]), refusal, 401, "application/json"),
    )
    out, printed = tmp_path / "out", ""
    out.mkdir()
    with Provider(lambda call: call.reply(refusal.encode(), 400)) as provider:
        live = ["--upstream", provider.url, "--model", "m", "--api-key-env", "THE_KEY"]
        agent = ["--fault", "500", "--save", "runs", "--", sys.executable, "../agent.py"]
        (tmp_path / "agent.py").write_text(AGENT)
        for status, *arguments in (
            (0, "import", log, "-o", "a.tape"),
            (0, "export", log),
            (0, "show", log, "--exchange", 1, "--events"),
            (0, "show", log, "--format", "json"),
            (0, "show", log, "--format", "html"),
            *((1, "check", log, "--format", form) for form in ("text", "json", "junit", "html")),
            (1, "rerun", log, *live, "-o", "b.tape"),
            (1, "diff", log, "b.tape"),
            (1, "gate", *live),
            (1, "gate", *live, "--format", "html"),
            (1, "sweep", log, *agent),
        ):
            result = retape(*arguments, cwd=out, env={"THE_KEY": OWN})
            assert result.returncode == status, (arguments, result.stderr)
            printed += result.stdout + result.stderr
    assert provider.calls[0].headers["authorization"] == f"Bearer {OWN}"
    written = printed.encode() + b"".join(p.read_bytes() for p in out.rglob("*") if p.is_file())
    assert [part for part in (OWN[9:], SHAPED[5:]) if part.encode() in written] == []
    assert "[REDACTED]" in printed
    assert "\x1b" not in printed


def test_a_compressed_body_with_a_tail_is_still_decoded():
    packed = gzip.compress(b"one") + gzip.compress(b"two") + b"\r\n"
    assert decoded([("content-encoding", "gzip")], packed) == ([], b"onetwo")
    assert decoded([("content-encoding", "deflate")], zlib.compress(b"a") + b"x") == ([], b"a")


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def runaway_pattern(path):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": "^(a|aa)+$"}}}
    tool = {"type": "function", "function": {"name": "t", "parameters": schema}}
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "t", "arguments": json.dumps({"a": "a" * 80 + "!"})},
    }
    choice = {
        "index": 0,
        "message": {"role": "assistant", "tool_calls": [call]},
        "finish_reason": "tool_calls",
    }
    write_log(
        path,
        row(chat("hi", tools=[tool]), json.dumps({"choices": [choice]}), media="application/json"),
    )


def alias_bomb(path):
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    path.write_text(f"version: 1\na0: &a0 [x]\n{levels}interactions:\n- request: *a29\n")


@pytest.mark.parametrize(
    ("write", "word"),
    [
        (lambda path: path.write_bytes(gzip.compress(bytes(1 << 24)) * 600), "512 MiB"),
        (alias_bomb, "alias"),
        (lambda path: path.write_text("interactions:\n- request: " + "[" * 200_000), "nest"),
        (
            lambda path: write_log(path, row("[" * 10**6, "[" * 10**6, media="application/json")),
            "Failed",
        ),
        (runaway_pattern, "pattern"),
    ],
    ids=["decompressed size", "aliases", "YAML depth", "JSON depth", "pattern"],
)
def test_input_past_a_limit_is_refused_within_2_gb_and_20_seconds(tmp_path, write, word):
    write(tmp_path / "input")
    result = retape("check", tmp_path / "input", "--fail-on", "warning", preexec_fn=capped)
    said = (result.stdout + result.stderr).replace(str(tmp_path), "")
    assert (result.returncode in (1, 2), word in said, "Traceback" in said) == (
        True,
        True,
        False,
    ), said
