"""Real providers' answers, given in every other form."""

from dataclasses import replace

from support.traffic import logged_exchanges, needs_shared, traffic_files

from retape.analyzers.check.checker import check_cassette
from retape.replay.detour.aliases import Aliases
from retape.replay.detour.context import question_of
from retape.replay.detour.detours import Detours
from retape.replay.detour.forms import can_answer, in_form
from retape.replay.library import Asker, Library
from retape.replay.match.keys import Matcher
from retape.store.cassette import Cassette
from retape.store.redact.placeholders import Numbers
from retape.transcript.finish import finish_of
from retape.transcript.model import action_of
from retape.wire.adapters.registry import ADAPTERS
from retape.wire.edit.requests import retarget
from retape.wire.http.exchange import Exchange
from retape.wire.neutral.model import Message, Stop, Text, ToolKind
from retape.wire.reader import read_request, read_response
from retape.wire.writer import write_request


def sound_answers():
    """Each recording that breaks no rule, with its question, response and turn."""
    for path in traffic_files():
        cassette = Cassette(path.name, logged_exchanges(path))
        if check_cassette(cassette):
            continue
        library = Library([cassette], Matcher())
        for recording in library.recordings:
            request, response = recording.request(), library.response(recording)
            reading = read_response(request, response)
            question = question_of(request, library.normal(recording))
            if question and finish_of(response, reading).answered and not reading.pending:
                yield recording, question, response, reading.turn


def meaning(turn):
    return turn.text, [action_of(call) for call in turn.tool_calls]


@needs_shared
def test_an_answer_in_another_form_says_the_same_and_breaks_no_rule():
    forms = [(protocol, stream) for protocol in ADAPTERS for stream in (True, False)]
    written, wrong = 0, []
    for number, (recording, question, response, turn) in enumerate(sound_answers()):
        tools = question.conversation.tools
        if any(call.kind is not ToolKind.FUNCTION for call in turn.tool_calls) or not (
            {call.name for call in turn.tool_calls} <= {t.name for t in tools if t.schema}
        ):
            continue
        # Not every protocol can say that an answer was withheld.
        if turn.stop is Stop.FILTERED:
            continue
        own = (question.adapter.name, not question.conversation.stream)
        for protocol, stream in (own, forms[number % len(forms)]):
            asked = replace(question.conversation, model="backup", stream=stream, previous_id=None)
            asked.messages = [Message("user", [Text("Go.")])]
            request = write_request(protocol, asked, "http://llm.test", "key")
            fallback = question_of(request, Matcher().normalise(request))
            if not can_answer(turn, question, fallback):
                continue
            answer = in_form(response, recording, question, request, fallback, number)
            findings = check_cassette(Cassette("", [Exchange(request, answer)]))
            if findings or meaning(read_response(request, answer).turn) != meaning(turn):
                wrong.append((str(recording), protocol, stream, [f.message for f in findings]))
            written += 1
    assert written > 200
    assert not wrong, "\n".join(map(str, wrong))


@needs_shared
def test_each_request_finds_its_answer_on_another_model():
    found, lost = 0, []
    for path in traffic_files():
        exchanges = logged_exchanges(path)
        library = Library([Cassette(path.name, exchanges)], Matcher())
        detours = Detours(library, str)
        for recording, exchange in zip(library.recordings, exchanges, strict=True):
            request, response = exchange.request, exchange.response
            finish = finish_of(response, read_response(request, response))
            if request.method != "POST" or not (finish.answered and read_request(request)):
                continue
            request = library.redactor.request(request, Numbers())
            detours.refused(request, library.matcher.normalise(request), recording)
            request = retarget(request, request.origin, "backup")
            normal, nowhere = library.matcher.normalise(request), Asker("", lambda _: 0, request)
            detour = next(filter(None, detours.find(request, normal, nowhere)), None)
            if detour and detour.recorded.recording is recording:
                found += 1
            else:
                lost.append(str(recording))
            library.play(recording)
            detours.watch(recording, request, normal, response)
    assert found > 300
    assert not lost, "\n".join(lost)


@needs_shared
def test_new_ids_change_nothing_else_and_map_back():
    aliases, renamed = Aliases(), 0
    for recording, _, response, turn in sound_answers():
        request = recording.request()
        again = read_response(request, aliases.renamed(request, response, turn))
        assert again.observations == read_response(request, response).observations, recording
        assert meaning(again.turn) == meaning(turn)
        ids = [[each.id for each in (t, *t.tool_calls) if each.id] for t in (turn, again.turn)]
        assert set(ids[0]).isdisjoint(ids[1]), recording
        assert list(map(aliases.original, ids[1])) == ids[0]
        renamed += bool(ids[0])
    assert renamed > 100
