"""Sends a cassette's requests to another provider or model, and records the answers."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..analyzers.rules.http import is_transient
from ..errors import RetapeError
from ..proxy.pipeline import Call, now
from ..proxy.routes import route_notes
from ..proxy.sources.providers import Providers
from ..proxy.stages.capture import Capture
from ..replay.failures import objection
from ..replay.match.keys import Matcher
from ..store.cassette import Cassette
from ..store.redact.redactor import Redactor
from ..store.redact.user_rules import SecretRules
from ..store.tape.writer import TapeWriter
from ..transcript.model import Attempt
from ..transcript.questions import NOT_SENT, read_questions, why_unanswered
from ..wire.edit.requests import obstacle
from ..wire.http.exchange import Ending, Exchange, Request, Response
from ..wire.reader import read_error, turn_protocol
from .provider import ProviderTarget
from .retries import with_retries
from .tasks import for_each

_FIRST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class RerunOptions:
    """Where a rerun's requests go, and how they are sent."""

    provider: ProviderTarget
    model: str | None
    jobs: int
    # For each request, in seconds.
    timeout: float
    secret_rules: SecretRules


@dataclass
class Rerun:
    """The result of a rerun. Its numbers are those of the source's exchanges."""

    sent: int = 0
    # Why each was left out.
    not_sent: dict[int, str] = field(default_factory=dict[int, str])
    # Earlier attempts at a request that was sent.
    retries: int = 0
    # How each failed, of those that had an answer in the source.
    failed: dict[int, str] = field(default_factory=dict[int, str])
    # Why it could not be carried through.
    error: str | None = None
    saved: Path | None = None


async def rerun(
    source: Cassette,
    options: RerunOptions,
    output: Path,
    environ: Mapping[str, str],
    *,
    overwrite: bool = False,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> Rerun:
    sender = _Sender(options, environ)
    questions = read_questions(source)
    result = Rerun(retries=sum(map(len, questions.values())))
    result.not_sent = _not_to_send(source, questions, options.provider.base_url)
    going = [attempt for attempt in questions if attempt.number not in result.not_sent]
    if not going:
        result.error = f"no request of {source.name} can be sent there. Record the agent anew."
        return result

    matcher = Matcher()
    keying = matcher.fingerprint, matcher.key
    writer = TapeWriter(output, sender.redactor, overwrite=overwrite, keying=keying)
    left = {a.question: result.not_sent[a.number] for a in questions if a.number in result.not_sent}
    for note in (route_notes(None, [options.provider.route]) | {NOT_SENT: left}).items():
        writer.add_meta(*note)

    async def work(numbered: tuple[int, Attempt]) -> None:
        number, asked = numbered
        exchange = await sender.send(source.exchanges[asked.number - 1].request)
        writer.add_exchange(number, exchange)
        writer.commit()
        result.sent += 1
        if (failure := _failure(exchange.response)) and (asked.faults or not why_unanswered(asked)):
            result.failed[asked.number] = sender.redactor.text(failure)
        if on_progress:
            on_progress(source.name, result.sent, len(going))

    try:
        await for_each(list(enumerate(going, 1)), work, options.jobs)
    except RetapeError as error:
        result.error = sender.redactor.text(str(error))
    finally:
        await sender.source.close()
        whole = result.sent == len(going)
        result.saved = writer.close(lambda new: whole and not objection(output, new, matcher))
    return result


def _not_to_send(source: Cassette, asked: Iterable[Attempt], base_url: str) -> dict[int, str]:
    reasons: dict[int, str] = {}
    for number, exchange in enumerate(source.exchanges, 1):
        if not turn_protocol(exchange.request):
            reasons[number] = "it is not a model call"
    for attempt in asked:
        if reason := obstacle(source.exchanges[attempt.number - 1].request, base_url):
            reasons[attempt.number] = reason
    return reasons


class _Sender:
    def __init__(self, options: RerunOptions, environ: Mapping[str, str]) -> None:
        self._options, self._provider = options, options.provider
        self.redactor = Redactor(environ, options.secret_rules, keys=self._provider.secrets)
        self.source = Providers(environ, self.redactor.text)
        self._key_accepted = False

    async def send(self, recorded: Request) -> Exchange:
        """Gives the last attempt."""
        request = self._provider.aim(recorded, self._options.model)
        exchange = await with_retries(
            lambda: self._attempt(request),
            lambda response: bool(response.status) and is_transient(response),
            _FIRST_WAIT_SECONDS,
        )
        self._check_key(exchange.response)
        return exchange

    async def _attempt(self, request: Request) -> Exchange:
        call = Call(0, request, request, self._provider.route, request.endpoint.path, now())
        call.interruption = Ending.CUT
        capture = Capture(call)
        try:
            await asyncio.wait_for(self.source(call, capture), self._options.timeout)
        except TimeoutError:
            if not (self._key_accepted or capture.response().status):
                raise RetapeError(
                    f"no answer from {self._provider.route.origin} in {self._options.timeout:g} s. "
                    "Check that it is up, or raise --timeout."
                ) from None
        if call.no_answer:
            raise RetapeError(call.no_answer)
        return Exchange(request, capture.response(), call.started)

    def _check_key(self, response: Response) -> None:
        """A key that is refused from the start says nothing about the model."""
        if response.status in (401, 403) and not self._key_accepted:
            remedy = "Check the key" if self._provider.key else "No key was sent: name its variable"
            raise RetapeError(
                f"{self._provider.route.origin} answered {_failure(response).rstrip('.')}. "
                f"{remedy} (--api-key-env)."
            )
        self._key_accepted = True


def _failure(response: Response) -> str:
    if response.status and not 200 <= response.status < 300:
        return f"{response.status}: {read_error(response)}"
    return "" if response.ending is Ending.FINISHED else "the answer broke off, or took too long"
