"""Every adapter. A new protocol is one more folder, and one more entry here."""

from urllib.parse import urlsplit

from . import (
    anthropic,
    bedrock_converse,
    bedrock_invoke,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
)
from .base.adapter import Adapter

# By name. A path belongs to the first adapter that has an operation for it.
ADAPTERS = {
    adapter.name: adapter
    for adapter in (
        openai_chat.ADAPTER,
        openai_responses.ADAPTER,
        anthropic.ADAPTER,
        gemini.ADAPTER,
        gemini_interactions.ADAPTER,
        bedrock_converse.ADAPTER,
        bedrock_invoke.ADAPTER,
        ollama.ADAPTER,
    )
}
# The names that users give and reports show. Adapters that share a dialect share its name.
PROTOCOLS = tuple(dict.fromkeys(adapter.protocol for adapter in ADAPTERS.values()))
# Most gateways copy this protocol, so it is assumed where nothing points to another.
COMMON = openai_chat.ADAPTER


def adapter_at(base_url: str, protocol: str | None = None) -> Adapter:
    """The adapter for speaking to a provider: in the given protocol, or else in its own."""
    fitting = [adapter for adapter in ADAPTERS.values() if protocol in (None, adapter.protocol)]
    native = next((each for each in fitting if each.envelope.vendor.serves(base_url)), None)
    if protocol:
        return native or fitting[0]
    # Vendors serve the common protocol too, under a path that names its maker.
    if not native or native.envelope.vendor.prefers_common or "openai" in urlsplit(base_url).path:
        return COMMON
    return native
