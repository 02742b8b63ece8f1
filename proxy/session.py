"""One run: a stack of sources, and what came of it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ..errors import LimitExceeded, RetapeError
from ..replay.library import Library, Recording
from ..store.cassette import Cassette
from ..store.redact.redactor import Redactor
from ..wire.http.content_coding import decoded
from ..wire.http.exchange import Ending, Request
from .journal import Journal
from .pipeline import Call, ClientGone, Source, now, own_error
from .routes import replay_routes
from .setup import RunEnding, Setup
from .sources.playback import Playback
from .sources.upstream import Upstream
from .stages.injector import Injector
from .stages.recorder import Recorder
from .transports.connection import Connection

if TYPE_CHECKING:
    from .destination import Destination

_LISTED = 5


@dataclass(slots=True)
class Handled:
    """One exchange, for the live line. Redacted."""

    number: int
    method: str
    path: str
    status: int
    size: int
    ms: float
    ending: Ending
    origin: str
    faults: tuple[str, ...]
    detail: str


class Observer:
    """Hears of a session's progress, and by itself says nothing."""

    def handled(self, exchange: Handled) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def turned_away(self, message: str) -> None:
        """A request never reached the session. That alone fails nothing: its client may adapt."""


@dataclass
class Outcome:
    # How many answers had each origin: "upstream", "replayed", "missed" and so on.
    origins: Counter[str]
    # Why the run fails. Each miss and each unfired fault is one of them.
    problems: list[str]
    misses: list[str]
    unfired: list[str]
    # Why the run could not be carried out.
    error: str | None = None
    saved: Path | None = None
    # Why `saved` is not the cassette that was named.
    withheld: str = ""
    # Why each different request was refused before it reached the session.
    turned_away: list[str] = field(default_factory=list[str])


