"""Ties the results in one request's history to their calls."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from ...wire.contracts import Contract
from ...wire.neutral.model import Conversation, Message, ToolCall, ToolKind, ToolResult


@dataclass(slots=True, eq=False)
class Pair:
    call: ToolCall
    # The message that holds the call. None where the provider holds it.
    message: Message | None
    # How many times the user had spoken before it.
    user_turn: int
    result: ToolResult | None = None
    # Whether another turn came between the call and any result.
    overdue: bool = False


@dataclass(slots=True)
class Pairing:
    pairs: list[Pair] = field(default_factory=list[Pair])
    # Second results for a call, and results for no call.
    repeats: list[ToolResult] = field(default_factory=list[ToolResult])
    orphans: list[ToolResult] = field(default_factory=list[ToolResult])
    user_turns: int = 0


class _Pairer:
    def __init__(self, contract: Contract) -> None:
        self.pairing = Pairing()
        self._contract = contract
        self._by_id: defaultdict[str, deque[Pair]] = defaultdict(deque)
        self._by_name: defaultdict[str, deque[Pair]] = defaultdict(deque)
        self._recent: list[Pair] = []
        self._recent_names: set[str] = set()

    def add_call(self, call: ToolCall, message: Message | None) -> None:
        pair = Pair(call, message, self.pairing.user_turns)
        self.pairing.pairs.append(pair)
        self._recent.append(pair)
        self._recent_names.add(call.name)
        if call.id is not None:
            self._by_id[call.id].append(pair)
        if not call.id or self._contract.ids_optional:
            self._by_name[call.name].append(pair)

    def add_result(self, result: ToolResult) -> None:
        known_id = result.call_id is not None and result.call_id in self._by_id
        waiting = (
            self._by_id[result.call_id or ""] if known_id else self._by_name.get(result.name or "")
        )
        while waiting and (waiting[0].result or (waiting[0].overdue and len(waiting) > 1)):
            waiting.popleft()
        # Two ids that differ are a mismatch even where ids are optional.
        if waiting and (known_id or not (result.call_id and waiting[0].call.id)):
            waiting.popleft().result = result
        elif known_id or (not result.call_id and result.name in self._recent_names):
            self.pairing.repeats.append(result)
        else:
            self.pairing.orphans.append(result)

    def next_turn(self) -> None:
        for pair in self._recent if self._contract.results_adjacent else ():
            pair.overdue = pair.result is None
        self._recent.clear()
        self._recent_names.clear()


def pair_up(conversation: Conversation, contract: Contract, held: list[ToolCall]) -> Pairing:
    """`held` are the calls of the stored response that the request continues."""
    pairer = _Pairer(contract)
    parts = (part for message in conversation.messages for part in message.parts)
    resent = (
        {part.id for part in parts if isinstance(part, ToolCall)} if held else set[str | None]()
    )
    for call in held:
        if call.id not in resent:
            pairer.add_call(call, None)
    last_role = "assistant"
    # A hosted shell's output is sent back like a client's, though the provider ran it.
    hosted: set[str | None] = set()
    for message in conversation.messages:
        role = message.role
        answers = any(type(part) is ToolResult for part in message.parts)
        if not answers and (role == "user" or role == "assistant" != last_role):
            pairer.next_turn()
            pairer.pairing.user_turns += role == "user"
        for part in message.parts:
            if type(part) is ToolResult and part.call_id not in hosted:
                pairer.add_result(part)
            elif type(part) is ToolCall and part.kind is ToolKind.SERVER:
                hosted.add(part.id or "")
            elif type(part) is ToolCall:
                pairer.add_call(part, message)
        last_role = role
    return pairer.pairing
