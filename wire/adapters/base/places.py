"""Where things stand in a dialect's requests, as selectors. Matching is built on these."""

from dataclasses import dataclass
from enum import StrEnum


class Zone(StrEnum):
    """Who wrote a part of a request."""

    # The agent program: its system prompt, tool descriptions and context.
    AGENT = "agent"
    # The user, or a tool.
    WORLD = "world"
    # The model. On replay it comes from the cassette, and so names the recording's folders.
    MODEL = "model"
    # The model too, but replay rewrites the folders in a call's arguments.
    ARGUMENTS = "arguments"


@dataclass(frozen=True, slots=True, kw_only=True)
class Places:
    """The selectors of the parts of a request that matching treats specially."""

    # Members that name a session or a user, and change no answer. Each ends in a name.
    bookkeeping: tuple[str, ...]
    instructions: tuple[str, ...]
    # The top-level member that holds the tool definitions.
    tools: str
    model_output: tuple[str, ...]
    arguments: tuple[str, ...]
    # Ids that a client may make up, so that only their pairing counts.
    call_ids: tuple[str, ...]
