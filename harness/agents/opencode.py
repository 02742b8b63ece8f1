"""Sets up opencode, through the configuration that it reads from its environment."""

import json
from contextlib import suppress

from .start import AgentStart
from .user_settings import merged, parse_settings

# It sends the events that the other agents' hooks send. A failed tool gets no `after`.
# A broken call goes to the tool `invalid`, which only tells the model so.
_PLUGIN = """\
const report = async (hook_event_name, { tool, callID }, more) =>
  tool !== "invalid" && fetch(TARGET.url, {
    method: "POST",
    headers: { authorization: `Bearer ${TARGET.token}` },
    body: JSON.stringify({ hook_event_name, tool_name: tool, tool_use_id: callID, ...more }),
  });
const REFUSED = /^The (user rejected|user has specified a rule|\\S+ tool was called with)/;
const ABORTED = /User aborted the command\\n<\\/shell_metadata>$|^Tool execution aborted/;
if (TARGET.unset) delete process.env[TARGET.unset];

export const Retape = async () => ({
  "tool.execute.before": (call, { args }) => report("PreToolUse", call, { tool_input: args }),
  "tool.execute.after": (call, result) =>
    report("PostToolUse", call, { is_interrupt: ABORTED.test(result?.output) }),
  event: async ({ event }) => {
    const part = event.properties?.part;
    if (part?.type !== "tool" || part.state.status !== "error") return;
    const name = REFUSED.test(part.state.error) ? "PermissionDenied" : "PostToolUseFailure";
    await report(name, part, { is_interrupt: ABORTED.test(part.state.error) }).catch(() => {});
  },
});
"""
_CONFIGURATION = "OPENCODE_CONFIG_CONTENT"
# With any plugin, opencode first waits for npm: 70 s if it is out of reach. What it fetched would
# also be recorded. The plugin unsets this, so that it does not reach the agent's tools.
_NO_NPM = "npm_config_offline"


def set_up_opencode(start: AgentStart) -> None:
    environ, supplies = start.environ, start.supplies
    start.drop_unused_placeholders()
    unset = "" if _NO_NPM in environ else _NO_NPM
    environ.setdefault(_NO_NPM, "true")
    token = environ.get("RETAPE_TOKEN", "")
    target = json.dumps({"url": supplies.hook_url, "token": token, "unset": unset})
    plugin = supplies.write("opencode/retape.js", f"const TARGET = {target};\n{_PLUGIN}")
    # If the user's own cannot be read, opencode says what is wrong with it.
    with suppress(ValueError):
        own = parse_settings(environ.get(_CONFIGURATION, ""))
        environ[_CONFIGURATION] = json.dumps(merged(own, {"plugin": [plugin.as_uri()]}))
