"""How the results in one history are paired with their calls."""

import pytest

from retape.transcript.history import History, brings_result
from retape.wire.neutral.model import Message, Text, ToolCall, ToolKind, ToolResult

USER = Message("user", [Text("Go on.")])


def calls(*made):
    return Message("assistant", [ToolCall(*each) for each in made])


def results(*sent):
    return Message("tool", [ToolResult(*each) for each in sent])


def answers(*messages):
    return [pair.result and pair.result.content for pair in History(messages).pairs]


A, B = '{"n":"a"}', '{"n":"b"}'


@pytest.mark.parametrize(
    ("made", "sent", "expected"),
    [
        ([("1", "f", A), ("2", "f", B)], [("2", "b"), ("1", "a")], ["a", "b"]),
        ([("0", "f", A), ("0", "f", B)], [("0", "a"), ("0", "b")], ["a", "b"]),
        ([(None, "f", A), (None, "g", B)], [(None, "b", "g"), (None, "a", "f")], ["a", "b"]),
        ([(None, "f", A), (None, "f", B)], [(None, "a"), (None, "b")], ["a", "b"]),
        ([("1", "f", A)], [(None, "a", "f")], ["a"]),
        ([(None, "f", A)], [("made up", "a", "f")], ["a"]),
        ([("1", "f", A)], [("2", "a", "f")], [None]),
        ([(None, "f", A)], [(None, "a", "g")], [None]),
    ],
    ids=[
        "by id",
        "one id",
        "by name",
        "by order",
        "id dropped",
        "id added",
        "other id",
        "other name",
    ],
)
def test_ids_decide_then_names_then_order(made, sent, expected):
    assert answers(USER, calls(*made), results(*sent)) == expected


def test_an_id_that_comes_back_belongs_to_the_later_call():
    first, second = calls(("0", "f", A)), calls(("0", "f", B))
    assert answers(first, USER, second, results(("0", "b"))) == [None, "b"]


@pytest.mark.parametrize("cut", ['{"n', "{}", '{"n":"a"}'])
def test_a_call_that_was_cut_short_yields_to_its_whole_form(cut):
    whole = calls(("0", "f", '{"n":"a","m":1}'))
    assert answers(calls(("0", "f", cut)), whole, results(("0", "a"))) == [None, "a"]


def test_parallel_calls_in_messages_of_their_own_keep_their_order():
    made = calls(("0", "f", A)), calls(("0", "f", B))
    assert answers(*made, results(("0", "a")), results(("0", "b"))) == ["a", "b"]


def test_second_results_and_results_for_no_call_are_told_apart():
    history = History([calls(("1", "f", A)), results(("1", "a"), ("1", "again"), ("2", "stray"))])
    assert [result.content for result in history.repeats] == ["again"]
    assert [result.content for result in history.orphans] == ["stray"]


def test_the_output_of_a_hosted_tool_is_no_result():
    history = History([calls(("1", "shell", A, ToolKind.SERVER)), results(("1", "out"))])
    assert (history.pairs, history.results) == ([], [])


def test_a_result_counts_as_new_until_the_model_speaks():
    messages = [calls(("1", "f", A)), results(("1", "a")), USER, Message("assistant", [])]
    assert [brings_result(messages[:end]) for end in range(5)] == [False, False, True, True, False]
