"""Enters in the ledger what coding agents' hooks say about their tools."""

import re

from ...errors import RetapeError
from ...proxy.control.router import ApiCall
from ...proxy.outcome import ProblemKind
from ...proxy.session import Session
from ...wire.coding_agents import is_read_only
from ...wire.http.exchange import Execution
from ...wire.json.shapes import Json, as_text, json_object, objects, text_at
from .sent_calls import SentCalls

# A hook comes before the agent checks a call, so a start may turn out not to be one.
REFUSED = "refused"
_REPORTER = "hook"
_STARTS = ("PreToolUse", "BeforeTool")
_TURN_ENDS = ("AfterAgent", "Stop")
_ENDS = {
    "PostToolUse": "finished",
    "AfterTool": "finished",
    "PostToolUseFailure": "failed",
    "PermissionDenied": REFUSED,
}
_REFUSAL = re.compile(r"permission|approval|denied|blocked|rejected|hook error", re.I)
# Qwen Code makes up an id, from the time, and only its newer versions add the call's.
_MADE_UP_ID = re.compile(r"toolu_\d{13}_\w+")
# Codex's `exec` runs a script. Only the tools that the script calls have hooks, with ids like this.
_SCRIPT_TOOL, _IN_SCRIPT = "exec", "exec-"


class HookListener:
    """Takes the hook events of one run."""

    def __init__(self, session: Session) -> None:
        self._session, self._sightings = session, session.stack.mcp.sightings
        # By its number in the ledger, the event that began each run that has not ended.
        self._running: dict[int, Json] = {}
        session.stack.source = self._sent = SentCalls(session.stack.source)

    async def take(self, call: ApiCall) -> Json:
        session, event = self._session, json_object(call.body) or {}
        if not (name := text_at(event, "hook_event_name")):
            problem = "a coding agent's hook sent a report that could not be read"
            session.tally.add_problem(ProblemKind.REFUSAL, problem)
            raise RetapeError(f"{problem}.")
        tools = self._start(event, call.arrived) if name in _STARTS else []
        for number in self._ended_by(name, event):
            del self._running[number]
            status = "cancelled" if event.get("is_interrupt") else _ENDS.get(name, REFUSED)
            self._sightings.end(number, status, call.arrived)
        await session.journal.committed()
        for tool in tools:
            await session.stack.injector.tool_started(tool)
        return {}

    def _start(self, event: Json, at: float) -> list[str]:
        """Gives the names of the tools that have started."""
        tool, arguments = text_at(event, "tool_name"), event.get("tool_input")
        call_id, around = as_text(event.get("tool_use_id")), list[str]()
        if call_id and (sent := self._sent.latest(call_id)):
            given = json_object(sent.arguments)
            tool, arguments = sent.name, sent.arguments if given is None else given
        elif (call_id or "").startswith(_IN_SCRIPT) and (sent := self._sent.latest(_SCRIPT_TOOL)):
            # The script changes nothing by itself, and this shows that what it calls is seen.
            script = Execution(sent.name, sent.arguments, at, sent.id, read_only=True)
            self._sightings.end(self._sightings.start(script, _REPORTER), "finished", at)
            call_id, around = None, [sent.name]
        elif _MADE_UP_ID.fullmatch(call_id or ""):
            call_id = as_text(event.get("tool_call_id"))
        execution = Execution(tool, arguments, at, call_id, read_only=is_read_only(tool))
        self._running[self._sightings.start(execution, _REPORTER)] = event
        return [*around, tool]

    def _ended_by(self, name: str, event: Json) -> list[int]:
        mine = {
            n: start
            for n, start in self._running.items()
            if _agree(start, event, "session_id", "agent_id")
        }
        if name in _TURN_ENDS:
            # Each tool that really ran has reported its end by now.
            return list(mine)
        if name == "PostToolBatch":
            calls = (call for _, call in objects(event.get("tool_calls")))
            refused = [call for call in calls if _REFUSAL.search(str(call.get("tool_response")))]
            return [n for n in mine if any(_agree(mine[n], c, "tool_use_id") for c in refused)]
        same = [n for n in mine if _agree(mine[n], event, "tool_name", "tool_use_id")]
        same.sort(key=lambda n: not _agree(mine[n], event, "tool_input"))
        return same[:1] if name in _ENDS else []


def _agree(one: Json, other: Json, *members: str) -> bool:
    return all(one.get(member) == other.get(member) for member in members)
