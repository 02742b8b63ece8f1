"""The part of the HTTP API with which tests in any language choose cassettes and read results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import RetapeError
from ..harness.evidence import findings_so_far, judge_so_far
from ..harness.modes import setup_for
from ..harness.process.environment import placeholder_keys, pointing_at
from ..proxy.control.bodies import Body, parsed
from ..proxy.control.router import Order
from ..proxy.session import Observer, Outcome, Session
from ..proxy.transports.server import Server
from ..report.findings import finding_json
from ..report.live import withheld_text
from ..report.show.json import render_json
from ..report.show.view import view_cassette
from ..report.verdict import verdict_json

OPEN_SCOPES = 1000


class Selection(Body):
    cassette: str
    test: str | None = None
    mode: str | None = None
    faults: list[str] = []  # noqa: RUF012 (pydantic copies it)
    seed: int | None = None
    strict: bool | None = None
    read_only: list[str] | None = None


class Ending(Body):
    succeeded: bool | None = None


class CassetteApi:
    """The server's own settings choose the upstream, and whether anything may be recorded."""

    def __init__(
        self,
        server: Server,
        folder: Path,
        settings: Mapping[str, Any],
        environ: Mapping[str, str],
        observer: Observer,
    ) -> None:
        self._server = server
        self._folder = folder.resolve()
        self._settings = settings
        self._environ = environ
        self._observer = observer
        self._read_only: dict[str, list[str]] = {}
        server.control.endpoints |= {
            ("PUT", "cassette"): self._select,
            ("DELETE", "cassette"): self._release,
            ("GET", "exchanges"): _exchanges,
            ("GET", "findings"): self._findings,
            ("GET", "verdict"): self._verdict,
            ("POST", "verdict"): self._verdict,
        }

    async def close(self) -> None:
        for scope in list(self._server.sessions):
            await self._close(scope, succeeded=False)

    async def _select(self, order: Order) -> Any:
        wanted = parsed(Selection, order.body)
        if wanted.mode not in (None, "replay") and self._settings["mode"] == "replay":
            raise RetapeError("this server only replays. To record, start it with --mode once.")
        settings = {**self._settings, **wanted.model_dump(exclude_none=True)}
        path = self._inside(wanted.cassette, to_write=settings["mode"] != "replay")
        # A test that crashed never let go of its scope.
        if order.selected:
            await self._close(order.scope, succeeded=False)
        if len(self._server.sessions) >= OPEN_SCOPES:
            raise RetapeError(
                f"{OPEN_SCOPES} scopes are open. DELETE each test's cassette after it."
            )
        session = Session(
            setup_for(path, settings, self._environ, "`retape serve --mode {}`"), self._observer
        )
        try:
            self._server.attach(session, order.scope)
        except RetapeError:
            await session.close(succeeded=False)
            raise
        self._read_only[order.scope] = settings.get("read_only", [])
        env = pointing_at(session.routes, order.url)
        offline = session.routes.offline
        return {
            "url": order.url,
            "recording": not offline,
            "env": env | (placeholder_keys({}) if offline else {}),
        }

    async def _release(self, order: Order) -> Any:
        succeeded = parsed(Ending, order.body).succeeded is not False
        setup = order.session.setup
        outcome = await self._close(order.scope, succeeded=succeeded)
        problems = [outcome.error] if outcome.error else outcome.problems
        if succeeded and outcome.withheld and not problems:
            self._observer.warn(withheld_text(setup, outcome))
        saved = outcome.saved and str(outcome.saved.relative_to(self._folder))
        return {"passed": not problems, "problems": problems, "saved": saved}

    async def _findings(self, order: Order) -> Any:
        return {"findings": list(map(finding_json, findings_so_far(order.session, self._settings)))}

    async def _verdict(self, order: Order) -> Any:
        succeeded = parsed(Ending, order.body).succeeded
        judgement = judge_so_far(order.session, succeeded, self._read_only[order.scope])
        return verdict_json(judgement)

    async def _close(self, scope: str, *, succeeded: bool) -> Outcome:
        del self._read_only[scope]
        return await self._server.sessions.pop(scope).close(succeeded=succeeded)

    def _inside(self, name: str, *, to_write: bool) -> Path:
        try:
            path = (self._folder / name).resolve()
            reachable = path.is_relative_to(self._folder) and not path.is_dir()
        except (OSError, ValueError, RuntimeError):
            path, reachable = self._folder, False
        if not reachable:
            raise RetapeError("name a file inside the served folder, such as suite/test.tape.")
        if to_write and path.suffix != ".tape" and not path.exists():
            raise RetapeError("the name of a new cassette must end in .tape.")
        return path


async def _exchanges(order: Order) -> Any:
    return json.loads(render_json([view_cassette(order.session.cassette())]))
