"""Finds a stream's text fragments and its terminal event in raw bytes, without parsing it.

The recorder runs these on everything that it relays, so they are patterns and not adapters.
"""

import re
from collections import defaultdict

from .endpoints import Protocol
from .text.scanner import scanner

Span = tuple[int, int]

_STRING = rb'": ?"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_DELTA_FIELDS: dict[Protocol | None, tuple[str, ...]] = {
    Protocol.OPENAI_CHAT: ("content", "arguments", "reasoning", "refusal", "text", "input"),
    Protocol.OPENAI_RESPONSES: ("delta",),
    Protocol.ANTHROPIC: ("text", "partial_json", "thinking"),
    Protocol.GEMINI: ("text", "stringValue"),
    # Ollama, Bedrock and the older completion APIs.
    None: (
        "content",
        "text",
        "response",
        "thinking",
        "input",
        "completion",
        "delta",
        "partial_json",
        "generation",
        "outputText",
    ),
}
_FIELDS = sorted({field for fields in _DELTA_FIELDS.values() for field in fields})
# With no opening quote, "content" also finds "reasoning_content", and searches start less often.
_FRAGMENT = {field: re.compile(field.encode() + _STRING) for field in _FIELDS}
_INDEX = re.compile(rb'index": ?(\d+)')
# One scan says which fields hold strings, and whether any index is past the first.
_SIGNS = [
    (sign, b'%s":%s%s' % (name.encode(), space, value))
    for sign, name, value in (
        *((field, field, b'"') for field in _FIELDS),
        ("several", "index", b"1"),
        ("several", "index", b"2"),
    )
    for space in (b"", b" ")
]
_find_signs = scanner(text for _, text in _SIGNS)

# A quote inside a JSON string is escaped, so a model's text cannot match these.
_TERMINAL = {
    Protocol.OPENAI_CHAT: re.compile(rb"\[DONE\](?<=[: ]\[DONE\])[ \t]*(?=[\r\n])"),
    Protocol.OPENAI_RESPONSES: re.compile(rb'"type": ?"response\.(?:completed|failed|incomplete)"'),
    Protocol.ANTHROPIC: re.compile(rb'"type": ?"message_stop"'),
    Protocol.GEMINI: re.compile(rb'"finishReason": ?"(?!FINISH_REASON_UNSPECIFIED")\w+"'),
}
# How many objects enclose the real mark. A call's arguments may hold the same member deeper down.
_DEPTHS = {Protocol.OPENAI_RESPONSES: 1, Protocol.ANTHROPIC: 1, Protocol.GEMINI: 2}
_CANDIDATES = re.compile(rb'"candidate(?:C|_c)ount": ?(\d{1,3})')
_ANY_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
# No marker is longer than this.
TERMINAL_MARKER_BYTES = 64


def find_terminal(protocol: Protocol | None, stream: bytes | bytearray, start: int) -> int | None:
    """The offset just past the mark of a terminal event, searching from `start`."""
    depth = _DEPTHS.get(protocol) if protocol else None
    for found in _TERMINAL[protocol or Protocol.OPENAI_CHAT].finditer(stream, start):
        if depth is None or _depth_at(stream, found.start()) == depth:
            return found.end()
    return None


def terminal_marks(protocol: Protocol | None, request: bytes) -> int:
    """How many such marks end the answer to a request. Each of Gemini's candidates has its own."""
    asked = _CANDIDATES.search(request) if protocol is Protocol.GEMINI else None
    return int(asked[1]) if asked else 1


def _depth_at(stream: bytes | bytearray, place: int) -> int:
    # From the start of its event, or of a stream that is one JSON array.
    event = max(0, stream.rfind(b"\n\n", 0, place))
    event = max(event, stream.rfind(b"\r\n\r\n", event, place))
    structure = _ANY_STRING.sub(b"", stream[event:place])
    return structure.count(b"{") - structure.count(b"}")


class Fragments:
    """The pieces of text in a stream's deltas, still JSON-escaped."""

    def __init__(self, protocol: Protocol | None, stream: bytes) -> None:
        signs = {_SIGNS[kind][0] for kind in {found[0] for found in _find_signs(stream)}}
        self._stream = stream
        self._patterns = [_FRAGMENT[field] for field in _DELTA_FIELDS[protocol] if field in signs]
        # Several choices, blocks or calls, whose fragments could alternate.
        self.may_interleave = "several" in signs

    def joined(self) -> bytes:
        """All of them, run together field by field."""
        return b"\n".join([b"".join(field.findall(self._stream)) for field in self._patterns])

    def runs(self, ends: list[int]) -> list[list[Span]]:
        """For each streamed value, where its fragments stand. `ends` are the raw events' ends."""
        stream = self._stream
        runs: dict[tuple[object, ...], list[Span]] = defaultdict(list)
        for start, end in zip([0, *ends], ends, strict=False):
            indexes = _INDEX.findall(stream, start, end)
            for field in self._patterns:
                for found in field.finditer(stream, start, end):
                    runs[field, stream[found.start() - 1], *indexes].append(found.span(1))
        return list(runs.values())
