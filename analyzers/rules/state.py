"""Whether reasoning and signatures come back in the next request."""

from ...wire.contracts import plain_signature, waives_signature
from ...wire.json.exact import format_path
from ...wire.json.shapes import excerpt
from ...wire.neutral.model import Other, Reasoning, Stop, Text
from ...wire.reader import Reading
from ..check.history import Context, History, Issued
from ..check.pairing import Pair
from ..check.subject import Subject
from ..findings import Area, Rule, Severity, Side

SIGNATURE_DROPPED = Rule(
    "signature-dropped",
    Severity.ERROR,
    Area.STATE,
    "Reasoning or a call is sent back without the signature that it came with, or with another.",
    "Send the model's turn back exactly as it came, with the fields that you do not know.",
    Side.CLIENT,
)
REASONING_DROPPED = Rule(
    "reasoning-dropped",
    Severity.ERROR,
    Area.STATE,
    "A call or message is sent back without the reasoning that the provider requires before it.",
    "Send back every item or block of the model's turn, in order.",
    Side.CLIENT,
)
SIGNATURE_MISSING = Rule(
    "signature-missing",
    Severity.WARNING,
    Area.STATE,
    "A thinking block comes with no signature, so Anthropic refuses it when it is sent back.",
    "Have the gateway pass on `signature_delta`.",
)
REASONING_NOT_CARRIED = Rule(
    "reasoning-not-carried",
    Severity.INFO,
    Area.STATE,
    "Reasoning or a signature was left out where the provider allows that.",
    "Send it back if the model should keep its train of thought across calls.",
    Side.CLIENT,
)


def check_signed(subject: Subject, reading: Reading) -> None:
    turn = reading.turn
    whole = subject.contract.reasoning_with_calls and turn.stop in (Stop.COMPLETE, Stop.TOOL_CALL)
    if whole and any(isinstance(part, Reasoning) and not part.signature for part in turn.parts):
        subject.report(SIGNATURE_MISSING, "the reasoning has no signature", reading.stopped, "")


class StateCheck:
    def __init__(self, history: History) -> None:
        self._history = history
        # Digests of the signatures that came with a reasoning id, or else with a text.
        self._signatures: dict[tuple[str, int], set[int]] = {}
        # The id of the reasoning item before each message item.
        self._reasoning_before: dict[str, str] = {}

    def remember(self, subject: Subject, reading: Reading) -> None:
        reasoning_id = None
        for part in reading.turn.parts:
            if isinstance(part, Reasoning):
                reasoning_id = part.id
                if part.signature and (part.id or subject.contract.reasoning_with_calls):
                    key = (subject.protocol, hash(part.id or part.text))
                    self._signatures.setdefault(key, set()).add(hash(part.signature))
            elif isinstance(part, Text) and part.item_id and reasoning_id:
                self._reasoning_before[part.item_id] = reasoning_id

    def check(self, subject: Subject, context: Context) -> None:
        conversation = context.conversation
        # The ids and signatures of the reasoning that the request has.
        present: set[str | None] = set()
        for message in conversation.messages:
            for part in message.parts if message.role == "assistant" else ():
                if isinstance(part, Reasoning):
                    present.update((part.id, part.signature))
                    if conversation.needs_signatures:
                        self._check_reasoning(subject, part)
                elif isinstance(part, Other):
                    present.add(part.item_id)
                elif isinstance(part, Text) and not conversation.hidden_history:
                    self._check_message(subject, part, present)
        present.discard(None)
        origin = (subject.protocol, conversation.model)
        for pair, issued in context.known:
            if pair.message and issued.origin == origin:
                self._check_call(subject, context, pair, issued, present)

    def _check_reasoning(self, subject: Subject, part: Reasoning) -> None:
        key = (subject.protocol, hash(part.id or part.text))
        given = self._signatures.get(key)
        # Encrypted content differs each time that it is stated, and hidden text names nothing.
        comparable = not part.id and part.text
        if given and (not part.signature or (comparable and hash(part.signature) not in given)):
            fate = "another signature than" if part.signature else "lost the signature that"
            message = f"the reasoning at {format_path(part.path)} has {fate} it came with"
            self._report(subject, SIGNATURE_DROPPED, key, message)

    def _check_message(self, subject: Subject, part: Text, present: set[str | None]) -> None:
        needed = self._reasoning_before.get(part.item_id or "")
        if needed and needed not in present:
            message = f"the message {excerpt(part.item_id)} lacks its reasoning {excerpt(needed)}"
            self._report(subject, REASONING_DROPPED, needed, message)

    def _check_call(
        self,
        subject: Subject,
        context: Context,
        pair: Pair,
        issued: Issued,
        present: set[str | None],
    ) -> None:
        given, sent, reasoning = issued.call.signature, pair.call.signature, issued.reasoning
        # Providers check signatures and thinking only since the user last spoke.
        current = pair.user_turn == context.pairing.user_turns
        if given and current and plain_signature(sent or "") != plain_signature(given):
            allowed = not context.conversation.needs_signatures or waives_signature(sent or "")
            rule = REASONING_NOT_CARRIED if allowed else SIGNATURE_DROPPED
            self._report(subject, rule, issued, f"{_call(pair)} lacks the signature it came with")
        if not reasoning or reasoning.id in present or reasoning.signature in present:
            return
        assert pair.message
        if reasoning.id and pair.call.item_id and not context.conversation.hidden_history:
            rule = REASONING_DROPPED
        elif not current or any(isinstance(part, Reasoning) for part in pair.message.parts):
            return
        elif reasoning.signature and subject.contract.reasoning_with_calls:
            rule = REASONING_DROPPED
        elif reasoning.id:
            rule = REASONING_NOT_CARRIED
        else:
            return
        message = f"{_call(pair)} lacks the reasoning that led to it in exchange {issued.exchange}"
        self._report(subject, rule, reasoning.id or issued.exchange, message)

    def _report(self, subject: Subject, rule: Rule, key: object, message: str) -> None:
        if self._history.is_new(rule, key):
            subject.report(rule, message)


def _call(pair: Pair) -> str:
    return f"the call to {excerpt(pair.call.name)} at {format_path(pair.call.path)}"
