import random
import re

import pytest

from retape.wire.framing import sse
from retape.wire.framing.framer import Framing
from retape.wire.framing.frames import event_ends, split

SSE = sse.SseFramer()


def dispatched(body):
    return [(e.name, e.data) for e in SSE.split(body) if e.whole and e.data is not None]


def by_the_standard(body):
    """The WHATWG algorithm, line by line."""
    events, name, data = [], b"", []
    for line in re.split(rb"\r\n|\r|\n", body.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        field, _, value = line.partition(b":")
        if not line:
            events += [(name.decode(errors="replace"), b"\n".join(data))] if data else []
            name, data = b"", []
        elif field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    return events


def random_stream(rng):
    pieces = [b"\n", b"\n", b"\r", b"\r\n", b"data:", b"data: ", b"data", b"event: e", b":", b" "]
    pieces += [b"x", "é".encode(), b"id: 1", b"\xef\xbb\xbf", b"\t", b"\x0c", b"\xe2\x80\xa8"]
    return b"".join(rng.choices(pieces, k=rng.randrange(30)))


@pytest.mark.parametrize(
    ("body", "events"),
    [
        (b"data: a\ndata: b\n\n", [("", b"a\nb")]),
        (b"\xef\xbb\xbfevent: e\r\ndata:  a\r\n\r\n", [("e", b" a")]),
        (b"data\r\rdata\rdata\r\rdata:", [("", b""), ("", b"\n")]),
        (b": ping\n\nevent: lost\n\ndata: a\n\n", [("", b"a")]),
        (b"data: unfinished\n", []),
        (b" data: a\n\n", []),
    ],
)
def test_examples(body, events):
    assert dispatched(body) == events


def test_agrees_with_the_standard():
    rng = random.Random(1)
    for _ in range(5000):
        body = random_stream(rng)
        assert dispatched(body) == by_the_standard(body), body
        if b"\r" not in body:
            events = SSE.split(body)
            starts = [0, *(event.end for event in events)]
            assert [sse.event_at(body, start) for start in starts] == [*events, None], body


def test_the_quick_way_to_the_ends_agrees_with_the_standard():
    rng = random.Random(2)
    for _ in range(2000):
        body = random_stream(rng)
        ends, at, in_block = [], 0, False
        for line in body.splitlines(keepends=True):
            at += len(line)
            ends += [at] * (in_block and not line.strip(b"\r\n"))
            in_block = bool(line.strip(b"\r\n"))
        # The last event takes in whatever follows it.
        ends = [*ends, len(body)] if in_block else [*ends[:-1], len(body)] if ends else []
        assert event_ends(body, Framing.SSE) == ends, body


@pytest.mark.parametrize("framing", list(Framing))
def test_events_tile_the_body(framing):
    rng = random.Random(2)
    for _ in range(1000):
        body = random_stream(rng)
        events = split(body, framing)
        assert not events or b"".join(body[e.start : e.end] for e in events) == body


def test_other_framings():
    array = b'[{"a": "]"}\r\n,\r\n{"b": [1]}\r\n,{"c'
    assert [(e.data, e.whole) for e in split(array, Framing.JSON_ARRAY)] == [
        (b'{"a": "]"}', True),
        (b'{"b": [1]}', True),
        (b'{"c', False),
    ]
    assert [e.data for e in split(b'{"a":1}\r\n\n{"b":2}\n', Framing.NDJSON)] == [
        b'{"a":1}',
        b'{"b":2}',
    ]
