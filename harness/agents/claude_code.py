"""Gives Claude Code its hooks as a plugin. A variable names it, so it reaches an SDK's too."""

import json
import os
from collections.abc import Mapping

from .start import Supplies

_PLUGINS = "CLAUDE_CODE_PLUGIN_DIRS"
_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch")


def claude_settings(supplies: Supplies, environ: Mapping[str, str]) -> dict[str, str]:
    manifest = {"name": "retape", "hooks": supplies.hooks(*_EVENTS)}
    plugin = supplies.write("claude/.claude-plugin/plugin.json", json.dumps(manifest)).parents[1]
    return {_PLUGINS: os.pathsep.join(filter(None, [environ.get(_PLUGINS), str(plugin)]))}
