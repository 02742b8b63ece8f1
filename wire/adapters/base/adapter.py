"""All that retape knows about one protocol.

A dialect is what the JSON says, an envelope is how a provider carries that JSON over HTTP, and a
framing is how a body divides into events. No field has a default, so that leaving one out is a
type error. Declaring an adapter imports little: its reader and writer load on first use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...stream.grammar import Grammar
from .envelope import Envelope
from .places import Places

if TYPE_CHECKING:
    from .codec import Codec


class Contract(NamedTuple):
    """Where the protocols' promises differ, in terms that a neutral rule can ask about."""

    # What ends a stream, as a finding names it.
    terminal: str
    # Whether that is an event of its own, after the stop reason.
    has_end_marker: bool
    # Whether clients run a turn's calls only when its stop reason says that it has some.
    stop_announces_calls: bool
    # Whether results must come straight after the turn that asked for them.
    results_adjacent: bool
    # Whether a result may name its call by the tool's name and its order alone.
    ids_optional: bool
    # Whether it may name its call by its order alone.
    order_suffices: bool
    # Whether signed reasoning must come back with the calls that followed it.
    reasoning_with_calls: bool
    # Whether a call with no arguments may leave them out.
    arguments_optional: bool
    # Whether a request can demand a call.
    forces_calls: bool
    # Whether its providers leave out empty content, and usage. If not, its SDK may need them.
    content_optional: bool
    usage_optional: bool


class StoredHistory(NamedTuple):
    """How a provider continues from an earlier response that a request names by id."""

    # Whether every server of the protocol must support it.
    required: bool
    # Whether the tools and instructions of the earlier request carry over.
    inherits_setup: bool
    # The refusal of an unknown id, on which an SDK sends the whole history again.
    unknown_status: int
    unknown_code: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect:
    """The JSON of one protocol's requests, responses and events."""

    # The protocol's name in flags and reports, and its name in the provider's documentation.
    name: str
    title: str
    # A pattern for its names in model lists, such as "chat_completions" or "/v1/messages".
    listed_as: str
    contract: Contract
    places: Places
    grammar: Grammar
    # None where each request must hold the whole history.
    history: StoredHistory | None
    load: Callable[[], "Codec"]

    @cached_property
    def codec(self) -> "Codec":
        return self.load()


@dataclass(frozen=True, slots=True, eq=False)
class Adapter:
    """A dialect in an envelope."""

    # The dialect's name, unless the envelope is another provider's.
    name: str
    dialect: Dialect
    envelope: Envelope

    @property
    def protocol(self) -> str:
        return self.dialect.name
