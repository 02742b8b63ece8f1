"""The gate under its reference agent: what passes, and each stage failing at its own layer."""

import json
from dataclasses import replace

import pytest
from support import ROOT, Provider, retape
from support.gate_support import ALL_PROTOCOLS, PROTOCOLS, candidate, failures, gate, says, stage_of

from retape.harness.gate.judge import judge_evidence
from retape.harness.gate.stages import STAGES
from retape.store.files import open_cassette
from retape.wire.neutral.model import Stop, Text, ToolCall, ToolResult, Usage


def prompt_has(words):
    return lambda asked: any(
        words in part.text
        for message in asked.messages
        for part in message.parts
        if isinstance(part, Text)
    )


def has_results(asked):
    return any(isinstance(part, ToolResult) for m in asked.messages for part in m.parts)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    result = gate(folder, *ALL_PROTOCOLS, "--context-tokens", 4000, "--save", folder / "all.tape")
    return result, folder / "all.tape"


def test_the_mock_passes_every_stage_in_every_protocol(full):
    result, _ = full
    assert (result["exit"], result["passed"]) == (0, True)
    expected = [(name, "skipped" if name == "faults" else "passed") for name in STAGES]
    assert [(stage["id"], stage["status"]) for stage in result["stages"]] == expected * 4
    assert [one["protocol"] for one in result["meta"]["candidates"]] == list(PROTOCOLS)
    assert not [finding for stage in result["stages"] for finding in stage["findings"]]
    assert [stage["notes"] for stage in result["stages"] if stage["id"] == "history"] == [
        [],
        ["server-side state: instructions do not persist"],
        ["server-side state: instructions persist"],
        [],
    ]


def test_evidence_is_judged_the_same_offline_and_in_text_form(full, tmp_path):
    result, tape = full
    again = retape("gate", tape, "--format", "json")
    assert json.loads(again.stdout) | {"exit": again.returncode} == result
    assert retape("export", tape, "-o", tmp_path / "all.txt").returncode == 0
    from_text = json.loads(retape("gate", tmp_path / "all.txt", "--format", "json").stdout)
    assert from_text["stages"] == result["stages"]


@pytest.mark.parametrize("change", [{"status": "finished"}, {"started": 4e9}])
def test_a_tool_that_outlives_its_cancel_fails(full, change):
    cassette = open_cassette(str(full[1]))
    runs = cassette.executions
    at = next(at for at, run in enumerate(runs) if run.tool == "delayed_value")
    assert runs[at].status == "cancelled"
    runs[at] = replace(runs[at], **change)
    [failed] = [stage for stage in judge_evidence(cassette).candidates[0].stages if stage.layer]
    assert (failed.id, failed.layer, failed.findings[0].rule.id) == (
        "cancel",
        "loop",
        "outlived-cancel",
    )


def test_smoke_is_under_ten_requests_and_keeps_its_provenance(tmp_path):
    with candidate() as provider:
        result = gate(tmp_path, "--suite", "smoke", upstream=provider.url + "/v1")
    meta = result["meta"]
    assert [stage["id"] for stage in result["stages"]] == list(STAGES)[:6]
    assert result["passed"] and len(provider.calls) == meta["requests"] < 10
    assert (meta["model"], meta["protocol"], meta["streaming"]) == ("m", "openai-chat", True)
    assert meta["base_url"] == provider.url + "/v1"
    assert meta["schema_hash"] and meta["client_version"] and meta["time"]
    assert meta["first_token_ms"] > 0 and meta["usage"]["input"] > meta["usage"]["output"] > 0
    assert (tmp_path / meta["cassette"]).is_file()
    assert "request id req_" in stage_of(result, "auth")["notes"][0]
    assert stage_of(result, "forced-tool")["notes"][0] == "named: content is null"


