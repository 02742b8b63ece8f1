"""What earlier exchanges of a cassette leave behind: small records, never their bodies."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...wire.json.shapes import canonical_arguments
from ...wire.neutral.call_states import CallProgress
from ...wire.neutral.model import Conversation, Reasoning, Text, ToolCall, ToolKind
from ...wire.reader import Reading
from .pairing import Pair, Pairing, pair_up
from .subject import Subject

# A tool's name, and a digest of its arguments that ignores spacing and key order.
Action = tuple[str, int]


def action_of(name: str, arguments: str | None) -> Action:
    return name, hash(canonical_arguments(arguments))


@dataclass(slots=True, eq=False)
class Issued:
    """A call that a response made."""

    progress: CallProgress
    exchange: int
    action: Action
    # The protocol and model that made it, and the conversation that it was made in.
    origin: tuple[str, str]
    thread: int
    # The reasoning that led to it, without its text.
    reasoning: Reasoning | None
    # The earlier call whose work it would do again.
    repeats: "Issued | None" = None
    # The exchange whose request first carried its result.
    answered_in: int | None = None

    @property
    def call(self) -> ToolCall:
        return self.progress.call


@dataclass(slots=True)
class Stored:
    """A response that a later request may continue by its id."""

    thread: int
    calls: list[Issued]
    earlier: "Stored | None"
    # False while the provider may know more of it than the client was sent.
    whole: bool = False
    # How many calls were made since the user last spoke, and the last of them.
    spent: int = 0
    recent: list[Action] = field(default_factory=list[Action])


@dataclass(slots=True)
class Context:
    """One request's place in its conversation."""

    conversation: Conversation
    # Equal for requests that began with the same user message.
    thread: int
    continues: Stored | None
    pairing: Pairing
    # The pairs whose calls this cassette saw being made.
    known: list[tuple[Pair, Issued]] = field(default_factory=list[tuple[Pair, Issued]])
    seen: Counter[object] = field(default_factory=Counter[object])
    issued: list[Issued] = field(default_factory=list[Issued])
    stored: Stored | None = None

    def answered_calls(self) -> Iterator[Issued]:
        """Every call whose result the model is given, by the request or by the provider."""
        yield from (issued for pair, issued in self.known if pair.result)
        stored = self.continues.earlier if self.continues else None
        while stored:
            yield from stored.calls
            stored = stored.earlier


class History:
    def __init__(self) -> None:
        self.calls: list[Issued] = []
        # What has been reported once, and would be again with every request that resends it.
        self.reported: set[object] = set()
        self._stored: dict[str, Stored] = {}
        self._by_key: dict[object, Issued] = {}

    def is_new(self, *key: object) -> bool:
        new = key not in self.reported
        self.reported.add(key)
        return new

    def place(self, subject: Subject, conversation: Conversation) -> Context:
        continues = self._stored.get(conversation.previous_id or "")
        held = [issued.call for issued in continues.calls] if continues else []
        pairing = pair_up(conversation, subject.contract, held)
        thread = continues.thread if continues else thread_of(conversation)
        context = Context(conversation, thread, continues, pairing)
        for pair in pairing.pairs:
            if issued := self._find(context, pair.call, subject.contract.ids_optional):
                context.known.append((pair, issued))
        return context

    def _find(self, context: Context, call: ToolCall, ids_optional: bool) -> Issued | None:
        key: object = (call.id, call.name)
        # A client may make up an id for a call that came with none.
        if not call.id or (ids_optional and key not in self._by_key):
            key = action_of(call.name, call.arguments)
        ordinal = context.seen[key]
        context.seen[key] += 1
        found = self._by_key.get((context.thread, key, ordinal))
        # A compacted history starts differently, but an id still names its call.
        if found is None and call.id and not ordinal:
            found = self._by_key.get(key)
            if found and found.action != action_of(call.name, call.arguments):
                return None
        return found

    def record(self, subject: Subject, context: Context, reading: Reading) -> None:
        response_id = reading.turn.id or ""
        # A response that is fetched again makes no new calls.
        earlier = self._stored.get(response_id) if context.conversation.fetches else None
        stored = context.stored = earlier or Stored(context.thread, [], context.continues)
        known = {issued.call.id: issued for issued in stored.calls}
        progresses = iter(reading.calls)
        reasoning = None
        for part in reading.turn.parts:
            if isinstance(part, Reasoning):
                reasoning = Reasoning("", part.id, part.signature)
            elif isinstance(part, ToolCall) and part.kind is not ToolKind.SERVER:
                progress = next(progresses)
                if part.id not in known:
                    stored.calls.append(self._issue(subject, context, progress, reasoning))
                elif progress.done and not known[part.id].progress.done:
                    known[part.id].progress = progress
        stored.whole = stored.whole or (subject.answered and not reading.pending)
        if response_id:
            self._stored[response_id] = stored

    def _issue(
        self,
        subject: Subject,
        context: Context,
        progress: CallProgress,
        reasoning: Reasoning | None,
    ) -> Issued:
        call = progress.call
        action = action_of(call.name, call.arguments)
        key = (call.id, call.name) if call.id else action
        origin = (subject.protocol, context.conversation.model)
        # A stored history is not resent, so its calls do not count towards the next one's place.
        ordinal = 0 if context.conversation.hidden_history and call.id else context.seen[key]
        context.seen[key] += 1
        issued = Issued(progress, subject.number, action, origin, context.thread, reasoning)
        progress.fragments = []
        self._by_key[context.thread, key, ordinal] = self._by_key[key] = issued
        self.calls.append(issued)
        context.issued.append(issued)
        return issued


def thread_of(conversation: Conversation) -> int:
    """Agents put their own context first, so all that comes before the model speaks counts."""
    opening: list[str] = []
    for message in conversation.messages:
        if message.role == "assistant":
            break
        if message.role == "user":
            opening += (part.text for part in message.parts if isinstance(part, Text))
    return hash((conversation.previous_id, *opening))
