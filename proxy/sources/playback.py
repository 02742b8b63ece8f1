"""The source that answers from cassettes."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from ...replay.library import MISS_HEADER, Library, RecordedExchange
from ...replay.match.folders import UnsafeFolder, relocated
from ...replay.match.request_ids import readdressed
from ...replay.match.secrets import Secrets
from ...replay.miss.explanation import Miss, MissExplainer
from ...replay.pacing import paced
from ...replay.turnstile import Turnstile
from ...store.cassette import Cassette
from ...wire.http.endpoints import authority_of
from ...wire.http.exchange import SWITCHED, Ending, Exchange, Request, Response
from ...wire.http.traffic import is_tool_traffic
from ...wire.mcp.json_rpc import message_in
from ...wire.mcp.messages import stock_answer
from ..hosts import address_of
from ..outcome import Problem, ProblemKind
from ..pipeline import Call, Peer, Sink, Source, own_error, play
from ..routes import Routes, replay_routes
from ..websocket import closing
from .channel_replay import ChannelReplay
from .in_place import play_in_place
from .lookup import LiveRequest, Lookup

if TYPE_CHECKING:
    from ...replay.detour.detours import Detour, Detours
    from ...replay.detour.reshapes import FirstShapes
    from ...replay.match.carried import CarriedValues

# An agent in a loop can miss without end, and each explanation reads every recording's sketch.
_MISSES_KEPT = 100
_POLICY_VIOLATION = 1008
_LET_THROUGH = (
    "To let it reach the network unrecorded, pass --live {0}, or --ignore-host {0} if it is "
    "telemetry. In tests, these are the settings `live` and `ignore_host`."
)
_RESHAPED = (
    "\nThat was an earlier request, which this one repeats in another shape. This one has: {}"
)
_NO_SECRET = (
    "a new request was not sent, because it holds a placeholder where {} had issued a secret. "
    "A cassette does not keep secrets, so record the whole run again with --overwrite."
)


class Playback:
    """Answers each request with its recording, or else with a miss or a live answer."""

    def __init__(
        self,
        library: Library,
        routes: Routes,
        environ: Mapping[str, str],
        *,
        speed: float | None,
        remedy: Callable[[Miss], str],
        fallback: Source | None = None,
        renews: bool = False,
    ) -> None:
        """New requests go to the `fallback`, and without one they miss.

        If it `renews`, so do those whose recordings are used up, or have all failed.
        """
        self.library = library
        self._secrets = Secrets(library)
        self._lookup = Lookup(library, self._secrets, routes, environ)
        self._environ = environ
        self._lender: Callable[[], Playback] | None = None
        self._speed = speed
        self._remedy = remedy
        self._fallback = fallback
        self._renews = renews
        self._detours: Detours | None = None
        self._tries_as_it_is = True
        self._explainer = MissExplainer(library)
        self._turnstile = Turnstile(library)
        # The channels that a client closed with some of its recorded messages still to come.
        self.left_early: list[RecordedExchange] = []
        # The explanation of each different request that missed, in its first shape.
        self.misses: dict[object, Problem] = {}
        # What each request that missed was told.
        self._explained: dict[object, str] = {}
        # Why each recording was withheld that could not be served safely.
        self.refusals: dict[RecordedExchange, str] = {}
        # The recorded faults that this run has asked for again.
        self.wanted_faults: Container[str] = ()
        # Failed recordings whose request has been asked again, with as good a result or better.
        self.superseded: set[RecordedExchange] = set()

    def expect_faults(self) -> None:
        from ...replay.detour.detours import Detours

        carried = self._carried
        self._detours = self._detours or Detours(
            self.library, carried.as_recorded if carried else str
        )
        self._tries_as_it_is = False

    def lend(self, cassettes: Callable[[], Sequence[Cassette]] | None) -> None:
        """They are opened only if a request has no recording here."""

        def open_lender() -> Playback:
            own = self.library
            library = Library(cassettes() if cassettes else (), own.matcher, own.redactor)
            routes = replay_routes(library.cassettes)
            lender = Playback(library, routes, self._environ, speed=None, remedy=self._remedy)
            lender.refusals, lender._carried = self.refusals, self._carried
            return lender

        self._lender = cache(open_lender) if cassettes else None

    def answer_to(self, call: Call) -> Response | None:
        asked, recording, _ = self._find(call)
        return recording and self._answer(call, asked, recording, None)

    def disturb(self, call: Call) -> None:
        """A fault answered in this source's place, so the agent may start over."""
        if self._detours:
            asked, recording, _ = self._find(call)
            self._detours.refused(asked.request, asked.normal, recording)

    async def __call__(self, call: Call, sink: Sink) -> None:
        found = self._lookup.as_it_is(call) if self._tries_as_it_is else None
        asked, recording, detour = (*found, None) if found else self._find(call)
        if recording is None and self._lender and (lent := self._lender().answer_to(call)):
            # Unlike a replay of its own, a recorder keeps a copy of this.
            call.origin = "refused" if call.origin == "refused" else "lent"
            await play(lent, call, sink)
        elif self._fallback and (recording is None or self._is_to_renew(call, asked, recording)):
            if issuer := self._secrets.issuer(call.request):
                await sink.send(self._refusal(call, issuer, _NO_SECRET.format(issuer)))
            else:
                await self._fallback(call, sink)
        elif recording is None:
            await self._miss(call, asked, sink)
        elif call.by_message or call.peer:
            await self._play_messages(call, asked, recording, detour, sink)
        else:
            await play(self._answer(call, asked, recording, detour), call, sink)

    def as_recorded(self, request: Request) -> Request:
        """Without the new ids and the live values that this run has been given."""
        request = self._detours.aliases.mapped_back(request) if self._detours else request
        return self._carried.mapped_back(request) if self._carried else request

    def has_recording(self, call: Call) -> bool:
        return self._find(call)[1] is not None

    async def _play_messages(
        self,
        call: Call,
        asked: LiveRequest,
        recording: RecordedExchange,
        detour: "Detour | None",
        sink: Sink,
    ) -> None:
        response = self._answer(call, asked, recording, detour)
        self._turnstile.note_played(recording)
        if call.peer and response.status == SWITCHED:
            await sink.start(SWITCHED, response.headers)
            await sink.end(await self._play_channel(call, call.peer, asked, recording))
        else:
            recorded = self.library.response(recording)
            await play_in_place(self._turnstile, recording, recorded, response, call, sink)

    async def _play_channel(
        self, call: Call, client: Peer, asked: LiveRequest, recording: RecordedExchange
    ) -> Ending:
        equals = self.library.equals(recording.key, asked.asker)
        replay = ChannelReplay(self.library, self._secrets, self._turnstile, recording, equals)
        try:
            result = await replay.run(
                client, self._speed, f"the WebSocket {asked.normal.operation}"
            )
        finally:
            self.left_early += [replay.recording] * replay.is_unfinished
            # It may have moved on to a recording that had not been played.
            call.origin = "replayed" if replay.recording.plays == 1 else call.origin
        if isinstance(result, Ending):
            return result
        # A server's state cannot be made again from the middle of a channel.
        remedy = "If the change is meant, record the whole run again, with --overwrite."
        self._note_miss(call, (replay.recording, result.request), lambda: (result, remedy))
        await client.post(closing(_POLICY_VIOLATION, f"retape: {result.summary}"))
        return Ending.FINISHED

    def _refusal(self, call: Call, recording: RecordedExchange, reason: str) -> Response:
        call.origin, call.detail = "refused", self.library.redactor.text(reason)
        self.refusals[recording] = call.detail
        return own_error(call.request, 400, call.detail)

    @cached_property
    def _carried(self) -> "CarriedValues | None":
        if not (masks := self.library.matcher.masks):
            return None
        from ...replay.match.carried import CarriedValues

        return CarriedValues(masks)

    def _find(self, call: Call) -> "tuple[LiveRequest, RecordedExchange | None, Detour | None]":
        request, detours = self._secrets.redacted(call.request), self._detours
        # An agent resends its history, so the next request is likely to be as this one is.
        is_clean = (request.body, request.url) == (call.request.body, call.request.url)
        live = detours.aliases.mapped_back(request) if detours else request
        request = carried.mapped_back(live) if (carried := self._carried) else live
        self._tries_as_it_is = is_clean and not detours and (not carried or carried.is_empty)
        asked = self._lookup.asked(call, request)
        if recording := self.library.find(asked.normal.key, asked.asker):
            return asked, recording, None
        # A carried value may also stand in a request by chance.
        if request is not live and (found := self._lookup.as_it_is(replace(call, request=live))):
            return *found, None
        disturbed = detours if detours and detours.disturbed else None
        searches = disturbed.find(request, asked.normal, asked.asker) if disturbed else iter(())
        # The other spellings are found by reading every recording, so a near detour comes first.
        if not (detour := next(searches, None)) and (recording := self._lookup.find(asked)):
            return asked, recording, None
        detour = detour or next(searches, None)
        return asked, detour and detour.recorded.recording, detour

    def _is_to_renew(self, call: Call, asked: LiveRequest, recording: RecordedExchange) -> bool:
        if not self._renews:
            return False
        if self.library.is_spent(recording):
            return True
        if not self._has_failed(asked, recording):
            return False
        equal = self.library.equals(recording.key, asked.asker) or [recording]
        if not all(self._has_failed(asked, each) for each in reversed(equal)):
            return False
        call.supersedes = partial(self._superseded_by, equal)
        return True

    def _has_failed(self, asked: LiveRequest, recording: RecordedExchange) -> bool:
        from ...replay.failures import Result, result_of

        response = self.library.response(recording)
        wanted = any(fault in self.wanted_faults for fault in response.faults)
        return not wanted and result_of(asked.request, response) is not Result.ANSWERED

    def _superseded_by(self, failed: list[RecordedExchange], new: Exchange) -> list[int]:
        """An outage now does not take the place of a refusal then, such as a 404."""
        from ...replay.failures import result_of

        result = result_of(new.request, new.response)
        beaten = [e for e in failed if result_of(new.request, self.library.response(e)) <= result]
        self.superseded.update(beaten)
        return [each.index for each in beaten]

    def _answer(
        self, call: Call, asked: LiveRequest, recording: RecordedExchange, detour: "Detour | None"
    ) -> Response:
        library, detours, again = self.library, self._detours, recording.plays > 0
        request, normal = asked.request, asked.normal
        if detours and detour:
            detours.follow(detour)
        call.origin = "repeated" if library.is_spent(recording) else "replayed"
        library.play(recording)
        response = paced(
            library.response(recording), self._speed, retried=not library.is_last(recording)
        )
        if normal.has_secrets or recording.key != normal.key:
            self._secrets.note(recording, request)
        response = self._secrets.restored(recording, call.request, response)
        if detours and detour:
            response = detours.reshaped(detour, request, response)
        try:
            response = relocated(response, recording.request, request, normal, library.matcher)
        except UnsafeFolder as error:
            return self._refusal(call, recording, str(error))
        response = self._with_live_values(call, recording, response)
        if call.by_message and (message := message_in(call.request)):
            response = readdressed(response, recording.request(), message)
        if detours:
            response = detours.fitted(call.request, response, detour, again=again)
            call.on_fault = detours.watch(recording, request, normal, response)
        return response

    def _with_live_values(
        self, call: Call, recording: RecordedExchange, response: Response
    ) -> Response:
        if not (carried := self._carried):
            return response
        if call.request.endpoint.gives_turn:
            live = (
                self._detours.aliases.mapped_back(call.request) if self._detours else call.request
            )
            carried.learn(recording.request(), live)
            self._tries_as_it_is &= carried.is_empty
        return carried.carried(call.request, response)

    async def _miss(self, call: Call, asked: LiveRequest, sink: Sink) -> None:
        if call.by_message and (stock := stock_answer(call.request) or self._mcp_refusal(call)):
            call.origin = "mock"
            await sink.send(stock)
            return
        missed = asked.normal.key, asked.address
        self._note_miss(call, missed, partial(self._explain, call, asked), asked)
        response = own_error(call.request, 400, call.detail)
        response.headers.append((MISS_HEADER, "1"))
        await sink.send(response)

    def _mcp_refusal(self, call: Call) -> Response | None:
        from .mcp_refusals import refusal_of

        return self._detours and refusal_of(call.request, self._detours.spoiled_calls())

    def _explain(self, call: Call, asked: LiveRequest) -> tuple[Miss, str]:
        """The miss, and what to do about it."""
        origin = call.route.origin if is_tool_traffic(call.request) else ""
        miss = self._explainer.explain(asked.normal, self._lookup.elsewhere(asked), origin)
        remedy = self._remedy(miss)
        if host := call.route.verbatim and address_of(call.route.origin):
            named = authority_of(host.origin(call.route.origin.partition(":")[0]))
            remedy += f"\n{_LET_THROUGH.format(named)}"
        return miss, remedy

    def _note_miss(
        self,
        call: Call,
        missed: object,
        explain: Callable[[], tuple[Miss, str]],
        asked: LiveRequest | None = None,
    ) -> None:
        call.origin = "missed"
        self._turnstile.open()
        if known := self._explained.get(missed):
            call.detail = known
            return
        miss, remedy = explain()
        texts = f"{miss}\n{remedy}", miss.summary, " ".join(map(str.strip, miss.details))
        first = problem = Problem(ProblemKind.MISS, *map(self.library.redactor.text, texts))
        if asked and asked.request.endpoint.gives_turn:
            first = self._shapes.first(asked.request, asked.normal, problem)
        call.detail = first.message + _RESHAPED.format(problem.differences) * (first is not problem)
        if len(self._explained) < _MISSES_KEPT:
            self._explained[missed] = call.detail
        if first is problem and len(self.misses) < _MISSES_KEPT:
            self.misses[missed] = problem

    @cached_property
    def _shapes(self) -> "FirstShapes[Problem]":
        from ...replay.detour.reshapes import FirstShapes

        return FirstShapes()
