"""Tells which coding agent a command starts."""

from collections.abc import Sequence
from pathlib import PurePath

PROGRAMS = ("aider", "claude", "codex", "gemini", "opencode", "qwen")
_PACKAGES = {
    "@anthropic-ai/claude-code": "claude",
    "@google/gemini-cli": "gemini",
    "@openai/codex": "codex",
    "@qwen-code/qwen-code": "qwen",
    "aider-chat": "aider",
    "opencode-ai": "opencode",
}
# These run a program that one of their arguments names.
_LAUNCHERS = ("bunx", "node", "npx", "pipx", "pnpm", "python", "python3", "uv", "uvx")
# So do these, which look for it on PATH as a script would.
WRAPPERS = ("env", "faketime", "nice", "nohup", "time", "timeout")


def program_in(argv: Sequence[str]) -> tuple[str, int] | None:
    """The agent's name, and the index of the word that starts it."""
    for index, word in enumerate(argv):
        name = PurePath(word).name
        package = word[:1] + word[1:].partition("@")[0]
        if found := name if name in PROGRAMS else _PACKAGES.get(package):
            return found, index
        # After a script's name come its own arguments, such as the name of a model.
        is_script = index and word.endswith((".py", ".sh", ".js", ".mjs", ".ts"))
        if is_script or not (index or name in _LAUNCHERS + WRAPPERS):
            break
    return None


def is_coding_agent(argv: Sequence[str]) -> bool:
    return program_in(argv) is not None
