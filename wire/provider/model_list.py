"""What a provider's model list says that a model can do."""

import re
from dataclasses import dataclass
from typing import Any

from ..adapters.registry import ADAPTERS
from ..json.shapes import Json, as_list, as_object, json_object

_TOOL_FLAGS = ("tools", "tool_call", "tool_calls", "tool_calling", "tool_use", "function_calling")


@dataclass(frozen=True, slots=True)
class Listing:
    """One model's entry in the list."""

    entry: Json
    # Empty, and None, where the list does not say.
    apis: list[str]
    tools: bool | None

    def offers(self, protocol: str) -> bool:
        return any(re.search(ADAPTERS[protocol].dialect.listed_as, api, re.I) for api in self.apis)


def listing_of(body: bytes, model: str) -> Listing | None:
    """None if this is no model list, or lacks the model."""
    document = json_object(body) or {}
    for entry in map(as_object, as_list(document.get("data") or document.get("models"))):
        name = str(entry.get("id") or entry.get("name"))
        if name.removeprefix("models/") == model.removeprefix("models/"):
            apis = as_list(entry.get("supported_apis") or entry.get("supported_endpoints"))
            return Listing(entry, [str(api) for api in apis if api], _tool_support(entry))
    return None


def _tool_support(entry: Json) -> bool | None:
    capabilities = as_object(entry.get("capabilities"))
    for holder in (entry, capabilities, as_object(capabilities.get("supports"))):
        for flag in _TOOL_FLAGS:
            said: Any = holder.get(f"supports_{flag}", holder.get(flag))
            if isinstance(said, bool):
                return said
    parameters = as_list(entry.get("supported_parameters"))
    return "tools" in parameters if parameters else None
