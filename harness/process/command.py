"""Runs the user's command, and leaves nothing of it behind."""

import asyncio
import os
import signal
import subprocess
import termios
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any

import psutil

from ...errors import RetapeError

# Children inherit it, so it finds those that have left the process tree.
_MARKER = "RETAPE_RUN"
_TERMINATE_SECONDS = 2


class Command:
    """By default it shares retape's terminal, stdio and process group, as if it were run alone.

    With `output` it is cut off from them: it gets its own session, no stdin, and that file.
    """

    def __init__(
        self, argv: Sequence[str], environ: Mapping[str, str], output: IO[bytes] | None = None
    ) -> None:
        self._mark = os.urandom(8).hex()
        self._apart = output is not None
        apart: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": output,
            "stderr": output,
            "start_new_session": True,
        }
        try:
            self._process = subprocess.Popen(
                argv,
                env={**environ, _MARKER: self._mark},
                close_fds=False,
                **(apart if output else {}),
            )
        except OSError as error:
            raise RetapeError(
                f"cannot run {argv[0]}: {error.strerror}. After `--`, give the command as you "
                "would type it, with no quotes around the whole."
            ) from error
        self._born = psutil.Process(self._process.pid).create_time()

    async def wait(self) -> int:
        """The exit status as a shell gives it: 128 plus the number of a fatal signal."""
        # The loop's own few threads could all be waiting for other commands.
        waiter = ThreadPoolExecutor(1, "retape-command")
        ended = waiter.submit(self._process.wait)
        waiter.shutdown(wait=False)
        status = await asyncio.wrap_future(ended)
        return status if status >= 0 else 128 - status

    def signal(self, number: int) -> None:
        """To the command and all that it started, as a terminal would send it."""
        for process in self._family():
            with suppress(psutil.Error):
                process.send_signal(number)

    async def end(self, *, force: bool = False) -> None:
        """Ends whatever still runs: politely first, unless by `force`."""
        family = self._family()
        if family and not force:
            self.signal(signal.SIGTERM)
            with suppress(TimeoutError):
                async with asyncio.timeout(_TERMINATE_SECONDS):
                    while any(map(_is_alive, family)):  # noqa: ASYNC110 (they are not our children)
                        await asyncio.sleep(0.005)
        while family:
            for process in family:
                with suppress(psutil.Error):
                    process.kill()
            await asyncio.sleep(0.002)
            family = [process for process in self._family() if process not in family]

    def _family(self) -> list[psutil.Process]:
        family: set[psutil.Process] = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process not in family and self._is_ours(process):
                    family.update((process, *process.children(recursive=True)))
        return list(filter(_is_alive, family))

    def _is_ours(self, process: psutil.Process) -> bool:
        if process.create_time() < self._born:
            return False
        leader = os.getsid(process.pid) if self._apart else process.pid
        return leader == self._process.pid or process.environ().get(_MARKER) == self._mark


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


async def took_the_keyboard() -> bool:
    """True as soon as Ctrl-C at the terminal sends no signal, and False if there is no terminal."""
    with suppress(termios.error):
        while termios.tcgetattr(0)[3] & termios.ISIG:  # noqa: ASYNC110 (nothing announces it)
            await asyncio.sleep(0.05)
        return True
    return False


class GroupWitness:
    """Tells a signal to the whole process group, such as Ctrl-C, from one to retape alone.

    The command is in the group, so passing on the first kind would make it arrive twice. The
    witness is an idle process in the group: it dies of such a signal, and of no other.
    """

    def __init__(self) -> None:
        self._witness = self._start()

    async def saw_signal(self) -> bool:
        await asyncio.sleep(0.05)
        if self._witness.poll() is None:
            return False
        self.close()
        self._witness = self._start()
        return True

    def close(self) -> None:
        self._witness.communicate()

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(["/bin/sh", "-c", "ulimit -c 0; read _"], stdin=subprocess.PIPE)
