"""Tells a model call from another API's request for a path of the same name.

A form has `responses` too, and a mailbox or an MCP server has `messages`.
"""

import re
from typing import TYPE_CHECKING

from ...json.exact import loads_exact
from ...json.shapes import as_object

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint

_USUAL_PREFIX = re.compile(r"(?:^|/v\d\w*|/anthropic|/openai|/codex)$")
_MODEL_MEMBER = re.compile(
    rb'"(?:model|messages|input|previous_response_id|conversation|prompt|requests)"\s*:'
)
_JSON_RPC = re.compile(rb'\s*\[?\s*\{\s*"(?:jsonrpc|method|result|id)"')
_ANY_MEMBER = re.compile(rb'\s*\{\s*"')


def is_model_call(endpoint: "Endpoint", method: str, body: bytes, usual: bool = False) -> bool:
    """`usual` says that the path looks like a provider's, whatever its prefix."""
    if endpoint.at_provider:
        return True
    usual = usual or bool(_USUAL_PREFIX.search(endpoint.prefix))
    if method != "POST":
        return usual and endpoint.operation.count("/") > 1
    if not usual:
        return _asks_a_model(body)
    if _MODEL_MEMBER.search(body):
        return not _JSON_RPC.match(body) or _asks_a_model(body)
    # A body that is empty or broken is still a call, and one that the provider will refuse.
    return not (_ANY_MEMBER.match(body) or b"=" in body[:40] or body.startswith(b"--"))


def _asks_a_model(body: bytes) -> bool:
    try:
        members = as_object(loads_exact(body))
    except ValueError:
        return False
    says = not {"input", "messages", "prompt", "previous_response_id"}.isdisjoint(members)
    return says and isinstance(members.get("model"), str)
