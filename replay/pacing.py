"""The times at which a recording is played back."""

import math

from ..wire.http.exchange import Ending, Headers, Response, without
from ..wire.http.retries import retry_after

# The OpenAI SDK does not retry after a longer Retry-After.
_LONGEST_RETRIED_SECONDS = 120


def paced(response: Response, speed: float | None, *, retried: bool) -> Response:
    """The response at `speed` times its recorded pace, or all at once when that is None.

    `retried` says whether the client sent the request again when it was recorded.
    """
    headers = response.headers
    if response.status >= 400 and speed != 1:
        headers = _with_shorter_wait(response, speed, retried)
    played = Response(
        response.status, headers, response.body, [], 0, 0, response.ending, response.faults
    )
    if speed is not None:
        played.chunks = [(end, ms / speed) for end, ms in response.chunks]
        played.head_ms, played.end_ms = response.head_ms / speed, response.end_ms / speed
    # The client sat through an injected stall until it gave up, and is to do so again.
    if response.faults and response.ending is Ending.CANCELLED:
        played.end_ms = math.inf
    return played


def _with_shorter_wait(response: Response, speed: float | None, retried: bool) -> Headers:
    headers, seconds = response.headers, retry_after(response)
    # A shorter wait would bring on a retry that the recorded client did not make.
    if seconds is None or (seconds > _LONGEST_RETRIED_SECONDS and not retried):
        return headers
    wait = seconds / speed if speed else 0
    return [
        *without(headers, "retry-after", "retry-after-ms"),
        ("retry-after", str(int(wait))),
        # SDKs take a wait of zero as no advice, and fall back on their own delay.
        ("retry-after-ms", str(max(1, int(wait * 1000)))),
    ]
