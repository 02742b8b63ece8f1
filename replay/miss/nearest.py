"""Finds the recording that a request was most likely meant to match."""

from dataclasses import dataclass
from heapq import nlargest
from typing import Any, cast

from ...wire.json.exact import dumps
from ..library import Library, RecordedExchange
from ..match.keys import Normal

# From each end of a member's last element.
_BYTES_SKETCHED = 400
# This many are read again in full, where the sketches cannot tell them apart.
_FINALISTS = 16
_PUNCTUATION = bytes.maketrans(b'"\\,.:;{}[]()', b" " * 12)


@dataclass(frozen=True, slots=True)
class _Sketch:
    """Enough of a request to rank it, without its text."""

    operation: tuple[str, str]
    # A hash for each member of the body, or for each element where the member is a list.
    pieces: tuple[int, ...]
    # The ends of each member's last element, which is where conversations differ most.
    ends: tuple[bytes, ...]


class NearestFinder:
    """Ranks a library's recordings by how much they resemble a request."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._sketches: dict[RecordedExchange, _Sketch] = {}
        # Recordings have most of these in common.
        self._ends: dict[bytes, bytes] = {}

    def nearest(self, received: Normal) -> tuple[RecordedExchange, Normal]:
        """First by the messages and settings in common, then by words. Unplayed ones win ties."""
        wanted = self._sketch(received)
        tied = self._same_shape(wanted)
        words = _words(b" ".join(wanted.ends))

        def by_ends(recording: RecordedExchange) -> tuple[float, bool]:
            ends = b" ".join(self._sketches[recording].ends)
            return _overlap(words, _words(ends)), not recording.plays

        finalists = [
            (each, self._library.normal(each)) for each in nlargest(_FINALISTS, tied, by_ends)
        ]
        everything = _all_words(received)
        return max(finalists, key=lambda each: _overlap(everything, _all_words(each[1])))

    def _same_shape(self, wanted: _Sketch) -> list[RecordedExchange]:
        if not self._sketches:
            self._sketch_library()
        pieces = set(wanted.pieces)

        def closeness(sketch: _Sketch) -> tuple[bool, int]:
            # An extra piece costs less than a shared one gains, so a longer history wins ties.
            shared = 3 * len(pieces.intersection(sketch.pieces)) - len(sketch.pieces)
            uneven = abs(len(sketch.pieces) - len(wanted.pieces))
            return sketch.operation == wanted.operation, shared - uneven

        scores = [closeness(sketch) for sketch in self._sketches.values()]
        best = max(scores)
        return [each for each, score in zip(self._sketches, scores, strict=True) if score == best]

    def _sketch_library(self) -> None:
        by_key: dict[bytes, _Sketch] = {}
        for recording in self._library.recordings:
            if recording.key not in by_key:
                by_key[recording.key] = self._sketch(self._library.normal(recording))
        self._sketches = {each: by_key[each.key] for each in self._library.recordings}

    def _sketch(self, request: Normal) -> _Sketch:
        body = request.body
        members = cast(dict[str, Any], body) if isinstance(body, dict) else {"": body}
        pieces = {hash(tuple(request.query)): None}
        ends: list[bytes] = []
        for name, value in members.items():
            text = b""
            for position, element in enumerate(_elements(value)):
                text = _text(element)
                # A message that is said again is a piece of its own.
                piece = hash((name, text))
                pieces[hash((piece, position)) if piece in pieces else piece] = None
            if len(text) > 2 * _BYTES_SKETCHED:
                text = text[:_BYTES_SKETCHED] + b" " + text[-_BYTES_SKETCHED:]
            ends.append(self._ends.setdefault(text, text) if not self._sketches else text)
        return _Sketch((request.method, request.operation), tuple(pieces), tuple(ends))


def _elements(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else [value]


def _text(value: Any) -> bytes:
    return value if isinstance(value, bytes) else dumps(value, sort_keys=True)


def _words(text: bytes) -> set[bytes]:
    return set(text.translate(_PUNCTUATION).split())


def _all_words(request: Normal) -> set[bytes]:
    return _words(b" ".join([request.operation.encode(errors="replace"), _text(request.body)]))


def _overlap(one: set[bytes], other: set[bytes]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared or 1)
