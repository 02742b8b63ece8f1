"""`pytest --quick`: only the tests that run in this process, on small inputs.

Rules choose them, so a new test needs no label. Most of the suite's time goes to starting programs
and importing SDKs, and a test is skipped at the moment that it would do either. The marker `quick`
lets a few go on, to cover the command line.
"""

import sys

import pytest

from support.traffic import needs_shared

PROCESS_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"}
SDKS = {"anthropic", "boto3", "botocore", "google.genai", "mcp", "ollama", "openai"}
# These try thousands of generated inputs.
SLOW_FILES = ("_fuzz.py", "_properties.py")


def is_slow(item):
    return (
        needs_shared.mark in item.iter_markers()
        or item.get_closest_marker("hypothesis") is not None
        or "browser" in item.fixturenames
    )


class QuickRun:
    """The pytest plugin behind `--quick`."""

    def __init__(self):
        self.watching = False
        sys.addaudithook(self.on_audit_event)

    def on_audit_event(self, event, arguments):
        if self.watching and event in PROCESS_EVENTS:
            pytest.skip("starts a process, so it is left to `make test`", allow_module_level=True)
        if self.watching and event == "import" and arguments[0] in SDKS:
            pytest.skip("imports an SDK, so it is left to `make test`", allow_module_level=True)

    def pytest_ignore_collect(self, collection_path):
        # False would overrule pytest's own reasons to ignore a path.
        return collection_path.name.endswith(SLOW_FILES) or None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        for item in items:
            if is_slow(item):
                item.add_marker(pytest.mark.skip("slow, so it is left to `make test`"))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        return (yield from self.watch(True))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        return (yield from self.watch(not item.get_closest_marker("quick")))

    def watch(self, watching):
        """Only for the length of one hook, since pytest itself starts its workers as processes."""
        self.watching = watching
        try:
            return (yield)
        finally:
            self.watching = False
