"""A miss names the recording that a person would, and offers only rules that work."""

import json
import shlex
import tomllib
from dataclasses import replace

import pytest
from support import CHAT, Provider, Proxy, chat
from support.agent_requests import HERE, THERE, gemini_cli, opencode_chat, post

from retape.replay.library import Library
from retape.replay.match.keys import Matcher
from retape.replay.miss.explanation import MissExplainer
from retape.store.cassette import Cassette
from retape.wire.http.exchange import Exchange, Response

UUIDS = ["123e4567-e89b-12d3-a456-426614174000", "00000000-aaaa-4bbb-8ccc-0123456789ab"]
CITIES = ["Oslo", "Lima", "Pune", "Kyiv"]


def explain(recorded, received, matcher=None):
    matcher = matcher or Matcher()
    cassette = Cassette("c.tape", [Exchange(request, Response(200)) for request in recorded])
    return MissExplainer(Library([cassette], matcher)).explain(matcher.normalise(received))


def conversation(city, turns, system="Be brief.", ask="Weather in {}?", last=None):
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": ask.format(city)},
    ]
    for turn in range(turns):
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"{city}{turn}"}]},
            {"role": "tool", "content": last if last and turn == turns - 1 else "sunny"},
        ]
    return post(CHAT, {"model": "m", "messages": messages})


@pytest.mark.parametrize(
    ("received", "turns", "place"),
    [
        (conversation("Pune", 0, ask="The weather in {}? Thanks"), 0, "messages[1].content"),
        (conversation("Pune", 2, last="rain"), 2, "messages[5].content"),
        (conversation("Pune", 4), 3, "messages[8]"),
        (conversation("Pune", 1, system="Be long."), 1, "messages[0].content"),
        (conversation("Pune", 0, system="Be long."), 0, "messages[0].content"),
    ],
)
def test_the_nearest_is_the_one_a_person_would_pick(received, turns, place):
    miss = explain([conversation(city, n) for city in CITIES for n in range(4)], received)
    assert miss.nearest.index == CITIES.index("Pune") * 4 + turns
    assert miss.differences[0].place == place
    assert miss.suggestion is None


def test_long_prompts_from_one_template_are_told_apart():
    filler = " ".join(f"w{number}" for number in range(500))
    recorded = [post(CHAT, chat(f"{filler} about {city} {filler} v1")) for city in CITIES]
    assert (
        explain(recorded, post(CHAT, chat(f"{filler} about Pune {filler} v2"))).nearest.index == 2
    )


def test_each_recording_is_read_once_however_many_requests_miss():
    class Counting(Matcher):
        calls = 0

        def normalise(self, request):
            self.calls += 1
            return super().normalise(request)

    matcher = Counting()
    exchanges = [Exchange(conversation(f"town{n}", 0), Response(200)) for n in range(10_000)]
    explainer = MissExplainer(Library([Cassette("c", exchanges)], matcher))
    matcher.calls = 0
    for number in (7, 9_876, 5_000):
        received = matcher.normalise(conversation(f"town{number}", 0, ask="Snow in {}?"))
        assert explainer.explain(received).nearest.index == number
    assert matcher.calls < 10_100


def asking(template, *values):
    return [post(CHAT, chat(template.format(value))) for value in values]


DRIFTS = {
    "a UUID": asking("It's (run) id: {}. Go", *UUIDS),
    "a whole message": asking("{}", *UUIDS),
    "after a quote": asking("Bob's '{}'", *UUIDS),
    "on its own line": asking("Ticket\n{}", *UUIDS),
    "a timestamp": asking("Now: {}", "2027-01-02T09:00:00Z", "2027-02-03T10:11:12.5+01:00"),
    "a date": asking("Today is {}.", "Saturday, January 2, 2027", "Friday, May 14, 2027"),
    "an epoch": asking('{{"at": {}}}', 1798873554, 1798873999),
    "ls -l": asking("-rw-r--r-- 1 a a 3 {} note", "Jan  2 09:51", "Feb 13 10:02"),
    "a temporary folder": asking("Read /tmp/{}/a", "tmpab12_xyz", "tmpzzzz0000"),
    "an id field": [post(CHAT, chat("a", metadata={"trace.x_id": n})) for n in (1, 2)],
    "a new id field": [post(CHAT, chat("a")), post(CHAT, chat("a", metadata={"requestId": "b"}))],
    "ids in a list": [post(CHAT, {"messages": [{"id": n}, {"id": n + n}]}) for n in "ab"],
    "both kinds": [post(CHAT, chat(f"id {each}", run_id=each)) for each in UUIDS],
    "a query": [post(f"/find?q={each}", b"") for each in UUIDS],
    "a listing": [gemini_cli(HERE), gemini_cli(replace(THERE, listing="├───a\n└───b.tape"))],
    "git": [gemini_cli(HERE), gemini_cli(replace(THERE, git=True))],
    "git, shell": [opencode_chat(HERE), opencode_chat(replace(THERE, git=True, shell="sh"))],
}


