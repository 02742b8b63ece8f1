"""One attempt's traffic, read once, and the remarks that checks make on it."""

from dataclasses import dataclass, replace

from ...analyzers.findings import Finding, Rule
from ...store.cassette import Cassette
from ...wire.http.exchange import Exchange, Execution, header
from ...wire.neutral.model import Conversation, Stop, ToolResult, Turn
from ...wire.reader import Reading, read_request, read_response, turn_protocol
from .evidence import Attempt, Goal

_EVIDENCE_CHARACTERS = 600


@dataclass(frozen=True, slots=True)
class Note:
    text: str
    # Whether it says that the stage cannot be shown with this candidate.
    unsupported: bool = False


Remark = Finding | Note


@dataclass(frozen=True, slots=True)
class Step:
    """One model call."""

    # Within its attempt, from 1.
    number: int
    exchange: Exchange
    conversation: Conversation
    reading: Reading | None

    @property
    def turn(self) -> Turn:
        return self.reading.turn if self.reading else Turn()

    @property
    def status(self) -> int:
        return self.exchange.response.status

    @property
    def is_refusal(self) -> bool:
        """Whether the provider said no to what the request asks, and not to the caller."""
        return self.status in (400, 404, 413, 422, 501)

    @property
    def is_foreign(self) -> bool:
        """Whether something other than a model's API answered, such as a login page."""
        media_type = header(self.exchange.response.headers, "content-type") or ""
        return not (self.reading or "json" in media_type or "event-stream" in media_type)

    @property
    def is_final(self) -> bool:
        turn = self.turn
        return turn.stop is Stop.COMPLETE and bool(turn.text.strip()) and not turn.tool_calls

    @property
    def results(self) -> list[ToolResult]:
        parts = (part for message in self.conversation.messages for part in message.parts)
        return [part for part in parts if isinstance(part, ToolResult)]

    def finding(self, rule: Rule, message: str, evidence: str | None = None) -> Finding:
        """The evidence is what the turn said, unless another is given."""
        if evidence is None:
            calls = (f"{call.name} {call.arguments}" for call in self.turn.tool_calls)
            evidence = " ".join([self.turn.text, *calls]).strip()
        event = self.reading.stopped if self.reading else None
        return Finding(rule, message, "", self.number, event, evidence[:_EVIDENCE_CHARACTERS])


class Observed:
    def __init__(self, whole: Cassette, attempt: Attempt) -> None:
        self.attempt, self.probe = attempt, attempt.probe
        self.executions: list[Execution] = whole.executions[slice(*attempt.executions)]
        self.exchanges = [self._unlabelled(whole.exchanges[n]) for n in range(*attempt.exchanges)]
        self.cassette = Cassette("", self.exchanges, self.executions)
        self.steps = [
            Step(
                number,
                exchange,
                read_request(exchange.request) or Conversation(),
                read_response(exchange.request, exchange.response),
            )
            for number, exchange in enumerate(self.exchanges, 1)
            if turn_protocol(exchange.request)
        ]

    @property
    def was_answered(self) -> bool:
        """Without that there is no evidence, whatever rules are ignored."""
        if self.probe.goal is Goal.LISTING:
            return True
        statuses = [step.status for step in self.steps if not step.exchange.response.faults]
        refused = bool(statuses) and not 200 <= statuses[-1] < 300
        return bool(self.steps) and not (refused or self.attempt.hung)

    def _unlabelled(self, exchange: Exchange) -> Exchange:
        """The rules excuse an injected fault, but only the probe's own deserve that."""
        own = tuple(fault for fault in exchange.response.faults if fault in self.probe.faults)
        return replace(exchange, response=replace(exchange.response, faults=own))
