"""What the wire shows of one run: each attempt at a request, and each call that was handed out."""

from dataclasses import dataclass, field
from enum import Enum, auto

from ...wire.http.exchange import Execution, Response
from ...wire.neutral.model import Tool, ToolCall, ToolResult
from ...wire.text.complaints import is_complaint
from ..check.history import Action
from ..findings import Finding, Rule

EVIDENCE_CHARACTERS = 300


class Failure(Enum):
    # An error status, or none at all.
    REFUSED = auto()
    CUT = auto()
    TOKEN_LIMIT = auto()
    CALLS_AS_TEXT = auto()


@dataclass(slots=True, eq=False)
class Attempt:
    """One exchange. Times are on the ledger's clock."""

    number: int
    started: float
    ended: float
    # Without its body.
    response: Response
    # The kinds of the faults that were injected.
    faults: frozenset[str]
    # Equal for requests that are the same, and for those of one conversation.
    request: int
    thread: int
    # Whether an SDK sent it again by itself, so that none of the agent's code ran in between.
    sdk_retry: bool
    failure: Failure | None = None
    # Whether it brought the agent something in no known protocol.
    opaque: bool = False
    offers_tools: bool = False
    # Digests of the latest words of the user and of the model in the request.
    prompt: int = 0
    echo: int = 0
    text: str = ""
    events: int = 0
    # Whether the client hung up on a response that was still coming.
    cancelled: bool = False
    offers: list["Offer"] = field(default_factory=list["Offer"])


@dataclass(slots=True, eq=False)
class Offer:
    """A call as the agent was handed it, whole or not."""

    call: ToolCall
    action: Action
    attempt: Attempt
    event: int
    # When its closing event went out. None if it never did.
    done_at: float | None
    # Whether it names no tool that was offered, and why its arguments must not be used.
    unknown: bool
    problem: str | None
    # Whether it is an earlier call over again, because of a fault.
    again: bool
    result: ToolResult | None = None
    answered_in: Attempt | None = None

    @property
    def got_error(self) -> bool:
        return bool(self.result and (self.result.is_error or is_complaint(self.result.content)))


@dataclass(slots=True)
class Trace:
    name: str
    executions: list[Execution]
    attempts: list[Attempt] = field(default_factory=list[Attempt])
    offers: list[Offer] = field(default_factory=list[Offer])
    tools: dict[str, Tool] = field(default_factory=dict[str, Tool])
    # What the rules on results and retries found.
    findings: list[Finding] = field(default_factory=list[Finding])

    def at_offer(self, rule: Rule, message: str, offer: Offer) -> Finding:
        evidence = f"{offer.call.name} {offer.call.arguments or ''}"[:EVIDENCE_CHARACTERS]
        return Finding(rule, message, self.name, offer.attempt.number, offer.event, evidence)

    def at_attempt(self, rule: Rule, message: str, attempt: Attempt) -> Finding:
        event = attempt.events or None
        return Finding(
            rule, message, self.name, attempt.number, event, attempt.text[-EVIDENCE_CHARACTERS:]
        )