class Session:
    def __init__(self, setup: Setup, observer: Observer | None = None) -> None:
        self.setup = setup
        self.routes = setup.upstreams or replay_routes(setup.cassettes)
        self._observer = observer or Observer()
        passwords = [unquote(r.userinfo.partition(":")[2]) for r in self.routes.by_name.values()]
        self.redactor = Redactor(
            setup.environ, setup.secret_rules, keys=passwords, warn=self._observer.warn
        )
        self.failed = asyncio.Event()
        self._error: str | None = None
        self._origins: Counter[str] = Counter()
        self._objections: list[str] = []
        self._turned_away: list[str] = []
        self._calls = 0
        self._in_flight: dict[asyncio.Task[object], tuple[Call, Connection]] = {}
        self._upstream = Upstream(setup.environ, self.redactor.text) if setup.upstreams else None
        self._destination = self._open_destination()
        try:
            self._playback = self._open_playback()
            source = self._playback or self._upstream
            assert source, "a session without upstreams has a playback"
            self._injector = Injector(source, self._playback.disturb if self._playback else None)
            if setup.faults:
                self.arm(setup.faults, setup.seed)
        except BaseException:
            if self._destination:
                self._destination.close(RunEnding("it never began"), ())
            raise
        writer = self._destination and self._destination.writer
        only_new = bool(self._playback and self._upstream)
        self.journal = Journal(writer, self.redactor, keep=setup.keep, only_new=only_new)
        self._source: Source = (
            Recorder(self._injector, self.journal) if writer or setup.keep else self._injector
        )

    def arm(self, faults: Sequence[str], seed: int | None = None) -> None:
        playback, reuse = self._playback, self.setup.reuse_faults
        recorded = playback.library.recorded_faults() if playback and reuse else ()
        drawn = self._injector.arm(faults, seed, self._calls, recorded)
        if playback:
            playback.wanted_faults = self._injector.left_to_source
            # A test with faults may be meant to break the recording of a test that has none.
            playback.library.borrow(True)
            if not self.setup.append:
                playback.expect_faults()
        if drawn is not None and seed is None:
            self._observer.warn(f"faults fire at random; --seed {drawn} repeats this run")

    @property
    def replays_its_faults(self) -> bool:
        return bool(self._injector.left_to_source)

    def cassette(self) -> Cassette:
        """What has happened so far, if the setup said to keep it."""
        return Cassette("this run", self.journal.exchanges(), list(self.journal.executions))

    async def handle(self, sent: Request, client: Connection) -> None:
        """Answers a request whose `url` is still the target that the client sent to the proxy."""
        self._calls += 1
        try:
            call = self._admit(sent)
        except RetapeError as error:
            await self.refuse(sent, 413 if isinstance(error, LimitExceeded) else 400, error, client)
            return
        task = asyncio.current_task()
        assert task
        self._in_flight[task] = call, client
        try:
            await self._answer(call, client)
        finally:
            del self._in_flight[task]
            self._report(call, client)

    async def refuse(
        self, sent: Request, status: int, why: RetapeError, client: Connection
    ) -> None:
        """Turns a request away unrecorded, which fails the run."""
        self._origins["refused"] += 1
        self.object_to(f"a request was refused: {why}")
        await client.send(own_error(sent, status, self.redactor.text(str(why))))

    def object_to(self, problem: str) -> None:
        """Says so now, and fails the run."""
        problem = self.redactor.text(problem)
        if problem not in self._objections and len(self._objections) < _LISTED:
            self._objections.append(problem)
            self._observer.warn(problem)

    def lend(self, cassettes: Callable[[], Sequence[Cassette]] | None) -> None:
        """From now on, a request that has no recording may be answered from these."""
        if self._playback:
            self._playback.lend(cassettes)

    def note_turned_away(self, why: str) -> None:
        why = self.redactor.text(why)
        if why not in self._turned_away and len(self._turned_away) < _LISTED:
            self._turned_away.append(why)
            self._observer.turned_away(why)

    def expect_stop(self) -> None:
        """From now on, a stream that is in flight and stops short was cut, not cancelled."""
        for call, _ in self._in_flight.values():
            call.interruption = Ending.CUT

    def outcome(self) -> Outcome:
        misses = list(self._playback.misses.values()) if self._playback else []
        refusals = self._playback.refusals.values() if self._playback else ()
        problems = [*misses, *refusals, *self._objections]
        unfired = self._injector.unfired()
        problems += [
            f"the fault {fault} never fired, so it tested nothing. No exchange had a place for it."
            for fault in unfired
        ]
        if self._playback and self.setup.strict:
            problems += _strict_problems(self._playback.library)
        error = self._error or (self.journal.error and str(self.journal.error))
        return Outcome(
            self._origins, problems, misses, unfired, error, turned_away=self._turned_away
        )

    async def close(self, *, succeeded: bool, ending: RunEnding | None = None) -> Outcome:
        """Cuts what is in flight. The new recording replaces an old one only if it `succeeded`."""
        await self._interrupt()
        await self.journal.close()
        if self._upstream:
            await self._upstream.close()
        outcome = self.outcome()
        if self._destination:
            # A saved replay is evidence, which is wanted most when the run failed.
            live = bool(self.setup.upstreams)
            failed = outcome.error or (live and (outcome.problems or not succeeded))
            ending = ending if live and ending else RunEnding()
            if failed and not ending.flaw:
                ending = RunEnding("the run failed")
            try:
                outcome.saved = self._destination.close(ending, self._still_wanted())
            except RetapeError as error:
                outcome.error = outcome.error or str(error)
            outcome.withheld = self._destination.withheld
        return outcome

    def _still_wanted(self) -> list[Recording]:
        """The old recordings that a test's part of a shared cassette is to hold from now on."""
        if not (self._playback and self.setup.owner):
            return []
        # A test that only breaks another's recording needs no copy of it.
        if self._injector.is_armed and not self._origins.keys() & {"upstream", "mock"}:
            return []
        owner, playback = self.setup.owner, self._playback
        wanted = (each for each in playback.library.recordings if each.owner == owner or each.plays)
        return [each for each in wanted if each not in playback.superseded]

    def _admit(self, sent: Request) -> Call:
        route, target = self.routes.pick(sent.url)
        sent = Request(sent.method, route.resolve(target), sent.headers, sent.body, route.name)
        headers, body = decoded(sent.headers, sent.body)
        request = sent if headers is sent.headers else replace(sent, headers=headers, body=body)
        return Call(self._calls, request, sent, route, target, now())

    async def _answer(self, call: Call, client: Connection) -> None:
        try:
            if self._error:
                raise RetapeError(self._error)
            await self._source(call, client)
        except ClientGone:
            pass
        except Exception as error:
            await self._fail(call, client, error)

    async def _fail(self, call: Call, client: Connection, error: Exception) -> None:
        """The first such error ends the run, and every later request gets it too."""
        known = isinstance(error, RetapeError)
        message = self.redactor.text(str(error) if known else f"internal error: {error!r}")
        if not self._error:
            self._error = message
            self._observer.warn(message)
            self.failed.set()
        call.origin = "failed"
        if client.status:
            await client.end(Ending.CUT)
        else:
            await client.send(own_error(call.request, 500, message))

    def _report(self, call: Call, client: Connection) -> None:
        self._origins[call.origin] += 1
        self._observer.handled(
            Handled(
                call.number,
                call.request.method,
                self.redactor.text(call.request.endpoint.path),
                client.status,
                client.size,
                call.elapsed_ms(),
                client.ending or call.interruption,
                call.origin,
                call.faults,
                call.detail,
            )
        )

    async def _interrupt(self) -> None:
        if self._in_flight:
            # A client that has just hung up gets the time to be seen as such.
            await asyncio.wait(self._in_flight, timeout=0.05)
        tasks = list(self._in_flight)
        self.expect_stop()
        for task, (_, client) in self._in_flight.items():
            client.cut()
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    def _open_destination(self) -> "Destination | None":
        if self.setup.save_to is None:
            return None
        # Writing needs SQLAlchemy, which is slow to import.
        from .destination import open_destination

        return open_destination(self.setup.save_to, self.setup, self.redactor)

    def _open_playback(self) -> Playback | None:
        setup = self.setup
        cassettes = self._destination.cassettes if self._destination else setup.cassettes
        if setup.upstreams and not cassettes:
            return None
        library = Library(cassettes, setup.matcher, self.redactor, owner=setup.owner)
        # A resource that another test made may be gone when this one goes live with its id.
        library.borrow(not setup.upstreams)
        return Playback(
            library,
            self.routes,
            setup.environ,
            speed=setup.speed,
            remedy=setup.remedy,
            fallback=self._upstream,
            renews=setup.append,
        )


def _strict_problems(library: Library) -> list[str]:
    repeated = [recording for recording in library.recordings if recording.plays > 1]
    problems: list[str] = []
    for recordings, what in (
        (repeated, "played more than once"),
        (library.unplayed(), "not played"),
    ):
        if recordings:
            more = f" and {len(recordings) - _LISTED} more" if len(recordings) > _LISTED else ""
            problems.append(f"--strict: {what}: {', '.join(map(str, recordings[:_LISTED]))}{more}")
    return problems
