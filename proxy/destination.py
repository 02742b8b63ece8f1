"""Where a session's recording goes, and whether it may replace what is there."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from ..replay.failures import objection
from ..replay.library import Recording
from ..store import owners
from ..store.cassette import Cassette
from ..store.files import open_cassette
from ..store.log import NEW
from ..store.redact.redactor import Redactor
from ..store.workspace import Workspace, writing
from ..store.writer import TapeWriter, replace_with
from .routes import recorded_routes, route_notes
from .setup import Setup


class Destination:
    """A cassette of the session's own."""

    def __init__(self, path: Path, setup: Setup, redactor: Redactor) -> None:
        self._path = path
        self._setup = setup
        self._keying = setup.matcher.fingerprint, setup.matcher.key
        self.writer = self._open_writer(redactor)
        # Why the cassette was left as it was, though something was recorded.
        self.withheld = ""

    @property
    def cassettes(self) -> Sequence[Cassette]:
        """What is there to be replayed."""
        return [self.writer.inherited] if self.writer.inherited else self._setup.cassettes

    def close(self, flaw: str, kept: Sequence[Recording]) -> Path | None:
        """Gives where the recording is. `flaw` says why the run must not replace anything."""
        return self.writer.close(lambda new: self._may_replace(new, flaw))

    def _open_writer(self, redactor: Redactor) -> TapeWriter:
        setup = self._setup
        return TapeWriter(
            self._path,
            redactor,
            append=setup.append,
            overwrite=setup.overwrite,
            tentative=setup.tentative,
            keying=self._keying,
        )

    def _may_replace(self, new: Path, flaw: str) -> bool:
        setup, self.withheld = self._setup, flaw
        if not flaw and setup.upstreams and setup.overwrite and self._path.exists():
            self.withheld = objection(self._path, new, setup.matcher, setup.owner) or ""
        return not self.withheld


class SharedDestination(Destination):
    """One test's part of a cassette. It is recorded apart, and takes the lock only to move in."""

    def __init__(self, path: Path, setup: Setup, redactor: Redactor, owner: str) -> None:
        self._owner = owner
        super().__init__(path.absolute(), setup, redactor)
        self._named = path

    def close(self, flaw: str, kept: Sequence[Recording]) -> Path | None:
        """`kept` are the old recordings that stay in its part."""
        apart = self.writer.close(lambda _: False)
        if apart is None:
            return None
        new = open_cassette(str(apart))
        exchanges = [*(each.cassette.exchanges[each.index] for each in kept), *new.exchanges]
        part = replace(new, exchanges=exchanges)
        if not self._may_replace(apart, flaw):
            # With its claim, `retape import` can put it in the shared cassette later.
            with Workspace(apart) as workspace, writing(apart):
                claimed = replace(part, meta=part.meta | owners.claim(self._owner, part))
                replace_with(workspace, claimed, self._keying)
            return apart
        with Workspace(self._path, wait=True) as workspace, writing(self._named):
            workspace.check_replaceable(overwrite=True)
            shared = open_cassette(str(self._path)) if self._path.exists() else Cassette("", [])
            part.meta |= route_notes(shared, recorded_routes([part]).values())
            everyone = self._setup.everyone if self._setup.overwrite else ()
            merged = owners.with_part(shared, self._owner, part, everyone)
            replace_with(workspace, merged, self._keying)
            apart.unlink()
        return self._named

    def _open_writer(self, redactor: Redactor) -> TapeWriter:
        own = part_path(self._path, self._owner).with_suffix("")
        return TapeWriter(own, redactor, tentative=True, keying=self._keying)


def part_path(shared: Path, owner: str) -> Path:
    """Where an owner's recording is made, and where it stays if it is not wanted."""
    tag = sha256(owner.encode(errors="surrogatepass")).hexdigest()[:8]
    return shared.with_name(f"{shared.stem}.{tag}.tape{NEW}")


def open_destination(path: Path, setup: Setup, redactor: Redactor) -> Destination:
    if setup.owner:
        return SharedDestination(path, setup, redactor, setup.owner)
    return Destination(path, setup, redactor)
