"""What a usage object says besides its input and output counters."""

from ..json.shapes import as_object

# Messages and Converse count the input that their cache read or wrote apart from the rest.
_CACHE_COUNTERS = (
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "cacheReadInputTokens",
    "cacheWriteInputTokens",
)


def counts_cached_input(usage: object) -> bool:
    return any(map(as_object(usage).get, _CACHE_COUNTERS))
