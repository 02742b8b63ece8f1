"""Sets up Codex, through `-c` flags, which it lays over the user's configuration."""

import json
import tomllib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ...wire.json.shapes import Json, as_text, value_at
from .start import AgentStart

_EVENTS = {"PreToolUse": "pre_tool_use", "PostToolUse": "post_tool_use"}
_DEFAULT_TIMEOUT = 600


def set_up_codex(start: AgentStart) -> None:
    environ, settings = start.environ, list[str]()
    own = Path(environ.get("CODEX_HOME") or start.home / ".codex")
    configured = _configuration(own)
    signs_in = (own / "auth.json").exists() and not environ.get("CODEX_API_KEY")
    # A sign-in, like a base URL of the user's own, keeps its host and comes by the forward proxy.
    if "openai" in start.supplies.vendors or not signs_in:
        if key := environ.get("OPENAI_API_KEY"):
            environ.setdefault("CODEX_API_KEY", key)
        if (url := environ.get("OPENAI_BASE_URL")) and "openai_base_url" not in configured:
            settings.append(f"openai_base_url={_toml(url)}")
    # Its sandbox depends on whether the user trusts the project, and a copy is the same project.
    if trusted := [
        f"{_toml(copy)}={{trust_level={_toml(level)}}}"
        for folder, copy in start.supplies.copies.items()
        if (level := as_text(value_at(configured, ("projects", folder, "trust_level"))))
    ]:
        settings.append(f"projects={{{','.join(trusted)}}}")
    # Flags share one layer, in which the user's hooks and these would replace each other.
    if not any(word.startswith(("hooks.", "hooks=")) for word in start.arguments):
        settings += _hooks(start.supplies.hook)
    start.arguments[:0] = [word for setting in settings for word in ("-c", setting)]


def _configuration(folder: Path) -> Json:
    with suppress(OSError, ValueError):
        return tomllib.loads((folder / "config.toml").read_text("utf-8-sig"))
    return {}


def _hooks(command: str) -> list[str]:
    """Codex runs a hook only if its hash is trusted. This trusts these, and no other."""
    handler = {"async": False, "command": command, "timeout": _DEFAULT_TIMEOUT, "type": "command"}
    trusted = list[str]()
    for event in _EVENTS.values():
        hook = {"event_name": event, "hooks": [handler]}
        digest = sha256(json.dumps(hook, separators=(",", ":"), ensure_ascii=False).encode())
        place = f"/<session-flags>/config.toml:{event}:0:0"
        trusted.append(f'"{place}"={{trusted_hash="sha256:{digest.hexdigest()}"}}')
    group = f'[{{hooks=[{{type="command",command={_toml(command)}}}]}}]'
    return [
        *(f"hooks.{event}={group}" for event in _EVENTS),
        f"hooks.state={{{','.join(trusted)}}}",
    ]


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
