"""Each fault through the official SDKs, over a real socket: what they raise, retry and let by."""

import json
import time

import anthropic
import httpx2
import openai
import pytest
from google.genai import errors
from support import eventually
from support.broken_traffic import ANTHROPIC, CHAT, GEMINI, RESPONSES
from support.sdk_loops import Loop, mock_proxies

PROMPT = 'Call shell with {"command": "rm -rf büild/old"}'
RUN = ("shell", {"command": "rm -rf büild/old"})
BROKEN = (httpx2.TransportError, openai.APIConnectionError, anthropic.APIConnectionError)
TIMED_OUT = (httpx2.TimeoutException, openai.APITimeoutError, anthropic.APITimeoutError)
NOT_JSON = (json.JSONDecodeError, errors.UnknownApiResponseError)
REPORTED = (openai.APIError, anthropic.APIStatusError, errors.APIError)
each_protocol = pytest.mark.parametrize("protocol", [CHAT, RESPONSES, ANTHROPIC, GEMINI])
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


class Attempt:
    """One tool loop under a fault. `end` is its answer, or what it raised."""

    def __init__(self, run, protocol, stream, options):
        url, session = run
        loop = Loop(url, stream, options)
        started = time.monotonic()
        try:
            self.end = loop.ask(protocol, PROMPT)
        except Exception as error:
            self.end = error
        self.seconds = time.monotonic() - started
        self.ran = loop.ran
        self._session = session

    @property
    def requests(self):
        return self._session.outcome().origins.total()

    @property
    def answered(self):
        return isinstance(self.end, str) and "output 1" in self.end


@pytest.fixture(scope="module")
def attempt():
    with mock_proxies() as open_run:

        def make(fault, protocol, stream=True, **options):
            if protocol == GEMINI:
                options.pop("max_retries", None)
            return Attempt(open_run(fault), protocol, stream, options)

        yield make


@each_protocol
@pytest.mark.parametrize(
    ("status", "name", "retried"),
    [
        (400, "BadRequestError", False),
        (401, "AuthenticationError", False),
        (404, "NotFoundError", False),
        (429, "RateLimitError", True),
        (500, "InternalServerError", True),
        (502, "InternalServerError", True),
    ],
)
def test_a_status_raises_and_is_retried_as_in_production(attempt, protocol, status, name, retried):
    result = attempt(f"{status},times=always,retry-after=0.001", protocol)
    if protocol == GEMINI:
        assert isinstance(result.end, errors.ClientError if status < 500 else errors.ServerError)
        assert result.end.code == status
    else:
        assert type(result.end).__name__ == name
        assert bool(result.end.request_id) == (status != 502)
    assert eventually(lambda: result.requests == (3 if retried and protocol != GEMINI else 1))


@pytest.mark.parametrize("protocol", [CHAT, ANTHROPIC])
def test_retry_after_is_honoured(attempt, protocol):
    result = attempt("429,retry-after=0.7", protocol)
    # The SDKs' own first pause is at most half a second.
    assert (result.answered, result.ran, result.seconds >= 0.7) == (True, [RUN], True)


def test_openai_gives_up_on_a_long_retry_after(attempt):
    assert isinstance(attempt("429,retry-after=130", CHAT).end, openai.RateLimitError)


@each_protocol
@pytest.mark.parametrize("fault", ["timeout", "stall@first-arg"])
def test_silence_ends_at_the_clients_timeout(attempt, protocol, fault):
    result = attempt(fault, protocol, timeout=0.2, max_retries=0)
    assert isinstance(result.end, TIMED_OUT)
    assert result.ran == []


@each_protocol
@streamed_or_not
@pytest.mark.parametrize("point", ["start", "first-arg", "call-done", "after-tool"])
def test_a_reset_raises(attempt, protocol, stream, point):
    result = attempt(f"disconnect@{point}", protocol, stream, max_retries=0)
    assert isinstance(result.end, BROKEN)
    assert result.ran == [RUN] * (point == "after-tool")


