import json
import os
import shutil
import subprocess
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest
from support import CHAT, ROOT, Proxy, chat, clean_env


def call(proxy, method, name, body=None, scope="/_s/a", headers=None):
    response = proxy.ask(f"{scope}/_retape/{name}", body or b"", headers, method)
    return response.status, json.loads(response.body)


def test_scopes_record_and_replay_apart(tmp_path):
    def run(proxy, recording):
        for word in "ab":
            _, chosen = call(
                proxy, "PUT", "cassette", {"cassette": f"suite/{word}.tape"}, f"/_s/{word}"
            )
            assert (chosen["recording"], chosen["env"]["OPENAI_BASE_URL"]) == (
                recording,
                f"{proxy.url}/_s/{word}/v1",
            )
        for word in "ba":
            assert proxy.ask(f"/_s/{word}{CHAT}", chat(f'Say "{word}"')).status == 200
        assert [
            each["turn"]["text"] for each in call(proxy, "GET", "exchanges")[1]["exchanges"]
        ] == ["a"]
        assert call(proxy, "DELETE", "cassette", scope="/_s/b")[1]["passed"]

    with Proxy("serve", tmp_path, "--mode", "once", "--upstream", "mock") as proxy:
        run(proxy, True)
        assert call(proxy, "DELETE", "cassette")[1] == {
            "passed": True,
            "problems": [],
            "saved": "suite/a.tape",
        }
    with Proxy("serve", tmp_path) as proxy:
        run(proxy, False)
        assert [proxy.ask(f"/_s/{scope}{CHAT}", chat('Say "b"')).status for scope in "ab"] == [
            400,
            400,
        ]
        assert call(proxy, "POST", "faults", {"faults": ["500"]})[0] == 200
        assert proxy.ask(f"/_s/a{CHAT}", chat('Say "a"')).status == 500
        assert call(proxy, "GET", "verdict")[1]["verdict"] == "unknown"
        [problem] = call(proxy, "DELETE", "cassette")[1]["problems"]
        assert "no recording matches" in problem


def test_only_the_given_folder_is_reached(tmp_path):
    outside = shutil.copy(ROOT / "cassettes/weather.tape", tmp_path / "outside.tape")
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "link.tape").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    with Proxy("serve", folder, "--mode", "overwrite", "--upstream", "mock") as proxy:
        for name in (
            "../outside.tape",
            str(outside),
            "link.tape",
            "up/new.tape",
            ".",
            "a\0.tape",
            "conftest.py",
            "x" * 300,
        ):
            assert call(proxy, "PUT", "cassette", {"cassette": name})[0] == 400, name
        assert call(proxy, "PUT", "cassette", {"cassette": "a.tape", "upstream": "mock"})[0] == 400
    assert sorted(path.name for path in tmp_path.iterdir()) == ["outside.tape", "served"]


def test_a_replaying_server_never_records_and_says_what_is_wrong(tmp_path):
    with Proxy("serve", tmp_path) as proxy:
        for method, name, body, message in (
            ("PUT", "cassette", {"cassette": "a.tape", "mode": "once"}, "only replays"),
            ("PUT", "cassette", {"cassette": "a.tape", "faults": ["disconect"]}, "disconnect"),
            ("PUT", "cassette", b"{", "not JSON"),
            ("GET", "exchanges", None, "no cassette is selected"),
            ("GET", "nothing", None, "PUT cassette"),
        ):
            assert message in call(proxy, method, name, body)[1]["error"]["message"]


def test_beyond_loopback_it_needs_a_token(tmp_path):
    with Proxy("serve", tmp_path, "--host", "0.0.0.0", env={"RETAPE_TOKEN": "right"}) as proxy:
        assert call(proxy, "GET", "health")[0] == 200
        for token, status in (("", 401), ("Bearer wrong", 401), ("Bearer right", 200)):
            headers = {"authorization": token, "host": "retape:8787"}
            got, chosen = call(proxy, "PUT", "cassette", {"cassette": "a.tape"}, headers=headers)
            assert got == status
    assert chosen["url"] == "http://retape:8787/_s/a"


