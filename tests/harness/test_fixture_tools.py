"""The fixture tools, from Python and over MCP."""

import asyncio
import inspect
import json
import os
import sys

import pytest
from support import RETAPE, ROOT, Proxy, clean_env
from support.gate_support import failures, gate

from retape import api
from retape.store.files import open_cassette


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    (folder := tmp_path / "sandbox").mkdir()
    monkeypatch.setenv("RETAPE_SANDBOX", str(folder))
    monkeypatch.delenv("RETAPE_URL", raising=False)
    return folder


def code_of(result):
    return json.loads(result)["error"]["code"]


def test_each_function_takes_just_what_its_strict_schema_says():
    for tool in api.fixture_tools():
        function, schema = getattr(api, tool["name"]), tool["parameters"]
        assert list(inspect.signature(function).parameters) == schema["required"]
        assert schema["required"] == list(schema["properties"])
        assert schema["required"][0] == "fixture_id" and schema["additionalProperties"] is False


def test_arguments_are_validated_and_errors_are_stable(sandbox):
    assert json.loads(api.echo_json("a", 3)) == {"fixture_id": "a", "value": 3}
    assert {code_of(api.echo_json("a", bad)) for bad in ("3", True, None, object())} == {
        "invalid_arguments"
    }
    assert api.always_error("a") == api.always_error("b")
    assert code_of(api.always_error("a")) == "always_error"


def test_no_path_leaves_the_sandbox(sandbox):
    (outside := sandbox.parent / "outside.txt").write_text("private")
    (sandbox / "link.txt").symlink_to(outside)
    for path in (
        "../outside.txt",
        str(outside),
        "link.txt",
        "",
        "..",
        "a\0",
        "a\n",
        ".idempotency",
    ):
        assert code_of(api.read_fixture("a", path))
        assert code_of(api.write_fixture("a", path, "changed", f"key {path}"))
    assert outside.read_text() == "private"


def test_a_key_makes_one_write(sandbox):
    assert json.loads(api.write_fixture("a", "f.txt", "één", "k"))["status"] == "written"
    assert api.read_fixture("a", "f.txt") == "één"
    (sandbox / "f.txt").write_text("later")
    assert json.loads(api.write_fixture("a", "f.txt", "één", "k"))["status"] == "already written"
    assert code_of(api.write_fixture("a", "f.txt", "other", "k")) == "key_reused"
    assert code_of(api.write_fixture("a", "f.txt", "other", "")) == "invalid_arguments"
    assert api.read_fixture("a", "f.txt") == "later"


async def test_a_real_mcp_client_uses_the_tools_and_the_ledger_hears_of_it(tmp_path):
    mcp = pytest.importorskip("mcp")
    with Proxy("record", tmp_path / "e.tape", "--upstream", "mock") as proxy:
        proxy.ask(method="GET", path="/v1/models")
        env = clean_env(RETAPE_URL=proxy.url, HOME=str(tmp_path))
        server = mcp.StdioServerParameters(command=RETAPE, args=["tools"], env=env)
        async with mcp.Client(server) as client:
            listed = (await client.list_tools()).tools
            assert [t.input_schema for t in listed] == [
                t["parameters"] for t in api.fixture_tools()
            ]
            read = await client.call_tool(
                "read_fixture", {"fixture_id": "a", "path": "fixture.txt"}
            )
            assert "RT4821" in read.content[0].text and not read.is_error
            assert (await client.call_tool("always_error", {"fixture_id": "b"})).is_error
            extra = await client.call_tool("echo_json", {"fixture_id": "c", "value": 1, "x": 1})
            assert code_of(extra.content[0].text) == "invalid_arguments"
            slow = {"fixture_id": "d", "value": "v", "delay_ms": 30_000}
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.call_tool("delayed_value", slow), 1)
            quick = await client.call_tool("delayed_value", slow | {"delay_ms": 50})
            assert json.loads(quick.content[0].text) == {"value": "v"}
    assert [
        (run.tool, run.status) for run in open_cassette(str(tmp_path / "e.tape")).executions
    ] == [
        ("read_fixture", "finished"),
        ("always_error", "failed"),
        ("delayed_value", "cancelled"),
        ("delayed_value", "finished"),
    ]


def test_an_agent_with_the_tools_over_mcp_goes_through_the_gate(tmp_path):
    pytest.importorskip("mcp")
    command = sys.executable, ROOT / "examples/gate_mcp_agent.py"
    env = {"PATH": os.path.dirname(RETAPE)}
    result = gate(tmp_path, "--stage", "two-tools", command=command, env=env)
    assert (result["passed"], failures(result)) == (True, [])
    assert result["meta"]["protocol"] == "anthropic"
