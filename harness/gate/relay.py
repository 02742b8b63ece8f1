"""The session between the driving agent and a candidate. It alone holds the key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...errors import RetapeError
from ...proxy.pipeline import OWN_ERROR_HEADER, Call, Sink, play
from ...proxy.routes import BARE, Routes
from ...proxy.session import Observer, Session
from ...proxy.setup import Setup
from ...proxy.stages.capture import Capture
from ...proxy.stages.injector import Injector
from ...proxy.stages.recorder import Recorder
from ...store.redact.placeholders import REDACTED
from ...wire.composing import json_object
from ...wire.edit.requests import key_header, retarget
from ...wire.http.exchange import Ending, Headers, Request, Response, header
from ...wire.reader import read_error, read_response
from ..rerun import without_credentials
from .plan import Candidate, Plan

# Beyond one for each call in the budget: retries, titles and the final answer.
SPARE_REQUESTS = 12
_BYTES_A_TOKEN = 4
# Anything shorter is a stand-in, and would match ordinary words.
SHORTEST_KEY = 6


class Relay(Session):
    """One round's. Every request goes to the candidate's model, with the candidate's key."""

    def __init__(
        self, candidate: Candidate, plan: Plan, seed: int, environ: Mapping[str, str]
    ) -> None:
        routes = Routes({BARE: candidate.route})
        setup = Setup(
            upstreams=routes,
            faults=plan.faults,
            seed=seed,
            secret_rules=plan.secret_rules,
            keep=True,
            environ=environ,
        )
        super().__init__(setup, Observer())
        self._candidate, self._plan = candidate, plan
        self._probe_faults = Injector(self._ask_candidate, None)
        self._source = Recorder(lambda call, sink: self._probe_faults(call, sink), self.journal)
        self._probe_began = self._tokens = self._counted = 0
        # Why the round cannot go on.
        self.halted: str | None = None

    def begin_probe(self, faults: Sequence[str]) -> None:
        self._probe_began = self._calls
        self._probe_faults = Injector(self._ask_candidate, None)
        if faults:
            self._probe_faults.arm(faults, None, self._calls, ())

    async def end_probe(self) -> None:
        """Afterwards, every exchange of the probe is in the journal."""
        await self._interrupt()
        exchanges = self.journal.exchanges()[self._counted :]
        self._counted += len(exchanges)
        for exchange in exchanges:
            self._tokens += _extra_tokens(exchange.request, exchange.response)
        if exchanges and header(exchanges[-1].response.headers, OWN_ERROR_HEADER):
            self.halted = self.halted or read_error(exchanges[-1].response).removeprefix("retape: ")
        self.halted = self.halted or self._error

    def _admit(self, sent: Request) -> Call:
        call = super()._admit(sent)
        self._check_caps(len(call.request.body) // _BYTES_A_TOKEN)
        candidate, asked = self._candidate, call.request
        request = without_credentials(asked)
        if request.endpoint.protocol and json_object(request.body):
            # With no origin it counts as another provider's, and loses its account headers.
            endpoint = asked.endpoint
            asked = replace(asked, url=f"{endpoint.path}?{endpoint.query}")
            request = retarget(without_credentials(asked), candidate.base_url, candidate.model)
        if candidate.key:
            request.headers += key_header(asked, request, candidate.key)
        call.request = call.sent = request
        return call

    def _check_caps(self, tokens: int) -> None:
        caps = self._plan.caps
        if self._calls - self._probe_began > self._plan.standards.max_calls + SPARE_REQUESTS:
            raise RetapeError("this prompt has used up its requests.")
        if self._calls > caps.max_requests:
            self.halted = (
                f"the cap of {caps.max_requests:,} requests is reached. Raise --max-requests."
            )
        elif self._tokens + tokens > caps.max_total_tokens:
            cap = f"{caps.max_total_tokens:,}"
            self.halted = f"the cap of {cap} tokens is reached. Raise --max-total-tokens."
        if self.halted:
            raise RetapeError(self.halted)
        self._tokens += tokens

    async def _ask_candidate(self, call: Call, sink: Sink) -> None:
        key = self._candidate.key or ""
        await self._injector(
            call, _KeyFilter(call, sink, key) if len(key) >= SHORTEST_KEY else sink
        )


def _extra_tokens(request: Request, response: Response) -> int:
    """What an exchange took beyond the estimate that it was admitted on."""
    if not (reading := read_response(request, response, skim=True)):
        return 0
    turn = reading.turn
    if turn.usage and turn.usage.input and turn.usage.output:
        return max(0, turn.usage.input + turn.usage.output - len(request.body) // _BYTES_A_TOKEN)
    return len(turn.text + turn.reasoning) // _BYTES_A_TOKEN


class _KeyFilter:
    """Providers quote a key in their errors, and the agent must not learn it from them."""

    def __init__(self, call: Call, sink: Sink, key: str) -> None:
        self._call, self._client, self._key = call, sink, key
        self._held: Capture | None = None

    async def send(self, response: Response) -> None:
        if response.status < 300:
            await self._client.send(replace(response, headers=self._hidden(response.headers)))
            return
        await self.start(response.status, response.headers)
        await self.write(response.body)
        await self.end(Ending.FINISHED)

    async def start(self, status: int, headers: Headers) -> None:
        self._held = Capture(self._call) if status >= 300 else None
        await (self._held or self._client).start(status, self._hidden(headers))

    async def write(self, chunk: bytes) -> None:
        await (self._held or self._client).write(chunk)

    async def end(self, ending: Ending) -> None:
        await (self._held or self._client).end(ending)
        if self._held:
            response = self._held.response()
            body = response.body.replace(self._key.encode(), REDACTED.encode())
            await play(replace(response, body=body, chunks=[]), self._call, self._client)

    def _hidden(self, headers: Headers) -> Headers:
        return [(name, value.replace(self._key, REDACTED)) for name, value in headers]
