"""`pytest --retape-sweep`: sweeps each test that uses retape, just before its ordinary run."""

import gc
import os
import shlex
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from ...errors import RetapeError
from ...faults.spec import parse_fault
from ...harness.process.observation import never_seen
from ...harness.process.overlay import overlay
from ...harness.settings.model import NAMES, Settings
from ...harness.sweep.known import known_causes
from ...harness.sweep.result import AgentRun, Sweep
from ...harness.sweep.sweeper import NothingToSweep, Sweeper, SweepOptions
from ...replay.positions import Positions
from ...report.sweep.formats import sweep_document, sweep_text
from ...report.terminal import inert
from ...store.files import open_cassette
from ...store.redact.redactor import Redactor
from .hooks import Suite, failure, marker_options
from .paths import cassette_path
from .summary import RESULT
from .trials import TestRunner


@dataclass
class _TestResult:
    # What to say of the test: its sweep's report, or why it has none.
    text: str
    # Whether that fails the test.
    fails: bool = False
    # Whether the test's own error, if it has one, says more.
    yields: bool = False
    hangs: bool = False
    document: dict[str, Any] = field(default_factory=dict[str, Any])


_RESULT = pytest.StashKey[_TestResult]()


class SuiteSweep:
    """The ordinary run comes last and carries the result, so other plugins see one test."""

    def __init__(
        self, config: pytest.Config, suite: Suite, uses_retape: Callable[[pytest.Item], bool]
    ) -> None:
        self._config, self._suite, self._uses_retape = config, suite, uses_retape
        self._faults: list[str] = config.getoption("retape_fault") or []
        if config.getoption("retape_mode") not in (None, "replay"):
            raise pytest.UsageError("retape: a sweep only replays. Record first, and then sweep.")
        try:
            for fault in self._faults:
                parse_fault(fault)
            path, how = suite.settings.baseline, "`pytest --retape-sweep --retape-report=FILE`"
            self._known = known_causes(Path(path), how) if path else {}
        except RetapeError as error:
            raise pytest.UsageError(f"retape: {error}") from None
        suite.only_replay()
        self._runner = TestRunner(suite)
        config.pluginmanager.register(self._runner)

    # Outermost, so that another plugin's time limit for the test is not spent on its sweep.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any]:
        if self._uses_retape(item) and not self._config.getoption("setuponly", False):
            # An agent that is cut off leaves sockets and tasks behind, which Python warns of.
            with warnings.catch_warnings(action="ignore"):
                item.stash[_RESULT] = self._result(item)
                gc.collect()
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (result := item.stash.get(_RESULT, None)) and result.hangs:
            raise failure(result.text)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any]:
        outcome = yield
        result = item.stash.get(_RESULT, None)
        if result and result.fails and not (result.yields and outcome.exception):
            outcome.force_exception(failure(result.text))
        elif result and result.document and outcome.exception:
            outcome.exception.add_note("retape: this run came after the sweep's, with no fault.")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any]:
        report = (yield).get_result()
        if call.when == "teardown" and (result := item.stash.get(_RESULT, None)):
            # xdist carries a report's attributes from a worker to the process that sums up.
            setattr(report, RESULT, vars(result))
            del item.stash[_RESULT]

    def _result(self, item: pytest.Item) -> _TestResult:
        try:
            if marker_options(item).get("faults"):
                return _TestResult("it arms its own faults")
            return self._swept(item)
        except NothingToSweep:
            return _TestResult("it makes no model call")
        except RetapeError as error:
            return _TestResult(inert(str(error)), fails=True)

    def _swept(self, item: pytest.Item) -> _TestResult:
        options = SweepOptions(
            self._suite.settings_of(item),
            self._faults,
            exhaustive=bool(self._config.getoption("retape_all")),
            known=self._known.get(item.nodeid, ()),
        )
        sweeper = Sweeper(os.path.relpath(cassette_path(item)), options, is_command=False)

        def run(*faults: str) -> AgentRun:
            if seen := self._runner.run(item, sweeper.settings, faults, sweeper.deadline):
                return seen
            raise RetapeError("the test could not be set up again, so its sweep is unfinished.")

        if not (first := self._runner.run(item, sweeper.settings, (), sweeper.deadline)):
            return _TestResult("it did not run", fails=True, yields=True)
        exchanges = first.run.cassette.exchanges
        if any(exchange.response.faults for exchange in exchanges):
            return _TestResult("it arms its own faults")
        if not exchanges and first.run.exit_status == 0 and not first.run.misses:
            return _TestResult("it sends no request")
        try:
            sweeper.admit(first)
        except RetapeError as error:
            return _TestResult(inert(str(error)), fails=True, yields=True, hangs=first.run.hung)
        recording = open_cassette(str(cassette_path(item)), sweeper.settings.secret_rules())
        positions = Positions([recording], sweeper.settings.matcher())
        sweep, trials = sweeper.plan(
            *(replace(each, positions=positions) for each in (first, run()))
        )
        for _, trial in trials:
            seen = run(trial.fault)
            judgement = sweeper.criteria.judge(seen, sweep.baseline, trial.fault)
            reproduce = self._reproducing(item, trial.fault, sweeper.settings)
            sweep.runs.append(sweeper.swept(trial, seen, judgement, reproduce))
        return _reported(
            item, sweep, never_seen(sweeper.settings.track, first.run.cassette.executions)
        )

    def _reproducing(self, item: pytest.Item, fault: str, settings: Settings) -> str:
        """Settings from a file or a marker apply again by themselves. Variables may not."""
        environ = overlay.beneath()
        if settings.seed is not None:
            environ["RETAPE_SEED"] = str(settings.seed)
        names = (f"RETAPE_{name.upper()}" for name in NAMES if name not in ("baseline", "upstream"))
        variables = [f"{name}={shlex.quote(environ[name])}" for name in names if environ.get(name)]
        path = os.path.relpath(item.path, self._config.invocation_params.dir)
        test = "::".join([path, *item.nodeid.split("::")[1:]])
        command = shlex.join(["pytest", test, "--retape-sweep", f"--retape-fault={fault}"])
        return Redactor(environ, settings.secret_rules()).text(" ".join([*variables, command]))


def _reported(item: pytest.Item, sweep: Sweep, notes: list[str]) -> _TestResult:
    text, document = sweep_text(sweep, grid=False), {"test": item.nodeid, **sweep_document(sweep)}
    return _TestResult("\n".join([*notes, text]), fails=not sweep.passed, document=document)
