"""Sends a cassette's requests to another provider or model, and records the answers."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..analyzers.diff.steps import NOT_SENT, Step, steps_of
from ..analyzers.rules.http import is_transient
from ..errors import RetapeError
from ..proxy.pipeline import Call, now
from ..proxy.routes import BARE, MOCK_ORIGIN, parse_route, route_notes
from ..proxy.sources.upstream import Upstream
from ..proxy.stages.capture import Capture
from ..replay.failures import objection
from ..replay.match.keys import Matcher
from ..store.cassette import Cassette
from ..store.redact.callers import CALLER_HEADER
from ..store.redact.names import is_credential
from ..store.redact.redactor import Redactor
from ..store.redact.user_rules import SecretRules
from ..store.tape.writer import TapeWriter
from ..wire.contracts import retry_after
from ..wire.edit.requests import key_header, obstacle, retarget
from ..wire.http.exchange import Ending, Exchange, Request, Response
from ..wire.reader import read_error, turn_protocol
from .provider_keys import key_for

# A 408, 429 or 5xx is tried this often in all, unless it asks for a longer wait than this.
ATTEMPTS = 3
LONGEST_WAIT_SECONDS = 60
_FIRST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class Target:
    upstream: str
    model: str | None = None
    api_key_env: str | None = None
    jobs: int = 1
    # For each request, in seconds.
    timeout: float = 600
    secret_rules: SecretRules = field(default_factory=SecretRules)


@dataclass
class Rerun:
    """Numbers are those of the source's exchanges."""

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
    target: Target,
    output: Path,
    environ: Mapping[str, str],
    *,
    overwrite: bool = False,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> Rerun:
    sender = _Sender(target, environ)
    steps = steps_of(source)
    result = Rerun(retries=sum(len(step.attempts) for step in steps))
    result.not_sent = _not_to_send(source, steps, sender.base_url)
    going = [step for step in steps if step.exchange not in result.not_sent]
    if not going:
        result.error = f"no request of {source.name} can be sent there. Record the agent anew."
        return result

    matcher = Matcher()
    keying = matcher.fingerprint, matcher.key
    writer = TapeWriter(output, sender.redactor, overwrite=overwrite, keying=keying)
    left = {s.question: result.not_sent[s.exchange] for s in steps if s.exchange in result.not_sent}
    for note in (route_notes(None, [sender.route]) | {NOT_SENT: left}).items():
        writer.add_meta(*note)

    async def work(queue: Iterator[tuple[int, Step]]) -> None:
        for number, step in queue:
            exchange = await sender.send(source.exchanges[step.exchange - 1].request)
            writer.add_exchange(number, exchange)
            writer.commit()
            result.sent += 1
            if (failure := _failure(exchange.response)) and (step.answer or step.faults):
                result.failed[step.exchange] = sender.redactor.text(failure)
            if on_progress:
                on_progress(source.name, result.sent, len(going))

    queue = enumerate(going, 1)
    workers = [asyncio.create_task(work(queue)) for _ in range(min(target.jobs, len(going)))]
    try:
        await asyncio.gather(*workers)
    except RetapeError as error:
        result.error = sender.redactor.text(str(error))
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.wait(workers)
        await sender.upstream.close()
        whole = result.sent == len(going)
        result.saved = writer.close(lambda new: whole and not objection(output, new, matcher))
    return result


def _not_to_send(source: Cassette, steps: list[Step], base_url: str) -> dict[int, str]:
    reasons: dict[int, str] = {}
    for number, exchange in enumerate(source.exchanges, 1):
        if not turn_protocol(exchange.request):
            reasons[number] = "it is not a model call"
    for step in steps:
        if reason := obstacle(source.exchanges[step.exchange - 1].request, base_url):
            reasons[step.exchange] = reason
    return reasons


class _Sender:
    def __init__(self, target: Target, environ: Mapping[str, str]) -> None:
        self._target = target
        self.route = parse_route(BARE, target.upstream)
        mock = self.route.origin == MOCK_ORIGIN
        path = "" if mock else urlsplit(target.upstream.strip()).path
        self.base_url = self.route.origin + path
        self._key = key_for(self.base_url, target.api_key_env, environ)
        password = unquote(self.route.userinfo.partition(":")[2])
        self.redactor = Redactor(environ, target.secret_rules, keys=[self._key or "", password])
        self.upstream = Upstream(environ, self.redactor.text)
        self._admitted = False

    async def send(self, recorded: Request) -> Exchange:
        """Gives the last attempt."""
        request = without_credentials(retarget(recorded, self.base_url, self._target.model))
        if self._key:
            request.headers += key_header(recorded, request, self._key)
        exchange = await self._attempt(request)
        for attempt in range(1, ATTEMPTS):
            if (wait := _wait_after(exchange.response, attempt)) is None:
                break
            await asyncio.sleep(wait)
            exchange = await self._attempt(request)
        self._check_admitted(exchange.response)
        return exchange

    async def _attempt(self, request: Request) -> Exchange:
        call = Call(0, request, request, self.route, request.endpoint.path, now())
        call.interruption = Ending.CUT
        capture = Capture(call)
        try:
            await asyncio.wait_for(self.upstream(call, capture), self._target.timeout)
        except TimeoutError:
            if not (self._admitted or capture.response().status):
                raise RetapeError(
                    f"no answer from {self.route.origin} in {self._target.timeout:g} s. "
                    "Check that it is up, or raise --timeout."
                ) from None
        if call.origin == "unreachable":
            raise RetapeError(read_error(capture.response()).removeprefix("retape: "))
        return Exchange(request, capture.response(), call.started)

    def _check_admitted(self, response: Response) -> None:
        """A key that is refused from the start says nothing about the model."""
        if response.status in (401, 403) and not self._admitted:
            remedy = "Check the key" if self._key else "No key was sent: name its variable"
            raise RetapeError(
                f"{self.route.origin} answered {_failure(response).rstrip('.')}. "
                f"{remedy} (--api-key-env)."
            )
        self._admitted = True


def without_credentials(request: Request) -> Request:
    """Redacted or not, they were another provider's."""
    headers = [
        (n, v)
        for n, v in request.headers
        if not (is_credential(n) or n.startswith(CALLER_HEADER) or "[REDACTED" in v)
    ]
    url, _, query = request.url.partition("?")
    kept = [p for p in query.split("&") if p and not is_credential(unquote(p.partition("=")[0]))]
    return replace(request, url=f"{url}?{'&'.join(kept)}" if kept else url, headers=headers)


def _wait_after(response: Response, attempt: int) -> float | None:
    if not response.status or not is_transient(response):
        return None
    wait = retry_after(response)
    if wait is None:
        return _FIRST_WAIT_SECONDS * 2 ** (attempt - 1)
    return wait if wait <= LONGEST_WAIT_SECONDS else None


def _failure(response: Response) -> str:
    if response.status and not 200 <= response.status < 300:
        return f"{response.status}: {read_error(response)}"
    return "" if response.ending is Ending.FINISHED else "the answer broke off, or took too long"
