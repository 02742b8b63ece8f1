"""Where the protocols' promises differ, in terms that a neutral rule can ask about."""

import base64
import re
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from .endpoints import Protocol
from .http.exchange import Response, header
from .json.shapes import Json


@dataclass(frozen=True, slots=True)
class Contract:
    # What ends a stream.
    terminal: str
    # Whether that is an event of its own, after the stop reason.
    has_end_marker: bool = False
    # Whether clients run a turn's calls only when its stop reason says that it has some.
    stop_announces_calls: bool = False
    # Whether results must come straight after the turn that asked for them.
    results_adjacent: bool = True
    # Whether a result may name its call by the tool's name and its order alone.
    ids_optional: bool = False
    # Whether signed reasoning must come back with the calls that followed it.
    reasoning_with_calls: bool = False
    # Whether a call with no arguments may leave them out.
    arguments_optional: bool = False


CONTRACTS = {
    Protocol.OPENAI_CHAT: Contract("[DONE]", has_end_marker=True),
    Protocol.OPENAI_RESPONSES: Contract("response.completed", results_adjacent=False),
    Protocol.ANTHROPIC: Contract(
        "message_stop",
        has_end_marker=True,
        stop_announces_calls=True,
        reasoning_with_calls=True,
        arguments_optional=True,
    ),
    Protocol.GEMINI: Contract("finishReason", ids_optional=True, arguments_optional=True),
}

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")
_REQUEST_ID_IN_BODY = re.compile(rb'"request_id"\s*:\s*"([^"]{1,200})"')
_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"(\d{1,9}(?:\.\d+)?)s"')
_NUMBER = re.compile(r"\s*\d{1,12}(\.\d+)?\s*", re.ASCII)
_RATE_LIMIT = re.compile(
    rb"rate[ _-]?limit|too many requests|RESOURCE_EXHAUSTED|(?:code|status)\W{1,4}429\b", re.I
)
_OUT_OF_CREDIT = re.compile(rb"insufficient_quota|billing_error|billing_hard_limit")
# What a refusal is about, by the words of the providers' own messages. The first that fits.
_REFUSAL_TOPICS = {
    "state": (
        r"signature|reasoning_(?:content|details)|type .reasoning|.reasoning. item|Item with id"
        r"|thinking.{0,30}block|Expected .thinking|previous.response|encrypted.content"
    ),
    "correlation": (
        r"call.?id|tool_use\W{0,2}_?id|tool_result|tool_calls\W+\d+\W+id|Duplicate item"
        r"|tool (?:output|call) found|function.?(?:call|response) (?:turn|part)|role .tool"
    ),
    "tool-schema": r"schema|function_?declarations|tools[.\[]\d|arguments|tool.choice",
    "text": r"text content blocks",
}
# Gemini takes these in place of a signature that the client does not have.
_WAIVERS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
_URL_SAFE = str.maketrans("+/", "-_", "=")
# An error's meaning is at its start, however long the page.
_ERROR_BYTES = 16_384


def request_id(response: Response) -> str | None:
    for name in _REQUEST_ID_HEADERS:
        if value := header(response.headers, name):
            return value
    found = _REQUEST_ID_IN_BODY.search(response.body, 0, _ERROR_BYTES)
    return found[1].decode(errors="replace") if found else None


def retry_after(response: Response, now: float | None = None) -> float | None:
    """The seconds that it asks the client to wait. `now` is the Unix time when it came."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if _NUMBER.fullmatch(value := header(response.headers, name) or ""):
            return float(value) * unit
    if (until := _date(response, "retry-after")) is not None:
        return max(until - (answered_at(response) or now or until), 0)
    found = _RETRY_DELAY.search(response.body, 0, _ERROR_BYTES)
    return float(found[1]) if found else None


def answered_at(response: Response) -> float | None:
    """Unix time by the provider's clock, cut to a whole second."""
    return _date(response, "date")


def _date(response: Response, name: str) -> float | None:
    try:
        return parsedate_to_datetime(header(response.headers, name) or "").timestamp()
    except (ValueError, OverflowError):
        return None


def speaks_of_rate_limit(response: Response) -> bool:
    return bool(_RATE_LIMIT.search(response.body, 0, _ERROR_BYTES))


def is_out_of_credit(response: Response) -> bool:
    """OpenAI says so with a 429, though no wait will help."""
    return bool(_OUT_OF_CREDIT.search(response.body, 0, _ERROR_BYTES))


def refusal_topic(message: str) -> str | None:
    """The area of the contract that a provider's error message speaks of."""
    found = (t for t, words in _REFUSAL_TOPICS.items() if re.search(words, message, re.IGNORECASE))
    return next(found, None)


def counts_cached_input(usage: Json) -> bool:
    """Messages counts the input that its cache read or wrote apart from the rest."""
    return bool(usage.get("cache_read_input_tokens") or usage.get("cache_creation_input_tokens"))


def plain_signature(signature: str) -> str:
    """The same for both alphabets of base64, since SDKs decode a signature and encode it anew."""
    return signature.translate(_URL_SAFE)


def waives_signature(signature: str) -> bool:
    forms = (form for text in _WAIVERS for form in (text, base64.b64encode(text)))
    return plain_signature(signature) in (plain_signature(form.decode()) for form in forms)
