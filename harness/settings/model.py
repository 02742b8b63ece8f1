"""The settings that exist, with their types and defaults. docs/settings.md lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

from ...limits import SILENCE_SECONDS

if TYPE_CHECKING:
    from ...proxy.hosts import HostRules
    from ...replay.match.keys import Matcher
    from ...store.redact.user_rules import SecretRules

Mode = Literal["replay", "once", "append", "overwrite"]
FailOn = Literal["error", "warning"]
Required = Literal["recovered"]


@dataclass(frozen=True)
class Settings:
    """Each is named as its flag is. A field's metadata holds its bounds, in pydantic's terms."""

    mode: Mode = "replay"
    host: str = "127.0.0.1"
    port: int | None = field(default=None, metadata={"ge": 0, "le": 65535})
    allow_host: Sequence[str] = ()
    quiet: bool = False
    upstream: Sequence[str] = ()
    https: bool = False
    intercept: Sequence[str] = ()
    live: Sequence[str] = ()
    ignore_host: Sequence[str] = ()
    speed: float | None = field(default=None, metadata={"gt": 0})
    strict: bool = False
    ignore_path: Sequence[str] = ()
    mask: Sequence[str] = ()
    redact: Sequence[str] = ()
    keep: Sequence[str] = ()
    fail_on: FailOn = "error"
    ignore: Sequence[str] = ()
    max_calls: int | None = field(default=None, metadata={"ge": 1})
    max_silence: float = field(default=SILENCE_SECONDS, metadata={"gt": 0})
    seed: int | None = None
    read_only: Sequence[str] = ()
    track: Sequence[str] = ()
    deadline: float | None = field(default=None, metadata={"gt": 0})
    jobs: int = field(default=1, metadata={"ge": 1})
    reset: str | None = None
    failed_when: str | None = None
    same_output: bool = False
    check: str | None = None
    require: Required | None = None
    baseline: str | None = None
    # None leaves it to the command: a coding agent gets a copy.
    copy: bool | None = None
    # The gate validates its own table, so that a mistake in it stops no other command.
    gate: dict[str, object] | None = None

    def changed(self) -> dict[str, Any]:
        """Those that are not at their defaults, as click takes them for its flags."""
        return {n: value for n, value in vars(self).items() if value != getattr(Settings, n)}

    def host_rules(self, *, https: bool = False) -> "HostRules":
        """Only `record` and `replay` heed the setting `https`, and pass it here."""
        from ...proxy.hosts import HostRules

        return HostRules(self.intercept, self.live, self.ignore_host, https=https)

    def matcher(self) -> "Matcher":
        from ...replay.match.keys import Matcher

        return Matcher(self.ignore_path, self.mask)

    def secret_rules(self) -> "SecretRules":
        from ...store.redact.user_rules import SecretRules

        return SecretRules(tuple(self.redact), tuple(self.keep))


NAMES = tuple(each.name for each in fields(Settings))
