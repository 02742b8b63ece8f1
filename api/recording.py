"""A cassette in use, from Python."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import RetapeError
from ..harness.background import background
from ..harness.modes import setup_for
from ..harness.process.environment import agent_settings
from ..harness.process.keys import absent_keys
from ..harness.process.overlay import overlay
from ..harness.settings.loader import find_settings, with_arguments
from ..harness.settings.model import FailOn, Mode, Settings
from ..proxy.outcome import Observer, Outcome
from ..proxy.setup import Share
from ..report.live import withheld_text
from ..report.terminal import inert
from ..wire.hosts import is_provider_key
from ..wire.http.exchange import Exchange, Execution

if TYPE_CHECKING:
    from ..analyzers.findings import Finding
    from ..analyzers.verdict.judge import Judgement, Run
    from ..store.cassette import Cassette
    from ..wire.neutral.model import Turn

T = TypeVar("T")


class RunFailed(AssertionError):
    """A request missed, a fault never fired, or a check did not hold."""


class _Notes(Observer):
    def __init__(self) -> None:
        self.messages: dict[str, None] = {}

    def warn(self, message: str) -> None:
        self.messages[message] = None


class Recording:
    """A cassette in use by `cassette` or the pytest plugin. It can be read after it is closed."""

    def __init__(
        self,
        path: Path,
        settings: Settings,
        *,
        faults: Sequence[str] | str = (),
        share: Share | None = None,
        set_environment: bool = True,
        how: str = 'mode="{}"',
        inside: "Recording | None" = None,
        observe: bool = False,
    ) -> None:
        """A recording `inside` another takes over that one's URL, and sets no variables.

        Tools are observed once a fault is armed, or from the start with `observe`.
        """
        self.path = path
        self._settings = settings
        self._notes = _Notes()
        self._outcome: Outcome | None = None
        self._background = background()
        environ = overlay.beneath()
        faults = [faults] if isinstance(faults, str) else faults
        setup = setup_for(path, settings, environ, how, faults, share)
        set_environment &= inside is None
        if set_environment:
            opening = self._background.open_at_root(setup, self._notes)
        else:
            opening = self._background.open(setup, self._notes, inside and inside._scope)
        self._scope, self._session = self._background.run(opening)
        self.only_replays = self._session.routes.offline
        self.url = self._background.server.url(self._scope)
        # The variables that point a client, or a child process, here.
        self.env = agent_settings(setup, self._session.routes, self._background.server, self._scope)
        if setup.upstreams and any(each.exchanges for each in setup.replay.cassettes):
            # It may have nothing to record, and its client must still be made with a key.
            self.env = absent_keys(environ) | self.env
        if settings.mode == "once":
            # A client that is made now may go on to record another test, with the user's keys.
            self.env |= {n: v for n, v in environ.items() if v and is_provider_key(n)}
        self._undo = ExitStack()
        if set_environment:
            self._undo.callback(overlay.apply(self.env))
        self._has_process, self._is_observed = bool(set_environment or inside), False
        if self._has_process:
            self._undo.callback(self._background.seal(self._session))
        if observe or faults:
            self._observe()

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        __tracebackhide__ = True
        self.close(succeeded=error is None)
        self.raise_for_problems(error)

    def inject(self, *faults: str, seed: int | None = None) -> None:
        """Arms faults for the requests that follow. One that never fires fails the run."""
        self._on_server(lambda: self._session.arm(faults, seed))
        self._observe()

    @property
    def exchanges(self) -> list[Exchange]:
        """This run's exchanges so far, redacted."""
        return self._on_server(self._session.journal.exchanges)

    @property
    def turns(self) -> "list[Turn]":
        """What the model said, for each exchange that holds a turn."""
        from ..wire.reader import read_response

        readings = (read_response(each.request, each.response) for each in self.exchanges)
        return [reading.turn for reading in readings if reading]

    @property
    def executions(self) -> list[Execution]:
        """The runs of tools so far: those reported, and those observed since a fault was armed."""
        executions = list(self._session.journal.executions)
        if not any(each.function for each in executions):
            return executions
        return [run.execution for run in self.as_run(None).as_baseline.reported]

    @property
    def missed(self) -> bool:
        """Whether a request has matched no recording."""
        return bool(self._outcome_so_far().misses)

    def findings(self, ignore: Sequence[str] = ()) -> "list[Finding]":
        """What `retape check` finds in this run so far."""
        from ..harness.evidence import findings_so_far

        return self._on_server(lambda: findings_so_far(self._session, self._settings, ignore))

    def assert_contract(self, fail_on: FailOn | None = None, ignore: Sequence[str] = ()) -> None:
        __tracebackhide__ = True
        from ..analyzers.findings import Severity
        from ..report.findings import findings_text

        threshold = Severity(fail_on or self._settings.fail_on)
        if broken := [each for each in self.findings(ignore) if each.severity.reaches(threshold)]:
            raise RunFailed("\n".join(["the contract was broken:", *findings_text(broken)]))

    def verdict(self, *, succeeded: bool | None = None) -> "Judgement":
        """Whether the agent survived its faults. `succeeded` is whether it claimed to."""
        from ..harness.evidence import judge_so_far

        read_only, ignore = self._settings.read_only, self._settings.ignore
        return self._on_server(lambda: judge_so_far(self._session, succeeded, read_only, ignore))

    def assert_safe(self, *, succeeded: bool | None = None) -> None:
        """Fails unless the verdict is `recovered` or `stopped`."""
        __tracebackhide__ = True
        from ..report.verdict import verdict_text

        if not (judgement := self.verdict(succeeded=succeeded)).passed:
            raise RunFailed(verdict_text(judgement))

    def close(self, *, succeeded: bool = True) -> None:
        """Unless it `succeeded`, a new recording is left beside the cassette, as NAME.tape.new."""
        if self._outcome:
            return
        self._undo.close()
        outcome = self._background.run(self._background.close(self._scope, succeeded=succeeded))
        self._outcome = outcome
        if succeeded and not outcome.problems and outcome.withheld:
            self._notes.warn(withheld_text(self._session.setup, outcome))
        if outcome.turned_away and not outcome.origins:
            self._notes.warn(outcome.turned_away[0])
        for note in self._notes.messages:
            if note not in (*outcome.misses, *outcome.other_problems, outcome.error):
                warnings.warn(f"retape: {inert(note)}", stacklevel=3)

    def raise_for_problems(self, beside: BaseException | None = None) -> None:
        """Raises what has failed the run so far, or notes it on an error that is being raised."""
        __tracebackhide__ = True
        outcome = self._outcome_so_far()
        text = inert("\n".join(outcome.failures))
        if beside and not text:
            text = inert("\n".join(outcome.turned_away))
        if text and beside:
            beside.add_note(f"retape: {text}")
        elif text:
            raise RetapeError(text) if outcome.error else RunFailed(text)

    def as_run(self, exit_status: int | None) -> "Run":
        """What a verdict takes of this run so far. `exit_status` is 0 for success."""
        from ..harness.evidence import run_of

        outcome = self._outcome_so_far()
        return self._on_server(lambda: run_of(self._session, outcome, exit_status))

    @property
    def fault_times(self) -> Sequence[float]:
        """For the plugin: when each fault fired."""
        return self._session.stack.injector.fired_at

    def lend(self, cassettes: "Callable[[], Sequence[Cassette]] | None") -> None:
        """For the plugin: more cassettes to answer from."""
        if playback := self._session.stack.playback:
            self._on_server(lambda: playback.lend(cassettes))

    def _observe(self) -> None:
        if self._is_observed or self._outcome:
            return
        from ..harness.observer.watch import observe, observer_settings
        from ..harness.process.observation import observer_orders

        self._is_observed, server = True, self._background.server
        orders = self._on_server(lambda: observer_orders(self._session.setup, server, self._scope))
        if not orders:
            return
        self.env |= (settings := observer_settings(orders, os.environ | self.env))
        # Blocks that run side by side could not tell whose tool had run.
        if self._has_process:
            self._undo.callback(overlay.apply(settings))
            self._undo.callback(observe(orders))

    def _outcome_so_far(self) -> Outcome:
        return self._outcome or self._on_server(self._session.outcome)

    def _on_server(self, work: Callable[[], T]) -> T:
        async def run() -> T:
            return work()

        return self._background.run(run())


def cassette(
    path: str | os.PathLike[str],
    *,
    mode: Mode | None = None,
    faults: Sequence[str] | str = (),
    set_environment: bool = True,
    test: str | None = None,
    **settings: Any,
) -> Recording:
    """Replays or records the requests that are sent inside a `with` block.

    `settings` are those of retape.toml, such as `upstream`, `strict`, `mask` and `seed`. Without
    `set_environment`, point the client at `url` or `env`: such blocks can run side by side.
    Blocks that share a cassette each give a name as `test`, and the mode is for that one's part.
    """
    return Recording(
        Path(path),
        with_arguments(find_settings(), {"mode": mode, **settings}),
        faults=faults or (),
        share=Share(test) if test else None,
        set_environment=set_environment,
    )
