"""Every adapter. A new protocol is one more folder, and one more entry here."""

from urllib.parse import urlsplit

from . import anthropic, gemini, openai_chat, openai_responses
from .base.adapter import Adapter

# By name. A path belongs to the first adapter that has an operation for it.
ADAPTERS = {
    adapter.name: adapter
    for adapter in (
        openai_chat.ADAPTER,
        openai_responses.ADAPTER,
        anthropic.ADAPTER,
        gemini.ADAPTER,
    )
}
# The names that users give and reports show. Adapters that share a dialect share its name.
PROTOCOLS = tuple(dict.fromkeys(adapter.protocol for adapter in ADAPTERS.values()))
# Most gateways copy this protocol, so it is assumed where nothing points to another.
COMMON = openai_chat.ADAPTER


def adapter_at(base_url: str, protocol: str | None = None) -> Adapter:
    """The adapter for speaking to a provider: in the given protocol, or else in its own."""
    fitting = [adapter for adapter in ADAPTERS.values() if protocol in (None, adapter.protocol)]
    native = (adapter for adapter in fitting if adapter.envelope.vendor.serves(base_url))
    # Vendors serve the common protocol too, under a path that names its maker.
    if protocol is None and "openai" in urlsplit(base_url).path:
        return COMMON
    return next(native, fitting[0] if protocol else COMMON)
