"""Which answers are failures, and when one recording may take the place of another."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from ..errors import RetapeError
from ..store.files import open_cassette
from ..wire.http.exchange import SWITCHED, Ending, Request, Response
from ..wire.http.retries import forbids_retry
from ..wire.mcp.messages import is_standing, stock_answer
from .library import Library
from .match.keys import Matcher


class Result(IntEnum):
    """How a request ended, from worst to best."""

    # An outage, a rate limit or a broken stream, which says nothing about the request.
    BROKEN = 0
    REFUSED = 1
    ANSWERED = 2


def result_of(request: Request, response: Response) -> Result:
    # A channel or a standing stream lasts until its client leaves, and a server need have none.
    stays_open = response.status == SWITCHED or (response.status == 200 and is_standing(request))
    if stays_open or (not request.endpoint.protocol and stock_answer(request)):
        return Result.ANSWERED
    if forbids_retry(response):
        return Result.REFUSED
    if not 0 < response.status < 400 or response.ending is not Ending.FINISHED:
        return Result.BROKEN
    if request.endpoint.gives_turn and b"error" in response.body:
        from ..wire.reader import read_response

        if (reading := read_response(request, response, skim=True)) and reading.failed:
            return Result.BROKEN
    return Result.ANSWERED


@dataclass(frozen=True, slots=True)
class _Try:
    key: bytes
    answered: bool
    broken: bool
    # Such as "429", or "a cut stream".
    failure: str


def objection(
    old: Path, new: Path, matcher: Matcher, owner: str | None = None, doubt: str = ""
) -> str:
    """Why the new recording should not replace the old one or its `owner`'s part, if anything.

    `doubt` is a reason that holds only if the new one has fewer answers.
    """
    try:
        before = list(_attempts(old, matcher, owner))
    except RetapeError:
        # A file that cannot be read has nothing to lose but its place.
        before = []
    after = list(_attempts(new, matcher, None))
    answered_before = {each.key for each in before if each.answered}
    last_answer = max((place for place, each in enumerate(after) if each.answered), default=-1)
    is_shorter = sum(each.answered for each in after) < sum(each.answered for each in before)
    lasting = Counter(
        each.failure
        for place, each in _never_answered(after)
        if place > last_answer or each.key in answered_before or (is_shorter and each.broken)
    )
    if fresh := lasting - Counter(each.failure for _, each in _never_answered(before)):
        listed = ", ".join(
            f"{what} x{times}" if times > 1 else what for what, times in fresh.items()
        )
        return f"the run ended on failures that the old recording lacks ({listed})"
    if answered_before and last_answer < 0:
        return "no request of the run was answered"
    return doubt if is_shorter else ""


def _never_answered(attempts: list[_Try]) -> Iterator[tuple[int, _Try]]:
    """The failures that no later attempt at the same request made good."""
    latest = {each.key: place for place, each in enumerate(attempts) if each.answered}
    for place, each in enumerate(attempts):
        if each.failure and latest.get(each.key, -1) < place:
            yield place, each


def _attempts(path: Path, matcher: Matcher, owner: str | None) -> Iterator[_Try]:
    library = Library([open_cassette(str(path))], matcher, owner=owner)
    for recording in library.own():
        response = library.response(recording)
        result = result_of(recording.request(), response)
        answered = result is Result.ANSWERED
        # An injected fault is a failure that the user asked for.
        failure = "" if answered or response.faults else _name(response)
        yield _Try(recording.key, answered, result is Result.BROKEN, failure)


def _name(response: Response) -> str:
    if response.status >= 400:
        return str(response.status)
    finished = response.ending is Ending.FINISHED
    return "an error in an answer" if finished else f"a {response.ending} answer"
