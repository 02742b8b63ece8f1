"""The adapter for OpenAI's Responses."""

from typing import TYPE_CHECKING

from ...stream.grammar import Grammar, ends_at
from ..base.adapter import Adapter, Contract, Dialect, StoredHistory
from ..base.places import Places
from ..openai_chat import BOOKKEEPING
from .envelope import ENVELOPE

if TYPE_CHECKING:
    from ..base.codec import Codec

TERMINALS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(request, response.ResponseAssembler, response.STOPS, write, edit.ResponseEditor())


DIALECT = Dialect(
    name="openai-responses",
    title="Responses",
    listed_as=r"response|^openai$",
    contract=Contract(
        terminal="response.completed",
        has_end_marker=False,
        stop_announces_calls=False,
        results_adjacent=False,
        ids_optional=False,
        order_suffices=False,
        reasoning_with_calls=False,
        arguments_optional=False,
        forces_calls=True,
        content_optional=False,
        usage_optional=True,
    ),
    places=Places(
        bookkeeping=(
            *BOOKKEEPING,
            "input[*].internal_chat_message_metadata_passthrough",
            # These three kinds stand for something that the provider keeps under the id.
            "input[type!=item_reference|reasoning|compaction].id",
            "input[role=*].id",
        ),
        instructions=("instructions", "input[role=system|developer]"),
        tools="tools",
        model_output=("input[role=assistant]", "input[type=reasoning|web_search_call|mcp_call]"),
        arguments=(
            "input[type=function_call].arguments",
            "input[type=custom_tool_call].input",
            "input[type=local_shell_call|shell_call].action",
            "input[type=apply_patch_call].operation",
        ),
        call_ids=(),
    ),
    grammar=Grammar(
        end=ends_at("type", *TERMINALS),
        fragment_keys=("delta",),
        sequence_key="sequence_number",
        padding=("obfuscation",),
    ),
    history=StoredHistory(
        required=True,
        inherits_setup=False,
        unknown_status=400,
        unknown_code="previous_response_not_found",
    ),
    load=_load,
)
ADAPTER = Adapter(DIALECT.name, DIALECT, ENVELOPE)
