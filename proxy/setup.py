"""What a session is to do, and how its run ended."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..replay.match.keys import Matcher
from ..replay.miss.explanation import Miss
from ..store.cassette import Cassette
from ..store.redact.user_rules import SecretRules
from .routes import Routes


@dataclass(frozen=True)
class Setup:
    """Replay gives `cassettes`. Recording gives `upstreams` and `save_to`."""

    # With `upstreams` too, what they hold is replayed and only the rest is recorded.
    cassettes: Sequence[Cassette] = ()
    upstreams: Routes | None = None
    save_to: Path | None = None
    append: bool = False
    overwrite: bool = False
    # Whether even a new or appended cassette changes only if the run succeeds.
    tentative: bool = False
    # The test that this is a run of, where several share the cassette.
    owner: str | None = None
    # All of those tests, if they are known.
    everyone: Collection[str] = ()
    speed: float | None = None
    strict: bool = False
    faults: Sequence[str] = ()
    seed: int | None = None
    # A test arms the same faults when it records and when it replays. They must not fire twice.
    reuse_faults: bool = False
    matcher: Matcher = field(default_factory=Matcher)
    secret_rules: SecretRules = field(default_factory=SecretRules)
    # Whether `Session.cassette` is wanted, which holds every exchange in memory.
    keep: bool = False
    # What a miss tells the user to do.
    remedy: Callable[[Miss], str] = lambda _: "Record it with `retape record --append`."
    # The source of proxy settings, and of secrets to redact.
    environ: Mapping[str, str] = field(default_factory=os.environ.copy)


@dataclass(frozen=True, slots=True)
class RunEnding:
    """What the way in which a run ended means for the recording that it would replace."""

    # Why it must replace nothing.
    flaw: str = ""
    # Why it must not replace a recording that has more answers.
    doubt: str = ""
