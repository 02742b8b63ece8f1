"""Where each test's cassette lives, and which cassettes have no test."""

import inspect
import os
import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest

_FOLDER = "cassettes"
_FIXTURES = "_fixtures.tape"
_LONGEST_STEM = 120


def named_cassette(node: pytest.Item | pytest.Collector) -> Path | None:
    """The one that a marker names, which other tests may share."""
    for marker in node.iter_markers("retape"):
        if named := marker.kwargs.get("cassette", marker.args[0] if marker.args else None):
            return node.path.parent / named
    return None


def cassette_path(item: pytest.Item) -> Path:
    own = item.path.parent / _FOLDER / item.path.stem / f"{_safe(_name(item))}.tape"
    return named_cassette(item) or own


def owner_name(item: pytest.Item, cassette: Path) -> str:
    """The test's name in a shared cassette. It is the same from whichever folder pytest starts."""
    return f"{os.path.relpath(item.path, cassette.parent)}::{_safe(_name(item))}"


def fixture_place(definition: Any, request: Any, parameters: str) -> tuple[Path, str]:
    """The cassette of a fixture that outlives a test, and its name there."""
    node, root = request.node, request.config.rootpath
    name = _safe(definition.argname + (parameters and f"[{parameters}]"))
    if definition.scope in ("class", "module"):
        cassette = named_cassette(node) or node.path.parent / _FOLDER / node.path.stem / _FIXTURES
        name = ".".join([*_classes(node), name])
        return cassette, f"{os.path.relpath(node.path, cassette.parent)}::{name} (fixture)"
    # It is set up once for many modules, so it goes beside the file that defines it.
    source = Path(inspect.getfile(inspect.unwrap(definition.func)))
    in_project = source.is_relative_to(root) and "site-packages" not in source.parts
    folder = source.parent / _FOLDER / source.stem if in_project else root / _FOLDER
    return folder / _FIXTURES, f"{name} (fixture)"


def _classes(node: pytest.Item | pytest.Collector) -> list[str]:
    return [each.name for each in node.listchain() if isinstance(each, pytest.Class)]


def _name(item: pytest.Item) -> str:
    return ".".join([*_classes(item), item.name])


def _safe(name: str) -> str:
    stem = re.sub(r"[^\w.\[\]+=,-]", "_", name, flags=re.ASCII)[:_LONGEST_STEM]
    parameters = name.partition("[")[2]
    # Two names must never share a file, even where the file system ignores case.
    if stem != name or parameters != parameters.lower():
        stem += "-" + sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return stem


class UnusedCassettes:
    """Collects the tests and lists cassettes in place of running them."""

    def __init__(self, config: pytest.Config, uses_retape: Callable[[pytest.Item], bool]) -> None:
        self._uses_retape = uses_retape
        self._used: set[Path] = set()
        self._modules: set[Path] = set()
        self._unused: list[Path] = []
        # xdist would collect in other processes.
        config.option.numprocesses, config.option.dist = 0, "no"

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._modules.add(item.path)
        if self._uses_retape(item):
            self._used.add(cassette_path(item).resolve())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed or any("::" in argument for argument in session.config.args):
            raise pytest.UsageError("--retape-unused needs whole test files that all import.")
        for folder in sorted({module.parent for module in self._modules}):
            for path in sorted(folder.glob(f"{_FOLDER}/*/*.tape")):
                module = folder / f"{path.parent.name}.py"
                # A module that was not collected this time may still want its cassettes.
                judged = (module in self._modules and path.name != _FIXTURES) or not module.exists()
                if judged and path.resolve() not in self._used:
                    self._unused.append(path)
        session.testsfailed = len(self._unused)
        return True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section(f"unused cassettes: {len(self._unused)}")
        for path in self._unused:
            terminalreporter.write_line(os.path.relpath(path))