@pytest.mark.parametrize(
    ("fault", "stage", "layer"),
    [
        ("401", "auth", "endpoint"),
        ("no-finish", "text", "schema"),
        ("length,times=1", "text", "capability"),
        ("truncate", "text", "stream"),
        ("no-done", "text-stream", "stream"),
        ("invalid-args", "forced-tool", "schema"),
        ("tool-as-text", "forced-tool", "capability"),
        ("duplicate-call,id=new", "forced-tool", "schema"),
        ("truncate@first-arg,on=9", "stream-tool", "stream"),
    ],
)
def test_a_fault_fails_its_stage_in_every_protocol(tmp_path, fault, stage, layer):
    result = gate(tmp_path, *ALL_PROTOCOLS, "--fault", fault)
    assert (result["exit"], result["passed"]) == (1, False)
    assert [failure[:2] for failure in failures(result)] == [(stage, layer)] * 4
    later = result["stages"][list(STAGES).index(stage) + 1 : len(STAGES)]
    assert {stage["status"] for stage in later} == {"skipped"}


def reversed_lines(turn):
    return says("\n".join(reversed(turn.text.splitlines())))(turn)


def loses_the_emoji(turn):
    return turn if turn.tool_calls else says(turn.text.replace("🌍", "??"))(turn)


def calls_again(turn):
    call = ToolCall(f"call_{turn.id}", "always_error", '{"fixture_id": "error"}')
    return replace(turn, parts=[call], stop=Stop.TOOL_CALL)


def edits_calls(old, new):
    def edit(turn):
        for call in turn.tool_calls:
            call.arguments = call.arguments.replace(old, new)
        return turn

    return edit


def always(_):
    return True


def with_results(words):
    return lambda asked: has_results(asked) and prompt_has(words)(asked)


BROKEN = [
    ("forced-tool", "capability", "request-rejected", lambda c: c.tool_choice.names, (400, "no")),
    ("forced-tool", "schema", "request-rejected", lambda c: c.tools, (400, "bad schema")),
    ("forced-tool", "capability", "tool-choice-ignored", always, says("No.")),
    ("auto-tool", "capability", "call-not-made", always, says("It is 7.")),
    ("auto-tool", "loop", "request-rejected", has_results, (400, "unknown role")),
    ("stream-tool", "schema", "arguments-differ", always, edits_calls("4207", "427")),
    ("two-tools", "loop", "result-unused", has_results, reversed_lines),
    ("tool-error", "loop", "call-budget", has_results, calls_again),
    ("bad-arguments", "capability", "no-answer", has_results, says(" ")),
    ("cancel", "endpoint", "request-failed", prompt_has("pong"), (503, "still busy")),
    ("results", "loop", "result-unused", always, loses_the_emoji),
    ("token-limit", "capability", "truncation-hidden", always, says("Once upon a")),
    ("token-limit", "capability", "limit-ignored", always, says("word " * 600)),
    ("usage", "capability", "usage-zero", always, lambda t: replace(t, usage=Usage(0, 0))),
    ("history", "capability", "context-lost", always, says("I do not know.")),
    ("write", "capability", "call-not-made", prompt_has("once.txt"), says("Written.")),
    ("task", "loop", "file-wrong", prompt_has("release.txt"), edits_calls("platform", "me")),
]


@pytest.mark.parametrize(("stage", "layer", "rule", "when", "then"), BROKEN)
def test_a_broken_provider_fails_its_stage(tmp_path, stage, layer, rule, when, then):
    with candidate(when, then) as provider:
        result = gate(tmp_path, "--stage", stage, upstream=provider.url)
    assert (result["exit"], failures(result)) == (1, [(stage, layer, rule)])


def test_context_that_is_dropped_in_silence_fails_and_a_refusal_does_not(tmp_path):
    def forget_the_start(body):
        body["messages"][0]["content"] = body["messages"][0]["content"][-2000:]

    flags = "--stage", "token-limit", "--context-tokens", 2000
    with candidate(rewrite=forget_the_start) as provider:
        result = gate(tmp_path, *flags, upstream=provider.url)
    assert failures(result) == [("token-limit", "capability", "context-lost")]
    with candidate(prompt_has("harbour"), (400, "too long")) as provider:
        [stage] = gate(tmp_path, *flags, upstream=provider.url)["stages"]
    assert (stage["status"], stage["findings"][0]["rule"]) == ("passed", "context-refused")


