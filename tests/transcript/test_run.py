"""A whole run, read into its transcript."""

import gc
import sys
import weakref
from dataclasses import replace

import pytest
from support.broken_traffic import (
    ALL,
    ANTHROPIC,
    CHAT,
    GEMINI,
    PROSE,
    RESPONSES,
    call,
    exchange,
    other_call,
    refused,
    results,
    said,
    with_request,
    with_response,
)

from retape.analyzers.check.checker import check_run
from retape.analyzers.diff.comparison import compare
from retape.faults.plan import FaultPlan
from retape.faults.spec import parse_fault
from retape.report.show.view import view_cassette
from retape.store.cassette import Cassette
from retape.transcript import messages
from retape.transcript.executions import tie_executions
from retape.transcript.finish import Finish, finish_of
from retape.transcript.questions import read_questions
from retape.transcript.run import Transcript
from retape.transcript.stored import StoredResponses
from retape.wire.http.exchange import Ending, Execution
from retape.wire.neutral.model import Message, Text, ToolResult
from retape.wire.reader import read_request, read_response


def read(exchanges, executions=()):
    transcript = Transcript(Cassette("run", exchanges, list(executions)))
    list(transcript.read())
    tie_executions(transcript)
    return transcript


def tool_loop(protocol, turns, prompt="Save my notes."):
    history, exchanges = [Message("user", [Text(prompt)])], []
    for turn in range(turns):
        made = call(f"{prompt[0]}{turn}", f'{{"path":"{prompt[0]}{turn}"}}')
        exchanges.append(exchange(protocol, made, messages=list(history)))
        history += [said(made), results(made)]
    return exchanges


def messages_read(job):
    """How many Messages the adapters make while the job runs."""
    made = 0

    def count(frame, event, _):
        nonlocal made
        made += event == "call" and frame.f_code is Message.__init__.__code__

    sys.setprofile(count)
    try:
        job()
    finally:
        sys.setprofile(None)
    return made


@pytest.mark.parametrize("protocol", ALL)
@pytest.mark.parametrize(
    ("command", "readings"),
    [(view_cassette, 1), (lambda c: check_run([c]), 1), (lambda c: compare(c, c), 2)],
    ids=["show", "check", "diff"],
)
def test_each_message_of_interleaved_conversations_is_read_once(protocol, command, readings):
    loops = zip(tool_loop(protocol, 20, "One"), tool_loop(protocol, 20, "Two"), strict=True)
    cassette = Cassette("run", [each for both in loops for each in both])
    assert messages_read(lambda: command(cassette)) == 2 * (1 + 19 * 2) * readings


