"""Whether reasoning and signatures come back in the next request."""

from weakref import WeakKeyDictionary

from ...transcript.history import History, Pair
from ...transcript.model import IssuedCall
from ...transcript.parsed import ParsedExchange
from ...wire.json.exact import format_path
from ...wire.json.shapes import excerpt
from ...wire.neutral.model import Other, Reasoning, Stop, Text
from ...wire.provider.signatures import plain_signature, waives_signature
from ...wire.reader import Reading
from ..check.reporter import Reporter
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
    "Reasoning comes with no signature, so the model's provider refuses it when it is sent back.",
    "Have the gateway pass on the delta that holds the signature.",
)
REASONING_NOT_CARRIED = Rule(
    "reasoning-not-carried",
    Severity.INFO,
    Area.STATE,
    "Reasoning or a signature was left out where the provider allows that.",
    "Send it back if the model should keep its train of thought across calls.",
    Side.CLIENT,
)


def check_signed(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    turn = reading.turn
    whole = parsed.contract.reasoning_with_calls and turn.stop in (Stop.COMPLETE, Stop.TOOL_CALL)
    required = whole and parsed.asked.needs_signatures
    if required and any(isinstance(part, Reasoning) and not part.signature for part in turn.parts):
        report(SIGNATURE_MISSING, "the reasoning has no signature", reading.stopped, "")


class StateCheck:
    """Remembers the reasoning that responses gave, and looks for it in later requests."""

    def __init__(self) -> None:
        # The ids and signatures of the reasoning that each history has, or with neither, its text.
        self._present = WeakKeyDictionary[History, set[str | None]]()
        # Digests of the signatures that came with a reasoning id, or else with a text.
        self._signatures: dict[tuple[object, int], set[int]] = {}
        # The id of the reasoning item before each message item.
        self._reasoning_before: dict[str, str] = {}

    def remember(self, parsed: ParsedExchange, reading: Reading) -> None:
        reasoning_id = None
        for part in reading.turn.parts:
            if isinstance(part, Reasoning):
                reasoning_id = part.id
                if part.signature and (part.id or parsed.contract.reasoning_with_calls):
                    key = (parsed.attempt.protocol, hash(part.id or part.text))
                    self._signatures.setdefault(key, set()).add(hash(part.signature))
            elif isinstance(part, Text) and part.item_id and reasoning_id:
                self._reasoning_before[part.item_id] = reasoning_id

    def check(self, parsed: ParsedExchange, report: Reporter) -> None:
        conversation, present = parsed.asked, self._present.setdefault(parsed.history, set())
        for message in parsed.new_messages:
            for part in message.parts if message.role == "assistant" else ():
                if isinstance(part, Reasoning):
                    present.update((part.id, part.signature or (None if part.id else part.text)))
                    if conversation.needs_signatures:
                        self._check_reasoning(parsed, report, part)
                elif isinstance(part, Other):
                    present.add(part.item_id)
                elif isinstance(part, Text) and not conversation.hidden_history:
                    self._check_message(report, part, present)
        present.discard(None)
        for pair in parsed.new_pairs:
            if pair.message and pair.issued and _goes_back_to_its_maker(parsed, pair, pair.issued):
                self._check_call(parsed, report, pair, pair.issued, present)

    def _check_reasoning(self, parsed: ParsedExchange, report: Reporter, part: Reasoning) -> None:
        key = (parsed.attempt.protocol, hash(part.id or part.text))
        given = self._signatures.get(key)
        # Encrypted content differs each time that it is stated, and hidden text names nothing.
        comparable = not part.id and part.text
        if given and (not part.signature or (comparable and hash(part.signature) not in given)):
            fate = "another signature than" if part.signature else "lost the signature that"
            message = f"the reasoning at {format_path(part.path)} has {fate} it came with"
            _report_once(report, SIGNATURE_DROPPED, key, message)

    def _check_message(self, report: Reporter, part: Text, present: set[str | None]) -> None:
        needed = self._reasoning_before.get(part.item_id or "")
        if needed and needed not in present:
            message = f"the message {excerpt(part.item_id)} lacks its reasoning {excerpt(needed)}"
            _report_once(report, REASONING_DROPPED, needed, message)

    def _check_call(
        self,
        parsed: ParsedExchange,
        report: Reporter,
        pair: Pair,
        issued: IssuedCall,
        present: set[str | None],
    ) -> None:
        given, sent, reasoning = issued.call.signature, pair.call.signature, issued.reasoning
        # Providers check signatures and thinking only since the user last spoke.
        current = pair.user_turn == parsed.history.user_turns
        if given and current and plain_signature(sent or "") != plain_signature(given):
            allowed = not parsed.asked.needs_signatures or waives_signature(sent or "")
            rule = REASONING_NOT_CARRIED if allowed else SIGNATURE_DROPPED
            _report_once(report, rule, issued, f"{_call(pair)} lacks the signature it came with")
        if not reasoning or present & {reasoning.id, reasoning.signature, reasoning.text}:
            return
        assert pair.message
        if reasoning.id and pair.call.item_id and not parsed.asked.hidden_history:
            rule = REASONING_DROPPED
        elif not current or any(isinstance(part, Reasoning) for part in pair.message.parts):
            return
        elif reasoning.signature and parsed.contract.reasoning_with_calls:
            rule = REASONING_DROPPED if parsed.asked.needs_signatures else REASONING_NOT_CARRIED
        elif reasoning.id:
            rule = REASONING_NOT_CARRIED
        else:
            return
        made_in = issued.attempt.number
        message = f"{_call(pair)} lacks the reasoning that led to it in exchange {made_in}"
        _report_once(report, rule, reasoning.id or made_in, message)


def _goes_back_to_its_maker(parsed: ParsedExchange, pair: Pair, issued: IssuedCall) -> bool:
    """Whether it is sent to the model that made it, under any id that the model gave it."""
    now, then = parsed.attempt, issued.attempt
    same_id = not (issued.call.id and pair.call.id) or issued.call.id == pair.call.id
    return same_id and (now.protocol, now.model) == (then.protocol, then.model)


def _call(pair: Pair) -> str:
    return f"the call to {excerpt(pair.call.name)} at {format_path(pair.call.path)}"


def _report_once(report: Reporter, rule: Rule, key: object, message: str) -> None:
    if report.is_new(rule, key):
        report(rule, message)
