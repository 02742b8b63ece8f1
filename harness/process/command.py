"""Runs the user's command, and leaves nothing of it behind."""

import asyncio
import os
import signal
import subprocess
import termios
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from ...errors import RetapeError
from ..seal.policy import Seal
from ..seal.process_tree import Supervisor
from ..tasks import first_of
from .output import Output

# Children inherit it, so it finds those that have left the process tree.
_MARKER = "RETAPE_RUN"
_TERMINATE_SECONDS = 2
# More than is shown, so that redaction sees the whole of a secret that the shown part begins in.
_OUTPUT_BYTES = 65_536


class Command:
    """Runs a command for the length of an `async with` block, and then ends all that it started.

    By default it shares retape's terminal, stdio and process group, as if it were run alone.
    If it is `detached`, it gets its own session and no stdin, and what it prints is kept.
    It starts in `folder`, or else in the current one.
    """

    def __init__(
        self,
        argv: Sequence[str],
        environ: Mapping[str, str],
        *,
        detached: bool = False,
        folder: Path | None = None,
        seal: Seal | None = None,
    ) -> None:
        self._mark = os.urandom(8).hex()
        self.output = Output() if detached else None
        stdout, stderr = self.output.ends if self.output else (None, None)
        # Set it to leave running what the command has started.
        self.keeps_children = False
        self._supervisor = seal and Supervisor(seal)

        def spawn() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                argv,
                cwd=folder,
                env={**environ, _MARKER: self._mark} | ({"PWD": str(folder)} if folder else {}),
                close_fds=False,
                stdin=subprocess.DEVNULL if detached else None,
                stdout=stdout,
                stderr=stderr,
                start_new_session=detached,
            )

        try:
            self._process = self._supervisor.start(spawn) if self._supervisor else spawn()
        except OSError as error:
            if self._supervisor:
                self._supervisor.close()
            if self.output:
                self.output.close()
            raise RetapeError(
                f"cannot run {argv[0]}: {error.strerror}. After `--`, give the command as you "
                "would type it, with no quotes around the whole."
            ) from error
        self._born = psutil.Process(self._process.pid).create_time()

    async def __aenter__(self) -> "Command":
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._end()
        except asyncio.CancelledError:
            await self._end()
            raise
        finally:
            if self._supervisor:
                self._supervisor.close()
                # What it has seen is told through the loop.
                await asyncio.sleep(0)
            if self.output:
                self.output.close()

    async def wait(
        self, deadline: float | None = None, give_up: asyncio.Event | None = None
    ) -> int | None:
        """The exit status, or None if it still runs after `deadline` seconds or at `give_up`.

        As in a shell, a fatal signal gives 128 plus its number.
        """
        # The loop's own few threads could all be waiting for other commands.
        waiter = ThreadPoolExecutor(1, "retape-command")
        ended = asyncio.wrap_future(waiter.submit(self._process.wait))
        waiter.shutdown(wait=False)
        await first_of(ended, *([give_up.wait()] if give_up else []), seconds=deadline)
        status = self._process.returncode
        return status if status is None or status >= 0 else 128 - status

    def printed(self, redact: Callable[[str], str], characters: int) -> str:
        """The end of a detached command's stdout and stderr, once its block is over."""
        end = self.output.both[-_OUTPUT_BYTES:] if self.output else b""
        return redact(end.decode(errors="replace")).strip()[-characters:].lstrip()

    def signal(self, number: int) -> None:
        """To the command and all that it started, as a terminal would send it."""
        for process in self._family():
            with suppress(psutil.Error):
                process.send_signal(number)

    def interrupt(self) -> None:
        """As Ctrl-C would."""
        self.signal(signal.SIGINT)

    async def _end(self) -> None:
        """Ends whatever still runs, with SIGTERM first and then with SIGKILL."""
        family = [] if self.keeps_children else self._family()
        if family:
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
        leader = os.getsid(process.pid) if self.output else process.pid
        return leader == self._process.pid or process.environ().get(_MARKER) == self._mark


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


async def ctrl_c_is_disabled() -> bool:
    """Waits until the terminal's Ctrl-C stops sending a signal. False if there is no terminal."""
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
