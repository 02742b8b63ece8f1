"""How `retape mcp` finds its run, although MCP clients strip the environment of what they start.

It looks at its ancestors. A wrapped command was born with the variable. A test process has set it
since, where no other process can see that, and so leaves it in a file as well.
"""

import atexit
import os
import stat
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# The forward proxy's URL, with the credentials for one run.
RUN_VARIABLE = "RETAPE_PROXY"


@lru_cache(maxsize=1)
def announce(pid: int, url: str) -> None:
    """Tells the descendants of this process, whose id is `pid`, where its run is."""
    with suppress(OSError):
        _folder().mkdir(mode=0o700, exist_ok=True)
        if _is_private(_folder()):
            file = _file_of(pid)
            if not file.exists():
                atexit.register(lambda: os.getpid() == pid and file.unlink(missing_ok=True))
            file.write_text(url)


def find_run() -> str | None:
    """The nearest run above this process. It may have ended."""
    if url := os.environ.get(RUN_VARIABLE):
        return url
    import psutil

    trusted = _is_private(_folder())
    for ancestor in psutil.Process().parents():
        with suppress(OSError):
            if trusted:
                return _file_of(ancestor.pid).read_text()
        with suppress(psutil.Error, OSError):
            if url := ancestor.environ().get(RUN_VARIABLE):
                return url
    return None


def _folder() -> Path:
    # TMPDIR is stripped too.
    return Path(f"/tmp/retape-{os.geteuid()}")


def _file_of(pid: int) -> Path:
    """One that a killed process has left must not speak for the next that gets its id."""
    with suppress(OSError):
        born = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return _folder() / f"{pid}-{int(born)}"
    return _folder() / str(pid)


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        status = folder.lstat()
        is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
        return is_ours and not status.st_mode & 0o077
    return False
