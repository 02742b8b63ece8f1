"""Reads a run's exchanges, in one pass, into its transcript."""

from collections.abc import Callable, Iterator, Sequence

from ..store.cassette import Cassette
from ..wire.http.exchange import Exchange, Request
from ..wire.neutral.call_states import CallProgress
from ..wire.neutral.model import Conversation, Reasoning, Tool, ToolCall, ToolKind
from ..wire.reader import Reading, read_request, read_response
from .calls import CallIndex
from .finish import Finish
from .history import History, has_result
from .messages import MessageCache
from .model import Attempt, IssuedCall, ToolRun, action_of
from .outline import attempt_of, closing_event, event_time, instructions_of, thread_of
from .parsed import ParsedExchange, StoredTurn
from .stored import StoredResponses

# How many conversations can go on at once before one's history has to be paired afresh.
_OPEN_HISTORIES = 64
_NO_HISTORY = History()


class Transcript:
    """A run's attempts, and each of its calls with its results. It fills as `read` is consumed."""

    def __init__(
        self,
        cassette: Cassette,
        digest: Callable[[Request], str] | None = None,
        masked: Callable[[str], str] = str,
    ) -> None:
        """`digest` says which requests ask the same. It gives each attempt its `question`.

        Threads and prompts are known by their `masked` text.
        """
        self.cassette = cassette
        self.attempts: list[Attempt] = []
        # Every tool that has been offered, by its name.
        self.tools: dict[str, Tool] = {}
        self._index = CallIndex()
        self.calls, self.strays = self._index.calls, self._index.strays
        # Empty until `tie_executions` is called.
        self.runs: list[ToolRun] = []
        self._digest, self._masked = digest, masked
        # The conversation of each thread and agent, and the latest one of each thread.
        self._conversations: dict[int, int] = {}
        self._messages = MessageCache()
        self._histories: dict[object, History] = {}
        # Attempts that offer the same tools share one set of their names.
        self._tool_sets: dict[frozenset[str], frozenset[str]] = {}
        self._stored = StoredResponses[StoredTurn]()

    def read(self, *, skim: bool = True, numbers: Sequence[int] = ()) -> Iterator[ParsedExchange]:
        """With `numbers`, it reads only those exchanges. `skim` is as for `read_response`."""
        exchanges = self.cassette.exchanges
        for number in numbers or range(1, len(exchanges) + 1):
            parsed = self._add(number, exchanges[number - 1], skim)
            yield parsed
            # The rules have now seen each call's fragments, which are too many to keep.
            for issued in parsed.stored.calls if parsed.stored else ():
                issued.progress.fragments = []
        self._messages, self._histories = MessageCache(), {}

    def _add(self, number: int, exchange: Exchange, skim: bool) -> ParsedExchange:
        request = exchange.request
        reading = read_response(request, exchange.response, skim=skim)
        attempt = attempt_of(number, exchange, reading)
        attempt.question = self._digest(request) if self._digest else ""
        self.attempts.append(attempt)
        conversation = read_request(request, self._messages.read_messages)
        parsed = ParsedExchange(attempt, exchange, conversation, reading, _NO_HISTORY)
        if attempt.protocol:
            self._add_request(parsed, parsed.asked)
        else:
            attempt.thread = attempt.conversation = hash(attempt.question)
        if reading:
            self._add_response(parsed, reading)
        return parsed

    def _add_request(self, parsed: ParsedExchange, asked: Conversation) -> None:
        attempt = parsed.attempt
        continues = parsed.continues = self._stored.continued_by(asked)
        attempt.thread = continues.first.thread if continues else thread_of(asked, self._masked)
        history = self._extend_history(parsed, asked)
        self._index.recognise(parsed.new_pairs, history, attempt.thread)
        for result, pair in parsed.new_results:
            self._index.answer(result, pair, attempt)
        self.tools.update((tool.name, tool) for tool in asked.tools)
        attempt.depth = history.model_turns + (continues.first.depth + 1 if continues else 0)
        names = frozenset(tool.name for tool in asked.tools)
        attempt.model, attempt.tools = asked.model, self._tool_sets.setdefault(names, names)
        attempt.has_calls, attempt.has_results = bool(history.pairs), bool(history.results)
        attempt.ends_with_result = any(map(has_result, asked.messages[-1:]))
        attempt.prompt = hash(self._masked(history.last_words.get("user", "")))
        attempt.echo = hash(history.last_words.get("assistant", ""))
        attempt.conversation = self._conversation_of(parsed, asked)

    def _conversation_of(self, parsed: ParsedExchange, asked: Conversation) -> int:
        """One that is under way may change its instructions and tools, as at a handoff."""
        attempt, known = parsed.attempt, self._conversations
        if parsed.continues:
            return parsed.continues.first.conversation
        agent = hash((attempt.thread, self._masked(instructions_of(asked)), attempt.tools))
        if agent not in known:
            issued = parsed.history.pairs[-1].issued if parsed.history.pairs else None
            before = issued.attempt.conversation if issued else known.get(attempt.thread, agent)
            known[agent] = before if attempt.depth else agent
        known[attempt.thread] = known[agent]
        return known[agent]

    def _extend_history(self, parsed: ParsedExchange, asked: Conversation) -> History:
        """Goes on from the conversation's last request, if this one begins with all of that."""
        attempt, messages = parsed.attempt, asked.messages
        # The rules look at a message once, and these change what they make of it.
        key = attempt.thread, attempt.protocol, asked.model, asked.needs_signatures
        history = None if asked.hidden_history else self._histories.pop(key, None)
        if history and messages[: len(history.messages)] == history.messages:
            known = len(history.messages), len(history.pairs), len(history.results)
            history.extend(messages)
        else:
            known, history = (0, 0, 0), History(messages, _held_calls(parsed.continues, asked))
        if not asked.hidden_history:
            self._histories[key] = history
        if len(self._histories) > _OPEN_HISTORIES:
            del self._histories[next(iter(self._histories))]
        parsed.history, parsed.new_messages = history, messages[known[0] :]
        parsed.new_pairs, parsed.new_results = (
            history.pairs[known[1] :],
            history.results[known[2] :],
        )
        return history

    def _add_response(self, parsed: ParsedExchange, reading: Reading) -> None:
        attempt, asked = parsed.attempt, parsed.asked
        # A response that is fetched again makes no new calls.
        fetched = self._stored.get(reading.turn.id) if asked.fetches else None
        stored = parsed.stored = fetched or StoredTurn(attempt, attempt, parsed.continues)
        known = {issued.call.id: issued for issued in stored.calls}
        for progress, reasoning in _with_reasoning(reading):
            issued = self._issue(parsed, reading, progress, reasoning)
            if not (earlier := known.get(progress.call.id)):
                attempt.calls.append(issued)
            elif progress.done and not earlier.progress.done:
                earlier.progress, earlier.action = issued.progress, issued.action
                earlier.done_at = issued.done_at
        self._index.add(attempt.calls, parsed.history, resent=not asked.hidden_history)
        stored.calls += attempt.calls
        stored.latest = attempt
        stored.whole |= attempt.finish.answered and attempt.finish is not Finish.PENDING
        self._stored.keep(reading.turn.id, stored)

    def _issue(
        self,
        parsed: ParsedExchange,
        reading: Reading,
        progress: CallProgress,
        reasoning: Reasoning | None,
    ) -> IssuedCall:
        attempt, closing = parsed.attempt, closing_event(progress)
        can_tell = bool(self.tools or not parsed.asked.hidden_tools)
        return IssuedCall(
            progress,
            len(progress.fragments),
            action_of(progress.call),
            attempt,
            reasoning,
            can_tell and progress.call.name not in self.tools,
            event_time(attempt, parsed.exchange.response, reading, closing) if closing else None,
        )


def _held_calls(continues: StoredTurn | None, asked: Conversation) -> list[IssuedCall]:
    """The calls of the stored response that the request does not send back itself."""
    if not continues:
        return []
    parts = (part for message in asked.messages for part in message.parts)
    resent = {part.id for part in parts if isinstance(part, ToolCall)}
    return [issued for issued in continues.calls if issued.call.id not in resent]


def _with_reasoning(reading: Reading) -> Iterator[tuple[CallProgress, Reasoning | None]]:
    """Each call, with the latest reasoning before it."""
    calls, reasoning = iter(reading.calls), None
    for part in reading.turn.parts:
        if isinstance(part, Reasoning):
            reasoning = part
        elif isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
            yield next(calls), reasoning
