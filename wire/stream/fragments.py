"""Finds a stream's text fragments in raw bytes, for the redactor, without parsing the stream."""

import re
from collections import defaultdict

from ..adapters.registry import ADAPTERS
from ..json.spans import Span
from ..text.scanner import scanner

_STRING = rb'": ?"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
# In traffic of no known protocol, such as the older completion APIs.
_OPAQUE_KEYS = (
    "content text response thinking input completion delta partial_json generation outputText"
)
_DELTA_FIELDS: dict[str | None, tuple[str, ...]] = {
    None: tuple(_OPAQUE_KEYS.split()),
    **{adapter.protocol: adapter.dialect.grammar.fragment_keys for adapter in ADAPTERS.values()},
}
_FIELDS = sorted({field for fields in _DELTA_FIELDS.values() for field in fields})
# With no opening quote, "content" also finds "reasoning_content", and searches start less often.
_FRAGMENT = {field: re.compile(field.encode() + _STRING) for field in _FIELDS}
# It finds "index", "output_index" and "contentBlockIndex" alike, which say whose fragment it is.
_INDEX = re.compile(rb'ndex": ?(\d+)')
# One scan says which fields hold strings, and whether any index is past the first.
_SIGNS = [
    (sign, b'%s":%s%s' % (name.encode(), space, value))
    for sign, name, value in (
        *((field, field, b'"') for field in _FIELDS),
        ("several", "ndex", b"1"),
        ("several", "ndex", b"2"),
    )
    for space in (b"", b" ")
]
_find_signs = scanner(text for _, text in _SIGNS)


class Fragments:
    """The pieces of text in a stream's deltas, still JSON-escaped."""

    def __init__(self, protocol: str | None, stream: bytes) -> None:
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