@pytest.mark.parametrize("name", DRIFTS)
def test_the_suggested_flags_and_settings_make_it_match(name):
    recorded, received = DRIFTS[name]
    flags, _, *lines = str(explain([recorded], received).suggestion).splitlines()[1:]
    words = shlex.split(flags)
    table = tomllib.loads("\n".join(lines))
    pairs = [(f"--{setting}", value) for setting in table for value in table[setting]]
    assert list(zip(words[::2], words[1::2], strict=True)) == pairs
    matcher = Matcher(table.get("ignore-path", ()), table.get("mask", ()))
    assert matcher.key(recorded) == matcher.key(received)
    edited = json.loads(received.body or b"{}") | {"model": "another"}
    assert matcher.key(recorded) != matcher.key(replace(received, body=json.dumps(edited).encode()))


def test_a_suggested_mask_is_anchored_and_keeps_the_rules_in_force():
    recorded, received = asking("run {}, order " + UUIDS[0], *UUIDS)
    masks = explain([recorded], received, Matcher(masks=["old"])).suggestion.settings["mask"]
    assert masks[0] == "old"
    another_order = post(CHAT, chat(f"run {UUIDS[1]}, order {UUIDS[1]}"))
    assert Matcher(masks=masks).key(recorded) != Matcher(masks=masks).key(another_order)


@pytest.mark.parametrize(
    "pair",
    [
        asking("Pay {} euros", 10, 20),
        asking("{}", f"Get {UUIDS[0]}", f"Delete {UUIDS[1]}"),
        [post("/v1/responses", {"previous_response_id": name}) for name in "ab"],
        [post(CHAT, chat("a", run_id=n, temperature=n)) for n in (0, 1)],
    ],
)
def test_a_real_change_gets_no_suggestion(pair):
    assert explain(pair[:1], pair[1]).suggestion is None


def test_the_line_from_a_real_miss_works_in_the_settings_file(tape, tmp_path):
    recorded, received = DRIFTS["both kinds"]
    with Provider() as provider, Proxy("record", tape, "--upstream", provider.url) as proxy:
        proxy.ask(CHAT, recorded.body)
    with Proxy("replay", tape, cwd=tmp_path) as proxy:
        message = json.loads(proxy.ask(CHAT, received.body).body)["error"]["message"]
    lines = [line for line in message.splitlines() if " = [" in line]
    (tmp_path / "retape.toml").write_text("\n".join(lines))
    with Proxy("replay", tape, cwd=tmp_path) as proxy:
        assert proxy.ask(CHAT, received.body).body == b"answer 1"


@pytest.mark.parametrize(
    ("recorded", "received"),
    [
        ("=== 3 passed, 1 failed in 0.12s ===", "=== 3 passed, 1 failed in 1.07s ==="),
        ("Ran 3 tests in 0.003s\n\nOK", "Ran 3 tests in 0.011s\n\nOK"),
        (
            "--- PASS: TestAdd (0.00s)\nok  \tshop\t0.003s",
            "--- PASS: TestAdd (0.01s)\nok  \tshop\t0.2s",
        ),
        (
            "  ✓ adds (3 ms)\n  ✓ sums\n3 passed\nTime:  0.41 s, estimated 1 s",
            "  ✓ adds\n  ✓ sums (12 ms)\n3 passed\nTime:  1.2 s",
        ),
        ("# pass 3\n# duration_ms 41.7", "# pass 3\n# duration_ms 52.03"),
        ("3: <shop.Cart object at 0x7f3a9c1d2e50>", "3: <shop.Cart object at 0x7fe01b44a090>"),
    ],
)
def test_noise_in_a_tools_output_is_offered_a_mask_that_keeps_the_outcome(recorded, received):
    old, new = (conversation("Oslo", 1, last=text) for text in (recorded, received))
    matcher = Matcher(masks=explain([old], new).suggestion.settings["mask"])
    assert matcher.key(old) == matcher.key(new)
    worse = conversation("Oslo", 1, last="Failed. " + received)
    assert matcher.key(old) != matcher.key(worse)
    assert explain([old], worse).suggestion is None
