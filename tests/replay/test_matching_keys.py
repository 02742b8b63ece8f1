"""Keys lose nothing but spelling, and the user's rules do what they say."""

import json
import random
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CHAT, ROOT, Provider, Proxy, chat, retape
from support.agent_requests import GEMINI, post

from retape.errors import LimitExceeded, RetapeError
from retape.replay.match import keys as matching
from retape.replay.match.keys import Matcher
from retape.wire import coding_agents as agents
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.json.selectors import Selector
from retape.wire.text import user_patterns

key = Matcher().key
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
# No high surrogate can meet a low one here, which JSON would read as one character.
texts = st.text(st.sampled_from('ab /"\\\n\0é⟦⟧😀\ud800\ud801'), max_size=6)
scalars = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**70), 2**70), texts,
    st.floats(allow_nan=False, allow_infinity=False),
)  # fmt: skip
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4)
)
paths = st.sampled_from([CHAT, "/v1/responses", "/v1/messages", GEMINI, "/other"])


def shuffled(value, chance):
    if isinstance(value, dict):
        return {name: shuffled(value[name], chance) for name in chance.sample([*value], len(value))}
    return [shuffled(each, chance) for each in value] if isinstance(value, list) else value


@seeded
@given(paths, values, st.integers(0, 99))
def test_key_order_and_spacing_never_matter(path, value, seed):
    body = {"input": value, "user": "u"}
    compact = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
    respelt = json.dumps(shuffled(body, random.Random(seed)), indent=seed % 3)
    assert key(post(path, compact.encode(errors="backslashreplace"))) == key(
        post(path, respelt.encode())
    )


@seeded
@given(paths, values, scalars, st.integers(0, 999))
def test_any_edit_of_a_value_matters(path, value, new, choice):
    body = {"messages": value}
    before, spelt = key(post(path, body)), json.dumps(body)
    slots = Selector("..*").slots(body)
    holder, at = slots[choice % len(slots)]
    holder[at] = new
    assert (key(post(path, body)) == before) == (json.dumps(body) == spelt)


@pytest.mark.parametrize("matcher", [Matcher(), Matcher(["other"], ["never"])])
@pytest.mark.parametrize("around", [b'{"a":%s}', b'{"user":"\xe2\x9f\xa6","a":%s}'])
def test_what_parsers_merge_stays_apart(matcher, around):
    spellings = [
        *(b"%d" % (2**64 + n) for n in (0, 1)), b"9" * 700, b"9" * 699 + b"8", b"1e400", b"2e400",
        b"0.1", b"0.10000000000000000001", b"1", b"1.0", b"true", b'"1"',
        rb'"\ud800"', rb'"\ud801"', rb'"\\ud800"', rb'"\ufffd"', b'"?"', b'"\xff"', b'"\xfe"',
        b'{"k":1,"k":2}', b'{"k":2,"k":1}', b'{"k":2}', b'{"k":2,"k":2}', b'{"k":1}',
        b"[" * 300 + b"1" + b"]" * 300, b"[" * 300 + b"2" + b"]" * 300,
    ]  # fmt: skip
    assert len({matcher.key(post(CHAT, around % each)) for each in spellings}) == len(spellings)


def test_the_fingerprint_follows_the_rules_and_not_the_process(monkeypatch):
    code = "from retape.replay.match.keys import Matcher; print(Matcher(['a'], ['b']).fingerprint)"
    for seed in "12":
        printed = subprocess.check_output(
            [sys.executable, "-c", code], env={"PYTHONHASHSEED": seed}
        )
        assert printed.decode().strip() == Matcher(["a"], ["b"]).fingerprint
    seen = [Matcher(*rules).fingerprint for rules in ((), (["a"],), ([], ["a"]), (["a"], ["b"]))]
    monkeypatch.setattr(agents, "AGENTS", agents.AGENTS[1:])
    seen.append(Matcher().fingerprint)
    gemini = ADAPTERS["gemini"]
    places = replace(gemini.dialect.places, bookkeeping=("labels",))
    changed = replace(gemini, dialect=replace(gemini.dialect, places=places))
    monkeypatch.setitem(ADAPTERS, "gemini", changed)
    assert len({*seen, Matcher().fingerprint}) == 6


