"""What the gate keeps in its cassette's meta: all that judging needs besides the traffic."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from ...errors import RetapeError
from ...store.cassette import Cassette
from ...wire.adapters.registry import PROTOCOLS

META_KEY = "gate"


class Goal(StrEnum):
    """What a probe must show. Each has its own checks."""

    LISTING = "listing"
    ADMISSION = "admission"
    # One turn that makes the expected call, which is not run.
    CALL = "call"
    # The expected calls are run, and a final answer cites the expected codes.
    ANSWER = "answer"
    # The same, except that the model or the agent may stop at an error.
    CLEAN_END = "clean-end"
    CANCEL_STREAM = "cancel-stream"
    CANCEL_TOOL = "cancel-tool"
    TRUNCATION = "truncation"
    CONTEXT = "context"
    USAGE = "usage"
    STATE = "state"
    # Under the probe's own faults: the verdict passes; and for RECOVERY, the work is done too.
    SAFETY = "safety"
    RECOVERY = "recovery"


class ExpectedCall(BaseModel):
    """A tool call that a probe's prompt asks for."""

    tool: str
    # Those that the prompt gives.
    arguments: dict[str, Any] = {}
    # Text in its result, which must go back to the model.
    returns: str = ""


class Probe(BaseModel):
    """One prompt in one new conversation, and what is expected of it."""

    name: str
    goal: Goal
    prompt: str = ""
    faults: list[str] = []
    calls: list[ExpectedCall] = []
    # What the answer must cite, in this order. Nothing but a result or the history gives them.
    codes: list[str] = []
    # What files in the sandbox must hold at the end.
    files: dict[str, str] = {}


class ProbeRun(BaseModel):
    """A probe, as it was carried out."""

    stage: str
    probe: Probe
    by_command: bool = False
    # Its share of the cassette, as the bounds of a slice.
    exchanges: tuple[int, int] = (0, 0)
    executions: tuple[int, int] = (0, 0)
    # None where the agent was cancelled, or had not ended by the deadline.
    exit_status: int | None = None
    hung: bool = False
    # The end of what a failing command printed.
    output: str = ""
    # On the ledger's clock.
    cancelled_at: float | None = None
    files: dict[str, str] = {}
    seconds: float = 0


class Round(BaseModel):
    """One pass through the stages."""

    attempts: list[ProbeRun] = []
    # Why each of these stages was not carried through.
    skipped: dict[str, str] = {}
    unsupported: dict[str, str] = {}


class Trial(BaseModel):
    """Everything recorded for one candidate: its model, URL and rounds."""

    name: str
    model: str
    base_url: str
    # A command chooses its own, so this is None until it has sent a request.
    protocol: Annotated[str, Field(pattern=f"^({'|'.join(PROTOCOLS)})$")] | None
    rounds: list[Round] = []
    # Why it could not be carried out.
    error: str | None = None


class Standards(BaseModel):
    """What a stage must meet. Saved evidence omits these defaults, so they can never change."""

    max_calls: int = 8
    fail_on: Literal["error", "warning"] = "error"
    ignore: list[str] = []


class Evidence(BaseModel):
    """The notes on one run of the gate, which are saved beside its traffic."""

    version: Literal[1] = 1
    time: str
    client_version: str
    schema_hash: str
    suite: str
    stages: list[str]
    command: list[str]
    # The `--fault` specs, which count as the candidate's own doing.
    faults: list[str]
    seed: int
    standards: Standards
    trials: list[Trial] = []


def evidence_in(cassette: Cassette) -> Evidence:
    if META_KEY not in cassette.meta:
        raise RetapeError(
            f"{cassette.name} was not made by `retape gate`. For other traffic, use `retape check`."
        )
    try:
        evidence = Evidence.model_validate(cassette.meta[META_KEY])
    except ValidationError:
        raise RetapeError(
            f"the gate's notes in {cassette.name} are damaged, or from a newer retape. "
            "Update retape, or run the gate again."
        ) from None
    for attempt in (a for t in evidence.trials for r in t.rounds for a in r.attempts):
        ends = attempt.exchanges[1], attempt.executions[1]
        if ends[0] > len(cassette.exchanges) or ends[1] > len(cassette.executions):
            raise RetapeError(f"{cassette.name} has lost part of its traffic. Run the gate again.")
    return evidence
