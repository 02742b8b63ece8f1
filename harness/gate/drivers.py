"""The two ways to carry out a script: by the reference agent, or by the user's command."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp

from ...proxy.control.ledger import take_report
from ...proxy.pipeline import now
from ...proxy.session import Session
from ...store.redact.placeholders import PLACEHOLDER_KEY
from ...wire.adapters.registry import adapter_at
from ...wire.http.exchange import Request, Response
from ...wire.json.exact import dumps
from ...wire.neutral.model import Conversation
from ...wire.reader import read_response
from ...wire.writer import model_list_url, write_request
from ..fixtures.functions import SANDBOX_VARIABLE
from ..fixtures.sandbox import Sandbox
from ..fixtures.tools import FIXTURES
from ..process.environment import no_proxy, pointing_at
from ..process.keys import placeholder_keys
from .agent import AgentGaveUp, ReferenceAgent
from .evidence import Goal, ProbeRun
from .plan import Candidate, Plan
from .relay import SHORTEST_KEY
from .scripts import Script, said
from .stages import CANCELLED_DELAY_MS

_OUTPUT_CHARACTERS = 280
# How long after a cancel a tool that ignored it would have shown itself.
_AFTER_CANCEL_SECONDS = CANCELLED_DELAY_MS / 1000 + 0.1


class ReferenceDriver:
    """Carries out one script with the reference agent."""

    def __init__(
        self, plan: Plan, candidate: Candidate, protocol: str, session: Session, url: str
    ) -> None:
        self._plan, self._model = plan, candidate.model
        self._adapter = adapter_at(candidate.provider.base_url, protocol).name
        self._session, self._base_url = session, url + candidate.provider.route.versioned
        self._cancels_tool = False
        self._cancelled_at: float | None = None

    async def drive(self, script: Script, sandbox: Sandbox, attempt: ProbeRun) -> None:
        goal = script.probe.goal
        self._cancels_tool = goal is Goal.CANCEL_TOOL
        write = partial(
            write_request, self._adapter, base_url=self._base_url, api_key=PLACEHOLDER_KEY
        )
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(), headers={"user-agent": "retape-gate"}
        ) as http:
            agent = ReferenceAgent(
                http, write, self._report, sandbox, self._plan.standards.max_calls
            )
            agent.on_chunk = self._cancel_at_content if goal is Goal.CANCEL_STREAM else None
            self._task = asyncio.create_task(self._work(agent, script))
            try:
                attempt.exit_status = await self._task
            except asyncio.CancelledError:
                if self._cancelled_at is None:
                    raise
                attempt.cancelled_at = self._cancelled_at
                await asyncio.sleep(_AFTER_CANCEL_SECONDS)

    async def _work(self, agent: ReferenceAgent, script: Script) -> int:
        conversation, goal = self._conversation(script), script.probe.goal
        try:
            if goal is Goal.LISTING:
                headers = agent.write_request(conversation).headers
                if url := model_list_url(self._adapter, self._base_url):
                    await agent.send(Request("GET", url, headers))
                return 0
            turn = await (agent.take_turn if goal is Goal.CALL else agent.run)(conversation)
            for prompt in script.follow_ups if turn.id else ():
                messages = [said("user", prompt)]
                await agent.run(
                    replace(conversation, instructions="", messages=messages, previous_id=turn.id)
                )
        except AgentGaveUp:
            return 1
        return 0

    def _conversation(self, script: Script) -> Conversation:
        cap = self._plan.caps.max_tokens
        return Conversation(
            self._model,
            script.instructions,
            [*script.history, said("user", script.probe.prompt)],
            [FIXTURES[name].tool for name in script.tools],
            script.tool_choice,
            script.stream,
            min(script.max_tokens or cap, cap),
        )

    async def _report(self, report: dict[str, Any]) -> int:
        number = await take_report(self._session, "", dumps(report), now())
        if self._cancels_tool and report.get("tool") == "delayed_value":
            self._cancel()
        return number

    async def _cancel_at_content(self, request: Request, response: Response) -> None:
        reading = read_response(request, response, skim=True)
        if reading and (reading.turn.text or reading.turn.reasoning or reading.calls):
            self._cancel()
            # The rest of the stream may be waiting already, and reading that would not pause.
            await asyncio.sleep(0)

    def _cancel(self) -> None:
        self._cancelled_at = now()
        self._task.cancel()


class CommandDriver:
    """Carries out one script with the user's command."""

    def __init__(self, plan: Plan, candidate: Candidate, session: Session, url: str) -> None:
        self._plan, self._candidate, self._session, self._url = plan, candidate, session, url

    async def drive(self, script: Script, sandbox: Sandbox, attempt: ProbeRun) -> None:
        from ..process.command import Command

        prompt, environ = script.probe.prompt, self._session.setup.environ
        settings = {
            **_without_keys(environ, self._plan),
            **placeholder_keys(environ),
            **no_proxy(environ),
            **pointing_at(self._session.routes, self._url),
            "RETAPE_PROMPT": prompt,
            "RETAPE_MODEL": self._candidate.model,
            "RETAPE_PROTOCOL": self._candidate.likely_protocol,
            SANDBOX_VARIABLE: str(sandbox.folder),
        }
        argv = [word.replace("{prompt}", prompt) for word in self._plan.command]
        command = Command(argv, settings, detached=True)
        try:
            async with command:
                attempt.exit_status = await command.wait()
        finally:
            if attempt.exit_status != 0:
                attempt.output = command.printed(self._session.redactor.text, _OUTPUT_CHARACTERS)


def _without_keys(environ: Mapping[str, str], plan: Plan) -> dict[str, str]:
    """Replaces every variable that holds a candidate's key, whatever its name."""
    keys = (secret for candidate in plan.candidates for secret in candidate.provider.secrets)
    secrets = [key for key in keys if len(key) >= SHORTEST_KEY]
    return {
        name: PLACEHOLDER_KEY if any(key in value for key in secrets) else value
        for name, value in environ.items()
    }
