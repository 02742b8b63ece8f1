"""A rule, and one place where it was broken."""

from dataclasses import dataclass, replace
from enum import StrEnum
from types import ModuleType


class Severity(StrEnum):
    """How much harm breaking a rule does."""

    # An agent on the official SDK crashes, hangs, loses or misruns a call, or is refused.
    ERROR = "error"
    # A deviation that such an agent survives.
    WARNING = "warning"
    INFO = "info"

    def reaches(self, threshold: "Severity") -> bool:
        return _RANK[self] >= _RANK[threshold]


_RANK = {Severity.INFO: 0, Severity.WARNING: 1, Severity.ERROR: 2}


class Side(StrEnum):
    """Who can fix a finding."""

    PROVIDER = "provider"
    CLIENT = "client"


class Area(StrEnum):
    """What a rule is about. The rule reference has a section for each."""

    AUTH = "auth"
    ERROR = "error"
    FRAMING = "framing"
    TEXT = "text"
    TOOL_STREAM = "tool-stream"
    TOOL_SCHEMA = "tool-schema"
    CORRELATION = "correlation"
    RETRY = "retry"
    FINISH = "finish"
    USAGE = "usage"
    STATE = "state"


@dataclass(frozen=True, slots=True)
class Rule:
    """One thing that can go wrong, and what to do about it."""

    # Stable: users name it in `--ignore`.
    id: str
    severity: Severity
    area: Area
    summary: str
    remedy: str
    side: Side = Side.PROVIDER
    # Whether it explains whatever else looks wrong in the response from that event on.
    explains_rest: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    """One place where a rule was broken."""

    rule: Rule
    message: str
    cassette: str = ""
    # Both count from 1. None where it is about the whole cassette, or the whole exchange.
    exchange: int | None = None
    event: int | None = None
    # Recorded text: the raw event, or the part of the request.
    evidence: str = ""
    # The fault that the gate had injected on purpose when it found this, if any.
    fault: str = ""
    # The tool, or the tool's request, that a verdict's finding is about.
    subject: str = ""

    @property
    def severity(self) -> Severity:
        return self.rule.severity


def as_warning(rule: Rule) -> Rule:
    """The same rule, for a breach of it that harmed nothing."""
    return replace(rule, severity=Severity.WARNING)


def rules_in(*modules: ModuleType) -> dict[str, Rule]:
    """The rules that these modules declare at their top level, by id."""
    values = (value for module in modules for value in vars(module).values())
    return {value.id: value for value in values if isinstance(value, Rule)}
