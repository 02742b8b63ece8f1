"""What a session is to do: where its answers come from, what breaks them, and where they go."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from pathlib import Path

from ..replay.match.keys import Matcher
from ..replay.miss.explanation import Miss
from ..store.cassette import Cassette
from ..store.redact.user_rules import SecretRules
from .hosts import HostRules
from .routes import Routes, replay_routes


@dataclass(frozen=True)
class Replay:
    """The mode that answers from cassettes, with no network."""

    cassettes: Sequence[Cassette] = ()
    speed: float | None = None
    strict: bool = False
    # What a miss tells the user to do.
    remedy: Callable[[Miss], str] = lambda _: "Record it with `retape record --append`."


@dataclass(frozen=True)
class Live:
    """The mode that asks the upstreams for whatever its `replay` has no recording of."""

    upstreams: Routes
    replay: Replay = field(default_factory=Replay)


class IfExists(Enum):
    """What saving does to a cassette that is already there."""

    REFUSE = auto()
    APPEND = auto()
    OVERWRITE = auto()

    @classmethod
    def of(cls, *, append: bool = False, overwrite: bool = False) -> "IfExists":
        return cls.APPEND if append else cls.OVERWRITE if overwrite else cls.REFUSE


@dataclass(frozen=True)
class Saving:
    """The cassette that a session's exchanges are written to."""

    path: Path
    if_exists: IfExists = IfExists.REFUSE
    # Whether even a new or appended cassette changes only if the run succeeds.
    tentative: bool = False


@dataclass(frozen=True)
class Share:
    """One test's part of a cassette that several tests use."""

    owner: str
    # All of those tests, if they are known.
    everyone: Collection[str] = ()


@dataclass(frozen=True)
class Faults:
    """The faults that are armed from the start."""

    specs: Sequence[str] = ()
    seed: int | None = None
    # A test arms the same faults when it records and when it replays. They must not fire twice.
    reuse_recorded: bool = False


@dataclass(frozen=True)
class Setup:
    """Everything that a session's stack is built from."""

    mode: Replay | Live
    saving: Saving | None = None
    _: KW_ONLY
    share: Share | None = None
    faults: Faults = field(default_factory=Faults)
    hosts: HostRules = field(default_factory=HostRules)
    matcher: Matcher = field(default_factory=Matcher)
    secret_rules: SecretRules = field(default_factory=SecretRules)
    # The Python functions to observe, besides those that are named like a tool.
    track: Sequence[str] = ()
    # Whether `Session.cassette` is wanted, which holds every exchange in memory.
    keep: bool = False
    # The source of proxy settings, and of secrets to redact.
    environ: Mapping[str, str] = field(default_factory=os.environ.copy)

    @property
    def upstreams(self) -> Routes | None:
        return self.mode.upstreams if isinstance(self.mode, Live) else None

    @property
    def replay(self) -> Replay:
        return self.mode.replay if isinstance(self.mode, Live) else self.mode

    def routes(self) -> Routes:
        return self.upstreams or replay_routes(self.replay.cassettes)


@dataclass(frozen=True, slots=True)
class RunEnding:
    """How a run ended, which decides whether its recording may replace an older one."""

    # Why it must replace nothing.
    flaw: str = ""
    # Why it must not replace a recording that has more answers.
    doubt: str = ""
