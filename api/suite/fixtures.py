"""Gives each fixture that outlives a test a recording of its own.

Otherwise its requests would be in the cassette of whichever test happened to use it first.
"""

from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...errors import RetapeError
from ...harness.settings.model import Settings
from ...proxy.setup import Share
from ...store.cassette import Cassette
from ...store.files import open_cassette
from ...store.owners import recorded_at
from ..recording import Recording


@dataclass
class Phase:
    """The setting up or the tearing down of a fixture."""

    # Is set if it raised. pytest hands that over, and does not raise it through its hooks.
    error: BaseException | None = None


class FixtureRecorder:
    """Opens the recording of a fixture that outlives a test, for each of its phases."""

    def __init__(self, path: Path, settings: Settings, began: float, how: str) -> None:
        """`began` is when this run of the suite started."""
        self._path = path
        self._settings = settings
        self._began = began
        self._how = how

    @contextmanager
    def recording(self, owner: str, test: Recording | None) -> Generator[Phase]:
        """Takes the place of the test's recording, unless the requests are that one's to replay."""
        mode, phase = self._settings.mode, Phase()
        with ExitStack() as stack:
            age = self._age(owner)
            lent = partial(_cassettes_beside, test.path) if test and not age else None
            if not age and (mode == "replay" or (mode == "once" and test and test.only_replays)):
                if test:
                    test.lend(lent)
                    stack.callback(test.lend, None)
                yield phase
                return
            if mode != "replay" and (mode, age) != ("once", "old"):
                # Every worker's tests must get the answers that the first one recorded.
                stack.enter_context(self._turn(owner))
                mode = "append" if self._age(owner) == "new" else mode
            settings = replace(self._settings, mode=mode)
            recording = Recording(
                self._path, settings, share=Share(owner), how=self._how, inside=test
            )
            recording.lend(lent)
            stack.callback(recording.close, succeeded=False)
            yield phase
            recording.close(succeeded=phase.error is None)
            recording.raise_for_problems(phase.error)

    def _age(self, owner: str) -> str:
        """Gives "new" if this run of the suite recorded it, "old" if an earlier one did."""
        at = recorded_at(open_cassette(str(self._path))).get(owner) if self._path.exists() else None
        return "" if at is None else "new" if at >= self._began else "old"

    def _turn(self, owner: str) -> AbstractContextManager[object]:
        from ...proxy.destination import part_path
        from ...store.tape.workspace import Workspace

        return Workspace(part_path(self._path, f"{owner} turn"), wait=True)


def _cassettes_beside(test: Path) -> list[Cassette]:
    """retape 0.1.0 put a fixture's requests in the cassette of the first test that used it."""
    cassettes: list[Cassette] = []
    for path in dict.fromkeys([test, *sorted(test.parent.glob("*.tape"))]):
        with suppress(RetapeError):
            if not recorded_at(cassette := open_cassette(str(path))) or path == test:
                cassettes.append(cassette)
    return cassettes
