"""A run as the questions that it asked, in which a request and its retries count once."""

from ..store.cassette import Cassette
from ..wire.edit.requests import question_digest
from .finish import Finish
from .model import Attempt
from .run import Transcript

# In the `meta` of a cassette that `rerun` made: why each question, by digest, was not sent.
NOT_SENT = "rerun:not-sent"

_WHY_UNANSWERED = {
    Finish.NO_RESPONSE: "no response came",
    Finish.UNREADABLE: "the response cannot be read",
    Finish.PENDING: "the answer was not ready",
    Finish.CANCELLED: "the client hung up",
    Finish.CUT: "the response stops short",
    Finish.BROKEN_AFTER_STOP: "the response stops short",
}

# The last attempt at each question, with the earlier ones that failed or were given a fault.
Questions = dict[Attempt, list[Attempt]]


def why_unanswered(attempt: Attempt) -> str:
    """Empty if a model call has an answer, even one whose stop reason says that it failed."""
    if attempt.finish is Finish.REFUSED:
        return f"status {attempt.status}: {attempt.error}"
    if attempt.error is not None:
        return f"the response holds an error: {attempt.error}"
    return _WHY_UNANSWERED.get(attempt.finish, "")


def questions_in(transcript: Transcript) -> Questions:
    """The transcript must have been read, with `question_digest` as its digest."""
    questions: Questions = {}
    unsettled: dict[str, Attempt] = {}
    for attempt in filter(lambda attempt: attempt.protocol, transcript.attempts):
        earlier = unsettled.pop(attempt.question, None)
        questions[attempt] = [*questions.pop(earlier), earlier] if earlier else []
        # A rerun keeps one exchange for each question of its source.
        if (why_unanswered(attempt) or attempt.faults) and NOT_SENT not in transcript.cassette.meta:
            unsettled[attempt.question] = attempt
    return questions


def read_questions(cassette: Cassette) -> Questions:
    transcript = Transcript(cassette, question_digest)
    for _ in transcript.read():
        pass
    return questions_in(transcript)
