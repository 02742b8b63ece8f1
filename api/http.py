"""The part of the HTTP API with which tests in any language choose cassettes and read results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ..errors import RetapeError
from ..harness.evidence import findings_so_far, healthy_recording, judge_so_far
from ..harness.modes import setup_for
from ..harness.process.environment import pointing_at
from ..harness.process.keys import placeholder_keys
from ..harness.settings.model import Mode, Settings
from ..proxy.control.bodies import Body, parsed
from ..proxy.control.router import ApiCall
from ..proxy.outcome import Observer, Outcome
from ..proxy.session import Session
from ..proxy.setup import Share
from ..proxy.transports.server import Server
from ..report.findings import finding_json
from ..report.live import withheld_text
from ..report.show.json import render_json
from ..report.show.view import view_cassette
from ..report.verdict import verdict_json

OPEN_SCOPES = 1000
_MODES = get_args(Mode)


class Selection(Body):
    """The body of `PUT cassette`: which one a test uses, and how."""

    cassette: str
    test: str | None = None
    mode: str | None = None
    faults: list[str] = []  # noqa: RUF012 (pydantic copies it)
    seed: int | None = None
    strict: bool | None = None
    read_only: list[str] | None = None


class RunResult(Body):
    """The body that says whether the test, or its agent, claims to have succeeded."""

    succeeded: bool | None = None


class CassetteApi:
    """Serves a folder of cassettes. Its settings choose the upstream, and whether it may record."""

    def __init__(
        self,
        server: Server,
        folder: Path,
        settings: Settings,
        environ: Mapping[str, str],
        observer: Observer,
    ) -> None:
        self._server = server
        self._folder = folder.resolve()
        self._settings = settings
        self._environ = environ
        self._observer = observer
        self._read_only: dict[str, Sequence[str]] = {}
        server.control.endpoints |= {
            ("PUT", "cassette"): self._select,
            ("DELETE", "cassette"): self._release,
            ("GET", "exchanges"): _exchanges,
            ("GET", "faults"): _faults,
            ("GET", "findings"): self._findings,
            ("GET", "verdict"): self._verdict,
            ("POST", "verdict"): self._verdict,
        }

    async def close(self) -> None:
        for scope in list(self._server.sessions):
            await self._close(scope, succeeded=False)

    async def _select(self, call: ApiCall) -> Any:
        wanted = parsed(Selection, call.body)
        if wanted.mode not in (None, "replay") and self._settings.mode == "replay":
            raise RetapeError("this server only replays. To record, start it with --mode once.")
        if wanted.mode not in (None, *_MODES):
            raise RetapeError(f"there is no mode `{wanted.mode}`. Choose from {', '.join(_MODES)}.")
        given = wanted.model_dump(exclude={"cassette", "test", "faults"}, exclude_none=True)
        settings = replace(self._settings, **given)
        path = self._inside(wanted.cassette, to_write=settings.mode != "replay")
        # A test that crashed never let go of its scope.
        if call.selected:
            await self._close(call.scope, succeeded=False)
        if len(self._server.sessions) >= OPEN_SCOPES:
            raise RetapeError(
                f"{OPEN_SCOPES} scopes are open. DELETE each test's cassette after it."
            )
        share, how = Share(wanted.test) if wanted.test else None, "`retape serve --mode {}`"
        setup = setup_for(path, settings, self._environ, how, wanted.faults, share)
        session = Session(setup, self._observer)
        try:
            self._server.attach(session, call.scope)
        except RetapeError:
            await session.close(succeeded=False)
            raise
        self._read_only[call.scope] = settings.read_only
        env = pointing_at(session.routes, call.url)
        offline = session.routes.offline
        return {
            "url": call.url,
            "recording": not offline,
            "env": env | (placeholder_keys({}) if offline else {}),
        }

    async def _release(self, call: ApiCall) -> Any:
        succeeded = parsed(RunResult, call.body).succeeded is not False
        setup = call.session.setup
        outcome = await self._close(call.scope, succeeded=succeeded)
        problems = outcome.failures
        if succeeded and outcome.withheld and not problems:
            self._observer.warn(withheld_text(setup, outcome))
        saved = outcome.saved and str(outcome.saved.relative_to(self._folder))
        return {"passed": not problems, "problems": problems, "saved": saved}

    async def _findings(self, call: ApiCall) -> Any:
        return {"findings": list(map(finding_json, findings_so_far(call.session, self._settings)))}

    async def _verdict(self, call: ApiCall) -> Any:
        succeeded = parsed(RunResult, call.body).succeeded
        judgement = judge_so_far(
            call.session, succeeded, self._read_only[call.scope], self._settings.ignore
        )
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


async def _faults(call: ApiCall) -> Any:
    from ..harness.sweep.plan import plan_sweep
    from ..replay.positions import Positions

    if call.item not in ("", "all"):
        raise RetapeError("ask for `faults`, or for `faults/all`.")
    recording = healthy_recording(call.session)
    if not (recording and recording.cassette.exchanges):
        raise RetapeError("the selected cassette has no recording to break. Record it first.")
    setup = call.session.setup
    positions = Positions(setup.replay.cassettes, setup.matcher)
    runs = plan_sweep(recording.cassette, exhaustive=bool(call.item), positions=positions)
    return {"faults": [run.fault for run in runs]}


async def _exchanges(call: ApiCall) -> Any:
    return json.loads(render_json([view_cassette(call.session.cassette())]))
