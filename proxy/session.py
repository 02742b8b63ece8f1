"""One run: passes each request through a stack, and says what came of them all."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cached_property

from ..errors import LimitExceeded, RetapeError
from ..store.cassette import INTERRUPTED_AT, Cassette
from ..store.redact.redactor import Redactor
from ..wire.http.content_coding import decoded
from ..wire.http.endpoints import authority_of
from ..wire.http.exchange import Ending, Request
from ..wire.http.traffic import is_for_model
from ..wire.mcp.messages import goes_by_message, method_of
from .hosts import HostPolicy
from .outcome import Handled, Observer, Outcome, ProblemKind, Tally
from .pipeline import Call, Client, ClientGone, Stage, now, own_error
from .setup import RunEnding, Setup
from .stack import Stack


class Session:
    """Answers the requests of one run. `outer` and `inner` are stages around its recorder."""

    def __init__(
        self,
        setup: Setup,
        observer: Observer | None = None,
        *,
        outer: Stage | None = None,
        inner: Stage | None = None,
    ) -> None:
        observer = observer or Observer()
        self.setup, self.routes = setup, setup.routes()
        passwords = [route.password for route in self.routes.by_name.values()]
        self.redactor = Redactor(
            setup.environ, setup.secret_rules, keys=passwords, warn=observer.warn
        )
        self.tally = Tally(observer, self.redactor.text)
        self.stack = Stack(setup, self.routes, self.redactor, observer.warn, outer, inner)
        self.journal = self.stack.journal
        # An outer stage must see each request, and a channel would carry them past it.
        self.takes_channels = outer is None
        # What takes the posts to each open stream of MCP's older transport, by its token.
        self.mailboxes: dict[str, Callable[[Request, Client], Awaitable[None]]] = {}
        # The process of each `retape mcp`, with its server's name and command.
        self.shims: dict[int, tuple[str, Sequence[str]]] = {}
        self._calls = 0
        self._in_flight: dict[asyncio.Task[object], tuple[Call, Client]] = {}

    @cached_property
    def hosts(self) -> HostPolicy:
        playback = self.stack.playback
        cassettes = playback.library.cassettes if playback else ()
        return HostPolicy(self.setup.hosts, self.routes, cassettes)

    def arm(self, faults: Sequence[str], seed: int | None = None) -> None:
        self.stack.arm(faults, seed, self._calls)

    def cassette(self) -> Cassette:
        """What has happened so far, if the setup said to keep it."""
        journal, interrupted = self.journal, self.stack.injector.interrupted_at
        meta = {INTERRUPTED_AT: interrupted} if interrupted else {}
        return Cassette("this run", journal.exchanges(), list(journal.executions), meta)

    async def handle(
        self, sent: Request, client: Client, adapt: Callable[[Call], None] | None = None
    ) -> None:
        """Answers a request whose `url` is still the target that the client sent to the proxy.

        A channel gives `adapt`, to tie the call to itself.
        """
        self._calls += 1
        try:
            call = self._new_call(sent)
        except RetapeError as error:
            await self.refuse(sent, 413 if isinstance(error, LimitExceeded) else 400, error, client)
            return
        if adapt:
            adapt(call)
        task = asyncio.current_task()
        assert task
        self._in_flight[task] = call, client
        try:
            # The first error ends the run, and every later request gets it too.
            if self.tally.error:
                raise RetapeError(self.tally.error)
            await (self.stack.mcp if call.by_message else self.stack.source)(call, client)
        except ClientGone:
            pass
        except Exception as error:
            await self._fail(call, client, error)
        finally:
            del self._in_flight[task]
            self.tally.count(self._summary(call, client))

    def would_miss(self, sent: Request) -> bool:
        """Whether this is a replay, and has no recording of the request."""
        playback = self.stack.playback
        if not (playback and self.routes.offline):
            return False
        return not playback.has_recording(self._new_call(sent))

    async def refuse(self, sent: Request, status: int, why: RetapeError, client: Client) -> None:
        """Refuses a request without recording it, which fails the run."""
        self.tally.origins["refused"] += 1
        self.tally.add_problem(ProblemKind.REFUSAL, f"a request was refused: {why}")
        await client.send(own_error(sent, status, self.redactor.text(str(why))))

    def expect_stop(self) -> None:
        """From now on, a stream that is in flight and stops short was cut, not cancelled."""
        for call, _ in self._in_flight.values():
            call.interruption = Ending.CUT

    async def interrupt(self) -> None:
        """Cuts every call that is in flight. Afterwards, all of them are in the journal."""
        if self._in_flight:
            # A client that has just hung up gets the time to be seen as such.
            await asyncio.wait(self._in_flight, timeout=0.05)
        tasks = list(self._in_flight)
        self.expect_stop()
        for task, (_, client) in self._in_flight.items():
            client.cut()
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    def outcome(self) -> Outcome:
        tally, stack = self.tally, self.stack
        problems = [*stack.problems(), *tally.problems, *stack.unused()]
        error = tally.error or (self.journal.error and str(self.journal.error))
        return Outcome(tally.origins, problems, stack.injector.unfired(), error, tally.turned_away)

    async def close(self, *, succeeded: bool, ending: RunEnding | None = None) -> Outcome:
        """Cuts what is in flight. The new recording replaces an old one only if it `succeeded`."""
        await self.interrupt()
        await self.stack.close()
        outcome = self.outcome()
        self.stack.save(outcome, succeeded, ending)
        return outcome

    def _new_call(self, sent: Request) -> Call:
        to_model = bool(self.routes.stand_ins) and sent.url[0] != "/" and is_for_model(sent)
        route, target = self.routes.pick(sent.url, to_model=to_model)
        sent = Request(sent.method, route.resolve(target), sent.headers, sent.body, route.name)
        headers, body = decoded(sent.headers, sent.body)
        request = sent if headers is sent.headers else replace(sent, headers=headers, body=body)
        by_message = goes_by_message(request)
        return Call(self._calls, request, sent, route, target, now(), by_message=by_message)

    async def _fail(self, call: Call, client: Client, error: Exception) -> None:
        message = str(error) if isinstance(error, RetapeError) else f"internal error: {error!r}"
        self.tally.fail(message)
        call.origin = "failed"
        if client.status:
            await client.end(Ending.CUT)
        else:
            await client.send(own_error(call.request, 500, self.redactor.text(message)))

    def _summary(self, call: Call, client: Client) -> Handled:
        return Handled(
            call.number,
            call.request.method,
            self.redactor.text(_label(call)),
            client.status,
            client.size,
            call.elapsed_ms(),
            client.ending or call.interruption,
            call.origin,
            call.faults,
            call.detail,
        )


def _label(call: Call) -> str:
    """Its path, with the host that the client named and any JSON-RPC method."""
    path = call.request.endpoint.path
    if call.route.verbatim:
        path = authority_of(call.route.origin) + path
    return f"{path} {method_of(call.request)}".rstrip() if call.by_message else path
