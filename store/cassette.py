"""A cassette as its readers see it, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..wire.http.exchange import Exchange, Execution


@dataclass
class Cassette:
    # The path as it was given.
    name: str
    # In order of arrival. A `.tape` file loads each one when it is asked for.
    exchanges: Sequence[Exchange]
    executions: list[Execution] = field(default_factory=list[Execution])
    # JSON values about the run as a whole, such as its routes and working folder.
    meta: dict[str, Any] = field(default_factory=dict[str, Any])
