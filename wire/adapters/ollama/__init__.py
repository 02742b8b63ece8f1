"""The adapter for Ollama's own chat and generate."""

from typing import TYPE_CHECKING

from ...stream.grammar import Grammar, ends_at_flag
from ..base.adapter import Adapter, Contract, Dialect
from ..base.places import Places
from .envelope import ENVELOPE

if TYPE_CHECKING:
    from ..base.codec import Codec


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(request, response.LineAssembler, response.STOPS, write, edit.LineEditor())


DIALECT = Dialect(
    name="ollama",
    title="Ollama's chat and generate",
    listed_as=r"ollama|/api/chat",
    contract=Contract(
        terminal='"done":true',
        has_end_marker=False,
        stop_announces_calls=False,
        results_adjacent=False,
        ids_optional=True,
        order_suffices=True,
        reasoning_with_calls=False,
        arguments_optional=True,
        forces_calls=False,
        content_optional=False,
        usage_optional=True,
    ),
    places=Places(
        bookkeeping=("keep_alive",),
        instructions=("system", "messages[role=system]"),
        tools="tools",
        model_output=("messages[role=assistant]",),
        arguments=("messages[role=assistant].tool_calls[*].function.arguments",),
        call_ids=("messages[*].tool_calls[*].id", "messages[*].tool_call_id"),
    ),
    grammar=Grammar(
        end=ends_at_flag("done"),
        fragment_keys=("content", "thinking", "response"),
        sequence_key="",
        padding=("created_at",),
    ),
    history=None,
    load=_load,
)
ADAPTER = Adapter(DIALECT.name, DIALECT, ENVELOPE)
