"""Two ways to wait for several things at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def first_of(*jobs: Awaitable[object], seconds: float | None = None) -> None:
    """Waits until one job is done or the time is up, and cancels the others."""
    waits = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[None]], jobs: int) -> None:
    """Works on up to `jobs` items at a time. The first error cancels the rest, and is raised."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(jobs, len(items))):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
