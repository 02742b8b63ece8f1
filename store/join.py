"""Several cassettes as one."""

from collections.abc import Sequence

from .cassette import Cassette


def joined(name: str, sources: Sequence[Cassette]) -> Cassette:
    """In the order given. Where their notes about the run differ, the first one's stand."""
    return Cassette(
        name,
        [exchange for source in sources for exchange in source.exchanges],
        [execution for source in sources for execution in source.executions],
        {key: value for source in reversed(sources) for key, value in source.meta.items()},
    )
