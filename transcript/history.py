"""A request's history, with each tool result paired with the call that it answers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..wire.json.shapes import json_object
from ..wire.neutral.model import Message, Text, ToolCall, ToolKind, ToolResult
from .model import IssuedCall


@dataclass(slots=True, eq=False)
class Pair:
    """A call as it stands in a history, and its result there."""

    call: ToolCall
    # The message that holds the call. None where the provider holds it.
    message: Message | None
    # How many turns the user had taken before it, and which of the model's turns it is in.
    user_turn: int
    model_turn: int
    # The call of an earlier response that this one sends back, if the run has it.
    issued: IssuedCall | None = None
    result: ToolResult | None = None
    # Whether another turn came between the call and any result.
    overdue: bool = False


# A result, and the call that it answers or answers again. None for an orphan.
PairedResult = tuple[ToolResult, Pair | None]


class History:
    """The messages of one request, paired up. The next request's new messages can extend it.

    It pairs whatever a reader could, and leaves it to the rules to say what a provider refuses.
    """

    def __init__(self, messages: Sequence[Message] = (), held: Iterable[IssuedCall] = ()) -> None:
        """`held` are the calls of the stored response that the request continues."""
        self.messages: Sequence[Message] = ()
        self.pairs: list[Pair] = []
        self.results: list[PairedResult] = []
        self.by_id: defaultdict[str, list[Pair]] = defaultdict(list)
        # The calls that have no result, the second results for a call, and those for no call.
        self.waiting: dict[Pair, None] = {}
        self.repeats: list[ToolResult] = []
        self.orphans: list[ToolResult] = []
        self.user_turns = self.model_turns = 0
        # The calls that the request shows since the user last spoke.
        self.since_user: list[Pair] = []
        # The latest text of each role.
        self.last_words: dict[str, str] = {}
        # How many calls it has under each key, by which equal calls are told apart.
        self.ordinals: Counter[object] = Counter()
        self._latest_by_name: dict[str | None, Pair] = {}
        # A hosted shell's output is sent back like a client's, though the provider ran it.
        self._hosted: set[str | None] = set()
        self._last_role = ""
        for issued in held:
            self._add_call(issued.call, None).issued = issued
        self.extend(messages)

    def extend(self, messages: Sequence[Message]) -> None:
        """`messages` must begin with those that it has."""
        for message in messages[len(self.messages) :]:
            self._add_message(message)
        self.messages = messages

    def _add_message(self, message: Message) -> None:
        role, last_role = message.role, self._last_role
        self._last_role = role
        model_begins = role == "assistant" != last_role
        self.model_turns += model_begins
        if (role == "user" or (model_begins and last_role)) and not has_result(message):
            self._begin_turn(role)
        if texts := [part.text for part in message.parts if type(part) is Text]:
            self.last_words[role] = "".join(texts)
        for part in message.parts:
            if type(part) is ToolResult and part.call_id not in self._hosted:
                self._add_result(part)
            elif type(part) is ToolCall and part.kind is ToolKind.SERVER:
                self._hosted.add(part.id or "")
            elif type(part) is ToolCall:
                self.since_user.append(self._add_call(part, message))

    def _begin_turn(self, role: str) -> None:
        for pair in self.waiting:
            pair.overdue = True
        self._latest_by_name.clear()
        if role == "user":
            self.user_turns += 1
            self.since_user = []

    def _add_call(self, call: ToolCall, message: Message | None) -> Pair:
        pair = Pair(call, message, self.user_turns, self.model_turns)
        self.pairs.append(pair)
        self.waiting[pair] = None
        self._latest_by_name[call.name] = pair
        if call.id:
            self.by_id[call.id].append(pair)
        return pair

    def _add_result(self, result: ToolResult) -> None:
        named = self.by_id.get(result.call_id or "", [])
        if pair := _next_due([p for p in named or self.waiting if _may_answer(result, p)]):
            pair.result = result
            del self.waiting[pair]
        else:
            by_name = None if result.call_id else self._latest_by_name.get(result.name)
            pair = named[-1] if named else by_name
            (self.repeats if pair else self.orphans).append(result)
        self.results.append((result, pair))


def _may_answer(result: ToolResult, pair: Pair) -> bool:
    """Ids decide where both have one, then the tool's name, and with neither, order alone."""
    if pair.result:
        return False
    if result.call_id and pair.call.id:
        return result.call_id == pair.call.id
    return result.name == pair.call.name if result.name else True


def _next_due(candidates: list[Pair]) -> Pair | None:
    """The first of the latest turn, because an id that comes back belongs to the later call."""
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    last = candidates[-1]
    due = (pair for pair in candidates if pair.model_turn == last.model_turn)
    return next(pair for pair in due if not _is_false_start(pair, last))


def _is_false_start(pair: Pair, later: Pair) -> bool:
    """Whether it is a call that was cut short, which a later message has whole."""
    call, whole = pair.call, later.call
    if pair.message is later.message or (call.id, call.name) != (whole.id, whole.name):
        return False
    return (json_object(call.arguments) or {}).items() < (
        json_object(whole.arguments) or {}
    ).items()


def has_result(message: Message) -> bool:
    return any(type(part) is ToolResult for part in message.parts)


def brings_result(messages: Sequence[Message]) -> bool:
    """Whether a tool's result has come since the model last spoke."""
    for message in reversed(messages):
        if has_result(message):
            return True
        if message.role == "assistant":
            break
    return False