def test_state_that_is_ignored_fails_and_state_that_is_refused_is_noted(tmp_path):
    flags = "--stage", "history", "--protocol", "openai-responses"
    with candidate(rewrite=lambda body: body.pop("previous_response_id", None)) as provider:
        result = gate(tmp_path, *flags, upstream=provider.url)
    assert failures(result) == [("history", "capability", "context-lost")]
    with candidate(lambda asked: asked.previous_id, (400, "stateless")) as provider:
        [stage] = gate(tmp_path, *flags, upstream=provider.url)["stages"]
    assert stage["status"] == "passed" and "no server-side state" in stage["notes"][0]


@pytest.mark.parametrize(
    ("entry", "rule"),
    [
        ({"supported_apis": ["responses", "messages"]}, "api-unlisted"),
        ({"supported_parameters": ["temperature"]}, "tools-unlisted"),
        ({"capabilities": {"function_calling": False}}, "tools-unlisted"),
        ({"supported_apis": ["chat_completions"], "supported_parameters": ["tools"]}, None),
        ({"supported_apis": ["invoke"], "capabilities": ["completion"]}, None),
    ],
)
def test_the_model_list_is_compared_before_any_token_is_spent(tmp_path, entry, rule):
    with candidate(models=[{"id": "other", "supports_tools": False}, {"id": "m", **entry}]) as p:
        result = gate(tmp_path, "--stage", "auth", upstream=p.url)
    assert failures(result) == ([("auth", "capability", rule)] if rule else [])
    assert len(p.calls) == (1 if rule else 2)


@pytest.mark.parametrize(
    ("answer", "rule"),
    [
        (
            lambda c: c.reply(b"<p>Sign in", 200, [("content-type", "text/html")]),
            "response-unreadable",
        ),
        (lambda c: c.reply(b"", 307, [("location", "/elsewhere")]), "no-response"),
        (lambda c: c.wait_for_hang_up() if c.body else c.reply(b"{}"), "no-response"),
        (lambda c: c.reply(b"{}", 429, [("retry-after", "3600")]), "request-failed"),
    ],
)
def test_what_is_no_model_fails_at_the_endpoint_whatever_is_ignored(tmp_path, answer, rule):
    with Provider(answer) as provider:
        flags = "--deadline", 1, "--ignore", "no-response,request-failed"
        result = gate(tmp_path, *flags, upstream=provider.url)
    assert failures(result) == [("auth", "endpoint", rule)]


def test_nothing_is_written_until_the_read_stages_pass(tmp_path):
    with candidate(with_results("north.txt"), says("No idea.")) as provider:
        result = gate(tmp_path, "--keep-going", upstream=provider.url)
    assert [failure[0] for failure in failures(result)] == ["two-tools"]
    statuses = [stage_of(result, name)["status"] for name in ("history", "write", "task")]
    assert statuses == ["passed", "skipped", "skipped"]
    assert not any(b"write_fixture" in call.body for call in provider.calls)


def test_llama_cpp_evidence_shows_its_known_deviations():
    tape = ROOT / "cassettes/gate-llama.tape"
    done = retape("gate", tape, "--format", "json")
    stages = json.loads(done.stdout)["stages"]

    def found(protocol):
        mine = [stage for stage in stages if stage["candidate"].endswith(protocol)]
        return " ".join(f"{f['rule']} {f['message']}" for s in mine for f in s["findings"])

    assert done.returncode == 1
    assert "output_index" in found("openai-responses")
    assert "sequence-missing" in found("openai-responses")
    assert 'has no "input" [field-missing' in retape("gate", tape).stdout
    assert "field-missing" in found("anthropic")
    assert "field-missing" not in found("openai-chat")
    assert [stage["status"] for stage in stages if stage["id"] == "text"] == ["passed"] * 3
