"""Enters in the ledger what coding agents' hooks say about their tools."""

import re
from dataclasses import dataclass, replace

from ...errors import RetapeError
from ...proxy.control.router import ApiCall
from ...proxy.outcome import ProblemKind
from ...proxy.session import Session
from ...wire.coding_agents import is_read_only
from ...wire.http.exchange import Execution
from ...wire.json.shapes import Json, as_text, json_object, objects, text_at
from .sent_calls import SentCalls

# A hook comes before the agent's permission check, so a start may turn out not to be one.
REFUSED = "refused"
_STARTS = ("PreToolUse", "BeforeTool")
_ENDS = {
    "PostToolUse": "finished",
    "AfterTool": "finished",
    "PostToolUseFailure": "failed",
    "PermissionDenied": REFUSED,
}
_REFUSAL = re.compile(r"permission|approval|denied|blocked|rejected|hook error", re.I)
# Qwen Code makes up an id, from the time, in place of the call's.
_MADE_UP_ID = re.compile(r"toolu_\d{13}_\w+")
# Codex's `exec` runs a script. Only the tools that the script calls have hooks, with ids like this.
_SCRIPT_TOOL, _IN_SCRIPT = "exec", "exec-"


@dataclass(eq=False, slots=True)
class _Running:
    event: Json
    execution: Execution
    # How many executions there were before it.
    after: int
    # Its number in the ledger, once it is there.
    number: int = 0


class HookListener:
    """Takes the hook events of one run."""

    def __init__(self, session: Session) -> None:
        self._session, self._journal = session, session.journal
        self._running: list[_Running] = []
        session.stack.source = self._sent = SentCalls(session.stack.source)

    async def take(self, call: ApiCall) -> Json:
        event = json_object(call.body) or {}
        if not (name := text_at(event, "hook_event_name")):
            problem = "a coding agent's hook sent a report that could not be read"
            self._session.tally.add_problem(ProblemKind.REFUSAL, problem)
            raise RetapeError(f"{problem}.")
        if name in _STARTS:
            self._start(event, call.arrived)
        for running in self._ended_by(name, event):
            self._running.remove(running)
            status = "cancelled" if event.get("is_interrupt") else _ENDS.get(name, REFUSED)
            self._enter(running, status, call.arrived)
        await self._journal.committed()
        return {}

    def close(self) -> None:
        for running in self._running:
            if not running.number:
                self._enter(running)

    def _start(self, event: Json, at: float) -> None:
        tool, arguments = text_at(event, "tool_name"), event.get("tool_input")
        call_id = as_text(event.get("tool_use_id"))
        # If retape sees an MCP call itself, that is the better record. The tool's end will tell.
        may_be_mcp = tool.startswith("mcp_") or event.get("may_be_mcp")
        if call_id and (sent := self._sent.latest(call_id)):
            given = json_object(sent.arguments)
            tool, arguments = sent.name, sent.arguments if given is None else given
        elif call_id and call_id.startswith(_IN_SCRIPT):
            self._enter_script(at)
            call_id = None
        elif _MADE_UP_ID.fullmatch(call_id or ""):
            call_id = None
        execution = Execution(tool, arguments, at, call_id, read_only=is_read_only(tool))
        self._running.append(running := _Running(event, execution, len(self._journal.executions)))
        if not may_be_mcp:
            self._enter(running)

    def _enter_script(self, at: float) -> None:
        """It changes nothing by itself, and this shows that what it calls is being seen."""
        if call := self._sent.latest(_SCRIPT_TOOL):
            script = Execution(call.name, call.arguments, at, call.id, None, True, "finished", at)
            self._journal.put_execution(len(self._journal.executions) + 1, script)

    def _ended_by(self, name: str, event: Json) -> list[_Running]:
        mine = [each for each in self._running if _agree(each.event, event, "session_id")]
        if name == "AfterAgent":
            # Gemini CLI's turn is over, and each tool that it ran has reported its end.
            return mine
        if name == "PostToolBatch":
            calls = (call for _, call in objects(event.get("tool_calls")))
            refused = [call for call in calls if _REFUSAL.search(str(call.get("tool_response")))]
            return [e for e in mine if any(_agree(e.event, c, "tool_use_id") for c in refused)]
        same = [each for each in mine if _agree(each.event, event, "tool_name", "tool_use_id")]
        same.sort(key=lambda each: not _agree(each.event, event, "tool_input"))
        return same[:1] if name in _ENDS else []

    def _enter(
        self, running: _Running, status: str = "started", ended: float | None = None
    ) -> None:
        if not running.number:
            executions, name = self._journal.executions, text_at(running.event, "tool_name")
            # An agent puts the server's name before that of an MCP tool.
            if any(name.endswith(f"_{each.tool}") for each in executions[running.after :]):
                return
            running.number = len(executions) + 1
        execution = replace(running.execution, status=status, ended=ended)
        self._journal.put_execution(running.number, execution)


def _agree(one: Json, other: Json, *members: str) -> bool:
    return all(one.get(member) == other.get(member) for member in members)
