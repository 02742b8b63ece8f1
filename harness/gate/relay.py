"""The stages between the driving agent and a candidate. They alone hold the key."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...proxy.pipeline import Call, Sink, Source, own_error, play
from ...proxy.stages.capture import Capture
from ...proxy.stages.injector import Injector
from ...store.redact.placeholders import REDACTED
from ...wire.http.exchange import Ending, Exchange, Headers, Request, Response
from ...wire.reader import read_response
from .plan import Candidate, Plan

# Beyond one for each call in the budget: retries, titles and the final answer.
SPARE_REQUESTS = 12
_BYTES_A_TOKEN = 4
# Anything shorter is a stand-in, and would match ordinary words.
SHORTEST_KEY = 6


class Relay:
    """Sends one round's requests to the candidate's model with its key, within the caps.

    `admit` is a stage in front of the recorder, so that the evidence holds what was really sent.
    `deliver` is a stage behind it, so that the evidence holds what the agent really got.
    """

    def __init__(self, candidate: Candidate, plan: Plan) -> None:
        self._candidate, self._plan = candidate, plan
        self._calls = self._probe_began = self._tokens = 0
        self._probe_faults: Sequence[str] = ()
        self._injector: Injector | None = None
        self._last_sent: Call | None = None
        # Why the round cannot go on.
        self.halted: str | None = None

    def begin_probe(self, faults: Sequence[str]) -> None:
        self._probe_began, self._probe_faults, self._injector = self._calls, faults, None

    def end_probe(self, exchanges: Sequence[Exchange]) -> None:
        self._tokens += sum(_extra_tokens(each.request, each.response) for each in exchanges)
        if self._last_sent and self._last_sent.no_answer:
            self.halted = self.halted or self._last_sent.no_answer

    async def admit(self, source: Source, call: Call, sink: Sink) -> None:
        self._calls = call.number
        if refusal := self._spend(len(call.request.body) // _BYTES_A_TOKEN):
            call.origin = "refused"
            await sink.send(own_error(call.request, 400, refusal))
            return
        provider, model = self._candidate.provider, self._candidate.model
        call.request = call.sent = provider.aim(call.request, model, foreign=True)
        self._last_sent = call
        await source(call, sink)

    async def deliver(self, source: Source, call: Call, sink: Sink) -> None:
        """Hides the key, and then applies the probe's own faults."""
        if self._injector is None:
            self._injector = Injector(partial(self._hide_key, source), None)
            if self._probe_faults:
                self._injector.arm(self._probe_faults, None, self._probe_began, ())
        await self._injector(call, sink)

    def _spend(self, tokens: int) -> str | None:
        """Counts a request against the caps, or says why it may not be sent."""
        caps = self._plan.caps
        if self._calls - self._probe_began > self._plan.standards.max_calls + SPARE_REQUESTS:
            return "this prompt has used up its requests."
        if self._calls > caps.max_requests:
            self.halted = (
                f"the cap of {caps.max_requests:,} requests is reached. Raise --max-requests."
            )
        elif self._tokens + tokens > caps.max_total_tokens:
            cap = f"{caps.max_total_tokens:,}"
            self.halted = f"the cap of {cap} tokens is reached. Raise --max-total-tokens."
        self._tokens += tokens
        return self.halted

    async def _hide_key(self, source: Source, call: Call, sink: Sink) -> None:
        key = self._candidate.provider.key or ""
        await source(call, _KeyFilter(call, sink, key) if len(key) >= SHORTEST_KEY else sink)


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