def test_from_node_with_the_official_package(tmp_path):
    modules = Path(os.environ.get("NODE_PATH", ""))
    if not (shutil.which("node") and (modules / "openai").is_dir()):
        pytest.skip("needs node, and the openai package in NODE_PATH")
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(ROOT / "examples/agent.test.mjs", tmp_path)
    with Proxy("serve", ROOT / "cassettes") as proxy:
        result = subprocess.run(
            ["node", script],
            env=clean_env(RETAPE_URL=proxy.url),
            capture_output=True,
            text=True,
            timeout=100,
        )
    assert (result.returncode, "pass 2" in result.stdout) == (0, True), result.stdout


def test_findings_heed_the_settings(tmp_path):
    orphan = chat(messages=[{"role": "tool", "tool_call_id": "x", "content": "a"}])

    def rules(**env):
        with Proxy("serve", tmp_path, "--mode", "once", "--upstream", "mock", env=env) as proxy:
            call(proxy, "PUT", "cassette", {"cassette": "a.tape"})
            proxy.ask(f"/_s/a{CHAT}", orphan)
            return [finding["rule"] for finding in call(proxy, "GET", "findings")[1]["findings"]]

    first, *others = rules()
    assert rules(RETAPE_IGNORE=first) == others


def test_tests_that_give_their_names_share_a_cassette(tmp_path):
    with Proxy("serve", tmp_path, "--mode", "overwrite", "--upstream", "mock") as proxy:
        for name in "ab":
            call(proxy, "PUT", "cassette", {"cassette": "all.tape", "test": name}, f"/_s/{name}")
            proxy.ask(f"/_s/{name}{CHAT}", chat(name))
        for name in "ab":
            assert call(proxy, "DELETE", "cassette", scope=f"/_s/{name}")[1]["saved"] == "all.tape"
    with Proxy("replay", tmp_path / "all.tape") as proxy:
        assert [proxy.ask(body=chat(name)).status for name in "ab"] == [200, 200]


def test_a_running_service_is_swept_with_the_listed_faults(tmp_path):
    with Proxy("serve", tmp_path, "--mode", "once", "--upstream", "mock") as proxy:
        assert call(proxy, "GET", "faults")[0] == 400
        call(proxy, "PUT", "cassette", {"cassette": "a.tape"})
        assert "Record it first" in call(proxy, "GET", "faults")[1]["error"]["message"]
        proxy.ask(f"/_s/a{CHAT}", chat('Say "a"'))
        call(proxy, "DELETE", "cassette")
    with Proxy("serve", tmp_path, env={"RETAPE_IGNORE": "error-taken-as-success"}) as proxy:
        call(proxy, "PUT", "cassette", {"cassette": "a.tape"})
        usual, every = (call(proxy, "GET", name)[1]["faults"] for name in ("faults", "faults/all"))
        assert 5 < len(usual) < len(every)
        assert not any(fault.startswith("interrupt") for fault in every)
        for fault in usual:
            call(proxy, "PUT", "cassette", {"cassette": "a.tape"})
            assert call(proxy, "POST", "faults", {"faults": [fault]})[0] == 200
            with suppress(OSError, HTTPException):
                proxy.ask(f"/_s/a{CHAT}", chat('Say "a"'))
            assert call(proxy, "DELETE", "cassette")[1]["problems"] == [], fault
        call(proxy, "PUT", "cassette", {"cassette": "a.tape", "faults": ["500"]})
        proxy.ask(f"/_s/a{CHAT}", chat('Say "a"'))
        verdict = call(proxy, "POST", "verdict", {"succeeded": True})[1]
        assert "error-taken-as-success" not in [each["rule"] for each in verdict["findings"]]
        assert verdict["warnings"] == []