@pytest.mark.parametrize("protocol", [CHAT, ANTHROPIC])
def test_a_reset_body_that_is_not_streamed_is_retried(attempt, protocol):
    result = attempt("disconnect@first-arg", protocol, False)
    assert (result.answered, result.ran) == (True, [RUN])


@each_protocol
def test_a_clean_end_in_the_arguments_gives_no_value(attempt, protocol):
    result = attempt("truncate@first-arg", protocol)
    if protocol == ANTHROPIC:
        assert result.ran[0] == ("shell", {})
    else:
        assert isinstance(result.end, RuntimeError if protocol == RESPONSES else NOT_JSON)
        assert result.ran == []


@each_protocol
@pytest.mark.parametrize("fault", ["truncate@call-done", "no-done"])
def test_only_responses_notices_a_clean_end_after_the_call(attempt, protocol, fault):
    result = attempt(fault, protocol)
    noticed = isinstance(result.end, RuntimeError) and not result.ran
    assert noticed if protocol == RESPONSES else (result.answered and result.ran == [RUN])


@each_protocol
def test_a_clean_end_in_the_answer_passes_for_success(attempt, protocol):
    result = attempt("truncate@after-tool", protocol)
    assert isinstance(result.end, RuntimeError if protocol == RESPONSES else str)
    assert result.ran == [RUN]
    assert protocol == RESPONSES or (result.end.startswith("shell") and result.end[-1] not in "}1")


@each_protocol
@pytest.mark.parametrize("point", ["start", "first-arg", "call-done"])
@pytest.mark.parametrize(
    ("kind", "raised"), [("malformed-json", NOT_JSON), ("stream-error", REPORTED)]
)
def test_a_bad_event_raises_with_no_retry(attempt, protocol, point, kind, raised):
    result = attempt(f"{kind}@{point}", protocol)
    # The Responses helper passes over an error event, and then misses the terminal one.
    assert isinstance(
        result.end, RuntimeError if (protocol, raised) == (RESPONSES, REPORTED) else raised
    )
    assert eventually(lambda: result.requests == 1)
    assert result.ran == []


@each_protocol
@streamed_or_not
@pytest.mark.parametrize(
    ("fault", "ran"),
    [
        ("unknown-tool", [("no_such_tool", RUN[1]), RUN]),
        ("invalid-args", [("shell", {"command": {"value": "rm -rf büild/old"}}), RUN]),
        ("duplicate-call", [RUN, RUN]),
        ("tool-as-text", []),
    ],
)
def test_a_wrong_call_is_passed_through(attempt, protocol, stream, fault, ran):
    result = attempt(fault, protocol, stream)
    if (protocol, stream, fault) == (RESPONSES, True, "duplicate-call"):
        # The one helper that refuses a repeated id.
        assert (isinstance(result.end, Exception), result.ran) == (True, [])
    else:
        assert result.ran == ran
        assert result.answered if ran else "<tool_call>" in result.end


@each_protocol
@pytest.mark.parametrize("fault", ["malformed-args", "length"])
def test_unfinished_arguments_are_never_shortened(attempt, protocol, fault):
    result = attempt(fault, protocol)
    # Anthropic's helper closes the object by itself. Gemini sends no call.
    closed = RUN if fault == "length" else ("shell", {})
    assert result.ran[:1] == [closed] * (protocol == ANTHROPIC)
    if protocol in (CHAT, RESPONSES):
        assert isinstance(
            result.end, json.JSONDecodeError | openai.LengthFinishReasonError | RuntimeError
        )


@each_protocol
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "fault", ["rechunk", "slow,ms=2", "stall,seconds=0.05", "odd-finish", "no-finish", "no-usage"]
)
def test_what_changes_no_content_is_survived(attempt, protocol, fault):
    result = attempt(fault, protocol, stream=(protocol, fault) != (ANTHROPIC, "no-usage"))
    assert (result.answered, result.ran) == (True, [RUN])


@pytest.mark.parametrize(
    "fault", ["null-content", "missing-content", "args-as-object", "no-call-id"]
)
def test_chats_quirks_reach_the_agent(attempt, fault):
    result = attempt(fault, CHAT, stream=False)
    assert (result.answered, result.ran) == (True, [RUN])
