"""The adapter for Gemini's Interactions."""

from typing import TYPE_CHECKING

from ...stream.grammar import Grammar, ends_at
from ..base.adapter import Adapter, Contract, Dialect, StoredHistory
from ..base.places import Places
from .envelope import ENVELOPE

if TYPE_CHECKING:
    from ..base.codec import Codec

TERMINAL = "interaction.completed"


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(request, response.StepAssembler, response.STOPS, write, edit.StepEditor())


DIALECT = Dialect(
    name="gemini-interactions",
    title="Interactions",
    listed_as=r"interaction",
    contract=Contract(
        terminal=TERMINAL,
        has_end_marker=False,
        stop_announces_calls=False,
        results_adjacent=False,
        ids_optional=False,
        order_suffices=False,
        reasoning_with_calls=True,
        arguments_optional=True,
        forces_calls=True,
        content_optional=False,
        usage_optional=True,
    ),
    places=Places(
        bookkeeping=("labels",),
        instructions=("system_instruction", "input[type=system_input]"),
        tools="tools",
        model_output=("input[type=model_output|thought]", "input[role=model]"),
        arguments=("input[type=function_call].arguments",),
        call_ids=(),
    ),
    grammar=Grammar(
        end=ends_at("event_type", TERMINAL, or_name=True),
        fragment_keys=("text", "arguments"),
        sequence_key="",
        padding=("event_id",),
    ),
    history=StoredHistory(
        required=True, inherits_setup=False, unknown_status=404, unknown_code="not_found"
    ),
    load=_load,
)
ADAPTER = Adapter(DIALECT.name, DIALECT, ENVELOPE)
