"""As a program, this sets an agent up and then becomes it.

A script finds this on PATH under the agent's name, after it has set any variables of its own.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from .aider import set_up_aider
from .codex import set_up_codex
from .gemini_cli import set_up_gemini, set_up_qwen
from .opencode import set_up_opencode
from .start import AgentStart, Supplies

SETUPS: dict[str, Callable[[AgentStart], None]] = {
    "aider": set_up_aider,
    "codex": set_up_codex,
    "gemini": set_up_gemini,
    "opencode": set_up_opencode,
    "qwen": set_up_qwen,
}


def main(described: str, name: str, *arguments: str) -> None:
    start = AgentStart(list(arguments), dict(os.environ), Supplies(**json.loads(described)))
    others = (each for each in os.get_exec_path() if Path(each) != start.supplies.programs)
    start.environ["PATH"] = os.pathsep.join(others)
    SETUPS[name](start)
    # Python ignores this signal, and the agent would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(name, [name, *start.arguments], start.environ)
    except OSError as error:
        sys.exit(f"retape: cannot run {name}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
