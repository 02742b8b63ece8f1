"""Turns flags and the `[gate]` settings into what the gate is to do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from ...errors import RetapeError
from ...faults.fault import Trait
from ...faults.spec import parse_fault
from ...store.redact.user_rules import SecretRules
from ...wire.adapters.registry import PROTOCOLS, adapter_at
from ..provider import ProviderTarget
from ..settings.validation import Many, Table, validated
from .evidence import Standards
from .stages import STAGES, SUITES


@dataclass(frozen=True, slots=True)
class Candidate:
    """One model at one provider, which the gate tries."""

    provider: ProviderTarget
    model: str
    # None where it was not given.
    protocol: str | None
    name: str = ""

    @property
    def likely_protocol(self) -> str:
        return adapter_at(self.provider.base_url, self.protocol).protocol


@dataclass(frozen=True, slots=True)
class Caps:
    """Limits on what a run of the gate may spend."""

    # Output tokens of one of the gate's own requests.
    max_tokens: int
    # For one round of one candidate.
    max_requests: int
    max_total_tokens: int
    # Seconds for one probe.
    deadline: float


@dataclass(frozen=True, slots=True)
class Plan:
    """Everything that one run of the gate is to do."""

    candidates: Sequence[Candidate]
    suite: str
    stages: Sequence[str]
    caps: Caps
    standards: Standards
    command: Sequence[str]
    faults: Sequence[str]
    seed: int | None
    repeat: int
    keep_going: bool
    context_tokens: int | None
    secret_rules: SecretRules


class CandidateEntry(Table):
    """Candidates as the flags or the settings give them: each model in each protocol."""

    name: str = ""
    upstream: str | None = None
    model: Many = []  # noqa: RUF012 (pydantic copies it)
    protocol: Many = []  # noqa: RUF012
    api_key_env: str | None = None


class _GateTable(CandidateEntry):
    candidates: list[CandidateEntry] = []  # noqa: RUF012


def candidates_of(
    flags: CandidateEntry, table: object, environ: Mapping[str, str]
) -> list[Candidate]:
    """Flags that name an upstream or a model stand in for the list in the settings."""
    settings = validated(_GateTable, table or {}, lambda name: f"the settings, `gate.{name}`")
    if flags.upstream or flags.model or not settings.candidates:
        entries = [_over(flags, settings)]
    else:
        entries = [_over(flags, _over(entry, settings)) for entry in settings.candidates]
        if flags.api_key_env and len({entry.upstream for entry in entries}) > 1:
            raise RetapeError(
                "--api-key-env would send one key to several upstreams. "
                "Give each candidate its own `api-key-env` in the settings."
            )
    return [candidate for entry in entries for candidate in _expand(entry, environ)]


def _over(entry: CandidateEntry, base: CandidateEntry) -> CandidateEntry:
    # A key that the settings name is for their upstream alone.
    same_host = entry.upstream in (None, base.upstream)
    return CandidateEntry(
        name=entry.name or base.name,
        upstream=entry.upstream or base.upstream,
        model=entry.model or base.model,
        protocol=entry.protocol or base.protocol,
        api_key_env=entry.api_key_env or (base.api_key_env if same_host else None),
    )


def _expand(entry: CandidateEntry, environ: Mapping[str, str]) -> list[Candidate]:
    models = dict.fromkeys(name.strip() for name in entry.model if name.strip())
    if not (entry.upstream and models):
        raise RetapeError(
            f"a candidate needs {'a --model' if entry.upstream else 'an --upstream'}. Try "
            "`retape gate --upstream mock --model any`, or list `[[gate.candidates]]` in the "
            "settings."
        )
    provider = ProviderTarget.at(entry.upstream, entry.api_key_env, environ)
    protocols = dict.fromkeys(map(_protocol, entry.protocol)) or [None]
    return [
        Candidate(provider, model, protocol, entry.name)
        for model, protocol in product(models, protocols)
    ]


def _protocol(name: str) -> str:
    if (protocol := name.strip().lower()) not in PROTOCOLS:
        raise RetapeError(f"there is no protocol {name}. Give one of {', '.join(PROTOCOLS)}.")
    return protocol


def names_of(candidates: Sequence[Candidate]) -> list[str]:
    """The shortest names that tell the candidates apart."""
    protocols = len({candidate.likely_protocol for candidate in candidates}) > 1
    names = [f"{c.name or c.model} {c.likely_protocol if protocols else ''}" for c in candidates]
    alike, seen = Counter(names), Counter[str]()
    for at, name in enumerate(names):
        seen[name] += 1
        names[at] = name.strip() + (f" #{seen[name]}" if alike[name] > 1 else "")
    return names


def stages_of(suite: str, chosen: Sequence[str]) -> list[str]:
    """Chosen stages bring along those that they need."""
    ids = [part.strip().lower() for name in chosen for part in name.split(",") if part.strip()]
    if unknown := [name for name in ids if name not in STAGES]:
        raise RetapeError(f"there is no stage {unknown[0]}. Give one of {', '.join(STAGES)}.")
    wanted = {*ids, *(need for name in ids for need in STAGES[name].needs)}
    return [name for name in STAGES if name in wanted] or SUITES[suite]


def lasting_faults(specs: Sequence[str]) -> list[str]:
    """A candidate that breaks its answers does so every time, unless the spec says when."""
    faults = [parse_fault(spec) for spec in specs]
    return [
        str(fault)
        if Trait.REFUSES in fault.kind.traits or fault.options.keys() & {"on", "times", "rate"}
        else f"{fault},times=always"
        for fault in faults
    ]
