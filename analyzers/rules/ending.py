"""Whether a response came to its end, and whether its stop reason tells the truth."""

from ...transcript.parsed import ParsedExchange
from ...wire.framing.framer import Framing
from ...wire.framing.frames import media_type_of
from ...wire.http.exchange import Ending
from ...wire.json.shapes import excerpt
from ...wire.neutral.model import Reasoning, Stop
from ...wire.neutral.observations import Deviation
from ...wire.reader import Reading
from ..check.reporter import Reporter
from ..findings import Area, Rule, Severity

ERROR_IN_SUCCESS = Rule(
    "error-in-success",
    Severity.ERROR,
    Area.ERROR,
    "A response with a 2xx status holds an error. SDKs do not retry it, and some do not raise.",
    "Treat the turn as failed, run none of its unfinished calls, and retry it yourself.",
    explains_rest=True,
)
RESPONSE_UNREADABLE = Rule(
    "response-unreadable",
    Severity.ERROR,
    Area.FRAMING,
    "A response with a 2xx status is not in the protocol of its endpoint.",
    "Check the base URL. A login page or another API may be answering.",
)
STREAM_MODE_IGNORED = Rule(
    "stream-mode-ignored",
    Severity.ERROR,
    Area.FRAMING,
    "A request for a stream got one whole body, or the reverse. SDKs parse what they asked for.",
    "Have the server obey `stream`, or ask for the mode that it supports.",
)
CONTENT_TYPE_WRONG = Rule(
    "content-type-wrong",
    Severity.WARNING,
    Area.FRAMING,
    "An event stream is labelled as JSON or plain text, so proxies buffer it and clients may fail.",
    "Have the server send `Content-Type: text/event-stream`.",
)
CHOICES_UNASKED = Rule(
    "choices-unasked",
    Severity.ERROR,
    Area.FRAMING,
    "One answer is spread over more choices than were asked for, and clients read only the first.",
    "Have the server put all of an answer's text and calls in choice 0.",
    explains_rest=True,
)
CONNECTION_CUT = Rule(
    "connection-cut",
    Severity.ERROR,
    Area.FRAMING,
    "The provider's side broke the connection in the middle of the body.",
    "Retry the request, and run none of the calls that were not done.",
    explains_rest=True,
)
STREAM_TRUNCATED = Rule(
    "stream-truncated",
    Severity.ERROR,
    Area.FRAMING,
    "The body ends cleanly with no stop reason or terminal event. Most SDKs call that success.",
    "Accept a turn only after its terminal event, and retry when there is none.",
    explains_rest=True,
)
END_MARKER_MISSING = Rule(
    "end-marker-missing",
    Severity.WARNING,
    Area.FRAMING,
    "The stop reason came, but `[DONE]`, `message_stop` or `metadata` did not.",
    "Have the server send it, with a blank line after it.",
)
FINISH_MISSING = Rule(
    "finish-missing",
    Severity.WARNING,
    Area.FINISH,
    "The response ends with no stop reason, so a cut answer looks like a whole one.",
    "Have the server send one.",
)
FINISH_FAILED = Rule(
    "finish-failed",
    Severity.ERROR,
    Area.FINISH,
    "The stop reason says that generation failed, as `MALFORMED_FUNCTION_CALL` does.",
    "Check the stop reason before using a turn, and retry. Simpler tool schemas fail less.",
    explains_rest=True,
)
FINISH_HIDES_CALLS = Rule(
    "finish-hides-calls",
    Severity.ERROR,
    Area.FINISH,
    "A message has calls but does not stop with `tool_use`, so agents never run them.",
    "Have the server stop with `tool_use` whenever the message has a call.",
    explains_rest=True,
)
FINISH_OMITS_CALLS = Rule(
    "finish-omits-calls",
    Severity.WARNING,
    Area.FINISH,
    "A completion has unforced calls, but finishes with `stop`.",
    "Look for calls in the message, whatever the finish reason says.",
)
FINISH_WITHOUT_CALLS = Rule(
    "finish-without-calls",
    Severity.ERROR,
    Area.FINISH,
    "The stop reason announces tool calls, but there are none.",
    "Check the server's tool-call parser, which has lost the call.",
)
FINISH_EMPTY = Rule(
    "finish-empty",
    Severity.WARNING,
    Area.FINISH,
    "A turn finishes normally with no content, or with nothing but reasoning.",
    "Make sure that the agent does not present an empty turn as an answer.",
)
FINISH_NONSTANDARD = Rule(
    Deviation.FINISH_NONSTANDARD.value,
    Severity.WARNING,
    Area.FINISH,
    "The stop reason is not one that the protocol defines for its event.",
    "Map it in the gateway, and never take an unknown reason for success.",
)
CONTENT_AFTER_FINISH = Rule(
    Deviation.CONTENT_AFTER_FINISH.value,
    Severity.WARNING,
    Area.FINISH,
    "Content follows the stop reason, where some clients stop reading.",
    "Have the server send the stop reason once, after all content.",
)


