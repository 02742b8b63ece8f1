"""What an error response says, in whichever provider's words."""

import re

from ..http.exchange import Response, header
from ..http.retries import ERROR_BYTES

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")
_REQUEST_ID_IN_BODY = re.compile(rb'"request_id"\s*:\s*"([^"]{1,200})"')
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
        r"call.?id|tool_?use\W{0,2}_?id|tool_?result|tool_calls\W+\d+\W+id|Duplicate item"
        r"|tool (?:output|call) found|function.?(?:call|response) (?:turn|part)|role .tool"
    ),
    "tool-schema": r"schema|function_?declarations|tools[.\[]\d|arguments|tool.choice",
    "text": r"text content blocks",
}


def request_id(response: Response) -> str | None:
    for name in _REQUEST_ID_HEADERS:
        if value := header(response.headers, name):
            return value
    found = _REQUEST_ID_IN_BODY.search(response.body, 0, ERROR_BYTES)
    return found[1].decode(errors="replace") if found else None


def speaks_of_rate_limit(response: Response) -> bool:
    return bool(_RATE_LIMIT.search(response.body, 0, ERROR_BYTES))


def is_out_of_credit(response: Response) -> bool:
    """OpenAI says so with a 429, though no wait will help."""
    return bool(_OUT_OF_CREDIT.search(response.body, 0, ERROR_BYTES))


def refusal_topic(message: str) -> str | None:
    """The area of the contract that a provider's error message speaks of."""
    found = (t for t, words in _REFUSAL_TOPICS.items() if re.search(words, message, re.IGNORECASE))
    return next(found, None)
