"""Sets up Gemini CLI, and Qwen Code, which began as a fork of it.

Both get a stand-in for the user's folder. Gemini CLI reads system settings only if root owns them,
and Qwen Code leaves out their hooks if the user has some.
"""

from pathlib import Path

from ...wire.json.shapes import Json
from .start import AgentStart
from .user_settings import merged, stand_in_for

_NO_TELEMETRY: Json = {"privacy": {"usageStatisticsEnabled": False}}
_GEMINI_SIGN_INS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_QWEN_SIGN_INS = ("QWEN_OAUTH", "ANTHROPIC_MODEL", "GEMINI_MODEL", "GOOGLE_MODEL")


def set_up_gemini(start: AgentStart) -> None:
    environ, supplies = start.environ, start.supplies
    ours: Json = {"hooks": supplies.hooks("BeforeTool", "AfterTool", "AfterAgent")}
    defaults = _NO_TELEMETRY
    # With a base URL and no choice, it picks a kind of sign-in that it then refuses.
    by_key = _sign_in("gemini-api-key")
    if not any(environ.get(name) == "true" for name in _GEMINI_SIGN_INS):
        if "gemini" in supplies.vendors:
            ours |= by_key
        defaults = defaults | by_key
    if supplies.replays:
        # The folder stands for the one that was recorded in, where it could not run untrusted.
        environ.setdefault("GEMINI_CLI_TRUST_WORKSPACE", "true")
    own = Path(environ.get("GEMINI_CLI_HOME") or start.home)
    environ["GEMINI_CLI_HOME"] = _with(defaults, ours, own, ".gemini/settings.json", start)


def set_up_qwen(start: AgentStart) -> None:
    environ = start.environ
    ours = {
        "hooks": start.supplies.hooks("PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop")
    }
    defaults = _NO_TELEMETRY
    if environ.get("OPENAI_API_KEY") and not any(map(environ.get, _QWEN_SIGN_INS)):
        defaults = defaults | _sign_in("openai")
    own = Path(environ.get("QWEN_HOME") or start.home / ".qwen").expanduser()
    environ["QWEN_HOME"] = _with(defaults, ours, own, "settings.json", start)


def _sign_in(kind: str) -> Json:
    return {"security": {"auth": {"selectedType": kind}}}


def _with(defaults: Json, ours: Json, own: Path, file: str, start: AgentStart) -> str:
    def change(settings: Json) -> Json:
        return merged(merged(defaults, settings), ours)

    return str(stand_in_for(own, file, change, start.supplies))
