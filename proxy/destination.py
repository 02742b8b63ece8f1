"""Where a session's recording goes, and whether it may replace what is there."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from ..replay.failures import objection
from ..replay.library import RecordedExchange
from ..store import owners
from ..store.cassette import Cassette
from ..store.files import open_cassette
from ..store.redact.redactor import Redactor
from ..store.tape.log import NEW
from ..store.tape.workspace import Workspace, writing
from ..store.tape.writer import TapeWriter, replace_with
from ..wire.hosts import VENDORS
from .hosts import INTERCEPT_NOTE
from .routes import BARE, Route, recorded_routes, route_notes
from .setup import IfExists, RunEnding, Saving, Setup, Share


class Destination:
    """A cassette that one session alone records to."""

    def __init__(self, saving: Saving, setup: Setup, redactor: Redactor) -> None:
        self._path = saving.path
        self._saving = saving
        self._overwrites = saving.if_exists is IfExists.OVERWRITE
        self._setup = setup
        self._keying = setup.matcher.fingerprint, setup.matcher.key
        self.writer = self._open_writer(redactor)
        self._note_named_routes()
        # Why the cassette was left as it was, though something was recorded.
        self.withheld = ""

    @property
    def cassettes(self) -> Sequence[Cassette]:
        """What is there to be replayed."""
        return [self.writer.inherited] if self.writer.inherited else self._setup.replay.cassettes

    def close(self, ending: RunEnding, kept: Sequence[RecordedExchange]) -> Path | None:
        """Gives where the recording is."""
        return self.writer.close(lambda new: self._may_replace(new, ending))

    def _open_writer(self, redactor: Redactor) -> TapeWriter:
        return TapeWriter(
            self._path,
            redactor,
            append=self._saving.if_exists is IfExists.APPEND,
            overwrite=self._overwrites,
            tentative=self._saving.tentative,
            keying=self._keying,
        )

    def _note_named_routes(self) -> None:
        """Even one that is never used, so that replay does not take it for another's new name."""
        routes = self._setup.upstreams.by_name if self._setup.upstreams else dict[str, Route]()
        named = (route for name, route in routes.items() if name not in (BARE, *VENDORS))
        for note in route_notes(self.writer.inherited, named).items():
            self.writer.add_meta(*note)
        # With this, a replay needs no `--intercept` of its own.
        for pattern in self._setup.hosts.intercept:
            self.writer.add_meta(f"{INTERCEPT_NOTE}{pattern}", True)

    def _may_replace(self, new: Path, ending: RunEnding) -> bool:
        setup, self.withheld = self._setup, ending.flaw
        if not ending.flaw and setup.upstreams and self._overwrites and self._path.exists():
            owner = setup.share.owner if setup.share else None
            self.withheld = objection(self._path, new, setup.matcher, owner, ending.doubt)
        return not self.withheld


class SharedDestination(Destination):
    """One test's part of a cassette. It is recorded apart, and takes the lock only to move in."""

    def __init__(self, saving: Saving, setup: Setup, redactor: Redactor, share: Share) -> None:
        self._owner, self._everyone = share.owner, share.everyone
        self._named = saving.path
        path = saving.path.absolute()
        # It stays open, in case the test removes or reverts the file.
        self._at_start = _if_there(path)
        super().__init__(replace(saving, path=path), setup, redactor)

    def close(self, ending: RunEnding, kept: Sequence[RecordedExchange]) -> Path | None:
        """`kept` are the old recordings that stay in its part."""
        apart = self.writer.close(lambda _: False)
        self._restore()
        # A copy of what it has borrowed outlasts any change to the test that lent it.
        borrowed = any(each.owner not in (self._owner, owners.NOBODY) for each in kept)
        if apart is None and (ending.flaw or not borrowed):
            return None
        new = open_cassette(str(apart)) if apart else Cassette("", [])
        exchanges = [*(each.cassette.exchanges[each.index] for each in kept), *new.exchanges]
        part = replace(new, exchanges=exchanges)
        if apart and not self._may_replace(apart, ending):
            # With its claim, `retape import` can put it in the shared cassette later.
            with Workspace(apart) as workspace, writing(apart):
                claimed = replace(part, meta=part.meta | owners.claim(self._owner, part))
                replace_with(workspace, claimed, self._keying)
            return apart
        with Workspace(self._path, wait=True) as workspace, writing(self._named):
            workspace.check_replaceable(overwrite=True)
            shared = _if_there(self._path) or Cassette("", [])
            part.meta |= route_notes(shared, recorded_routes([part]).values())
            everyone = self._everyone if self._overwrites else ()
            merged = owners.with_part(shared, self._owner, part, everyone)
            replace_with(workspace, merged, self._keying, stale=shared.reader().stale)
            if apart:
                apart.unlink()
        return self._named

    def _restore(self) -> None:
        if self._at_start:
            with Workspace(self._path, wait=True) as workspace, writing(self._named):
                current = _if_there(self._path)
                if (whole := owners.with_lost_parts(current, self._at_start)) is not current:
                    stale = self._at_start.reader().stale
                    replace_with(workspace, whole, self._keying, stale=stale)

    def _open_writer(self, redactor: Redactor) -> TapeWriter:
        own = part_path(self._path, self._owner).with_suffix("")
        return TapeWriter(own, redactor, tentative=True, keying=self._keying)


def _if_there(path: Path) -> Cassette | None:
    return open_cassette(str(path)) if path.exists() else None


def part_path(shared: Path, owner: str) -> Path:
    """Where an owner's recording is made, and where it stays if it is not wanted."""
    tag = sha256(owner.encode(errors="surrogatepass")).hexdigest()[:8]
    return shared.with_name(f"{shared.stem}.{tag}.tape{NEW}")


def open_destination(saving: Saving, setup: Setup, redactor: Redactor) -> Destination:
    if setup.share:
        return SharedDestination(saving, setup, redactor, setup.share)
    return Destination(saving, setup, redactor)