def check_unread(parsed: ParsedExchange, report: Reporter) -> None:
    response = parsed.exchange.response
    if not 200 <= response.status < 300 or response.ending is Ending.CANCELLED:
        return
    if response.ending is Ending.CUT:
        report(CONNECTION_CUT, f"the connection broke after {len(response.body):,} bytes")
    else:
        message = f"the body is not {parsed.attempt.protocol}: {excerpt(response.body, 100)}"
        report(RESPONSE_UNREADABLE, message)


def check_end(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    if reading.failed:
        status, error = parsed.exchange.response.status, excerpt(reading.turn.error, 300)
        report(ERROR_IN_SUCCESS, f"a {status} holds the error {error}", reading.failed)
        return
    _check_form(parsed, report, reading)
    ending, last = parsed.exchange.response.ending, len(reading.raw) or None
    terminal = parsed.contract.terminal
    # SDKs hang up at an end marker, and so never see a cut after it.
    if ending is Ending.CUT and not (reading.terminal and parsed.contract.has_end_marker):
        report(CONNECTION_CUT, f"the connection broke {_place(reading)}", last)
    elif reading.terminal or ending is Ending.CANCELLED:
        return
    elif reading.stopped:
        report(END_MARKER_MISSING, f"the stream ends with no {terminal}", last)
    else:
        report(STREAM_TRUNCATED, f"the body ends {_place(reading)}, with no {terminal}", last)


def _check_form(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    asked, media_type = parsed.conversation, media_type_of(parsed.exchange.response)
    if asked and asked.stream != reading.streamed:
        got = "one whole body" if asked.stream else "a stream"
        report(STREAM_MODE_IGNORED, f"the response is {got}, which was not asked for")
    elif reading.framing is Framing.SSE and media_type in ("application/json", "text/plain"):
        report(CONTENT_TYPE_WRONG, f"the stream's content type is {media_type}")
    others = sum(bool(turn.parts) for turn in reading.alternatives)
    if asked and others >= asked.choices:
        message = f"the request asks for {asked.choices}, and {others + 1} choices came"
        report(CHOICES_UNASKED, message, 1, "")


def _place(reading: Reading) -> str:
    for progress in reading.calls:
        if progress.done is None:
            return f"inside the call to {excerpt(progress.call.name)}"
    if not reading.raw:
        return "before the first event"
    return f"{'after' if reading.raw[-1].whole else 'inside'} event {len(reading.raw)}"


def check_stop(parsed: ParsedExchange, report: Reporter, reading: Reading) -> None:
    turn, event = reading.turn, reading.stopped or reading.terminal
    if reading.failed or reading.pending or not event:
        return
    reason = f"the stop reason is {excerpt(turn.raw_stop or None)}"
    if turn.stop is Stop.ERROR:
        report(FINISH_FAILED, reason, event)
    elif reading.calls and (turn.stop is Stop.COMPLETE or _is_unclear(parsed, reading)):
        _check_unannounced_calls(
            parsed, report, reading, f"{reason}, but the turn has a tool call", event
        )
    elif not reading.stopped:
        report(FINISH_MISSING, "the response has no stop reason", event)
    elif turn.stop is Stop.TOOL_CALL and not reading.calls:
        report(FINISH_WITHOUT_CALLS, f"{reason}, but the turn has no tool call", event)
    elif turn.stop is Stop.COMPLETE and all(type(part) is Reasoning for part in turn.parts):
        report(FINISH_EMPTY, f"{reason}, but the turn has no answer", event)


def _is_unclear(parsed: ParsedExchange, reading: Reading) -> bool:
    """Whether the stop reason is absent, or is a foreign one where agents go by it."""
    foreign = any(seen.deviation is Deviation.FINISH_NONSTANDARD for seen in reading.observations)
    return not reading.stopped or (foreign and parsed.contract.stop_announces_calls)


def _check_unannounced_calls(
    parsed: ParsedExchange, report: Reporter, reading: Reading, message: str, event: int
) -> None:
    # OpenAI itself finishes a forced call with "stop".
    forced = not parsed.conversation or parsed.conversation.tool_choice.mode == "required"
    if parsed.contract.stop_announces_calls:
        report(FINISH_HIDES_CALLS, message, event)
    elif not reading.stopped:
        report(FINISH_MISSING, "the response has no stop reason", event)
    elif not forced:
        report(FINISH_OMITS_CALLS, message, event)
