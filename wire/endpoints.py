"""Which protocol and operation a request is for."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from .hosts import is_provider_host
from .json.exact import loads_exact
from .json.shapes import as_object


class Protocol(StrEnum):
    OPENAI_CHAT = "openai-chat"
    OPENAI_RESPONSES = "openai-responses"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"


@dataclass(frozen=True, slots=True)
class Endpoint:
    path: str
    query: str
    # None for opaque traffic.
    protocol: Protocol | None
    # The part of the path that no base URL changes. For opaque traffic, the whole path.
    operation: str
    # Whether it answers with a model's turn, as a token count or a batch does not.
    gives_turn: bool
    # The path before the operation.
    prefix: str = ""
    # Whether other APIs have such a path too, so that the rest of the request must confirm it.
    doubtful: bool = False
    # Whether the URL has the usual shape of a provider's.
    usual: bool = True


_URL = re.compile(r"([a-zA-Z][\w+.-]*://[^/?#]*)?([^?#]*)\??([^#]*)")
# Other APIs have `messages` too, under a thread or a channel.
_ANTHROPIC_BASE = r"(?:^|/v\d\w*|/anthropic)"
_GEMINI_MODEL = r"/(?:models|tunedModels|endpoints)/[^:]+:"
# The first match wins. Its group is the operation.
_OPERATIONS = [
    (protocol, re.compile(pattern + "/?$"), gives_turn)
    for protocol, pattern, gives_turn in (
        (Protocol.OPENAI_CHAT, r"((?:/(?:deployments|endpoints)/[^/]+)?/chat/completions)", True),
        (
            Protocol.OPENAI_RESPONSES,
            r"(/responses/(?:compact|input_tokens|[^/]+/(?:cancel|input_items)))",
            False,
        ),
        (Protocol.OPENAI_RESPONSES, r"((?:/deployments/[^/]+)?/responses(?:/[^/]+)?)", True),
        (Protocol.ANTHROPIC, _ANTHROPIC_BASE + r"(/messages)", True),
        (Protocol.ANTHROPIC, _ANTHROPIC_BASE + r"(/messages/(?:count_tokens|batches.*))", False),
        (Protocol.ANTHROPIC, r"/anthropic(/models/count-tokens:rawPredict)", False),
        (Protocol.ANTHROPIC, r"/anthropic(/models/[^:]+:(?:streamR|r)awPredict)", True),
        (Protocol.GEMINI, rf"({_GEMINI_MODEL}(?:streamG|g)enerateContent)", True),
        (Protocol.GEMINI, rf"({_GEMINI_MODEL}(?:countTokens|\w*[eE]mbedContents?))", False),
    )
]
_PLAIN_WORDS = ("/responses", "/messages")
_USUAL_PREFIX = re.compile(r"(?:^|/v\d\w*|/anthropic|/openai|/codex)$")
_MODEL_MEMBER = re.compile(
    rb'"(?:model|messages|input|previous_response_id|conversation|prompt|requests)"\s*:'
)
_JSON_RPC = re.compile(rb'\s*\[?\s*\{\s*"(?:jsonrpc|method|result|id)"')
_ANY_MEMBER = re.compile(rb'\s*\{\s*"')


@lru_cache(maxsize=512)
def locate(url: str) -> Endpoint:
    """By the URL alone. `Request.endpoint` also heeds the method and the body."""
    origin, path, query = _parts(url)
    # Some clients escape the colon before Gemini's method.
    plain = path.replace("%3A", ":").replace("%3a", ":")
    for protocol, pattern, gives_turn in _OPERATIONS:
        if found := pattern.search(plain):
            operation, prefix = found[1], plain[: found.start(1)]
            at_provider = is_provider_host(origin.partition("://")[2])
            doubtful = operation.startswith(_PLAIN_WORDS) and not at_provider
            usual = bool(_USUAL_PREFIX.search(prefix)) or "/resp_" in operation
            return Endpoint(path, query, protocol, operation, gives_turn, prefix, doubtful, usual)
    return Endpoint(path, query, None, path or "/", False)


def confirmed(endpoint: Endpoint, method: str, body: bytes) -> Endpoint:
    """A form has `responses` too, and a mailbox or an MCP server has `messages`."""
    if method != "POST":
        holds = endpoint.usual and endpoint.operation not in _PLAIN_WORDS
    elif not endpoint.usual:
        holds = _asks_a_model(body)
    elif _MODEL_MEMBER.search(body):
        holds = not _JSON_RPC.match(body) or _asks_a_model(body)
    else:
        # A body that is empty or broken is still a call, and one that the provider will refuse.
        holds = not (_ANY_MEMBER.match(body) or b"=" in body[:40] or body.startswith(b"--"))
    return (
        endpoint if holds else Endpoint(endpoint.path, endpoint.query, None, endpoint.path, False)
    )


def origin_of(url: str) -> str:
    """Its scheme, host and port. Empty for a path alone."""
    return _parts(url)[0]


def _parts(url: str) -> tuple[str, str, str]:
    parts = _URL.match(url)
    assert parts, "every part of the pattern is optional"
    return parts[1] or "", parts[2], parts[3]


# A request is asked for its endpoint many times on its way through.
@lru_cache(maxsize=4)
def _asks_a_model(body: bytes) -> bool:
    try:
        members = as_object(loads_exact(body))
    except ValueError:
        return False
    says = not {"input", "messages", "prompt", "previous_response_id"}.isdisjoint(members)
    return says and isinstance(members.get("model"), str)
