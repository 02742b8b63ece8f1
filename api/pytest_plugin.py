"""The pytest plugin. Every suite loads this file, so it imports no more of retape until it must."""

import inspect
import json
import time
from collections.abc import Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .recording import Recording
    from .suite.hooks import Suite

_SUITE = pytest.StashKey["Suite"]()
_BEGAN = pytest.StashKey[float]()
# For each fixture that outlives a test, the parameters that it was last set up with.
_PARAMETERS = pytest.StashKey[dict[str, list[str]]]()
# For each fixture's definition, the first test that uses both that fixture and retape.
_FIRST_USERS = pytest.StashKey[dict[Any, pytest.Item]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("retape", "record and replay LLM traffic")
    group.addoption(
        "--retape-mode",
        choices=("replay", "once", "append", "overwrite"),
        help="replay (the default) never goes live; once records missing cassettes; append "
        "records new requests; overwrite records afresh",
    )
    group.addoption(
        "--retape-unused",
        action="store_true",
        help="list the cassettes that no test uses, and stop",
    )
    group.addoption(
        "--retape-sweep",
        action="store_true",
        help="run each test that uses retape once under each fault, and fail it unless it is safe",
    )
    group.addoption(
        "--retape-fault",
        action="append",
        metavar="SPEC",
        help="sweep with this fault, and not the usual set",
    )
    group.addoption("--retape-all", action="store_true", help="sweep with every fault everywhere")
    group.addoption("--retape-report", metavar="FILE", help="write the sweep's JSON report here")
    parser.addini(
        "retape",
        "point clients at retape before conftest.py is imported",
        type="bool",
        default=False,
    )


def _suite(config: pytest.Config) -> "Suite":
    if _SUITE not in config.stash:
        from .suite.hooks import Suite

        config.stash[_SUITE] = Suite(config)
    return config.stash[_SUITE]


def uses_retape(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker("retape")) or "retape" in getattr(item, "fixturenames", ())


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.getini("retape"):
        _suite(early_config).point_process_here()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_BEGAN] = time.time()
    config.addinivalue_line(
        "markers",
        "retape(cassette=None, faults=(), **settings): replay this test's LLM traffic",
    )
    if any(config.getoption(f"retape_{name}") for name in ("sweep", "fault", "all", "report")):
        from .suite.summary import SweepSummary
        from .suite.sweep import SuiteSweep

        config.pluginmanager.register(SuiteSweep(config, _suite(config), uses_retape))
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(SweepSummary())


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    if config.getoption("retape_unused"):
        from .suite.paths import UnusedCassettes

        config.pluginmanager.register(UnusedCassettes(config, uses_retape))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    # Workers inherit this process's environment, and must find the user's own in it.
    if _SUITE in config.stash:
        config.stash[_SUITE].release_process()


def pytest_collection_finish(session: pytest.Session) -> None:
    users = session.config.stash.setdefault(_FIRST_USERS, {})
    for item in filter(uses_retape, session.items):
        # pytest has no public way to tell which of several fixtures of one name a test gets.
        for definitions in getattr(
            getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}
        ).values():
            for definition in (each for each in definitions if each.scope != "function"):
                # Other plugins give their fixtures to every test, and send no requests in them.
                if "site-packages" not in inspect.getfile(inspect.unwrap(definition.func)):
                    users.setdefault(definition, item)


def pytest_runtest_setup(item: pytest.Item) -> None:
    # After skip marks and ahead of every fixture, since one of them may make the client.
    if uses_retape(item):
        _suite(item.config).begin(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, Any]:
    if fixturedef.scope == "function":
        yield
        return
    stash = request.config.stash
    known = stash.setdefault(_PARAMETERS, {})
    inherited = [each for name in fixturedef.argnames for each in known.get(name, ())]
    parameters = known[fixturedef.argname] = [*inherited, *_parameter(request)]
    user = stash[_FIRST_USERS].get(fixturedef) if _FIRST_USERS in stash else None
    if user or _SUITE in stash:
        suite, began = _suite(request.config), stash[_BEGAN]
        yield from suite.around_fixture(fixturedef, request, "-".join(parameters), began, user)
    else:
        yield


def _parameter(request: Any) -> list[str]:
    """By its value where that reads the same in every run, and else by its place."""
    if not hasattr(request, "param"):
        return []
    with suppress(TypeError, ValueError):
        return [json.dumps(request.param, sort_keys=True).strip('"')]
    return [str(getattr(request.param, "__name__", None) or request.param_index)]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any]:
    result = yield
    if _SUITE in item.config.stash:
        item.config.stash[_SUITE].judge(result)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any]:
    result = yield
    if _SUITE in item.config.stash:
        item.config.stash[_SUITE].end(result)


@pytest.fixture
def retape(request: pytest.FixtureRequest) -> "Recording":
    """This test's cassette: inject faults, read exchanges and executions, assert the contract."""
    return _suite(request.config).recording(request.node)  # pyright: ignore[reportUnknownMemberType, reportUnknownArgumentType]
