"""Runs a test once more, out of pytest's sight, and ends it if it hangs."""

import signal
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import pytest

# pytest has no public way to run a test again. Its own rerunning plugins use this one.
from _pytest.runner import runtestprotocol

from ...harness.process.overlay import overlay
from ...harness.settings.model import Settings
from ...harness.sweep.patience import waited_until
from ...harness.sweep.result import AgentRun
from ...harness.sweep.runner import OUTPUT_CHARACTERS
from ...proxy.pipeline import now
from ...store.redact.redactor import Redactor
from .hooks import Suite, SweptTest

# After the deadline, how often a test that swallows the interruption gets another.
_INSIST_SECONDS = 0.2
# How long a hung test's threads get to give up, so that they send nothing into the next run.
_THREAD_SECONDS = 5


class DeadlinePassed(BaseException):
    """Is raised in a hung test. An agent's `except Exception` does not catch it."""


class TestRunner:
    """Runs a test with fresh function-scoped fixtures. The wider ones stay set up."""

    __test__ = False

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        # None between runs.
        self._deadline: float | None = None
        self._trial: SweptTest | None = None
        self._errors: list[str] = []
        self._hung = False

    def run(
        self, item: pytest.Item, settings: Settings, faults: Sequence[str], deadline: float
    ) -> AgentRun | None:
        """None if the test did not get as far as its cassette, as when it is skipped."""
        trial, threads = SweptTest(settings, faults), set(threading.enumerate())
        self._trial, self._deadline, self._errors, self._hung = trial, deadline, [], False
        started = time.perf_counter()
        try:
            with self._suite.trying(trial):
                # Nothing that the next item needs is torn down, and the parent needs all the rest.
                parent: Any = item.parent
                reports = runtestprotocol(item, log=False, nextitem=parent)
                seconds = time.perf_counter() - started
                for thread in set(threading.enumerate()) - threads if self._hung else ():
                    thread.join(max(0, started + seconds + _THREAD_SECONDS - time.perf_counter()))
        finally:
            self._deadline = None
            _forget_run(item)
        if not trial.recording:
            return None
        run = trial.recording.as_run(None if self._hung else int(bool(self._errors)))
        text = "\n".join([reports[-1].capstdout + reports[-1].capstderr.rstrip(), *self._errors])
        output = Redactor(overlay.beneath(), settings.secret_rules()).text(text).strip()
        return AgentRun(replace(run, hung=self._hung), output[-OUTPUT_CHARACTERS:], seconds)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, Any]:
        yield from self._within_deadline()

    pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any]:
        """An error is the run's result. pytest must not report it, or open a debugger on it."""
        if self._deadline is None:
            yield
            return
        # Formatting its traceback would take longer than the run did.
        if call.when != "setup":
            self._take_error(call)
        report = (yield).get_result()
        # unittest hands its error over only now.
        self._take_error(call)
        if call.when != "setup":
            report.outcome = "passed"

    def _take_error(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not self._hung:
            self._errors.append(call.excinfo.exconly())
        call.excinfo = None

    def _within_deadline(self) -> Generator[None, Any]:
        """Each phase has the whole time, so that a hung test's fixtures are still torn down."""
        if (deadline := self._deadline) is None:
            yield
            return

        def interrupt(_number: int, frame: Any) -> None:
            trial = self._trial
            recording = trial and not (self._hung or trial.settings.deadline) and trial.recording
            if recording and now() < waited_until(recording.fault_times, deadline):
                return
            self._hung = True
            # The test is over, and this would keep the timer from being stopped.
            if frame.f_globals.get("__name__") not in (__name__, "pluggy._callers"):
                raise DeadlinePassed

        previous = signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, self._deadline, _INSIST_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


def _forget_run(item: pytest.Item) -> None:
    """pytest keeps a test's output, properties and instance, since it expects only one run."""
    state = vars(item)
    state["_report_sections"].clear()
    item.user_properties.clear()
    if state.get("_instance") is not None:
        del state["_instance"]
        state["_obj"] = None
