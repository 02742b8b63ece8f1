"""The adapter for Bedrock's Converse."""

from typing import TYPE_CHECKING

from ...stream.grammar import Grammar, ends_after_all
from ..base.adapter import Adapter, Contract, Dialect
from ..base.places import Places
from .envelope import ENVELOPE

if TYPE_CHECKING:
    from ..base.codec import Codec

# A stream has ended when both have come. The first has the stop reason, and the other the usage.
CLOSING = ("messageStop", "metadata")


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(request, response.ConverseAssembler, response.STOPS, write, edit.ConverseEditor())


DIALECT = Dialect(
    name="bedrock-converse",
    title="Converse",
    listed_as=r"converse",
    contract=Contract(
        terminal="metadata",
        has_end_marker=True,
        stop_announces_calls=True,
        results_adjacent=True,
        ids_optional=False,
        order_suffices=False,
        reasoning_with_calls=True,
        arguments_optional=True,
        forces_calls=True,
        content_optional=False,
        usage_optional=False,
    ),
    places=Places(
        bookkeeping=("requestMetadata",),
        instructions=("system", "messages[role=system]"),
        tools="toolConfig",
        model_output=("messages[role=assistant]",),
        arguments=("messages[role=assistant].content[*].toolUse.input",),
        call_ids=(),
    ),
    grammar=Grammar(
        end=ends_after_all(*CLOSING),
        fragment_keys=("text", "input"),
        sequence_key="",
        padding=("p",),
    ),
    history=None,
    load=_load,
)
ADAPTER = Adapter(DIALECT.name, DIALECT, ENVELOPE)
