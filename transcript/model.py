"""The records that a transcript keeps for a whole run. None of them holds a body."""

import math
from dataclasses import dataclass, field

from ..wire.http.exchange import Ending, Execution
from ..wire.json.shapes import canonical_arguments
from ..wire.neutral.call_states import CallProgress
from ..wire.neutral.model import Reasoning, ToolCall, ToolResult, Turn
from ..wire.text.complaints import is_complaint
from .finish import Finish

# What a call asks for: its tool's name, and its arguments in canonical form.
Action = tuple[str, str]


def action_of(call: ToolCall) -> Action:
    return call.name, canonical_arguments(call.arguments)


@dataclass(slots=True, eq=False)
class Attempt:
    """One exchange of a run, in outline."""

    # Its place in the cassette, from 1.
    number: int
    # None unless it is a model call.
    protocol: str | None
    finish: Finish
    status: int
    ending: Ending
    faults: tuple[str, ...]
    # Unix time, on the ledger's clock. 0 for an import that did not say.
    started: float
    end_ms: float
    # Whether an SDK sent it again by itself, and whether its response forbids another try.
    sdk_retry: bool
    forbids_retry: bool
    # Whether it is a tool's request or a channel's opening, and so asks nothing of a model.
    is_aside: bool = False
    # The provider's message, from a status that is not 2xx or from inside the response.
    error: str | None = None
    # The request's digest. Empty unless the transcript was given a function for it.
    question: str = ""
    # Equal for the attempts whose histories open with the same words of the user.
    thread: int = 0
    # Equal for those of one thread that go to the same agent, by its instructions and tools.
    conversation: int = 0
    # How many turns the model had taken in that conversation.
    depth: int = 0
    model: str = ""
    tools: frozenset[str] = frozenset()
    # Whether the request's history has tool calls and results, and whether it ends with a result.
    has_calls: bool = False
    has_results: bool = False
    ends_with_result: bool = False
    # Hashes of the latest text of the user, and of the model, in the request.
    prompt: int = 0
    echo: int = 0
    # None where the response could not be read. The rest is then left as it is.
    turn: Turn | None = None
    # The calls that it issued. A response that is fetched again issues none that are known.
    calls: list["IssuedCall"] = field(default_factory=list["IssuedCall"])
    events: int = 0
    streamed: bool = False
    # Whether the protocol's terminal event came, whatever else went wrong.
    terminated: bool = False
    content_shape: str | None = None
    first_token_ms: float | None = None

    @property
    def ended(self) -> float:
        return self.started + self.end_ms / 1000

    @property
    def step(self) -> tuple[int, int, int]:
        """Equal for a request and its retries, in whatever form and to whichever model."""
        return self.conversation, self.depth, self.prompt

    @property
    def text(self) -> str:
        return self.turn.text if self.turn else ""


@dataclass(frozen=True, slots=True)
class SentResult:
    """A tool's result, and the first attempt whose request carried it."""

    result: ToolResult
    attempt: Attempt


@dataclass(slots=True, eq=False)
class IssuedCall:
    """A tool call that a response made, whole or not, and all that became of it."""

    progress: CallProgress
    # How many pieces its arguments came in.
    fragments: int
    action: Action
    attempt: Attempt
    # The reasoning that led to it.
    reasoning: Reasoning | None
    # Whether it is certain that its tool was never offered.
    unknown: bool
    # When its closing event went out, on the ledger's clock. None if it never did.
    done_at: float | None
    # There is more than one only if the agent answered it twice, or changed its answer.
    results: list[SentResult] = field(default_factory=list[SentResult])
    runs: list["ToolRun"] = field(default_factory=list["ToolRun"])
    # The earlier call whose work it would do again. The analyzers fill this in.
    repeats: "IssuedCall | None" = None

    @property
    def call(self) -> ToolCall:
        return self.progress.call

    @property
    def result(self) -> ToolResult | None:
        return self.results[0].result if self.results else None

    @property
    def got_error(self) -> bool:
        """Whether its result is marked as an error, or reads like one."""
        result = self.result
        return bool(result and (result.is_error or is_complaint(result.content)))

    @property
    def answered_at(self) -> float:
        """When its first result was sent. Infinity if none was."""
        return self.results[0].attempt.started if self.results else math.inf

    def was_done_by(self, moment: float) -> bool:
        return self.done_at is not None and self.done_at <= moment


@dataclass(slots=True, eq=False)
class ToolRun:
    """An execution in the ledger, tied to the call that it ran for."""

    execution: Execution
    # The name that the model knows the tool by, which the tool itself may not.
    tool: str
    # None where no call names the tool.
    issued: IssuedCall | None
    # Whether it ran on the arguments that the call gives.
    faithful: bool
    # The action that it counts as doing. Its arguments are empty if no call asks for them.
    action: Action

    @property
    def names_its_call(self) -> bool:
        call_id = self.execution.call_id
        return bool(call_id and self.issued and self.issued.call.id == call_id)
