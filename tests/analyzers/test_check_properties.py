"""Seeded properties: no input crashes a reader or a rule, and shortcuts change nothing."""

import json
import random
from dataclasses import replace

import pytest
from support import logged_exchanges, needs_shared, traffic_files
from support.broken_traffic import (
    ALL,
    CHAT,
    OVER_SSE,
    PROSE,
    Stream,
    call,
    exchange,
    findings,
    other_call,
    results,
    said,
    with_response,
)
from support.check_scenarios import SCENARIOS
from support.faulty_runs import THOUGHT

from retape.report.html.events import events_of
from retape.wire.reader import event_labels, read_response

ODD = [None, True, -1, 0, 1, 2**70, 1.5, "", "x", "\ud83d", [], [None], [{}], {}, {"type": []}]


def rich(protocol, stream=True):
    history = [said(THOUGHT, call("call_0")), results(call("call_0"))]
    return exchange(protocol, THOUGHT, PROSE, call(), other_call(), history=history, stream=stream)


def places(value):
    members = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, member in members:
        yield value, key
        yield from places(member)


def mutate(value, rng):
    for _ in range(rng.randint(1, 3)):
        if not (found := list(places(value))):
            return
        holder, key = rng.choice(found)
        donor, donor_key = rng.choice(found)
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(rng.choice([*ODD, *[donor[donor_key]] * 4])))


def mutated_events(sent, rng):
    payloads = [payload for payload in Stream(sent).payloads if payload]
    mutate(payloads, rng)
    if rng.random() < 0.2:
        rng.shuffle(payloads)
    form = b"event: e\ndata: %s\n\n" if b"data:" in sent.response.body else b"%s"
    return with_response(sent, body=b"".join(form % json.dumps(p).encode() for p in payloads))


def mutated_bytes(sent, rng):
    body = sent.response.body
    at = rng.randrange(len(body))
    filler = rng.choice([b"", b"\n", b"\n\n", b"\r", b'"', b"\\", b"\xff", b"7", b"\x01"])
    return with_response(sent, body=body[:at] + filler + body[at + rng.choice([0, 1, 300, 9999]) :])


def mutated_request(sent, rng):
    body = json.loads(sent.request.body)
    mutate(body, rng)
    return replace(sent, request=replace(sent.request, body=json.dumps(body).encode()))


def essence(reading):
    if reading is None:
        return None
    calls = [(c.state, c.opened, c.done, c.damaged) for c in reading.calls]
    return reading.turn, len(reading.raw), reading.terminal, reading.observations, calls


def assert_skimming_agrees(sent):
    full = read_response(sent.request, sent.response)
    skimmed = read_response(sent.request, sent.response, skim=True)
    assert essence(skimmed) == essence(full)
    assert events_of(sent, skimmed) == events_of(sent, full)
    assert full is None or len(event_labels(full)) == len(full.raw)


@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.parametrize("mutation", [mutated_events, mutated_bytes, mutated_request])
def test_mutated_traffic_crashes_nothing(protocol, mutation, rounds=250):
    rng = random.Random(f"{protocol} {mutation.__name__}")
    originals = rich(protocol), rich(protocol), rich(protocol, stream=False)
    noticed = 0
    for _ in range(rounds):
        sent = mutation(rng.choice(originals), rng)
        assert_skimming_agrees(sent)
        noticed += bool(findings([sent, sent]))
    assert noticed > rounds / 10


def test_skimming_agrees_on_every_scenario():
    for _, protocol, build in SCENARIOS:
        built = build(protocol)
        for sent in built if isinstance(built, list) else [built]:
            assert_skimming_agrees(sent)


@pytest.mark.parametrize("echo", [rb'"a\"\n"', rb'"\x"', b'"\x01"'])
def test_skimming_agrees_where_a_choice_says_its_delta_again(echo):
    sent = exchange(CHAT, PROSE)
    head, _, tail = sent.response.body.rpartition(b'"delta":{"content"')
    head = head.replace(b'"delta":', b'"text":"a","delta":')
    body = b'%s"text":%s,"delta":{"content"%s' % (head, echo, tail)
    assert_skimming_agrees(with_response(sent, body=body))


@needs_shared
def test_skimming_agrees_on_real_traffic():
    for path in traffic_files():
        for sent in logged_exchanges(path):
            assert_skimming_agrees(sent)


@pytest.mark.parametrize("protocol", OVER_SSE)
def test_chunking_and_line_ends_change_nothing(protocol):
    rng = random.Random(protocol)
    sent = Stream(rich(protocol)).put("stop", "eos").done()
    expected = findings(sent)
    assert expected
    for line_end in (b"\n", b"\r\n", b"\r"):
        body = b"\xef\xbb\xbf" + sent.response.body.replace(b"\r\n", b"\n").replace(b"\n", line_end)
        ends = [*sorted(rng.sample(range(1, len(body)), 40)), len(body)]
        chunks = [(end, float(end)) for end in ends]
        assert findings(with_response(sent, body=body, chunks=chunks)) == expected


@pytest.mark.parametrize("protocol", ALL)
def test_a_stream_cut_at_any_byte_before_its_stop_reason_is_one_error(protocol):
    sent = rich(protocol)
    reading = read_response(sent.request, sent.response)
    for end in range(0, reading.raw[reading.stopped - 1].end - 4, 37):
        found = findings(with_response(sent, body=sent.response.body[:end]))
        assert [finding.rule.id for finding in found] == ["stream-truncated"]


@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.parametrize("depth", [300, 900, 100_000])
def test_deep_json_crashes_nothing(protocol, depth):
    sent = Stream(exchange(protocol, call(), stream=False)).put("arguments", "DEEP").done()
    body = sent.response.body.replace(b'"DEEP"', b'{"a":' * depth + b"1" + b"}" * depth)
    assert any(f.severity == "error" for f in findings(with_response(sent, body=body)))
