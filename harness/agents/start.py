"""An agent that is about to start, and what retape has for it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...store.redact.placeholders import PLACEHOLDER_KEY
from ...wire.hosts import VENDORS


@dataclass(frozen=True, slots=True)
class Supplies:
    """What a run gives to each coding agent in it."""

    # It is private, and lasts as long as the run.
    folder: str
    # The shell command that reports a hook's event, given on stdin, and where it sends it.
    hook: str
    hook_url: str
    replays: bool
    # The vendors that `--upstream` names, or that the cassettes were recorded from.
    vendors: list[str]
    # For a run in a copy: the working folder and those above it, each with its counterpart.
    copies: dict[str, str]

    @property
    def programs(self) -> Path:
        """The folder on PATH that has a shim for each agent."""
        return Path(self.folder, "bin")

    def write(self, name: str, text: str) -> Path:
        """In one step, since agents may start at the same moment."""
        path = Path(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        draft.write_text(text, errors="surrogateescape")
        return draft.replace(path)

    def hooks(self, *events: str) -> dict[str, list[Any]]:
        """In the form that all but opencode take."""
        return {event: [{"hooks": [{"type": "command", "command": self.hook}]}] for event in events}


@dataclass(slots=True)
class AgentStart:
    """The arguments after an agent's name, and its environment. Its setup changes both."""

    arguments: list[str]
    environ: dict[str, str]
    supplies: Supplies

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    def drop_unused_placeholders(self) -> None:
        """For an agent that picks its provider by the keys that it finds."""
        if used := self.supplies.vendors:
            for name, vendor in VENDORS.items():
                variable = vendor.key_variables[0]
                if name not in used and self.environ.get(variable) == PLACEHOLDER_KEY:
                    del self.environ[variable]
