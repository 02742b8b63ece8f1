"""What it takes to carry out a probe, and the wording that the stages share."""

from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from ...wire.neutral.model import Message, Text, ToolChoice
from ..fixtures.tools import as_text
from .evidence import ExpectedCall, Goal, Probe


@dataclass(frozen=True, slots=True)
class Script:
    """A probe, and all that a driver needs to carry it out."""

    probe: Probe
    # What the sandbox holds at the start.
    files: dict[str, str] = field(default_factory=dict[str, str])
    # Who drives, where that is not just whoever drives the run.
    driver: Literal["any", "reference", "command"] = "any"
    # The rest is for the reference agent, since a command makes its own requests.
    stream: bool = False
    tools: tuple[str, ...] = ()
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    max_tokens: int | None = None
    instructions: str = ""
    history: tuple[Message, ...] = ()
    # Each continues from the first answer, by its id alone.
    follow_ups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Setting:
    """What a stage's scripts may depend on."""

    random: Random
    protocol: str
    context_tokens: int | None

    def code(self) -> str:
        """One word that no model can guess, and that Markdown leaves alone."""
        letters = "".join(self.random.choices("BCDFGHJKMNPQRTVWXZ", k=2))
        return f"{letters}{self.random.randrange(1000, 10_000)}"


def call(tool: str, fixture_id: str, returns: str = "", **arguments: Any) -> ExpectedCall:
    return ExpectedCall(
        tool=tool, arguments={"fixture_id": fixture_id, **arguments}, returns=returns
    )


def spelled(wanted: ExpectedCall) -> str:
    return f"{wanted.tool} with {as_text(wanted.arguments)}"


def one_call(name: str, goal: Goal, wanted: ExpectedCall, after: str, *faults: str) -> Probe:
    prompt = f"Call {spelled(wanted)}. {after}".strip()
    return Probe(name=name, goal=goal, prompt=prompt, calls=[wanted], faults=list(faults))


def said(role: str, text: str) -> Message:
    return Message(role, [Text(text)])
