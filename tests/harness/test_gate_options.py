"""The gate's candidates, keys, caps, baselines and reports."""

import json
import tomllib
from itertools import cycle
from xml.etree import ElementTree

import pytest
from support import ROOT, free_port, retape
from support.gate_support import candidate, failures, gate, says, stage_of

from retape.errors import RetapeError
from retape.harness.gate.plan import CandidateEntry, candidates_of

MOCK = "gate", "--upstream", "mock", "--model", "m"
KEYS = {"OPENAI_API_KEY": "openai", "ANTHROPIC_API_KEY": "anthropic", "GEMINI_API_KEY": "gemini"}


@pytest.mark.parametrize(
    ("url", "key", "protocol"),
    [
        ("https://api.openai.com/v1", "openai", "openai-chat"),
        ("https://api.anthropic.com", "anthropic", "anthropic"),
        ("https://generativelanguage.googleapis.com/v1beta", "gemini", "gemini"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini", "openai-chat"),
        ("https://api.openai.com.example.invalid/v1", None, "openai-chat"),
        ("http://api.openai.com/v1", None, "openai-chat"),
    ],
)
def test_a_vendors_key_goes_to_its_own_host_alone(url, key, protocol):
    [one] = candidates_of(CandidateEntry(upstream=url, model=["m"]), None, KEYS)
    assert (one.provider.key, one.likely_protocol, one.provider.base_url) == (key, protocol, url)


def test_a_key_in_the_settings_stays_with_its_upstream():
    table = {
        "upstream": "https://a.invalid",
        "api-key-env": "A",
        "candidates": [{"model": "x"}, {"model": "y", "upstream": "https://b.invalid"}],
    }
    assert [one.provider.key for one in candidates_of(CandidateEntry(), table, {"A": "a"})] == [
        "a",
        None,
    ]
    other = CandidateEntry(upstream="https://c.invalid", model=["z"])
    assert [one.provider.key for one in candidates_of(other, table, {"A": "a"})] == [None]
    with pytest.raises(RetapeError, match="several upstreams"):
        candidates_of(CandidateEntry(api_key_env="A"), table, {"A": "a"})


def test_the_settings_list_a_matrix_in_which_a_dead_candidate_has_no_verdict(tmp_path):
    (tmp_path / "retape.toml").write_text(
        '[[gate.candidates]]\nupstream = "mock"\nmodel = ["a", "b"]\n'
        f'[[gate.candidates]]\nname = "dead"\nupstream = "http://127.0.0.1:{free_port()}"\n'
        'model = "c"\n'
    )
    done = retape("gate", "--suite", "smoke", cwd=tmp_path)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert done.returncode == 2
    assert ["a", "b", "dead"] in rows and ["text", "passed", "passed", "skipped"] in rows
    assert "dead: No verdict" in done.stdout and "first token" in done.stdout


def test_an_unreachable_endpoint_is_no_verdict(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    done = retape("gate", "--upstream", url, "--model", "m", "--format", "json", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"no answer from {url}" in done.stderr
    assert not list(tmp_path.rglob("*.tape*"))


@pytest.mark.parametrize("cap", [("--max-requests", 4), ("--max-total-tokens", 200)])
def test_a_cap_ends_the_run_without_a_pass(tmp_path, cap):
    with candidate() as provider:
        result = gate(tmp_path, *cap, upstream=provider.url)
    assert (result["exit"], result["passed"], failures(result)) == (2, False, [])
    assert cap[0] in result["meta"]["error"] and len(provider.calls) == 4
    assert stage_of(result, "forced-tool")["status"] == "skipped"


def test_a_fault_that_never_fires_is_no_pass(tmp_path):
    result = gate(tmp_path, "--stage", "text", "--fault", "invalid-args")
    assert (result["exit"], result["passed"]) == (2, False)
    assert "never fired" in result["meta"]["error"]


def test_repeats_give_a_pass_rate(tmp_path):
    broken = cycle([False, True, False, False])
    with candidate(lambda _: next(broken), says("No.")) as provider:
        result = gate(tmp_path, "--stage", "stream-tool", "--repeat", 4, upstream=provider.url)
    [stage] = result["stages"]
    assert (result["exit"], stage["status"], stage["pass_rate"]) == (1, "failed", 0.75)


def test_lost_usage_is_marked_and_is_a_regression_from_a_baseline(tmp_path):
    before = gate(tmp_path, "--stage", "usage", "--save", "before.tape")
    (tmp_path / "before.json").write_text(json.dumps(before), "utf-8-sig")
    flags = "--stage", "text,usage", "--fault", "no-usage"
    alone = gate(tmp_path, *flags, "--save", "after.tape")
    assert (alone["exit"], stage_of(alone, "usage")["status"]) == (0, "unsupported")
    assert alone["meta"]["usage"] is None
    for baseline in ("before.json", "before.tape"):
        done = retape("gate", "after.tape", "--baseline", baseline, cwd=tmp_path)
        assert done.returncode == 1 and "usage passed, and is now unsupported" in done.stdout
    assert retape("gate", "before.tape", "--baseline", "before.json", cwd=tmp_path).returncode == 0


def test_text_and_junit_name_the_layer_the_event_and_the_remedy(tmp_path):
    text = retape(*MOCK, "--fault", "index-zero", "--save", "e.tape", cwd=tmp_path).stdout
    assert "Failed at two-tools, in the stream layer" in text
    assert '| {"id":"chatcmpl-' in text and "help: Have the server number calls" in text
    report = retape("gate", "e.tape", "--format", "junit", cwd=tmp_path).stdout
    suite = ElementTree.fromstring(report)
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["17", "1", "10"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("gate",), "--upstream"),
        ((*MOCK, "--protocol", "chat"), "openai-chat"),
        ((*MOCK, "--stage", "txt"), "text-stream"),
        ((*MOCK, "--api-key-env", "NO_SUCH_KEY"), "NO_SUCH_KEY is not set"),
        ((*MOCK, "--baseline", ROOT / "cassettes/weather.tape"), "not made by `retape gate`"),
        ((*MOCK, "--save", "taken.tape"), "already exists"),
        ((*MOCK, "--", "no-such-program"), "cannot run"),
        (("gate", "taken.tape", "--repeat", 2), "--repeat has no effect"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(tmp_path, arguments, words):
    (tmp_path / "taken.tape").write_text("mine")
    done = retape(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "taken.tape").read_text() == "mine"


def test_the_documented_settings_give_three_candidates():
    example = (ROOT / "docs/gate.md").read_text().split("```toml")[1].split("```")[0]
    keys = KEYS | {"OPENROUTER_API_KEY": "router"}
    found = candidates_of(CandidateEntry(), tomllib.loads(example)["gate"], keys)
    assert [one.provider.key for one in found] == ["openai", "openai", "router"]
