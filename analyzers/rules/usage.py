"""Whether token counts came, and can be believed."""

from ...transcript.parsed import ParsedExchange
from ...wire.neutral.events import Kind
from ...wire.neutral.model import Stop, Usage
from ...wire.neutral.observations import Deviation
from ...wire.provider.usage import counts_cached_input
from ...wire.reader import Reading
from ..check.reporter import Reporter
from ..findings import Area, Rule, Severity

USAGE_MISSING = Rule(
    "usage-missing",
    Severity.WARNING,
    Area.USAGE,
    "The protocol or the request calls for token counts, and none came.",
    "Treat the usage as unknown, not as zero. A gateway may be dropping the last chunk.",
)
USAGE_UNAVAILABLE = Rule(
    "usage-unavailable",
    Severity.INFO,
    Area.USAGE,
    "A Chat stream has no token counts, and did not ask for them.",
    "Set `stream_options.include_usage` if you need them.",
)
USAGE_ZERO = Rule(
    "usage-zero",
    Severity.WARNING,
    Area.USAGE,
    "A turn with content reports no input tokens, or no output tokens.",
    "Treat the usage as unknown. Budgets and compaction that rely on it will never trigger.",
)
USAGE_REQUIRED = Rule(
    Deviation.USAGE_REQUIRED.value,
    Severity.ERROR,
    Area.USAGE,
    "An event lacks the usage object that the SDK's accumulator reads, so it raises.",
    "Have the server send usage in `message_start` and `message_delta`.",
)
USAGE_INCONSISTENT = Rule(
    Deviation.USAGE_INCONSISTENT.value,
    Severity.WARNING,
    Area.USAGE,
    "A token count is negative, the total is less than its parts, or more is cached than sent.",
    "Do not base budgets or compaction on this provider's counts.",
)


def check_usage(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    turn = reading.turn
    unfinished = reading.pending or not reading.terminal or reading.cancelled
    if unfinished or turn.stop in (Stop.FILTERED, Stop.ERROR) or report.has(USAGE_REQUIRED):
        return
    if turn.usage is None and parsed.conversation:
        rule = USAGE_MISSING if parsed.conversation.wants_usage else USAGE_UNAVAILABLE
        report(rule, "the response has no token counts", reading.terminal, "")
    elif (usage := turn.usage) and _has_zero(usage, reading) and (turn.text or reading.calls):
        event = next(e.number for e in reversed(reading.events) if e.kind is Kind.USAGE)
        message = (
            f"the turn has content, but counts {usage.input} tokens in and {usage.output or 0} out"
        )
        report(USAGE_ZERO, message, event)


def _has_zero(usage: Usage, reading: Reading) -> bool:
    if usage.input != 0 or usage.output == 0:
        return usage.output == 0
    return not any(counts_cached_input(e.value) for e in reading.events if e.kind is Kind.USAGE)
