"""Finds many fixed strings in one pass, at several gigabytes a second."""

from collections.abc import Callable, Iterable
from operator import itemgetter

from ahocorasick_rs import BytesAhoCorasick, MatchKind

# Gives the index of the pattern, the start and the end of each match.
Scanner = Callable[[bytes], list[tuple[int, int, int]]]

# Where the patterns have few different rare bytes, the library hops from one such byte to the
# next. In JSON that is a quote or a colon, and thirty times slower than its vector search.
_DECOYS = [bytes([byte]) * 8 for byte in (0xC0, 0xC1, 0xF5, 0xF6)]
# Up to this many patterns, hopping between first bytes that are rare in text is the faster way.
_FEW = 3
# With the decoys, the most that the vector search takes. Past that, a scan is ten times slower.
PATTERNS_AT_ONCE = 60
_PATTERN = itemgetter(0)


def scanner(patterns: Iterable[bytes]) -> Scanner:
    """Matches do not overlap: the leftmost wins, and then the longest."""
    wanted = list(patterns)
    if len(wanted) == 1 or (len(wanted) <= _FEW and not any(p[:1].isalnum() for p in wanted)):
        return BytesAhoCorasick(wanted, MatchKind.LeftmostLongest).find_matches_as_indexes
    find = BytesAhoCorasick([*wanted, *_DECOYS], MatchKind.LeftmostLongest).find_matches_as_indexes
    limit = len(wanted)

    def scan(data: bytes) -> list[tuple[int, int, int]]:
        matches = find(data)
        if matches and max(map(_PATTERN, matches)) >= limit:
            return [match for match in matches if match[0] < limit]
        return matches

    return scan
