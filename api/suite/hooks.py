"""What the pytest plugin does for the tests that use it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest
from pluggy import Result

from ...errors import RetapeError
from ...harness.background import background
from ...harness.process.environment import agent_settings
from ...harness.process.keys import absent_keys
from ...harness.process.overlay import overlay
from ...harness.settings.loader import find_settings, with_arguments
from ...harness.settings.model import Settings
from ...proxy.routes import recording_routes
from ...proxy.setup import Live, Replay, Setup, Share
from ..recording import Recording, RunFailed
from .fixtures import FixtureRecorder
from .paths import cassette_path, fixture_place, named_cassette, owner_name

_HOW = "--retape-mode={}"
# With any of these, the collected tests may not be all that share a cassette.
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


@dataclass
class SweptTest:
    """One of a sweep's runs of a test."""

    settings: Settings
    faults: Sequence[str]
    # Is set once the test has begun.
    recording: Recording | None = None


class Suite:
    """The state of one pytest run: its settings, and the recording of the current test."""

    def __init__(self, config: pytest.Config) -> None:
        try:
            self.settings = find_settings(config.rootpath)
        except RetapeError as error:
            raise pytest.UsageError(f"retape: {error}") from None
        mode = config.known_args_namespace.retape_mode
        if mode:
            self.settings = replace(self.settings, mode=mode)
        self._only_replays = mode == "replay"
        self._current: Recording | None = None
        self._current_settings = self.settings
        self._sharing: dict[Path, list[str]] | None = None
        self._passed = False
        self._reported = False
        self._release: Callable[[], None] | None = None
        self._strays = 0
        self._trial: SweptTest | None = None
        config.add_cleanup(self._clean_up)
        config.pluginmanager.register(self)

    def point_process_here(self) -> None:
        """For clients that are made at import time. Each test then switches the cassette."""
        self._release = _point_process_here(self.settings)

    def release_process(self) -> None:
        if self._release:
            self._release()
        self._release = None

    def only_replay(self) -> None:
        self.settings, self._only_replays = replace(self.settings, mode="replay"), True

    @contextmanager
    def trying(self, trial: SweptTest) -> Generator[None]:
        """A test that runs in the block gets the trial's faults, and a miss does not fail it."""
        self._trial = trial
        try:
            yield
        finally:
            self._trial = None
            self._new_strays()

    def begin(self, item: pytest.Item) -> None:
        try:
            self.recording(item)
        except RetapeError as error:
            raise failure(error) from None

    def recording(self, item: pytest.Item) -> Recording:
        if self._current is None:
            trial = self._trial
            settings = self._current_settings = self.settings_of(item)
            if trial:
                # A retry plays a recording again, which `strict` forbids.
                settings = replace(trial.settings, strict=False)
            self._current = Recording(
                cassette_path(item),
                settings,
                faults=trial.faults if trial else marker_options(item).get("faults") or (),
                share=self._share_of(item, settings),
                how=_HOW,
                observe=bool(trial),
            )
            if trial:
                trial.recording = self._current
            self._passed, self._reported = True, False
        return self._current

    def around_fixture(
        self,
        definition: Any,
        request: pytest.FixtureRequest,
        parameters: str,
        began: float,
        user: pytest.Item | None,
    ) -> Generator[None, Any]:
        """Wraps the setting up of a fixture that outlives a test, and its tearing down.

        `user` is a test that uses retape and this fixture, though another may be setting it up.
        """
        is_builtin = definition.func.__module__.startswith("_pytest.")
        # pytest's own class and module fixtures run the user's `setup_module` and the like.
        is_pointed = bool(self._current or self._release)
        if (is_builtin and definition.scope == "session") or not (is_pointed or user):
            yield
            return
        path, owner = fixture_place(definition, request, parameters)
        settings = self._current_settings if self._current else self.settings
        if user and not self._current:
            # A wrong marker is reported by its own test.
            with suppress(RetapeError):
                settings = self.settings_of(user)
        whole = _runs_all(request.session, only_modules=definition.scope in ("class", "module"))
        if settings.mode == "overwrite" and not whole:
            # The recordings of the tests that are left out were made with its old answers.
            settings = replace(settings, mode="append")
        recorder, teardown = FixtureRecorder(path, settings, began, _HOW), ExitStack()
        # Finalizers run last to first, so these two enclose the fixture's own.
        request.addfinalizer(teardown.close)
        result = None
        try:
            with ExitStack() as pointed:
                if not is_pointed:
                    pointed.callback(_point_process_here(settings))
                phase = pointed.enter_context(recorder.recording(owner, self._current))
                result = yield
                phase.error = result.exception
        except (RetapeError, RunFailed) as error:
            if result is None:
                raise failure(error) from None
            result.force_exception(failure(error))
        request.addfinalizer(
            lambda: teardown.enter_context(recorder.recording(f"{owner} teardown", self._current))
        )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A failed subtest raises nothing, and shows only here."""
        self._passed &= report.passed

    def judge(self, result: Result[Any]) -> None:
        if self._trial:
            return
        try:
            if self._current:
                # A test that skips itself when the provider fails must not hide a miss.
                skipped = isinstance(result.exception, pytest.skip.Exception)
                hides_miss = skipped and self._current.missed
                self._current.raise_for_problems(None if hides_miss else result.exception)
            elif self._new_strays() and not result.exception:
                raise RunFailed(background().server.when_no_session)
        except (RetapeError, RunFailed) as error:
            result.force_exception(failure(error))
        self._reported = bool(result.exception)

    def end(self, result: Result[Any]) -> None:
        recording, self._current = self._current, None
        if recording is None:
            return
        recording.close(succeeded=self._passed and not result.exception)
        # What its fixtures did while they were torn down.
        if self._passed and not (self._reported or self._trial):
            try:
                recording.raise_for_problems(result.exception)
            except (RetapeError, RunFailed) as error:
                result.force_exception(failure(error))

    def settings_of(self, item: pytest.Item) -> Settings:
        others = ("cassette", "faults", "mode") if self._only_replays else ("cassette", "faults")
        options = marker_options(item).items()
        return with_arguments(self.settings, {k: v for k, v in options if k not in others})

    def _share_of(self, item: pytest.Item, settings: Settings) -> Share | None:
        if not (shared := named_cassette(item)):
            return None
        everyone = (
            self._all_that_share(shared, item.session) if settings.mode == "overwrite" else ()
        )
        return Share(owner_name(item, shared), everyone)

    def _all_that_share(self, cassette: Path, session: pytest.Session) -> list[str]:
        """Empty unless this is a run of the whole suite."""
        if not _runs_all(session, only_modules=False):
            return []
        if self._sharing is None:
            self._sharing = {}
            for item in session.items:
                if named := named_cassette(item):
                    self._sharing.setdefault(named.resolve(), []).append(owner_name(item, named))
        return self._sharing.get(cassette.resolve(), [])

    def _new_strays(self) -> bool:
        seen, self._strays = self._strays, background().server.strays
        return self._strays > seen

    def _clean_up(self) -> None:
        if self._current:
            self._current.close(succeeded=False)
        self.release_process()


def marker_options(item: pytest.Item) -> dict[str, Any]:
    """The keywords of its markers. The nearest marker wins."""
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("retape"))):
        if len(marker.args) > 1:
            raise RetapeError("the marker takes one cassette. Give the rest as keywords.")
        options |= marker.kwargs
    return options


def _point_process_here(settings: Settings) -> Callable[[], None]:
    """Gives the function that undoes it."""
    environ, replays = overlay.beneath(), settings.mode == "replay"
    mode = Replay() if replays else Live(recording_routes(settings.upstream, environ))
    setup = Setup(mode, hosts=settings.host_rules(), environ=environ)
    variables = agent_settings(setup, setup.routes(), background().server)
    # Tests that have their cassette need no key, but a client must be made with one.
    return overlay.apply(variables if replays else absent_keys(environ) | variables)


def _runs_all(session: pytest.Session, *, only_modules: bool) -> bool:
    """Whether no test of the suite is left out, or with `only_modules`, none of its modules'."""
    config = session.config
    if any(config.getoption(name, None) for name in _SELECTING):
        return False
    if only_modules:
        return not any("::" in argument for argument in config.args)
    given = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    roots = [(config.rootpath / each).resolve() for each in config.getini("testpaths") or ["."]]
    return all(any(map(root.is_relative_to, given)) for root in roots)


def failure(error: Exception | str) -> BaseException:
    return pytest.fail.Exception(f"retape: {error}", pytrace=False)
