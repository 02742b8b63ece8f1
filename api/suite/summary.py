"""Sums up the sweeps of a pytest run, in the process that has the terminal."""

import json
from pathlib import Path
from textwrap import indent
from typing import Any

import pytest

from ...errors import RetapeError
from ...report.output import write_report
from ...report.terminal import count, inert

# The attribute of a test's last report that holds the result of its sweep.
RESULT = "retape_sweep"


class SweepSummary:
    """Says which tests were swept and which were not, and writes the JSON report."""

    def __init__(self) -> None:
        self._results: dict[str, dict[str, Any]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, RESULT, None):
            self._results[report.nodeid] = result

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config, sweeps = session.config, self._sweeps()
        # A sweep that tried no fault must not look like one that passed.
        if not (sweeps or session.exitstatus or config.getoption("collectonly")):
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        if path := config.getoption("retape_report"):
            document = {"passed": not session.exitstatus, "sweeps": sweeps}
            try:
                write_report(
                    json.dumps(document, indent=2), config.invocation_params.dir / Path(path)
                )
            except RetapeError as error:
                pytest.exit(f"retape: {error}", pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        sweeps = self._sweeps()
        runs = count(sum(len(sweep["runs"]) for sweep in sweeps), "run")
        terminalreporter.section(f"retape swept {count(len(sweeps), 'test')} in {runs}")
        for test, result in sorted(self._results.items()):
            causes, _, totals = result["text"].rpartition("\n\n")
            if not result["document"]:
                why = "it fails or is skipped with no fault" if result["fails"] else result["text"]
                causes, totals = "", f"Not swept: {why}."
            terminalreporter.write_line(f"{inert(test)}: {totals}")
            # A failed test has shown its causes already.
            if causes and not result["fails"]:
                terminalreporter.write_line(indent(causes, "  "))
        if not self._results:
            terminalreporter.write_line("No test has the marker or the fixture `retape`.")

    def _sweeps(self) -> list[dict[str, Any]]:
        return [each["document"] for _, each in sorted(self._results.items()) if each["document"]]
