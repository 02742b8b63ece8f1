"""Ends of streams that no writer produces."""

import pytest

from retape.wire.http.exchange import Request
from retape.wire.stream.end_watcher import EndWatcher

GEMINI = "/v1/models/m:streamGenerateContent"
FIRST = b'data: {"candidates":[{"finishReason":"STOP"}]}\r\n\r\n'


def is_finished(path, stream, request=b""):
    """The answer must be the same for each size of chunk."""
    answers = set()
    for size in range(1, len(stream) + 1):
        watcher = EndWatcher(Request("POST", path, body=request))
        for end in range(size, len(stream) + size, size):
            watcher.advance([], bytearray(stream[:end]))
        answers.add(watcher.reached)
    (answer,) = answers
    return answer


@pytest.mark.parametrize(
    ("path", "stream", "finished"),
    [
        ("/v1/chat/completions", b"data: [DONE]\n", True),
        ("/v1/chat/completions", b"data: [DONE]", False),
        ("/v1/responses", b'data: {"type":"response.completed"}\neven', True),
        ("/v1/responses", b'data: {"type":"response.cancelled"}\n\n', True),
        ("/v1/messages", b"event: message_stop\ndata: {}\n\n", True),
        ("/v1/messages", b"event: message_stop\n", False),
        (GEMINI, b'data: {"candidates":[{"finish_reason":"STOP"}]}\n\n', True),
        (GEMINI, b'data: {"promptFeedback":{"blockReason":"SAFETY"}}\n\n', True),
        (GEMINI, FIRST.replace(b"STOP", b"FINISH_REASON_UNSPECIFIED"), False),
        (GEMINI, b'[{"candidates":[{"finishReason":"STOP"\n}]', False),
        (GEMINI, b'[{"candidates":[{"finishReason":"STOP"\n}]}', True),
    ],
)
def test_a_stream_is_finished_once_its_terminal_events_data_has_come(path, stream, finished):
    assert is_finished(path, stream) is finished


def test_every_candidate_must_finish():
    asked = b'{"generationConfig":{"candidateCount":2}}'
    assert not is_finished(GEMINI, FIRST, asked)
    assert is_finished(GEMINI, FIRST * 2, asked)
