"""The neutral model: what a request asks and what a response says, in no protocol's words."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from ..json.exact import JsonPath
from .observations import Observation


class Stop(StrEnum):
    """Why a turn ended."""

    COMPLETE = "complete"
    TRUNCATED = "truncated"
    TOOL_CALL = "tool_call"
    FILTERED = "filtered"
    ERROR = "error"
    UNKNOWN = "unknown"


class ToolKind(StrEnum):
    """Who defines a tool, and who runs it."""

    # The client runs it, on JSON arguments.
    FUNCTION = "function"
    # The client runs it, on free text.
    CUSTOM = "custom"
    # The client runs it, but the provider defines it, as with a shell or a text editor.
    BUILT_IN = "built-in"
    # The provider runs it.
    SERVER = "server"


# Parts remember their `path` in the request that they were read from. It is not part of their
# meaning, so it does not count when they are compared. Nor does `item_id`, the id of the stored
# item that a part belongs to, which only Responses has.


@dataclass(slots=True)
class Text:
    """Text that a user wrote or a model answered."""

    text: str
    path: JsonPath = field(default=(), compare=False)
    item_id: str | None = field(default=None, compare=False)


@dataclass(slots=True)
class Reasoning:
    """A model's thinking, or its summary of it."""

    text: str
    id: str | None = None
    # The opaque token that must come back with it: a signature, or encrypted content.
    signature: str | None = None
    path: JsonPath = field(default=(), compare=False)


@dataclass(slots=True)
class ToolCall:
    """A model's request to run a tool."""

    # Opaque. None where none was sent.
    id: str | None
    name: str
    # The text as it was sent, never repaired; compact JSON where an object was sent.
    arguments: str | None
    kind: ToolKind = ToolKind.FUNCTION
    # Gemini's thought signature.
    signature: str | None = None
    path: JsonPath = field(default=(), compare=False)
    item_id: str | None = field(default=None, compare=False)
    namespace: str | None = None


@dataclass(slots=True)
class ToolResult:
    """What a tool gave back, as the client sent it."""

    call_id: str | None
    # As text; compact JSON where an object was sent.
    content: str
    # Only where the protocol has a place for it.
    name: str | None = None
    is_error: bool = False
    path: JsonPath = field(default=(), compare=False)


@dataclass(slots=True)
class Other:
    """A part with no neutral meaning, such as an image or a server tool's result."""

    type: str
    path: JsonPath = field(default=(), compare=False)
    item_id: str | None = field(default=None, compare=False)


Part = Text | Reasoning | ToolCall | ToolResult | Other


@dataclass(slots=True)
class Message:
    """One entry of a request's history."""

    # "system", "user", "assistant" or "tool"; a role that the protocol lacks stays as it was sent.
    role: str
    parts: list[Part]
    path: JsonPath = field(default=(), compare=False)
    # What it adds to the conversation's fields of the same names.
    observations: tuple[Observation, ...] = field(default=(), compare=False)
    tools: "tuple[Tool, ...]" = field(default=(), compare=False)
    hidden_history: bool = field(default=False, compare=False)
    hidden_tools: bool = field(default=False, compare=False)


@dataclass(slots=True)
class Tool:
    """A tool that a request offers."""

    name: str
    description: str = ""
    # JSON Schema, into which Gemini's dialect is translated. None where there is none.
    schema: Any = None
    kind: ToolKind = ToolKind.FUNCTION
    strict: bool = False
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class ToolChoice:
    """Which tools the model may, or must, call."""

    # "auto", "none" or "required".
    mode: str = "auto"
    # When not empty, the only tools that may be called.
    names: tuple[str, ...] = ()


@dataclass(slots=True)
class Conversation:
    """What a request asks of a model."""

    model: str = ""
    instructions: str = ""
    messages: list[Message] = field(default_factory=list[Message])
    tools: list[Tool] = field(default_factory=list[Tool])
    tool_choice: ToolChoice = ToolChoice()
    stream: bool = False
    max_tokens: int | None = None
    # Whether the protocol, or this request, promises usage in the response.
    wants_usage: bool = True
    # The id of the response whose server-side state this request continues.
    previous_id: str | None = None
    # Whether the provider holds earlier messages, or tools, that the request does not show.
    hidden_history: bool = False
    hidden_tools: bool = False
    # How many choices or candidates it asks for.
    choices: int = field(default=1, compare=False)
    # Whether one turn may hold several calls.
    parallel_calls: bool = True
    # False where the provider can find earlier reasoning by its id alone.
    needs_signatures: bool = True
    # Whether it only fetches or resumes a response that an earlier request began.
    fetches: bool = False
    observations: list[Observation] = field(default_factory=list[Observation], compare=False)


class Preferences(NamedTuple):
    """The settings of a request that shape the answer, and that only a provider has use for."""

    # What the answer's text must be JSON of: {} for any JSON, None for plain text.
    output_schema: Any = None
    # Whether the answer is to show its reasoning.
    reasoning: bool = False
    # Whether a later request may continue from the response.
    stored: bool = False


@dataclass(frozen=True, slots=True)
class Usage:
    """A turn's token counts."""

    input: int | None
    output: int | None


@dataclass(slots=True)
class Turn:
    """What a response adds up to."""

    parts: list[Part] = field(default_factory=list[Part])
    stop: Stop = Stop.UNKNOWN
    raw_stop: str | None = field(default=None, compare=False)
    usage: Usage | None = None
    id: str | None = None
    model: str | None = None
    # The provider's message, when the response is or holds an error.
    error: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the client is to run."""
        return [
            part
            for part in self.parts
            if isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER
        ]
