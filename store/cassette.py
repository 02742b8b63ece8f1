"""A cassette as its readers see it, whatever file or format version it came from."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from ..wire.http.exchange import Exchange, Execution, Headers, Request, Response

# In the `meta` of a run whose agent a fault sent Ctrl-C: when, in Unix time.
INTERRUPTED_AT = "interrupted-at"


class ExchangeReader(Sequence[Exchange]):
    """The exchanges of a cassette in order of arrival, whose halves can be loaded apart.

    Each format version of the `.tape` file has one implementation, and nothing else in retape
    depends on which it is.
    """

    # Each of these has one item for each exchange, and is read without loading a body.
    routes: Sequence[str]
    urls: Sequence[str]
    starts: Sequence[float | None]
    # Whether they are in a `.tape` file. Any other file was redacted as it was opened.
    on_tape = False
    # Whether they may hold secrets that an earlier release did not find.
    stale = False

    @abstractmethod
    def request(self, index: int) -> Request: ...

    @abstractmethod
    def response(self, index: int) -> Response: ...

    def request_headers(self, index: int) -> Headers:
        return self.request(index).headers

    def stored_keys(self, rules: str) -> Sequence[bytes | None]:
        """Each exchange's key, where one was stored under these matching rules."""
        return [None] * len(self)

    @overload
    def __getitem__(self, index: int) -> Exchange: ...
    @overload
    def __getitem__(self, index: slice) -> list[Exchange]: ...
    def __getitem__(self, index: int | slice) -> Exchange | list[Exchange]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return Exchange(self.request(index), self.response(index), self.starts[index])

    def __len__(self) -> int:
        return len(self.urls)


class _InMemory(ExchangeReader):
    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._exchanges = exchanges
        self.routes = [each.request.route for each in exchanges]
        self.urls = [each.request.url for each in exchanges]
        self.starts = [each.started for each in exchanges]

    def request(self, index: int) -> Request:
        return self._exchanges[index].request

    def response(self, index: int) -> Response:
        return self._exchanges[index].response


@dataclass
class Cassette:
    """One recorded run: its exchanges, its tools' executions and notes about it."""

    # The path as it was given.
    name: str
    # In order of arrival. A `.tape` file loads each one when it is asked for.
    exchanges: Sequence[Exchange]
    executions: list[Execution] = field(default_factory=list[Execution])
    # JSON values about the run as a whole, such as its routes and working folder.
    meta: dict[str, Any] = field(default_factory=dict[str, Any])

    def reader(self) -> ExchangeReader:
        exchanges = self.exchanges
        return exchanges if isinstance(exchanges, ExchangeReader) else _InMemory(exchanges)
