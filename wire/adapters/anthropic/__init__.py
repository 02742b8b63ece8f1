"""The adapter for Anthropic's Messages."""

from typing import TYPE_CHECKING

from ...stream.grammar import Grammar, ends_at
from ..base.adapter import Adapter, Contract, Dialect, StoredHistory
from ..base.places import Places
from .envelope import ENVELOPE

if TYPE_CHECKING:
    from ..base.codec import Codec

TERMINAL = "message_stop"


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(request, response.MessageAssembler, response.STOPS, write, edit.MessageEditor())


DIALECT = Dialect(
    name="anthropic",
    title="Messages",
    listed_as=r"messages|anthropic",
    contract=Contract(
        terminal=TERMINAL,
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
        bookkeeping=("metadata.user_id",),
        instructions=("system", "messages[role=system]"),
        tools="tools",
        model_output=("messages[role=assistant]",),
        arguments=("messages[role=assistant].content[type=tool_use].input",),
        call_ids=(),
    ),
    grammar=Grammar(
        end=ends_at("type", TERMINAL, or_name=True),
        fragment_keys=("text", "partial_json", "thinking"),
        sequence_key="",
        padding=(),
    ),
    # Threads are a beta, which compatible servers ignore.
    history=StoredHistory(
        required=False, inherits_setup=True, unknown_status=404, unknown_code="thread_not_found"
    ),
    load=_load,
)
ADAPTER = Adapter(DIALECT.name, DIALECT, ENVELOPE)
