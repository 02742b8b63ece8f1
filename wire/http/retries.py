"""What the providers and their SDKs say to each other about sending a request again."""

import re
from email.utils import parsedate_to_datetime

from .exchange import Request, Response, header

_RETRIED_4XX = (408, 409, 425, 429, 499)
_RETRY_DELAY = re.compile(rb'"retryDelay"\s*:\s*"(\d{1,9}(?:\.\d+)?)s"')
_AWS_ATTEMPT = re.compile(r"(?:.*; )?attempt=(\d+)")
_NUMBER = re.compile(r"\s*\d{1,12}(\.\d+)?\s*", re.ASCII)
# An error's meaning is at its start, however long the page.
ERROR_BYTES = 16_384


def is_sdk_retry(request: Request) -> bool:
    for name, value in request.headers:
        if name == "x-stainless-retry-count" and value not in ("", "0"):
            return True
        if name == "amz-sdk-request" and (attempt := _AWS_ATTEMPT.match(value)):
            return attempt[1] != "1"
    return False


def forbids_retry(response: Response) -> bool:
    invited = header(response.headers, "x-should-retry") == "true"
    return 400 <= response.status < 500 and response.status not in _RETRIED_4XX and not invited


def retry_after(response: Response, now: float | None = None) -> float | None:
    """The seconds that it asks the client to wait. `now` is the Unix time when it came."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if _NUMBER.fullmatch(value := header(response.headers, name) or ""):
            return float(value) * unit
    if (until := _date(response, "retry-after")) is not None:
        return max(until - (answered_at(response) or now or until), 0)
    found = _RETRY_DELAY.search(response.body, 0, ERROR_BYTES)
    return float(found[1]) if found else None


def answered_at(response: Response) -> float | None:
    """Unix time by the provider's clock, cut to a whole second."""
    return _date(response, "date")


def _date(response: Response, name: str) -> float | None:
    try:
        return parsedate_to_datetime(header(response.headers, name) or "").timestamp()
    except (ValueError, OverflowError):
        return None
