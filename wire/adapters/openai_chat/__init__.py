"""The adapter for OpenAI's Chat Completions."""

from typing import TYPE_CHECKING

from ...stream.grammar import DONE_MARKER, Grammar
from ..base.adapter import Adapter, Contract, Dialect
from ..base.envelope import Operation
from ..base.places import Places
from .envelope import OpenAiEnvelope

if TYPE_CHECKING:
    from ..base.codec import Codec

BOOKKEEPING = ("prompt_cache_key", "safety_identifier", "user", "client_metadata")


def _load() -> "Codec":
    from ..base.codec import Codec
    from . import edit, request, response, write

    return Codec(request, response.ChatAssembler, response.STOPS, write, edit.ChatEditor())


DIALECT = Dialect(
    name="openai-chat",
    title="Chat Completions",
    listed_as=r"chat|^(openai[\W_]?)?(completions?)?$",
    contract=Contract(
        terminal="[DONE]",
        has_end_marker=True,
        stop_announces_calls=False,
        results_adjacent=True,
        ids_optional=False,
        order_suffices=False,
        reasoning_with_calls=False,
        arguments_optional=False,
        forces_calls=True,
        content_optional=True,
        usage_optional=True,
    ),
    places=Places(
        bookkeeping=BOOKKEEPING,
        instructions=("messages[role=system|developer]",),
        tools="tools",
        model_output=("messages[role=assistant]",),
        arguments=(
            "messages[role=assistant].tool_calls[*].function.arguments",
            "messages[role=assistant].tool_calls[*].custom.input",
            "messages[role=assistant].function_call.arguments",
        ),
        call_ids=(),
    ),
    grammar=Grammar(
        end=DONE_MARKER,
        fragment_keys=("content", "arguments", "reasoning", "refusal", "text", "input"),
        sequence_key="",
        # Together repeats each delta as the choice's "text".
        padding=("obfuscation", "created", "p", "token_id", "text"),
    ),
    history=None,
    load=_load,
)
_COMPLETIONS = Operation(r"((?:/(?:deployments|endpoints)/[^/]+)?/chat/completions)", ("POST",))
ADAPTER = Adapter(DIALECT.name, DIALECT, OpenAiEnvelope(_COMPLETIONS))
