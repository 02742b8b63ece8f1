"""Builds the sources and stages that a setup asks for, and saves what they recorded.

    client <- outer stage <- Recorder <- inner stage <- Injector <- Playback <- Providers

MCP and other JSON-RPC passes the McpStage first. The Injector is always there.
Each of the others is left out where the setup has no use for it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ..errors import RetapeError
from ..replay.library import Library, RecordedExchange
from ..store.redact.placeholders import Numbers
from ..store.redact.redactor import Redactor
from ..wire.http.exchange import Request
from ..wire.mcp.messages import stock_answer
from .control.cors import is_preflight
from .journal import Journal
from .outcome import LISTED, Outcome, Problem, ProblemKind
from .pipeline import Source, Stage
from .routes import Routes
from .setup import IfExists, RunEnding, Setup
from .sources.playback import Playback
from .sources.providers import Providers
from .stages.injector import Injector
from .stages.mcp import McpStage
from .stages.recorder import Recorder

if TYPE_CHECKING:
    from ..faults.fault import Position
    from ..replay.positions import Positions
    from .destination import Destination


class Stack:
    """One session's pipeline. `source` answers a call through all of it."""

    def __init__(
        self,
        setup: Setup,
        routes: Routes,
        redactor: Redactor,
        warn: Callable[[str], None],
        outer: Stage | None = None,
        inner: Stage | None = None,
    ) -> None:
        self._setup, self._warn, self._redactor = setup, warn, redactor
        self._appends = bool(setup.saving and setup.saving.if_exists is IfExists.APPEND)
        self._providers = Providers(setup.environ, redactor.text) if setup.upstreams else None
        self._destination = _open_destination(setup, redactor)
        try:
            self.playback = self._open_playback(routes, redactor)
            answers = self.playback or self._providers
            assert answers, "a stack without providers has a playback"
            self.injector = Injector(answers, self.playback.disturb if self.playback else None)
            if setup.faults.specs:
                self.arm(setup.faults.specs, setup.faults.seed, 0)
        except BaseException:
            if self._destination:
                self._destination.close(RunEnding("it never began"), ())
            raise
        writer = self._destination and self._destination.writer
        only_new = bool(self.playback and self._providers)
        self.journal = Journal(writer, redactor, keep=setup.keep, only_new=only_new)
        source: Source = partial(inner, self.injector) if inner else self.injector
        if writer or setup.keep:
            source = Recorder(source, self.journal)
        self.source: Source = partial(outer, source) if outer else source
        self.mcp = McpStage(self.source, self.journal, self.injector.tool_started)

    def arm(self, faults: Sequence[str], seed: int | None, after: int) -> None:
        """`after` is the number of calls so far, which `on=N` counts from."""
        playback, reuse = self.playback, self._setup.faults.reuse_recorded
        recorded = playback.library.recorded_faults() if playback and reuse else ()
        drawn = self.injector.arm(faults, seed, after, recorded, self._position_of)
        if playback:
            playback.wanted_faults = self.injector.left_to_source
            # A test with faults may be meant to break the recording of a test that has none.
            playback.library.borrow(True)
            if not self._appends:
                playback.expect_faults()
        if drawn is not None and seed is None:
            self._warn(f"faults fire at random; --seed {drawn} repeats this run")

    def _position_of(self, request: Request) -> "Position":
        return self._positions.of(self.playback.as_recorded(request) if self.playback else request)

    @cached_property
    def _positions(self) -> "Positions":
        from ..replay.positions import Positions

        cassettes = self.playback.library.cassettes if self.playback else ()
        redacted = partial(self._redactor.request, numbers=Numbers())
        return Positions(cassettes, self._setup.matcher, redacted, records=bool(self._providers))

    def problems(self) -> Iterator[Problem]:
        playback = self.playback
        if playback:
            yield from playback.misses.values()
            yield from (Problem(ProblemKind.REFUSAL, why) for why in playback.refusals.values())

    def unused(self) -> Iterator[Problem]:
        """The faults that never fired and, if it is strict, the recordings not played just once."""
        for fault in self.injector.unfired():
            yield Problem(
                ProblemKind.UNFIRED_FAULT,
                f"the fault {fault} never fired, so it tested nothing. "
                "No exchange had a place for it.",
            )
        if self.playback and self._setup.replay.strict:
            library = self.playback.library
            repeated = [recording for recording in library.recordings if recording.plays > 1]
            yield from _strict_problem("played more than once", repeated)
            yield from _strict_problem("not played", library.unplayed())
            yield from _strict_problem("closed before its last message", self.playback.left_early)

    async def close(self) -> None:
        await self.journal.close()
        if self._providers:
            await self._providers.close()

    def save(self, outcome: Outcome, succeeded: bool, ending: RunEnding | None) -> None:
        """Puts the recording in its place, or beside it after a failure, and tells `outcome`."""
        if not self._destination:
            return
        # A saved replay is evidence, which is wanted most when the run failed.
        live = bool(self._providers)
        failed = outcome.error or (live and (outcome.problems or not succeeded))
        ending = ending if live and ending else RunEnding()
        if failed and not ending.flaw:
            ending = RunEnding("the run failed")
        try:
            outcome.saved = self._destination.close(ending, self._recordings_to_keep(outcome))
        except RetapeError as error:
            outcome.error = outcome.error or str(error)
        outcome.withheld = self._destination.withheld

    def _recordings_to_keep(self, outcome: Outcome) -> list[RecordedExchange]:
        """The old recordings that stay in a test's part of a shared cassette."""
        playback, share = self.playback, self._setup.share
        if not (playback and share):
            return []
        # A test that only breaks another's recording needs no copy of it.
        if self.injector.is_armed and not outcome.origins.keys() & {"upstream", "mock"}:
            return []
        used = (r for r in playback.library.recordings if r.owner == share.owner or r.plays)
        return [recording for recording in used if recording not in playback.superseded]

    def _open_playback(self, routes: Routes, redactor: Redactor) -> Playback | None:
        setup, replay = self._setup, self._setup.replay
        cassettes = self._destination.cassettes if self._destination else replay.cassettes
        if self._providers and not cassettes:
            return None
        owner = setup.share.owner if setup.share else None
        library = Library(cassettes, setup.matcher, redactor, owner=owner)
        # A resource that another test made may be gone when this one goes live with its id.
        library.borrow(not self._providers)
        return Playback(
            library,
            routes,
            setup.environ,
            speed=replay.speed,
            remedy=replay.remedy,
            fallback=self._providers,
            renews=self._appends,
        )


def _open_destination(setup: Setup, redactor: Redactor) -> "Destination | None":
    if setup.saving is None:
        return None
    # Writing needs SQLAlchemy, which is slow to import.
    from .destination import open_destination

    return open_destination(setup.saving, setup, redactor)


def _is_incidental(recording: RecordedExchange) -> bool:
    """Whether the client's timing decides if it is sent, or retape answers it by itself."""
    request = recording.request()
    return bool(stock_answer(request)) or is_preflight(request)


def _strict_problem(what: str, recordings: Sequence[RecordedExchange]) -> Iterator[Problem]:
    if recordings := [each for each in recordings if not _is_incidental(each)]:
        listed = ", ".join(map(str, recordings[:LISTED]))
        more = f" and {len(recordings) - LISTED} more" if len(recordings) > LISTED else ""
        yield Problem(ProblemKind.STRICT, f"--strict: {what}: {listed}{more}")
