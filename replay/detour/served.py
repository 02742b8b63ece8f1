"""What this run has been given for its model calls."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

from ...limits import MIB
from ...transcript.model import Action, action_of
from ...wire.http.exchange import Request, Response
from ...wire.neutral.model import Reasoning, Text, ToolCall, Turn
from ...wire.reader import Reading, read_response
from ..match.keys import Normal
from .aliases import Aliases
from .context import Answered, ModelContext, Question, context_of, question_of
from .recorded import RecordedTurn, RecordedTurns, turn_as
from .units import Unit

# Past either of these the oldest are forgotten, and a link to one leads to its recording.
_KEPT = 4096
_KEPT_BYTES = 32 * MIB


def is_changed(delivered: Response, meant: Response) -> bool:
    """Whether it differs in more than its pace."""
    return (delivered.body, delivered.ending) != (meant.body, meant.ending)


@dataclass(eq=False)
class Served:
    """One recording as it was given to the agent, for one request."""

    log: "ServedLog"
    # Orders it among the run's other answers and its faults.
    clock: int
    recorded: RecordedTurn
    request: Request
    normal: Normal
    meant: Response
    # As the agent got it.
    response: Response

    @property
    def damaged(self) -> bool:
        return is_changed(self.response, self.meant)

    def deliver(self, response: Response) -> None:
        self.response = response
        vars(self).pop("_delivered", None)

    @cached_property
    def question(self) -> Question | None:
        return question_of(self.request, self.normal)

    @cached_property
    def context(self) -> ModelContext | None:
        return self.question and context_of(self.question, partial(self.log.before, self.clock))

    @property
    def history(self) -> list[Unit]:
        return self.context.units if self.context else []

    @cached_property
    def meant_turn(self) -> Turn:
        return self.log.turn(read_response(self.request, self.meant, skim=True))

    @property
    def turn(self) -> Turn:
        return self._delivered[0]

    @property
    def whole_calls(self) -> list[Action]:
        """The calls that came as they were meant, with their closing event."""
        return self._delivered[1]

    @cached_property
    def _delivered(self) -> tuple[Turn, list[Action]]:
        reading = read_response(self.request, self.response, skim=True)
        turn = self.log.turn(reading)
        meant = list(map(action_of, (self.meant_turn if self.damaged else turn).tool_calls))
        calls = zip(map(action_of, turn.tool_calls), reading.calls if reading else (), strict=False)
        return turn, [call for call, progress in calls if progress.done and call in meant]

    @property
    def size(self) -> int:
        return len(self.request.body) + len(self.meant.body)


class ServedLog:
    """The run's latest answers. `keyed` writes a text of theirs as a key would have it."""

    def __init__(
        self, recorded: RecordedTurns, aliases: Aliases, keyed: Callable[[str], str]
    ) -> None:
        self._recorded, self._aliases, self._keyed = recorded, aliases, keyed
        self._served: deque[Served] = deque()
        self._bytes = 0
        self._has_forgotten = False

    def add(self, served: Served) -> None:
        self._served.append(served)
        self._bytes += served.size
        while len(self._served) > _KEPT or (self._bytes > _KEPT_BYTES and len(self._served) > 2):
            self._bytes -= self._served.popleft().size
            self._has_forgotten = True

    def latest(self) -> Iterator[Served]:
        """The latest first."""
        return reversed(self._served)

    def before(self, clock: int) -> Iterator[Answered]:
        """What a request at that time may link to, the latest first."""
        served = (each for each in self.latest() if each.clock < clock)
        played = (each for each in reversed(self._recorded.all) if each.recording.plays)
        return chain(served, played if self._has_forgotten else ())

    def turn(self, reading: Reading | None) -> Turn:
        """As it stands in a later request, once that has been made ready for matching."""
        turn, original = turn_as(reading, self._keyed), self._aliases.original
        parts = [replace(part) for part in turn.parts]
        for part in parts:
            if isinstance(part, ToolCall | Reasoning):
                part.id = original(part.id)
            if isinstance(part, ToolCall | Text):
                part.item_id = original(part.item_id)
        return replace(turn, parts=parts, id=original(turn.id))
