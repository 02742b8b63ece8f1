"""How retape tries its own requests again, in a rerun or the gate."""

import asyncio
from collections.abc import Awaitable, Callable

from ..wire.http.exchange import Exchange, Response
from ..wire.http.retries import retry_after

ATTEMPTS = 3
# A provider that asks for a longer wait than this is not tried again.
LONGEST_WAIT_SECONDS = 60


async def with_retries(
    send: Callable[[], Awaitable[Exchange]],
    should_retry: Callable[[Response], bool],
    first_wait: float,
) -> Exchange:
    """Gives the last attempt. It waits as the provider asks, or else twice as long each time."""
    exchange = await send()
    for retry in range(ATTEMPTS - 1):
        if not should_retry(exchange.response):
            break
        wait = retry_after(exchange.response) or first_wait * 2**retry
        if wait > LONGEST_WAIT_SECONDS:
            break
        await asyncio.sleep(wait)
        exchange = await send()
    return exchange
