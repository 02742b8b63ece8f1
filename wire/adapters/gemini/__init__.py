"""The adapter for Gemini's generateContent."""

from typing import TYPE_CHECKING

from ...stream.grammar import Grammar
from ..base.adapter import Adapter, Contract, Dialect
from ..base.places import Places
from .ending import END
from .envelope import ENVELOPE

if TYPE_CHECKING:
    from ..base.codec import Codec


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(
        request, response.CandidateAssembler, response.STOPS, write, edit.CandidateEditor()
    )


DIALECT = Dialect(
    name="gemini",
    title="generateContent",
    listed_as=r"generate_?content|gemini",
    contract=Contract(
        terminal="finishReason",
        has_end_marker=False,
        stop_announces_calls=False,
        results_adjacent=True,
        ids_optional=True,
        order_suffices=False,
        reasoning_with_calls=False,
        arguments_optional=True,
        forces_calls=True,
        content_optional=True,
        usage_optional=True,
    ),
    places=Places(
        bookkeeping=(),
        instructions=("systemInstruction", "system_instruction"),
        tools="tools",
        model_output=("contents[role=model]",),
        arguments=("contents[*].parts[*].functionCall.args",),
        call_ids=(
            "contents[*].parts[*].functionCall.id",
            "contents[*].parts[*].functionResponse.id",
        ),
    ),
    grammar=Grammar(end=END, fragment_keys=("text", "stringValue"), sequence_key="", padding=()),
    history=None,
    load=_load,
)
ADAPTER = Adapter(DIALECT.name, DIALECT, ENVELOPE)
