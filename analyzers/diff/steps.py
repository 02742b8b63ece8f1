"""What `rerun` knows of a cassette's questions."""

from dataclasses import dataclass

from ...store.cassette import Cassette
from ...transcript.questions import NOT_SENT as NOT_SENT
from ...transcript.questions import read_questions, why_unanswered


@dataclass
class Step:
    exchange: int
    question: str
    faults: tuple[str, ...]
    answer: bool
    attempts: list[int]


def steps_of(cassette: Cassette) -> list[Step]:
    return [
        Step(a.number, a.question, a.faults, not why_unanswered(a), [e.number for e in earlier])
        for a, earlier in read_questions(cassette).items()
    ]
