"""Whether a response finished, and if not, how it fell short."""

from enum import Enum, auto

from ..wire.http.exchange import SWITCHED, Ending, Response
from ..wire.neutral.model import Stop
from ..wire.reader import Reading


class Finish(Enum):
    """How the response to a model call ended."""

    # The protocol's terminal event came.
    COMPLETE = auto()
    # The stop reason came, and then the body ended or the client left, with no terminal event.
    UNTERMINATED = auto()
    # The provider is still working on it in the background.
    PENDING = auto()
    # The stop reason came, and then the connection broke or an error followed.
    BROKEN_AFTER_STOP = auto()
    # The stop reason says that generation failed.
    GENERATION_FAILED = auto()
    # A response with a 2xx status holds an error in place of its stop reason.
    ERROR = auto()
    # The client hung up, or the body broke off, before the stop reason.
    CANCELLED = auto()
    CUT = auto()
    # The body is not in the endpoint's protocol.
    UNREADABLE = auto()
    # The status is not 2xx.
    REFUSED = auto()
    NO_RESPONSE = auto()

    @property
    def answered(self) -> bool:
        """Whether the client got a whole turn, or the promise of one, and saw nothing go wrong."""
        return self in (Finish.COMPLETE, Finish.UNTERMINATED, Finish.PENDING)

    @property
    def lost_content(self) -> bool:
        """Whether some of the turn never came, so that a client must not use the rest."""
        return not (self.answered or self is Finish.BROKEN_AFTER_STOP)


def finish_of(response: Response, reading: Reading | None) -> Finish:
    """`reading` is what `read_response` makes of the response."""
    if not (200 <= response.status < 300 or response.status == SWITCHED):
        return Finish.REFUSED if response.status else Finish.NO_RESPONSE
    if not reading:
        return Finish.UNREADABLE
    if reading.failed:
        late = reading.stopped and reading.stopped < reading.failed
        return Finish.BROKEN_AFTER_STOP if late else Finish.ERROR
    if reading.turn.stop is Stop.ERROR:
        return Finish.GENERATION_FAILED
    if reading.pending:
        return Finish.PENDING
    if reading.terminal:
        return Finish.COMPLETE
    if reading.stopped:
        return Finish.BROKEN_AFTER_STOP if response.ending is Ending.CUT else Finish.UNTERMINATED
    return Finish.CANCELLED if response.ending is Ending.CANCELLED else Finish.CUT
