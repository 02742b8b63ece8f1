"""What a usage object says besides its input and output counters."""

from ..json.shapes import Json


def counts_cached_input(usage: Json) -> bool:
    """Messages counts the input that its cache read or wrote apart from the rest."""
    return bool(usage.get("cache_read_input_tokens") or usage.get("cache_creation_input_tokens"))
