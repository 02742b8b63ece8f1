"""One exchange in full, as a transcript's reader is given it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..wire.adapters.base.adapter import Contract
from ..wire.http.exchange import Exchange
from ..wire.neutral.model import Conversation, Message, Turn
from ..wire.reader import Reading
from .history import History, Pair, PairedResult
from .model import Attempt, IssuedCall


@dataclass(slots=True, eq=False)
class StoredTurn:
    """A response as the provider stores it, however many attempts it took to fetch."""

    # The attempt that asked for it, and the latest that brought it.
    first: Attempt
    latest: Attempt
    # The stored response that it continues.
    earlier: "StoredTurn | None"
    calls: list[IssuedCall] = field(default_factory=list[IssuedCall])
    # False while the provider may know more of it than the client was sent.
    whole: bool = False


@dataclass(slots=True)
class ParsedExchange:
    """An exchange with its bodies read, and its place in its conversation.

    The transcript keeps only its `attempt`. Its `history` is valid until the next exchange is read.
    """

    attempt: Attempt
    exchange: Exchange
    # None where the request, or the response, is not a model call's or cannot be read.
    conversation: Conversation | None
    reading: Reading | None
    history: History
    # The stored response that the request continues, and the one that its own response is.
    continues: StoredTurn | None = None
    stored: StoredTurn | None = None
    # What it adds to the history of the request before it. All of it, if it extends none.
    new_messages: list[Message] = field(default_factory=list[Message])
    new_pairs: list[Pair] = field(default_factory=list[Pair])
    new_results: list[PairedResult] = field(default_factory=list[PairedResult])

    @property
    def asked(self) -> Conversation:
        """The request. One that cannot be read counts as one whose history is hidden."""
        return self.conversation or Conversation(hidden_history=True)

    @property
    def turn(self) -> Turn:
        """The response. One that cannot be read counts as an empty one."""
        return self.attempt.turn or Turn()

    @property
    def contract(self) -> Contract:
        adapter = self.exchange.request.endpoint.adapter
        assert adapter, "only a model call has a contract"
        return adapter.dialect.contract

    def answered_calls(self) -> Iterator[IssuedCall]:
        """Every call whose result the model is given, by the request or by the provider."""
        yield from (pair.issued for pair in self.history.pairs if pair.issued and pair.result)
        stored = self.continues.earlier if self.continues else None
        while stored:
            yield from stored.calls
            stored = stored.earlier
