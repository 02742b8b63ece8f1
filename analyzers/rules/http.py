"""What the status line, the headers and the clock say."""

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

from ...transcript.parsed import ParsedExchange
from ...wire.framing.frames import event_ends
from ...wire.http.exchange import Ending, Response
from ...wire.http.retries import retry_after
from ...wire.json.shapes import excerpt
from ...wire.provider import refusals
from ...wire.provider.errors import envelope_of
from ...wire.reader import read_error
from ..check.reporter import Reporter
from ..findings import Area, Rule, Severity, Side

NOTHING_UNDERSTOOD = Rule(
    "nothing-understood",
    Severity.ERROR,
    Area.ERROR,
    "No exchange is a model call in a protocol that retape reads, so nothing was checked.",
    "Use `retape show` to see what was recorded. The agent may have gone around the proxy.",
    Side.CLIENT,
)
CASSETTE_SKIPPED = Rule(
    "cassette-skipped",
    Severity.INFO,
    Area.ERROR,
    "One cassette among several has no model call in a protocol that retape reads.",
    "Nothing, if it holds other traffic.",
    Side.CLIENT,
)
AUTH_REJECTED = Rule(
    "auth-rejected",
    Severity.ERROR,
    Area.AUTH,
    "The provider answered 401 or 403.",
    "Check that the key is set, belongs to this base URL and may use this model.",
    Side.CLIENT,
)
REQUEST_REJECTED = Rule(
    "request-rejected",
    Severity.ERROR,
    Area.ERROR,
    "A 4xx that no other finding explains. It takes the area that the provider's message names.",
    "Follow the provider's message. The same request will be refused again.",
    Side.CLIENT,
)
REQUEST_UNREADABLE = Rule(
    "request-unreadable",
    Severity.WARNING,
    Area.FRAMING,
    "The request body is not this protocol's JSON, so only the response was checked.",
    "Send the body that the endpoint documents.",
    Side.CLIENT,
)
REQUEST_FAILED = Rule(
    "request-failed",
    Severity.ERROR,
    Area.ERROR,
    "A request got a 408, a 429, a 5xx or no response, and its conversation ended there.",
    "Retry with a backoff. Give the provider the request id if it persists.",
)
REQUEST_RETRIED = Rule(
    "request-retried",
    Severity.INFO,
    Area.ERROR,
    "A request got a 408, a 429, a 5xx or no response, and the client tried again.",
    "Nothing, unless it is frequent.",
)
RATE_LIMIT_NO_DELAY = Rule(
    "rate-limit-no-delay",
    Severity.WARNING,
    Area.ERROR,
    "A 429 has no Retry-After, retry-after-ms or retryDelay.",
    "Back off exponentially. If a gateway is in between, make it pass the header on.",
)
RATE_LIMIT_DISGUISED = Rule(
    "rate-limit-disguised",
    Severity.WARNING,
    Area.ERROR,
    "A 5xx says in its body that it is a rate limit, so clients retry it too soon.",
    "Make the gateway pass on the upstream's 429 and Retry-After.",
)
LONG_SILENCE = Rule(
    "long-silence",
    Severity.WARNING,
    Area.ERROR,
    "A stream sent nothing for longer than `--max-silence`.",
    "Give the client an idle timeout, and have the provider send keep-alive events.",
)

# Some servers go on to quote the whole request.
_MESSAGE_CHARACTERS = 400


def is_transient(response: Response) -> bool:
    """Whether it failed before its body in a way that a retry may fix."""
    if response.status == 0:
        return response.ending is not Ending.CANCELLED
    if response.status == 429:
        return not refusals.is_out_of_credit(response)
    return response.status == 408 or response.status >= 500


def check_status(parsed: ParsedExchange, report: Reporter) -> None:
    response = parsed.exchange.response
    if parsed.conversation is None and parsed.exchange.request.body:
        body = parsed.exchange.request.body
        report(REQUEST_UNREADABLE, f"the request body is {excerpt(body)}")
    # An injected status is neither side's doing.
    if not response.faults and (rule := _status_rule(parsed, report)):
        report(rule, describe_status(response, rule))


def _status_rule(parsed: ParsedExchange, report: Reporter) -> Rule | None:
    response = parsed.exchange.response
    if response.status in (401, 403):
        return AUTH_REJECTED
    if not is_transient(response):
        explained = any(finding.severity is Severity.ERROR for finding in report.findings)
        return _rejection(response) if response.status >= 400 and not explained else None
    if response.status == 429 and retry_after(response) is None:
        is_usual = not envelope_of(parsed.exchange.request).sends_retry_after
        return REQUEST_RETRIED if is_usual else RATE_LIMIT_NO_DELAY
    if response.status >= 500 and refusals.speaks_of_rate_limit(response):
        return RATE_LIMIT_DISGUISED
    # Only the end of the cassette shows whether it really was retried.
    return REQUEST_RETRIED


def _rejection(response: Response) -> Rule:
    topic = refusals.refusal_topic(read_error(response)[:_MESSAGE_CHARACTERS])
    return replace(REQUEST_REJECTED, area=Area(topic)) if topic else REQUEST_REJECTED


def describe_status(response: Response, rule: Rule) -> str:
    if response.status == 0:
        return "the connection ended before any response"
    request_id = refusals.request_id(response)
    trace = f"request id {request_id}" if request_id else "no request id"
    lack = " with no Retry-After" if rule is RATE_LIMIT_NO_DELAY else ""
    return f"status {response.status}{lack} ({trace}): {excerpt(read_error(response), 300)}"


def check_silence(parsed: ParsedExchange, report: Reporter, seconds: float) -> None:
    """A response that is not streamed is silent by design, for as long as the model works."""
    response, reading = parsed.exchange.response, parsed.reading
    streamed = reading.streamed if reading else parsed.conversation and parsed.conversation.stream
    last_ms = max(response.end_ms, response.chunks[-1][1] if response.chunks else 0)
    # Without chunk times, a long response may have been a busy one.
    if not streamed or last_ms <= seconds * 1000 or (response.body and not response.chunks):
        return
    marks = [(0, 0.0), *response.chunks]
    if not (reading and reading.terminal):
        marks.append((len(response.body), last_ms))
    gaps = ((later - earlier, offset) for (offset, earlier), (_, later) in pairwise(marks))
    gap, offset = max(gaps, default=(0.0, 0))
    if gap > seconds * 1000:
        event = bisect_right(event_ends(response.body, reading.framing), offset) if reading else 0
        place = f"after event {event}" if event else "before the first event"
        report(LONG_SILENCE, f"nothing came for {gap / 1000:,.1f} s {place}", event or None, "")
