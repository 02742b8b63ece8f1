"""Takes signals on the event loop, so that a run can end in good order."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def caught(numbers: Iterable[int] = STOPPING) -> asyncio.Queue[int]:
    """From now on, these signals do nothing but arrive in the queue."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in numbers:
        # Under nohup, a hang-up is to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    return signals


class Interrupted(Exception):
    """A signal cancelled the job."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


async def interruptible(job: Coroutine[Any, Any, T]) -> T:
    """The first signal cancels the job. Later ones must not cut its cleaning up short."""
    task, received = asyncio.create_task(job), asyncio.create_task(caught().get())
    received.add_done_callback(lambda _: task.cancel())
    try:
        return await task
    except asyncio.CancelledError:
        if received.done():
            raise Interrupted(received.result()) from None
        raise
    finally:
        received.cancel()