def test_a_cache_mark_that_moves_does_not_start_the_history_afresh():
    def mark(body):
        body["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}

    first, *rest = tool_loop(ANTHROPIC, 5)
    transcript = Transcript(Cassette("run", [first, *(with_request(each, mark) for each in rest)]))
    assert [len(parsed.new_messages) for parsed in transcript.read()] == [1, 2, 2, 2, 2]


@pytest.mark.parametrize("changed", [True, 1.0, 10**30, "\ud800"])
def test_a_message_that_changed_is_read_again(changed):
    def asking(value):
        history = [said(call()), results(call())]
        sent = exchange(ANTHROPIC, PROSE, history=history)
        return with_request(
            sent, lambda b: b["messages"][1]["content"][0].update(input={"n": value})
        )

    exchanges = [asking(1), asking(changed)]
    parsed = list(Transcript(Cassette("run", exchanges)).read())
    assert [each.conversation for each in parsed] == [read_request(e.request) for e in exchanges]


def messages_alive():
    gc.collect()
    return sum(type(each) is Message for each in gc.get_objects())


def test_old_histories_are_let_go(monkeypatch):
    monkeypatch.setattr(messages, "_REMEMBERED_BYTES", 10_000)
    prompts = (Message("user", [Text(f"{number} " * 300)]) for number in range(300))
    transcript = Transcript(Cassette("run", [exchange(CHAT, PROSE, messages=[p]) for p in prompts]))
    reading, before = transcript.read(), messages_alive()
    histories = [weakref.ref(next(reading).history) for _ in range(300)]
    assert messages_alive() - before < 200
    assert sum(history() is not None for history in histories) < 100


@pytest.mark.parametrize(
    ("fault", "finish"),
    [
        ("no-usage", Finish.COMPLETE),
        ("no-done", Finish.UNTERMINATED),
        ("truncate@first-text", Finish.CUT),
        ("disconnect@first-text", Finish.CUT),
        ("stream-error@first-text", Finish.ERROR),
        ("503", Finish.REFUSED),
    ],
)
def test_how_a_response_finished(fault, finish):
    sent, plan = exchange(CHAT, PROSE), FaultPlan([parse_fault(fault)])
    response = plan.instead(1, sent.request) or plan.apply(1, sent.request, sent.response)
    assert finish_of(response, read_response(sent.request, response)) is finish


def test_a_break_after_the_stop_reason_loses_no_content_but_is_no_clean_answer():
    sent = exchange(CHAT, PROSE)
    body = sent.response.body.removesuffix(b"data: [DONE]\n\n")
    endings = Ending.CUT, Ending.CANCELLED
    cut, left = read([with_response(sent, body=body, ending=each) for each in endings]).attempts
    assert (cut.finish.lost_content, cut.finish.answered) == (False, False)
    assert (left.finish.lost_content, left.finish.answered) == (False, True)


def test_a_request_and_its_retries_are_one_question():
    sent = exchange(CHAT, PROSE)
    questions = read_questions(Cassette("run", [refused(sent, 503), refused(sent, 0), sent, sent]))
    numbers = {last.number: [a.number for a in earlier] for last, earlier in questions.items()}
    assert numbers == {3: [1, 2], 4: []}


def test_a_response_that_is_fetched_again_keeps_its_calls_and_its_conversation():
    first = exchange(RESPONSES, call(), turn={"id": "resp_1"})
    url = f"{first.request.url}/resp_1?stream=true"
    fetch = replace(first, request=replace(first.request, method="GET", url=url, body=b""))
    last = exchange(RESPONSES, PROSE, messages=[results(call())], previous_id="resp_1")
    transcript = read([first, fetch, last])
    (only,) = transcript.calls
    assert [sent.attempt.number for sent in only.results] == [3]
    asked, _, linked = transcript.attempts
    assert (linked.thread, linked.depth) == (asked.thread, 1)


def test_a_result_finds_its_call_in_a_conversation_that_the_provider_stores():
    linked = exchange(RESPONSES, PROSE, messages=[results(call())])
    linked = with_request(linked, lambda body: body.update(conversation="conv_1"))
    (only,) = read([exchange(RESPONSES, call()), linked]).calls
    assert only.result


def test_a_call_from_before_the_recording_takes_no_later_call_for_itself():
    history = [said(call("old")), results(call("old"))]
    again = with_request(exchange(CHAT, PROSE, history=history), lambda b: b.update(model="other"))
    transcript = read([exchange(CHAT, call("new"), history=history), again])
    assert [issued.results for issued in transcript.calls] == [[]]
    assert [made.id for made, _ in transcript.strays] == ["old"]


@pytest.mark.parametrize("with_ids", [True, False])
def test_results_find_their_calls_when_the_opening_changes_every_time(with_ids):
    history, exchanges = [], []
    for turn in range(4):
        made = call(f"id{turn}" if with_ids else None, f'{{"path":"{turn}"}}')
        opening = Message("user", [Text(f"It is {turn} o'clock.")])
        exchanges.append(exchange(GEMINI, made, messages=[opening, *history]))
        history += [said(made), results(made)]
    transcript = read(exchanges)
    carriers = [[sent.attempt.number for sent in issued.results] for issued in transcript.calls]
    assert (carriers, transcript.strays) == ([[2], [3], [4], []], [])


def test_a_result_that_is_shortened_later_is_listed_in_both_forms():
    short = Message("tool", [ToolResult("call_a", "(cut)")])
    later = (exchange(CHAT, PROSE, history=[said(call()), r]) for r in (results(call()), short))
    (only,) = read([exchange(CHAT, call()), *later]).calls
    assert [sent.attempt.number for sent in only.results] == [2, 3]


@pytest.mark.parametrize(
    ("execution", "call_id", "faithful"),
    [
        (Execution("save", {"path": "notes/yesterday.txt"}, 5), "call_b", True),
        (Execution("save", {"path": "notes/yesterday.txt", "mode": "w"}, 5), "call_b", True),
        (Execution("save_file", {"path": "notes/yesterday.txt"}, 5), "call_b", True),
        (Execution("save", {"path": "elsewhere"}, 5, "call_b"), "call_b", False),
        (Execution("save", {"path": "notes/yesterday.txt"}, 1), None, False),
        (Execution("log", {"level": 1}, 5), None, False),
    ],
    ids=["arguments", "a default", "another name", "id", "too early", "no call"],
)
def test_an_execution_is_tied_to_its_call(execution, call_id, faithful):
    (run,) = read([replace(exchange(CHAT, call(), other_call()), started=2)], [execution]).runs
    assert (run.issued and run.issued.call.id, run.faithful) == (call_id, faithful)


def test_stored_responses_are_forgotten_oldest_first():
    stored = StoredResponses(most=3, most_bytes=10)
    for name, size in (("a", 4), ("b", 4), ("b", 4), ("c", 1)):
        stored.keep(name, name, size)
    assert [stored.get(name) for name in "abc"] == ["a", "b", "c"]
    stored.keep("d", "d", 6)
    assert [stored.get(name) for name in "abcd"] == [None, None, "c", "d"]