@pytest.mark.parametrize(
    "path",
    [
        "list[1].id", "$.list[1].id", "list.1.id", "list[-1].id", "list[*].id", "list.*.id",
        "..id", 'list[1]["id"]', "list[1]['id']", "list[kind=b].id", "list[kind!=a|c].id",
    ],
)  # fmt: skip
def test_an_ignored_path_frees_that_place_alone(path):
    def with_(varying, kept):
        items = [{"kind": "a"}, {"kind": "b", "id": varying, "text": kept}]
        return Matcher([path]).key(post(CHAT, {"list": items}))

    assert with_(1, "a") == with_([2], "a") != with_(1, "b")


def test_an_ignored_element_keeps_its_position_and_an_ignored_member_may_be_absent():
    ignoring = Matcher(["messages[0]", "metadata.trace"]).key
    assert ignoring(post(CHAT, chat("a", "b", metadata={"trace": 1}))) == ignoring(
        post(CHAT, chat("c", "b"))
    )
    assert ignoring(post(CHAT, chat("a", "b"))) != ignoring(post(CHAT, chat("b")))


def test_a_mask_frees_its_text_in_strings_queries_and_opaque_bodies():
    masking = Matcher(masks=[r"run-\d+"]).key
    for make in (
        lambda text: post(CHAT, chat(text)),
        lambda text: post(f"/find?q={text}", b""),
        lambda text: post("/upload", b"\xff" + text.encode()),
    ):
        assert masking(make("a run-1 b")) == masking(make("a run-22 b"))
        others = ["a run-1 b", "a run-1 c", "a  b", "run-1a  b", "a ⟦masked⟧ b"]
        assert len({masking(make(text)) for text in others}) == len(others)


@pytest.mark.parametrize("path", ["", "$", "*", "a[", "a[x]", "a.", "a b", 'a["\\x"]', "a...b"])
def test_a_bad_path_is_refused(path):
    with pytest.raises(RetapeError, match=r"--ignore-path .*such as metadata\.trace_id"):
        Matcher([path])


@pytest.mark.parametrize("mask", ["(", "[a", "*", "", ".*", "(?P<a", "a{2,1}"])
def test_a_bad_mask_is_refused(mask):
    with pytest.raises(RetapeError, match=r"--mask .*(not a regular expression|matches empty)"):
        Matcher(masks=[mask])


RUNAWAY = r"(a|aa)+\1(?=b)c"


def test_a_mask_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr(user_patterns, "PATTERN_SECONDS", 0.05)
    with pytest.raises(LimitExceeded, match="was stopped"):
        Matcher(masks=[RUNAWAY]).key(post(CHAT, chat("a" * 90 + "bc")))


def test_rules_apply_to_an_old_recording_and_a_runaway_fails_the_run(tape):
    with Provider() as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        proxy.ask(CHAT, chat("run-1", trace="a"))
    rules = ("--ignore-path", "trace", "--mask", r"run-\d", "--mask", RUNAWAY)
    with Proxy("replay", tape, *rules) as proxy:
        assert proxy.ask(CHAT, chat("run-2", trace="b")).body == b"answer 1"
        assert b"was stopped" in proxy.ask(CHAT, chat("a" * 90 + "bc")).body
        assert proxy.stop() != 0
    refused = retape("replay", tape, "--mask", "(", "--", "true")
    assert refused.returncode == 2
    assert "is not a regular expression" in refused.stderr


def test_the_manuals_new_agent_is_enough_for_its_folder_to_vary(monkeypatch):
    example = (ROOT / "docs/matching.md").read_text().split("```python")[1].split("```")[0]
    monkeypatch.setattr(agents, "AGENTS", (eval(example, vars(agents).copy()),))
    monkeypatch.setattr(matching, "_built_in", matching._built_in.__wrapped__)

    def in_(folder):
        body = chat(f"Read {folder}/a", system=f"<workspace>{folder}</workspace>")
        return Matcher().key(post("/v1/messages", body))

    assert in_("/srv/one") == in_("/srv/two")
